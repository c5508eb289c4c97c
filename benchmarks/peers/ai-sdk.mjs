// Peer: the AI SDK on Node. Stores nothing.
// Usage: OPENAI_API_BASE=http://127.0.0.1:PROVIDER_PORT/v1 node ai-sdk.mjs PORT
import http from "node:http";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { convertToModelMessages, streamText } from "ai";

const model = createOpenAICompatible({ name: "paced", baseURL: process.env.OPENAI_API_BASE, apiKey: "none" })("gpt-4o-mini");

http
  .createServer(async (request, response) => {
    let body = "";
    for await (const piece of request) body += piece;
    const { messages } = JSON.parse(body);
    streamText({ model, messages: await convertToModelMessages(messages) }).pipeUIMessageStreamToResponse(response);
  })
  .listen(Number(process.argv[2]), "127.0.0.1", 4096);
