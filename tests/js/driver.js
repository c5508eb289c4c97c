// Answers each line of JSON on stdin, {command, ...arguments}, with one on stdout: {result} or {failure}.

import { createInterface } from "node:readline";

import { readEvents } from "../../chat_stream/static/chat_stream/client.js";
import { createChat } from "./chat.js";
import { openTab } from "./tab.js";

const tabs = [];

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

  /** What `readEvents` yields for each of these URLs, read at the same time. */
  events: ({ urls, abortAfter, ...options }) =>
    Promise.all(
      urls.map(async (url) => {
        const seen = { events: [], connected: [], error: null };
        const onConnection = (connected) => seen.connected.push(connected);
        const signal = abortAfter && AbortSignal.timeout(abortAfter);
        try {
          for await (const event of readEvents(url, { ...options, resumeUrl: `${url}/stream`, onConnection, signal })) {
            seen.events.push(event);
          }
        } catch ({ name, message, code, status }) {
          seen.error = { name, message, code, status };
        }
        return seen;
      }),
    ),

  open: async (options) => tabs.push(await openTab(options)) - 1,
  start: ({ tab, method, args }) => tabs[tab].start(method, args),
  report: ({ tab }) => tabs[tab].report(),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { command, ...options } = JSON.parse(line);
  const reply = await commands[command](options).then(
    (result) => ({ result }),
    (error) => ({ failure: error.stack }),
  );
  process.stdout.write(`${JSON.stringify(reply)}\n`);
}
