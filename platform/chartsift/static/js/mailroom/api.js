// Keeps the draft on the server, and fetches the proposals that workers make for it.

import { api, element } from "../page.js";

const SAVE_MILLISECONDS = 150;
const RETRY_MILLISECONDS = 3000;
const RENEW_MILLISECONDS = 5 * 60 * 1000;
const FIRST_POLL_MILLISECONDS = 150;

export const root = document.querySelector(".fax-editor");
export const byId = (id) => document.getElementById(id);
export const call = (method, path, body, options) => api(method, root.dataset.api + path, body, options);
export const callFax = (method, path, body, options) => call(method, `mail/faxes/${root.dataset.fax}/${path}`, body, options);
export const button = (label, onclick) => element("button", { type: "button", onclick }, label);

export function showTrouble(...words) {
  byId("errors").replaceChildren(...(words.length ? [element("div", { class: "notice bad row" }, words)] : []));
}

export function reportFailure(consequence, error, ...actions) {
  const isSignedOut = [401, 403].includes(error.status);
  const why = isSignedOut ? "You are signed out. Sign in, in a new tab, then come back to this one." : error.message;
  const reload = error.status === 409 && button("Reload", () => location.reload());
  showTrouble(element("span", { class: "grow" }, element("strong", {}, consequence), " ", why), ...actions, reload);
}

export class Draft {
  isUnsaved = false;
  #saving = Promise.resolve();
  #savedAt = Date.now();
  #timer;
  #poller;

  constructor(plan, version, onProposals) {
    Object.assign(this, { plan, version, onProposals });
    this.#poll(FIRST_POLL_MILLISECONDS);
  }

  changed(wait = SAVE_MILLISECONDS) {
    this.isUnsaved = true;
    byId("saved").textContent = "Saving…";
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.save(), wait);
  }

  // Reading a long fax changes nothing, but it must not let the lease run out.
  renew() {
    if (!this.isUnsaved && Date.now() - this.#savedAt > RENEW_MILLISECONDS) this.changed();
  }

  // One at a time, since each names the version that the last one made.
  save() {
    clearTimeout(this.#timer);
    return (this.#saving = this.#saving.then(() => this.#send()));
  }

  async #send() {
    if (!this.isUnsaved) return;
    // After a lost reply, the same draft goes again: the server may have it already.
    const sent = (this.unanswered ??= JSON.stringify(this.plan));
    try {
      ({ version: this.version } = await callFax("PUT", "draft/", { version: this.version, plan: JSON.parse(sent) }));
    } catch (error) {
      const isRefused = [400, 404, 409].includes(error.status);
      if (isRefused) this.unanswered = undefined;
      else this.changed(RETRY_MILLISECONDS);
      byId("saved").textContent = "Not saved";
      return reportFailure("Your last changes are not saved.", error);
    }
    showTrouble();
    this.unanswered = undefined;
    this.#savedAt = Date.now();
    if (sent !== JSON.stringify(this.plan)) return this.#send();
    this.isUnsaved = false;
    byId("saved").textContent = "Draft saved";
    this.#poll(FIRST_POLL_MILLISECONDS);
  }

  #poll(wait) {
    clearTimeout(this.#poller);
    if (!this.plan.lacksProposals()) return;
    this.#poller = setTimeout(async () => {
      const found = await callFax("GET", `proposals/?after=${this.plan.lastProposal}`).catch(() => null);
      if (found?.proposals.length) this.onProposals(found);
      this.#poll(found?.proposals.length ? 4 * FIRST_POLL_MILLISECONDS : Math.min(1.3 * wait, RETRY_MILLISECONDS));
    }, wait);
  }
}
