// Keeps one item's unfinished work on the server, one request at a time, and tries until it is there.

import { byId, call, reportFailure, setError } from "./api.js";

const TYPING_MILLISECONDS = 400;
const RETRY_MILLISECONDS = 3000;

export class Draft {
  #newest = null;
  // Sent, but not acknowledged. It is sent again unchanged, which the server takes for a retry.
  #unsure = null;

  constructor(item, onConflict) {
    Object.assign(this, { item, onConflict });
    say(item.draft ? "Draft restored" : "");
  }

  get isUnsaved() {
    return Boolean(this.#newest ?? this.#unsure);
  }

  keep(draft) {
    this.#newest = draft;
    say("Saving…");
    this.#later(TYPING_MILLISECONDS);
  }

  // Resolves to whether everything is saved.
  flush() {
    clearTimeout(this.timer);
    this.saving ??= this.#saveAll().finally(() => (this.saving = null));
    return this.saving;
  }

  // The page is going away and cannot wait for a reply, so a save that is under way is taken to succeed.
  sendLast() {
    const draft = this.#newest ?? this.#unsure;
    if (draft) this.#put(draft, this.item.draft_version + Boolean(this.#newest && this.#unsure), { keepalive: true }).catch(() => {});
  }

  pause() {
    this.isPaused = true;
  }

  resume() {
    this.isPaused = false;
    if (this.isUnsaved) this.flush();
  }

  close() {
    this.pause();
    this.#newest = this.#unsure = null;
    setError("draft");
  }

  #later(milliseconds) {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.flush(), milliseconds);
  }

  #put(draft, draft_version, options) {
    return call("PUT", `assignments/${this.item.id}/draft/`, { version: this.item.version, draft_version, draft }, options);
  }

  async #saveAll() {
    while (this.isUnsaved && !this.isPaused) {
      if (!this.#unsure) [this.#unsure, this.#newest] = [this.#newest, null];
      try {
        this.item.draft_version = (await this.#put(this.#unsure, this.item.draft_version)).draft_version;
      } catch (error) {
        if (!this.isPaused) this.#fail(error);
        return false;
      }
      this.#unsure = null;
      if (!this.isUnsaved && !this.isPaused) say("Draft saved"), setError("draft");
    }
    return !this.isUnsaved;
  }

  #fail(error) {
    this.error = error;
    say("Not saved");
    if (error.status === 409) return this.onConflict();
    reportFailure("draft", "Your latest changes are not saved yet. Keep this tab open.", error);
    if (error.status === 400) [this.#newest, this.#unsure] = [this.#newest ?? this.#unsure, null];
    else this.#later(RETRY_MILLISECONDS);
  }
}

const say = (words) => (byId("saving").textContent = words);
