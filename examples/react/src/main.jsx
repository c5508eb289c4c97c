import { generateId } from "ai";
import { connectChat } from "chat-stream";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";

import { Chat } from "./Chat.jsx";

// The chat's id is kept in the address, so a reload or a second tab finds the same chat.
const id = new URLSearchParams(location.search).get("chat") ?? generateId();
history.replaceState(null, "", `?${new URLSearchParams({ chat: id })}`);

const server = connectChat({ api: "/api/chat", id, version: 7 });
const root = createRoot(document.getElementById("root"));

server.loadMessages().then(
  (messages) =>
    root.render(
      <StrictMode>
        <Chat id={id} server={server} stored={messages} />
      </StrictMode>,
    ),
  (error) => root.render(<p role="alert">{error.message}</p>),
);
