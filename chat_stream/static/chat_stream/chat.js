// <chat-stream>: sends messages and follows answers. The server draws them, and htmx does the rest.

import { Composer, grow, sends, stored, touch } from "./composer.js";
import { connect, follow, post } from "./server.js";
import { Scroller, patcher } from "./thread.js";

const newId = () => crypto.getRandomValues(new BigUint64Array(2)).reduce((id, n) => id + n.toString(36), "");
const partsOf = ({ text, files }) => (text.trim() ? [...files, { type: "text", text }] : files);

class ChatStream extends HTMLElement {
  #thread;
  #attached; // Aborts when the element leaves the page.
  #reader; // Aborts the stream that is being read.
  #sending; // The wait for a turn to be accepted.
  #unsent; // A message that may have arrived. Sending it again under the same id cannot double it.

  $ = (selector) => this.querySelector(selector);
  clone = (name) => this.$(`template[data-name=${name}]`).content.firstElementChild.cloneNode(true);

  connectedCallback() {
    const attached = (this.#attached = new AbortController());
    this.onclick = ({ target }) => {
      const button = target.closest("[data-action], .cs-copy-code");
      if (button) this.#act(button.dataset.action ?? "copy", button, button.closest(".cs-message"));
    };
    if (this.matches(".cs-transcript")) {
      this.#thread ??= this.$(".cs-thread");
      this.kept ??= this.#thread.lastElementChild ?? false;
      return this.dataset.follow && this.#read(this.kept, this.dataset.follow);
    }
    this.channel = new BroadcastChannel(this.dataset.api);
    this.channel.onmessage = ({ data }) => {
      this.#refreshList();
      if (data == this.#chat) this.#catchUp();
    };
    this.polling = setInterval(() => this.$("[data-poll]") && !document.hidden && this.#catchUp(), 4000);
    document.addEventListener("visibilitychange", () => document.hidden || this.#catchUp(), attached);
    addEventListener("online", () => this.#catchUp(), attached);
    if (this.dataset.page) {
      addEventListener("popstate", () => this.#chatInUrl == this.#chat || this.#open(this.#chatInUrl), attached);
    }
    if (this.#thread) this.#catchUp();
    else this.#setUp();
  }

  disconnectedCallback() {
    this.#attached.abort();
    this.channel?.close();
    clearInterval(this.polling);
    this.#detach();
  }

  #setUp() {
    const box = this.$(".cs-scroll");
    const remembered = !this.dataset.page && stored("sessionStorage", this.dataset.scope);
    this.htmx = connect(this);
    this.words = this.$(".cs-words").dataset;
    this.composer = new Composer(this);
    this.scroller = new Scroller(box, this.$("[data-action=jump]"));
    this.#bind();
    if (remembered) this.#open(remembered);
    new MutationObserver(() => this.#thread.parentNode || this.#bind()).observe(box, { childList: true });
    new MutationObserver(() => this.#markList()).observe(this.$(".cs-list"), { childList: true, subtree: true });

    this.onsubmit = (event) => {
      if (!event.target.matches(".cs-composer, .cs-editor")) return;
      event.preventDefault();
      if (event.target == this.composer.form) this.#send();
      else this.#sendEdit(event.target);
    };
    this.onkeydown = (event) => {
      const { form } = event.target;
      if (event.target.matches("textarea") && sends(event)) {
        event.preventDefault();
        form?.requestSubmit();
      }
      if (event.key != "Escape" || event.isComposing) return;
      if (this.matches("[data-drawer]")) this.#drawer(false);
      else form?.querySelector("[data-action=cancel]")?.click();
    };
  }

  get #chat() {
    return this.#thread.dataset.chat;
  }

  get #chatInUrl() {
    return new URLSearchParams(location.search).get("chat") ?? "";
  }

  #url(route, query) {
    return `${this.dataset.api}/-/${route}?${new URLSearchParams({ chat: this.#chat, ...query })}`;
  }

  async #open(chat) {
    const source = this.$(".cs-scroll");
    (await this.htmx).ajax("GET", this.#url("thread", { chat }), { source, target: source, swap: "innerHTML" });
  }

  // Takes up the thread that htmx has put in the page. The last one must not write to it.
  #bind() {
    const previous = this.#thread;
    this.#thread = this.$(".cs-thread");
    this.#detach();
    this.notify();
    this.#remember();
    this.composer.open(`${this.dataset.scope}:${this.#chat}`, `${this.dataset.guestScope}:${this.#chat}`);
    const sameChat = this.#chat && previous?.dataset.chat == this.#chat;
    this.scroller.watch(this.#thread, sameChat);
    if (this.matches("[data-drawer]")) this.#drawer(false);
    if (this.dataset.page || this.matches(":focus-within")) this.#focus();
    if (this.$("[data-status=streaming]")) this.#catchUp();
  }

  #remember() {
    const { page, scope } = this.dataset;
    if (!page) stored("sessionStorage", scope, this.#chat);
    else if (this.#chatInUrl != this.#chat) {
      history.pushState(null, "", this.#chat ? `?chat=${encodeURIComponent(this.#chat)}` : page);
    }
    this.#markList();
  }

  #markList() {
    let title;
    for (const item of this.querySelectorAll(".cs-list [data-chat]")) {
      const current = item.dataset.chat == this.#chat;
      const link = item.querySelector("a");
      if (link) link.ariaCurrent = current && "page";
      else item.remove(); // It was deleted.
      if (current && !link) this.#open("");
      if (current) title = link?.textContent;
    }
    if (this.dataset.page) document.title = [title, this.ariaLabel].filter(Boolean).join(" · ");
  }

  async #refreshList() {
    await this.htmx;
    if (this.dataset.page || this.matches("[data-drawer]")) this.$("[type=search]").dispatchEvent(new Event("refresh"));
  }

  #drawer(open) {
    const toggle = this.$("[aria-expanded]");
    this.$(".cs-main").inert = toggle.ariaExpanded = this.toggleAttribute("data-drawer", open);
    (open ? this.$(".cs-sidebar [data-action=drawer]") : toggle).focus({ preventScroll: true });
    if (open) this.#refreshList();
  }

  #focus() {
    if (!touch.matches) this.composer.field.focus({ preventScroll: true });
  }

  #emit(name, detail) {
    this.dispatchEvent(new CustomEvent(`chat-stream:${name}`, { detail, bubbles: true }));
  }

  #say(word) {
    const status = this.$("[role=status]");
    if (status) status.textContent = this.words[word] ?? "";
  }

