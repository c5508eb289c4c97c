// Peer: the AI SDK on Node. Stores nothing.
// Usage: OPENAI_API_BASE=http://127.0.0.1:PROVIDER_PORT/v1 node ai-sdk.mjs PORT
import http from "node:http";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { convertToModelMessages, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const model = createOpenAICompatible({ name: "paced", baseURL: process.env.OPENAI_API_BASE, apiKey: "none" })("gpt-4o-mini");
// Only when the load streams arguments: the demo's tool, and a second step to answer its result.
const withTool = {
  tools: { lookup_order: tool({ inputSchema: z.object({ order_id: z.number() }), execute: () => ({}) }) },
  stopWhen: stepCountIs(2),
};

http
  .createServer(async (request, response) => {
    let body = "";
    for await (const piece of request) body += piece;
    const { messages } = JSON.parse(body);
    const options = body.includes("kind=arguments") ? withTool : {};
    streamText({ model, messages: await convertToModelMessages(messages), ...options }).pipeUIMessageStreamToResponse(response);
  })
  .listen(Number(process.argv[2]), "127.0.0.1", 4096);
