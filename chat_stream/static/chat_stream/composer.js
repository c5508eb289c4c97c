// The message box, its draft and its attachments.

import { csrf, refusal } from "./server.js";

export const touch = matchMedia("(pointer: coarse)");

/** Reads a value, or stores one, or with null removes it. Storage may be full or forbidden. */
export function stored(area, key, value) {
  try {
    if (value === undefined) return JSON.parse(window[area].getItem(key));
    if (value) window[area].setItem(key, JSON.stringify(value));
    else window[area].removeItem(key);
  } catch {
    // The chat works without it.
  }
}

export function grow(field) {
  field.style.height = "auto";
  if (field.value) field.style.height = `${field.scrollHeight}px`;
}

// Safari ends a composition before its Enter arrives, and marks that key with code 229.
export const sends = (event) =>
  event.key == "Enter" && !(event.shiftKey || event.isComposing || event.keyCode == 229 || touch.matches);

export class Composer {
  #key;

  constructor(chat) {
    this.chat = chat;
    this.form = chat.$(".cs-composer");
    this.field = chat.$(".cs-composer textarea");
    this.tray = chat.$(".cs-tray");
    this.field.addEventListener("input", () => this.save());
    this.picker = chat.$("[type=file]");
    if (!this.picker) return;

    const attach = (event, { files }) => {
      if (!files.length) return;
      event.preventDefault();
      for (const file of files) this.#upload(file);
      this.picker.value = "";
    };
    this.picker.onchange = (event) => attach(event, this.picker);
    // Office programs copy a picture of their text along with it.
    this.field.onpaste = (event) => event.clipboardData.getData("text") || attach(event, event.clipboardData);
    chat.ondragover =
      chat.ondragleave =
      chat.ondrop =
        (event) => {
          const over = event.type == "dragover" && event.dataTransfer.types.includes("Files");
          if (chat.toggleAttribute("data-dropping", over)) event.preventDefault();
          if (event.type == "drop") attach(event, event.dataTransfer);
        };
  }

  get #draft() {
    const files = [...this.tray.children].flatMap((chip) => chip.file ?? []);
    return this.field.value.trim() || files.length ? { text: this.field.value, files } : null;
  }

  #show(draft) {
    this.field.value = draft?.text ?? "";
    this.tray.replaceChildren();
    for (const file of draft?.files ?? []) this.#fill(this.#chip(file.filename), file);
    this.#fit();
  }

  #fit() {
    grow(this.field);
    this.form.toggleAttribute("data-empty", !this.#draft);
  }

  /** Shows the draft kept under `key`, or takes up the guest's. */
  open(key, guestKey) {
    const typedEarly = !this.#key && this.#draft;
    this.#key = stored("localStorage", key) ? key : guestKey;
    this.#show(typedEarly || stored("localStorage", this.#key));
    this.save(key);
  }

  /** Keeps the draft, from now on under `key`. */
  save(key = this.#key) {
    stored("localStorage", this.#key, null);
    stored("localStorage", (this.#key = key), this.#draft);
    this.#fit();
  }

  /** Empties the box. The draft stays in storage until `settle` is told that the server has it. */
  async take() {
    const key = this.#key;
    const uploaded = await Promise.all([...this.tray.children].map((chip) => chip.upload));
    const draft = this.#draft;
    if (!draft || key != this.#key || uploaded.includes(false)) return;
    this.#show();
    stored("localStorage", key, draft);
    const before = (next) => (next ? { text: `${draft.text}\n${next.text}`, files: [...draft.files, ...next.files] } : draft);
    const settle = (accepted) => {
      if (key != this.#key) {
        const kept = stored("localStorage", key);
        const next = kept?.text == draft.text ? null : kept;
        return stored("localStorage", key, accepted ? next : before(next));
      }
      if (!accepted) this.#show(before(this.#draft));
      this.save();
    };
    return { ...draft, settle };
  }

  #chip(name) {
    const chip = this.chat.clone("attachment");
    chip.querySelector("span").textContent = name;
    return this.tray.appendChild(chip);
  }

  #fill(chip, file) {
    chip.file = file;
    chip.querySelector("progress").remove();
    if (!file.mediaType.startsWith("image/")) return;
    chip.firstElementChild.replaceWith(Object.assign(new Image(), { src: file.url, alt: "" }));
  }

  #upload(file) {
    const { chat } = this;
    const { maxCount, maxBytes } = this.picker.dataset;
    if (this.tray.children.length >= maxCount) return chat.notify("tooMany");
    if (file.size > maxBytes) return chat.notify("tooLarge");
    chat.notify();
    const chip = this.#chip(file.name);
    const body = new FormData();
    body.append("file", file);
    // Unlike fetch, this reports progress.
    const upload = new XMLHttpRequest();
    upload.open("POST", `${chat.dataset.api}/-/files`);
    upload.setRequestHeader(...Object.entries(csrf(chat))[0]);
    upload.upload.onprogress = (event) => (chip.querySelector("progress").value = event.loaded / event.total);
    chip.upload = new Promise((resolve) => {
      upload.onloadend = () => {
        const ok = upload.status == 201;
        if (ok) this.#fill(chip, JSON.parse(upload.response));
        else {
          chip.remove();
          chat.fail(refusal(upload.status, upload.response));
        }
        this.save();
        resolve(ok);
      };
    });
    upload.send(body);
  }
}
