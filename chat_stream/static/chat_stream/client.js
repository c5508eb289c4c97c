// What the AI SDK's `useChat` lacks when it talks to chat_stream: CSRF, a stop that reaches the
// server, and streams that outlive a lost connection. No dependencies.

const ENDINGS = ["finish", "abort", "error"];

/** A refusal by the server, with its stable `code`, or a connection that could not be restored. */
export class ChatError extends Error {
  name = "ChatError";

  constructor(message, { code, status, cause }) {
    super(message, { cause });
    this.code = code;
    this.status = status;
  }
}

/**
 * Connects one chat. Pass `transport` to `new DefaultChatTransport()`.
 *
 * @param {object} options Any others go to `readEvents`.
 * @param {string} options.api Where the assistant is mounted.
 * @param {string} options.id The chat's id, as given to `useChat`.
 * @param {5 | 6 | 7} [options.version] The major version of `ai`.
 * @param {() => string | undefined} [options.csrfToken] By default it reads the `csrftoken` cookie.
 * @param {HeadersInit | (() => HeadersInit | Promise<HeadersInit>)} [options.headers] For every request.
 * @param {RequestCredentials} [options.credentials]
 */
export function connectChat({ api, id, version, csrfToken = csrfCookie, headers, credentials, ...reading }) {
  const chatUrl = `${api.replace(/\/$/, "")}/${encodeURIComponent(id)}`;
  const resumeUrl = `${chatUrl}/stream`;
  let run; // The latest run that this page knows of.
  let unread = false; // Whether the page has yet to see that run's end.
  let opening; // The wait for a stream's first event, which names its run.

  async function send(url, init = {}) {
    const all = new Headers(typeof headers === "function" ? await headers() : headers);
    new Headers(init.headers).forEach((value, name) => all.set(name, value));
    const token = csrfToken();
    if (token) all.set("X-CSRFToken", token);
    if (version) all.set("X-AI-SDK-Version", version);
    return fetch(url, { ...init, credentials: init.credentials ?? credentials, headers: all });
  }

  async function request(path, body) {
    const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await send(`${chatUrl}/${path}`, body && post);
    if (!response.ok) throw await refusal(response);
    return response;
  }

  async function stream(url, init) {
    const resuming = init.method !== "POST";
    // Naming the run gets its answer even if it ended after the history was loaded.
    if (resuming) url = withRun(resumeUrl, unread && run);
    else unread = false;
    const cancelled = new AbortController();
    const signal = anyOf(init.signal, cancelled.signal);
    const events = readEvents(url, { ...init, ...reading, resumeUrl, signal, fetch: send });
    const first = (opening = events.next());
    const { value, done } = await first.finally(() => opening === first && (opening = undefined));
    if (done) {
      unread = false;
      return resuming ? new Response(null, { status: 204 }) : new Response("");
    }
    ({ run } = value);
    unread = true;

    let last;
    const encode = (event) => new TextEncoder().encode(`data: ${(last = event.data)}\n\n`);
    const body = new ReadableStream({
      start: (controller) => controller.enqueue(encode(value)),
      async pull(controller) {
        const next = await events.next();
        if (!next.done) return controller.enqueue(encode(next.value));
        if (run === value.run) unread = false;
        // The SDK would take a stream that just stops for a whole answer.
        if (!ENDINGS.includes(JSON.parse(last).type)) throw connectionLost();
        controller.close();
      },
      cancel: () => cancelled.abort(),
    });
    return new Response(body);
  }

  return {
    transport: { api, fetch: stream, prepareSendMessagesRequest: withoutHistory },

    /** The stored messages, for `useChat({ messages })`. A new chat has none. */
    async loadMessages() {
      const response = await send(`${chatUrl}/messages`);
      if (response.status === 404) return [];
      if (!response.ok) throw await refusal(response);
      run = response.headers.get("X-Chat-Run") ?? undefined;
      unread = Boolean(run);
      return response.json();
    },

    /** Stops the answer on the server. Its stream then ends by itself, with all that was stored. */
    async stop() {
      if (opening) {
        // The run may not exist yet. Ask now, which fails fast when offline, and again once it does.
        const opened = opening.catch(() => {});
        await request("stop", {});
        await opened;
      }
      await request("stop", { run });
    },
  };
}

