// A browser tab, as far as the server can tell: one chat, with the stock transport or with client.js.

import { setTimeout as sleep } from "node:timers/promises";

import { connectChat } from "../../chat_stream/static/chat_stream/client.js";
import { createChat } from "./chat.js";

/**
 * `connection` holds options for client.js, and without it the transport is the stock one.
 * `tools` holds, by name, what the browser's own tools pass to `addToolOutput`.
 */
export async function openTab({ release, api, id, headers, csrfToken, connection, messages, tools = {}, automatic }) {
  const ai = await import(`ai-${release}`);
  const server = connection && connectChat({ api, id, headers, csrfToken: () => csrfToken, ...connection });
  const transport = server?.transport ?? { api, fetch, headers: { ...headers, "X-CSRFToken": csrfToken } };
  const requests = [];
  const { chat, report } = await createChat(release, {
    id,
    messages: messages ?? (await server?.loadMessages()),
    transport: {
      ...transport,
      fetch(url, init) {
        requests.push({ method: init.method, body: JSON.parse(init.body ?? null) });
        return transport.fetch(url, init);
      },
    },
    onToolCall({ toolName, toolCallId }) {
      if (toolName in tools) chat.addToolOutput({ tool: toolName, toolCallId, ...tools[toolName] });
    },
    sendAutomaticallyWhen: (state) =>
      automatic &&
      (ai.lastAssistantMessageIsCompleteWithToolCalls(state) ||
        ai.lastAssistantMessageIsCompleteWithApprovalResponses?.(state)),
  });

  const extras = {
    stopOnServer: () => server.stop(),
    setMessages: async (list) => (chat.messages = list),
  };
  let busy = 0;
  let failure;
  return {
    /** Calls a method of the chat, or one of the extras, without waiting for it. */
    async start(method, args) {
      const call = (extras[method] ?? chat[method])(...args);
      busy++;
      call.catch((error) => (failure = error)).finally(() => busy--);
    },

    async report() {
      // An automatic request starts from promise callbacks, which have all run by the next timer.
      await sleep(0);
      if (failure) throw failure;
      const idle = !busy && ["ready", "error"].includes(chat.status);
      return { ...report(), errorCode: chat.error?.code ?? null, requests, idle };
    },
  };
}
