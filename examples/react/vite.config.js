import { fileURLToPath } from "node:url";

import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

const client = new URL("../../chat_stream/static/chat_stream/client.js", import.meta.url);

export default defineConfig({
  plugins: [react()],
  resolve: { alias: { "chat-stream": fileURLToPath(client) } },
  server: {
    // One origin for the page and the API, so that Django's session and CSRF cookies just work.
    proxy: { "/api": { target: process.env.DJANGO_URL ?? "http://127.0.0.1:8000", changeOrigin: false } },
  },
});
