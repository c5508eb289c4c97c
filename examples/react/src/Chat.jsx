import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";

import { Part } from "./Part.jsx";

export function Chat({ id, server, stored }) {
  const { messages, status, error, sendMessage, regenerate, stop, addToolApprovalResponse } = useChat({
    id,
    messages: stored,
    resume: true,
    transport: new DefaultChatTransport(server.transport),
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const busy = status === "submitted" || status === "streaming";

  function submit(event) {
    event.preventDefault();
    const form = event.currentTarget;
    sendMessage({ text: new FormData(form).get("text") });
    form.reset();
  }

  return (
    <>
      <div role="log" aria-busy={busy}>
        {messages.map((message) => (
          <article key={message.id} className={message.role}>
            {message.parts.map((part, index) => (
              <Part key={index} part={part} decide={addToolApprovalResponse} />
            ))}
          </article>
        ))}
      </div>
      {error && <p role="alert">{error.message}</p>}
      <form onSubmit={submit}>
        <input name="text" aria-label="Message" autoComplete="off" required />
        <button disabled={busy}>Send</button>
        {/* If the server cannot be reached, at least stop listening. */}
        <button type="button" disabled={!busy} onClick={() => server.stop().catch(stop)}>
          Stop
        </button>
        <button type="button" disabled={busy || !messages.length} onClick={() => regenerate()}>
          Regenerate
        </button>
      </form>
    </>
  );
}
