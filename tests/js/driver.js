// Answers each line of JSON on stdin, {command, ...arguments}, with one on stdout: {result} or {failure}.

import { createInterface } from "node:readline";

import { createChat } from "./chat.js";

const commands = {
  /** What a client makes of each of these response bodies. */
  async read({ release, bodies }) {
    const reports = [];
    for (const body of bodies) {
      const { chat, report } = await createChat(release, { transport: { fetch: async () => new Response(body) } });
      await chat.sendMessage({ text: "Hello" });
      reports.push(report());
    }
    return reports;
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { command, ...options } = JSON.parse(line);
  const reply = await commands[command](options).then(
    (result) => ({ result }),
    (error) => ({ failure: error.stack }),
  );
  process.stdout.write(`${JSON.stringify(reply)}\n`);
}
