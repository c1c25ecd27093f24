// Autosaves a draft, one request at a time, retrying on failure. Used by the workbench and the mail room.

import { byId, reportFailure, setError } from "./api.js";

const RETRY_MILLISECONDS = 3000;

export class Draft {
  #newest = null;
  // After a lost response this is sent again unchanged, which the server treats as a retry.
  #unacknowledged = null;
  savedAt = Date.now();

  // `put(draft, version, options)` resolves to the new version. `delay` is the milliseconds from a change to its save.
  constructor({ put, version, delay, isRestored, onConflict, onSaved }) {
    Object.assign(this, { put, version, delay, onConflict, onSaved });
    setStatus(isRestored ? "Draft restored" : "");
  }

  get isUnsaved() {
    return Boolean(this.#newest ?? this.#unacknowledged);
  }

  keep(draft) {
    this.#newest = draft;
    setStatus("Saving…");
    this.#later(this.delay);
  }

  // Resolves to whether everything is saved.
  flush() {
    clearTimeout(this.timer);
    this.saving ??= this.#saveAll().finally(() => (this.saving = null));
    return this.saving;
  }

  // The page is closing and cannot wait for a response, so assume that a save in flight succeeds.
  sendLast() {
    const draft = this.#newest ?? this.#unacknowledged;
    if (draft) this.put(draft, this.version + Boolean(this.#newest && this.#unacknowledged), { keepalive: true }).catch(() => {});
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
    this.#newest = this.#unacknowledged = null;
    setError("draft");
  }

  #later(milliseconds) {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.flush(), milliseconds);
  }

  async #saveAll() {
    while (this.isUnsaved && !this.isPaused) {
      if (!this.#unacknowledged) [this.#unacknowledged, this.#newest] = [this.#newest, null];
      try {
        this.version = await this.put(this.#unacknowledged, this.version);
      } catch (error) {
        if (!this.isPaused) this.#fail(error);
        return false;
      }
      [this.#unacknowledged, this.savedAt] = [null, Date.now()];
      if (!this.isUnsaved && !this.isPaused) setStatus("Draft saved"), setError("draft"), this.onSaved?.();
    }
    return !this.isUnsaved;
  }

  #fail(error) {
    this.error = error;
    setStatus("Not saved");
    if (error.status === 409) return this.onConflict(error);
    reportFailure("draft", "Your latest changes are not saved yet. Keep this tab open.", error);
    if ([400, 404].includes(error.status)) [this.#newest, this.#unacknowledged] = [this.#newest ?? this.#unacknowledged, null];
    else this.#later(RETRY_MILLISECONDS);
  }
}

const setStatus = (words) => (byId("saving").textContent = words);
