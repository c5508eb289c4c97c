// The class beneath `useChat`, with its state in a plain object instead of in React.

class State {
  status = "ready";
  error = undefined;

  constructor(messages, onShow) {
    this.messages = messages;
    this.onShow = onShow;
  }

  snapshot = (value) => structuredClone(value);
  pushMessage = (message) => (this.messages = [...this.messages, this.snapshot(message)]);
  popMessage = () => (this.messages = this.messages.slice(0, -1));

  replaceMessage(index, message) {
    this.messages = this.messages.with(index, this.snapshot(message));
    this.onShow(message);
  }
}

/** A chat of one release of `ai`, and a record of the callbacks that it fires. */
export async function createChat(release, { transport, messages = [], onToolCall, ...options }) {
  const ai = await import(`ai-${release}`);
  const seen = { toolCalls: [], data: [], finishes: [], preliminary: [] };
  const chat = new ai.AbstractChat({
    ...options,
    state: new State(messages, ({ parts }) => {
      seen.preliminary.push(...parts.filter((part) => part.preliminary).map((part) => part.output));
    }),
    transport: new ai.DefaultChatTransport(transport),
    onToolCall({ toolCall }) {
      seen.toolCalls.push(toolCall);
      onToolCall?.(toolCall);
    },
    // The client goes on to update the object that it passes here.
    onData: (part) => seen.data.push(structuredClone(part)),
    onFinish: ({ isAbort, isError, finishReason }) => seen.finishes.push({ isAbort, isError, finishReason }),
  });
  const report = () => ({ ...seen, status: chat.status, error: chat.error?.message ?? null, messages: chat.messages });
  return { chat, report };
}