  /** Shows a notice and what can be done about it. With no arguments, clears it. */
  notify(word, message = this.words?.[word], retry) {
    const notice = this.$(".cs-notice");
    if (!notice) return;
    notice.dataset.kind = word ?? "";
    notice.querySelector("p").textContent = message ?? "";
    notice.querySelector("[data-action=retry]").hidden = !(this.retry = retry);
  }

  fail({ status, code, message }, retry) {
    if (status == 401) this.notify("signedOut");
    else if (/stale|csrf/.test(code)) this.notify("error", message, () => location.reload());
    else this.notify(status ? "error" : "offline", status && message, retry);
  }

  #detach() {
    this.#reader?.abort();
    this.#reader = null;
    this.removeAttribute("data-busy");
  }

  // The last message that cannot change any more, and its row.
  get #settled() {
    const last = this.#thread.lastElementChild;
    return last.matches("[data-status=streaming], [data-status=paused]")
      ? this.#before(last)
      : [last, last.dataset.row];
  }

  #before = (message) => [message.previousElementSibling, message.dataset.parent];

  #catchUp() {
    if (this.#reader || this.#sending || !this.#chat) return;
    const [kept, after = ""] = this.#settled;
    this.#read(kept, this.#url("html", { after }));
  }

  async #read(kept, url, response, drawn) {
    this.#detach();
    const thread = this.#thread;
    const { signal } = (this.#reader = new AbortController());
    const patches = {
      ...patcher(thread, kept),
      data: (name, data) => this.#emit("data", { name, data }),
      reload: () => this.#open(this.#chat),
    };
    let answered = response;
    const apply = ([name, ...details]) => {
      patches[name](...details);
      if (name == "text") return;
      this.htmx?.then((htmx) => htmx.process(thread));
      if (name != "messages") return;
      const { status } = thread.lastElementChild.dataset;
      this.toggleAttribute("data-busy", status == "streaming");
      answered ||= status != "paused";
      drawn?.();
      drawn = null;
    };
    const lost = (is) => this.notify(is ? "reconnecting" : undefined);
    this.toggleAttribute("data-busy", !!(response || this.$("[data-status=streaming]")));
    try {
      await follow({ url, response, apply, signal, lost, silence: this.dataset.silence });
    } catch (error) {
      this.fail(error, () => this.#catchUp());
    }
    if (signal.aborted) return;
    if (this.$("[data-action=stop]:focus")) this.#focus();
    this.#detach();
    const status = thread.lastElementChild?.dataset.status;
    if (!answered || status == "streaming") return;
    this.#say(status);
    if (thread.children.length < 4) this.#refreshList(); // A model may have written the title by now.
    this.#emit("end", { status });
  }

  // Starts a turn, whose stream redraws everything after `kept`. Resolves to whether it was accepted.
  async #turn([kept, after = ""], body, retry, drawn) {
    const thread = this.#thread;
    const id = this.#chat || this.#unsent.chat;
    const url = this.#url("html", { chat: id, after });
    this.notify();
    this.#emit("send", (body = { id, about: this.dataset.about, ...body }));
    this.#sending = post(this, url, body).catch((error) => {
      if (thread == this.#thread) this.fail(error, retry);
    });
    const response = await this.#sending;
    this.#sending = null;
    if (!response) return false;
    if (thread == this.#thread && this.isConnected) {
      thread.dataset.chat = id;
      this.#say("streaming");
      this.#remember();
      this.#read(kept, url, response, drawn);
      this.channel.postMessage(id);
    } else response.body.cancel();
    this.#refreshList();
    return true;
  }

  async #send() {
    await this.#sending;
    const draft = await this.composer.take();
    if (!draft) return;
    const thread = this.#thread;
    const parts = partsOf(draft);
    const content = JSON.stringify([this.#chat, parts]);
    if (this.#unsent?.content != content) this.#unsent = { content, id: newId(), chat: newId() };
    const settled = this.#settled;
    const echo = [this.clone("question"), this.clone("answer")];
    echo[0].querySelector(".cs-bubble").textContent = draft.text;
    thread.append(...echo);
    this.toggleAttribute("data-busy", true);
    this.scroller.lead(echo[0]);
    this.#focus();

    const message = { id: this.#unsent.id, role: "user", parts };
    const accepted = await this.#turn(settled, { message }, () => this.#send());
    draft.settle(accepted);
    if (accepted) {
      this.#unsent = null;
      this.composer.save(`${this.dataset.scope}:${this.#chat}`);
    } else {
      for (const each of echo) each.remove();
      thread.style.minHeight = "";
      this.toggleAttribute("data-busy", !!this.#reader);
    }
  }

  // Changes the chat from `message` on.
  #redo(message, body, question) {
    if (this.#sending) return;
    const redo = () => this.#redo(message, body, question);
    this.#turn(this.#before(message), body, redo, () => {
      if (question) this.scroller.lead(question);
      this.#focus();
    });
  }

  #sendEdit(form) {
    const message = form.closest(".cs-message");
    const { id } = message.dataset;
    const files = [...message.querySelectorAll(".cs-file")].map(({ dataset, attributes }) => ({
      type: "file",
      url: attributes.href?.value,
      mediaType: dataset.type,
      filename: dataset.name,
    }));
    const parts = partsOf({ text: form.elements[0].value, files });
    if (parts.length) this.#redo(message, { messageId: id, message: { id, role: "user", parts } }, message);
  }

  async #copy(button) {
    const { text } = button.parentNode.dataset;
    const source = button.closest(".cs-code, .cs-message").querySelector("pre, .cs-bubble");
    await navigator.clipboard.writeText(text ?? source.textContent);
    this.#say("copied");
    button.classList.add("cs-copied");
    setTimeout(() => button.classList.remove("cs-copied"), 1500);
  }

  async #act(action, button, message) {
    const messageId = message?.dataset.id;
    const retry = () => this.#act(action, button, message);
    const tell = (route, body = {}) =>
      post(this, `${this.dataset.api}/${encodeURIComponent(this.#chat)}/${route}`, body).catch((error) =>
        this.fail(error, retry),
      );
    switch (action) {
      case "copy":
        return this.#copy(button);
      case "drawer":
        return this.#drawer(!this.matches("[data-drawer]"));
      case "jump":
        this.scroller.follow();
        return this.#focus();
      case "retry":
        this.retry();
        return this.notify();
      case "dismiss":
        this.notify();
        return this.#focus();
      case "attach":
        return this.composer.picker.click();
      case "detach":
        button.parentNode.remove();
        this.composer.save();
        return this.#focus();
      case "suggest":
        this.composer.field.value = button.textContent;
        return this.#send();
      case "stop":
        await this.#sending;
        return this.#chat && tell("stop");
      case "regenerate": {
        const body = { trigger: "regenerate-message", messageId, requestId: newId() };
        return this.#redo(message, body, message.previousElementSibling);
      }
      case "decide": {
        const { type, name, call, approval } = button.closest(".cs-approval").dataset;
        const part = { type, toolName: name, toolCallId: call, state: "approval-responded" };
        part.approval = { id: approval, approved: button.value == "yes" };
        this.scroller.follow();
        return this.#redo(message, { messageId, message: { id: messageId, role: "assistant", parts: [part] } });
      }
      case "rate": {
        const value = button.ariaPressed == "true" ? null : +button.value;
        if (!(await tell("feedback", { messageId, value }))) return;
        for (const each of message.querySelectorAll("[data-action=rate]")) each.ariaPressed = each.value == value;
        return;
      }
      case "edit": {
        const field = message.appendChild(this.clone("editor")).elements[0];
        field.value = message.querySelector(".cs-bubble").textContent;
        field.oninput = () => grow(field);
        grow(field);
        return field.focus();
      }
      case "cancel":
        button.form.remove();
        return message.querySelector("[data-action=edit]").focus();
    }
  }
}

customElements.define("chat-stream", ChatStream);
