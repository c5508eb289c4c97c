import { getToolName, isToolUIPart } from "ai";

export function Part({ part, decide }) {
  if (isToolUIPart(part)) return <ToolCall part={part} decide={decide} />;
  switch (part.type) {
    case "text":
      return <p>{part.text}</p>;
    case "reasoning":
      return (
        <details>
          <summary>Reasoning</summary>
          <p>{part.text}</p>
        </details>
      );
    case "source-url":
      return <a href={part.url}>{part.title ?? part.url}</a>;
    case "file":
      return <a href={part.url}>{part.filename ?? part.mediaType}</a>;
    default:
      return null;
  }
}

function ToolCall({ part, decide }) {
  const { state, approval } = part;
  return (
    <fieldset>
      <legend>{part.title ?? getToolName(part)}</legend>
      <pre>{JSON.stringify(part.input)}</pre>
      {state === "approval-requested" && (
        <>
          <p>{approval.requestReason}</p>
          <button onClick={() => decide({ id: approval.id, approved: true })}>Approve</button>
          <button onClick={() => decide({ id: approval.id, approved: false })}>Deny</button>
        </>
      )}
      {state === "output-available" && <pre>{JSON.stringify(part.output)}</pre>}
      {state === "output-error" && <p>{part.errorText}</p>}
      {state === "output-denied" && <p>Not approved.</p>}
    </fieldset>
  );
}