/**
 * Yields each server-sent event once, as `{ id, event, data, run }`, however often the connection breaks.
 * Ends at `[DONE]`, or when the server has nothing more (204).
 *
 * @param {string} url
 * @param {object} options Any others go to `fetch`.
 * @param {string} options.resumeUrl Where to ask for the rest.
 * @param {number} [options.idleTimeout] Milliseconds of silence that mean a dead connection: two heartbeats.
 * @param {number} [options.retries] Failures in a row before giving up.
 * @param {(connected: boolean) => void} [options.onConnection] Called at each success and failure.
 */
export async function* readEvents(url, options) {
  const { resumeUrl, idleTimeout = 35_000, retries = 20, onConnection, fetch = globalThis.fetch, ...first } = options;
  let init = first;
  let lastId, run;
  for (let failures = 0; ; failures++) {
    // Until an event has arrived the first request is repeated, which the server recognises.
    if (lastId !== undefined) {
      url = withRun(resumeUrl, run);
      init = { ...first, method: "GET", body: undefined, headers: new Headers(first.headers) };
      init.headers.set("Last-Event-ID", lastId);
    }
    const attempt = new AbortController();
    const within = (milliseconds, promise) => {
      const timer = setTimeout(() => attempt.abort(), milliseconds);
      return promise.finally(() => clearTimeout(timer));
    };
    let cause;
    try {
      const uploadTime = (init.body?.length ?? 0) / 10; // At 10 kB a second.
      const signal = anyOf(first.signal, attempt.signal);
      const response = await within(idleTimeout + uploadTime, fetch(url, { ...init, signal }));
      if (response.status === 204) return;
      if (!response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
        throw await within(idleTimeout, refusal(response));
      }
      run = response.headers.get("X-Chat-Run") ?? run;
      onConnection?.(true);
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      // An event without an id would come again after a cut, so it waits for the next that has one.
      const held = [];
      for await (const event of parseEvents(() => within(idleTimeout, reader.read()))) {
        if (event.data === "[DONE]") return yield* held;
        held.push({ ...event, run });
        if (event.id === undefined) continue;
        [lastId, failures] = [event.id, 0];
        yield* held.splice(0);
      }
    } catch (error) {
      first.signal?.throwIfAborted();
      if (error instanceof ChatError && !mayPass(error, lastId !== undefined)) throw error;
      cause = error;
    } finally {
      attempt.abort();
    }
    onConnection?.(false);
    if (failures >= retries) throw connectionLost(cause);
    await pause(Math.min(250 * 2 ** failures, 5000) * (0.5 + Math.random() / 2), first.signal);
  }
}

/** The server has the history, files and all, so only the message that was acted on is sent. */
function withoutHistory({ id, messages, trigger, messageId, body }) {
  const message = messages.find((each) => each.id === messageId) ?? messages.at(-1);
  // By this the server tells a resent "regenerate" from a second click.
  const requestId = crypto.getRandomValues(new Uint32Array(3)).join("-");
  return { body: { ...body, id, trigger, messageId, message, requestId } };
}

/** Whole events only: one that is cut short is dropped. */
async function* parseEvents(read) {
  let rest = "";
  for (let piece; !(piece = await read()).done; ) {
    const frames = (rest + piece.value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      const event = {};
      for (const line of frame.split("\n")) {
        const [, field, value] = line.match(/^(id|event|data): ?(.*)$/s) ?? [];
        if (field) event[field] = field in event ? `${event[field]}\n${value}` : value;
      }
      if ("data" in event) yield event;
    }
  }
}

/** A refused message is reported at once. An answer under way is worth waiting for. */
function mayPass({ status }, underWay) {
  return status === 502 || status === 504 || (underWay && (status === 429 || status >= 500));
}

async function refusal(response) {
  const { status } = response;
  const error = (await response.json().catch(() => null))?.error;
  const message = error?.message ?? `Unexpected response from the server (HTTP ${status}).`;
  return new ChatError(message, { code: error?.code ?? "unexpected_response", status });
}

/** Ends early on abort, which the next attempt then reports. */
function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, signal?.aborted ? 0 : milliseconds);
    signal?.addEventListener("abort", resolve, { once: true });
  });
}

const connectionLost = (cause) => new ChatError("The connection was lost.", { code: "connection_lost", cause });
const anyOf = (...signals) => AbortSignal.any(signals.filter(Boolean));
const withRun = (url, run) => (run ? `${url}${url.includes("?") ? "&" : "?"}run=${encodeURIComponent(run)}` : url);
const csrfCookie = () => globalThis.document?.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1];
