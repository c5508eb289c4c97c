// Requests, streams that outlive a lost connection, and htmx.

/** Returns an error for a failed response. One without a status is a lost connection. */
export function refusal(status, body) {
  let error;
  try {
    ({ error } = JSON.parse(body));
  } catch {
    // A proxy's or Django's own error page.
  }
  return { status, ...error };
}

export function csrf({ dataset }) {
  // Signing in again in another tab replaces the token.
  const cookie = document.cookie.split("; ").find((each) => each.startsWith(`${dataset.csrfCookie}=`));
  return { [dataset.csrfHeader]: cookie?.split("=")[1] ?? dataset.csrfToken };
}

export function post(chat, url, body) {
  const headers = { ...csrf(chat), "Content-Type": "application/json" };
  return request(url, { method: "POST", headers, body: JSON.stringify(body) });
}

async function request(url, init) {
  const response = await fetch(url, init);
  // A redirect leads to the site's login page.
  if (response.redirected) throw { status: 401 };
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

// Resolves to whether the stream reached its end.
async function read(response, apply, signal, silence) {
  if (response.status == 204) return true;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const cancel = () => reader.cancel().catch(() => {});
  let heard, timer, ended;
  let buffer = "";
  let size = 0;
  const flush = () => {
    const lines = buffer.split("\n");
    buffer = lines.pop();
    timer = null;
    for (const line of lines) {
      ended ||= line == "data: [DONE]";
      if (line.startsWith("data: [[") && !signal.aborted) JSON.parse(line.slice(6)).forEach(apply);
    }
  };
  // Heartbeats keep coming, so a silent connection is a dead one.
  const watchdog = setInterval(() => (heard ? (heard = false) : cancel()), silence);
  addEventListener("offline", cancel);
  signal.onabort = cancel;
  while ((heard = (await reader.read().catch(() => ({}))).value)) {
    buffer += heard;
    // A long answer takes longer to lay out, so it is redrawn less often.
    timer ??= setTimeout(flush, Math.min(size / 5000, 150));
    size += heard.length;
  }
  clearInterval(watchdog);
  removeEventListener("offline", cancel);
  flush();
  return ended;
}

function pause(delay) {
  const waiting = new AbortController();
  return new Promise((resolve) => {
    setTimeout(resolve, delay * (1 + Math.random()));
    addEventListener("online", resolve, waiting);
    document.addEventListener("visibilitychange", resolve, waiting);
  }).then(() => waiting.abort());
}

/** Applies the patches of `response`, or of `url`, which starts afresh each time it is needed. */
export async function follow({ url, response, apply, signal, lost, silence = 45000 }) {
  let delay = 250;
  const applied = (patch) => {
    delay = 250;
    apply(patch);
  };
  while (!signal.aborted) {
    response ??= await request(url, { signal }).catch((error) => {
      if (error.status < 500 && error.status != 429) throw error;
    });
    if (response && delay > 250) lost(false);
    if ((response && (await read(response, applied, signal, silence))) || signal.aborted) break;
    response = null;
    lost(true);
    await pause(delay);
    delay = Math.min(delay * 2, 8000);
  }
}

const parsed = new Promise((resolve) => {
  if (document.readyState == "complete") resolve();
  for (const type of ["DOMContentLoaded", "load"]) addEventListener(type, resolve);
});
let loading;

function load(src) {
  // No inline style for a CSP to refuse, and no way for the host's markup to run code.
  const content = '{"includeIndicatorStyles":false,"allowEval":false,"allowScriptTags":false}';
  const create = (name, properties) => Object.assign(document.createElement(name), properties);
  const { nonce } = document.querySelector("script[nonce]") ?? {};
  return new Promise((onload) => {
    document.head.append(create("meta", { name: "htmx-config", content }), create("script", { src, nonce, onload }));
  });
}

/** Resolves to the page's own htmx, 2 or 4. One is loaded only if it has none. */
export async function connect(chat) {
  const on = (type, listener) => chat.addEventListener(`htmx:${type}`, listener);
  const sign = ({ detail }) => Object.assign((detail.ctx?.request ?? detail).headers, csrf(chat));
  on("configRequest", sign);
  on("sendError", () => chat.fail({}));
  on("responseError", ({ detail: { xhr } }) => chat.fail(refusal(xhr.status, xhr.response)));

  // Version 4 names its events differently, and would swap an error into the page.
  on("config:request", sign);
  on("error", ({ detail }) => detail.ctx && detail.error?.name == "TypeError" && chat.fail({}));
  on("before:response", (event) => {
    const { raw } = event.detail.ctx.response;
    if (raw.ok) return;
    event.preventDefault();
    raw.text().then((body) => chat.fail(refusal(raw.status, body)));
  });

  await parsed;
  if (!window.htmx) await (loading ??= load(chat.dataset.htmx));
  htmx.process(chat);
  return htmx;
}
