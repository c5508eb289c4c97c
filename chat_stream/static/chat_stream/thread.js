// Applies the patches of rendering/live.py to a thread, and keeps it in view.

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return [...template.content.children];
}

// Changes only what differs, so that selections and opened details stay.
function morph(old, next) {
  if (old.isEqualNode(next)) return;
  if (old.nodeName != next.nodeName || old.nodeName == "BUTTON") return old.replaceWith(next);
  if (!old.attributes) {
    return next.data.startsWith(old.data) ? old.appendData(next.data.slice(old.length)) : old.replaceWith(next);
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    if (next.hasAttribute(name)) old.setAttribute(name, next.getAttribute(name));
    else if (name != "open") old.removeAttribute(name);
  }
  morphAll(old, [...old.childNodes], [...next.childNodes]);
}

function morphAll(parent, olds, nexts) {
  nexts.forEach((next, index) => (olds[index] ? morph(olds[index], next) : parent.append(next)));
  for (const old of olds.slice(nexts.length)) old.remove();
}

function edit(node, depth, remove, html) {
  while (depth--) node = node.lastChild;
  if (remove < 0) node.replaceChildren();
  while (remove > 0) {
    const last = node.lastChild;
    const size = last.length ?? 1;
    if (size > remove) last.deleteData(size - remove, remove);
    else last.remove();
    remove -= size;
  }
  if (node.lastChild?.appendData && !/[<&]/.test(html)) node.lastChild.appendData(html);
  else node.insertAdjacentHTML("beforeend", html);
}

/** Returns the patches for the messages of `thread` that follow the element `kept`. */
export function patcher(thread, kept) {
  let answer, texts;
  const part = (key) => answer.querySelector(`[data-part="${key}"]`);
  return {
    messages(html) {
      const all = [...thread.children];
      morphAll(thread, all.slice(all.indexOf(kept) + 1), parse(html));
      answer = thread.lastElementChild;
      texts = {};
    },
    part(key, html) {
      const [next] = parse(html);
      if (part(key)) morph(part(key), next);
      else answer.querySelector(".cs-parts").append(next);
    },
    text(key, ...change) {
      if ((texts[key] ??= part(key).querySelector(".cs-markdown"))) edit(texts[key], ...change);
    },
    done: (key) => part(key).removeAttribute("data-busy"),
    end(status, html) {
      answer.dataset.status = status;
      answer.querySelector(".cs-ending").replaceWith(...parse(html));
    },
  };
}

/** Scrolls the thread, and never the page around it. */
export class Scroller {
  #top = 0;
  #height = 0;
  #following = false;
  #sizes = new ResizeObserver(() => this.#resized());

  constructor(box, jump) {
    this.box = box;
    this.jump = jump;
    const release = () => (this.#following = false);
    const listen = (type, listener) => box.addEventListener(type, listener, { passive: true });
    listen("wheel", (event) => event.deltaY < 0 && release());
    listen("keydown", (event) => /Up|Home/.test(event.key) && release());
    listen("touchmove", () => this.#atEnd || release());
    listen("click", (event) => event.target.closest("summary") && release());
    listen("scroll", () => {
      // Our own scrolling has set #top already, so a difference is the reader's doing.
      if (box.scrollTop < this.#top && !this.#atEnd) release();
      if (box.scrollTop > this.#top && this.#atEnd) this.#following = true;
      this.#measure();
    });
  }

  get #atEnd() {
    return this.box.scrollHeight - this.box.clientHeight - this.box.scrollTop < 24;
  }

  #measure() {
    this.#top = this.box.scrollTop;
    this.#height = this.box.scrollHeight;
    this.jump.hidden = this.#atEnd;
  }

  #resized() {
    this.#move(this.#following && this.box.scrollHeight);
  }

  #move(top) {
    if (top !== false) this.box.scrollTop = top;
    this.#measure();
  }

  /** Takes a new thread. Another version of the same chat keeps the position. */
  watch(thread, sameChat) {
    this.#sizes.disconnect();
    this.#sizes.observe(this.box);
    this.#sizes.observe(thread);
    // Holds the view still when older messages take their button's place.
    new MutationObserver((changes) => {
      if (!changes.some(({ removedNodes }) => removedNodes[0]?.matches?.(".cs-older"))) return;
      thread.style.minHeight = "";
      this.#move(this.#top + this.box.scrollHeight - this.#height);
    }).observe(thread, { childList: true });
    this.#following = !sameChat && !thread.querySelector(".cs-welcome");
    this.#move(sameChat ? this.#top : this.#following ? this.box.scrollHeight : 0);
  }

  follow() {
    this.#following = true;
    this.#resized();
  }

  /** Moves a question to the top, leaving room for its answer to grow below it. */
  lead(question) {
    const { box } = this;
    const top = question.offsetTop - 16;
    question.parentNode.style.minHeight = `${top + box.clientHeight}px`;
    this.#following = false;
    // Of a question that fills the view, the end matters more than the start.
    this.#move(Math.max(top, top + question.offsetHeight - box.clientHeight / 2));
  }
}
