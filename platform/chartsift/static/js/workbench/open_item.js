// One item while it is open: its document, form, draft and clock.

import { element } from "../page.js";
import { stopwatch } from "./clock.js";
import { showThread } from "./comments.js";
import { Documents } from "./documents.js";
import { Draft } from "./draft.js";
import { Form } from "./form.js";
import { button, byId, call, take } from "./api.js";

// No question's key can hold an "@", so the time spent can travel in the draft.
const SECONDS = "@seconds";
const POLL_MILLISECONDS = 1100;
const MAX_POLLS = 6;
const ACCEPT_DELAY_MILLISECONDS = 300;
const UPDATE_DELAY_MILLISECONDS = 1200;
const STATES = {
  done: "You have answered this. Submit again to change your answers.",
  skipped: "You skipped or flagged this. Submit to take it up again.",
  released: "It needs no answer from you now. One that you submit is kept.",
};

// Not crypto.randomUUID, which a page served without HTTPS lacks.
const randomId = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export class OpenItem {
  isTouched = false;

  constructor(item, definitions, onConflict) {
    this.item = item;
    this.documents = new Documents(item);
    this.seconds = stopwatch(Math.max(Number(item.draft?.[SECONDS]) || 0, 0));
    // After a submit whose reply was lost, the newer work on the server may be that very submit.
    this.draft = new Draft(item, () => this.isInDoubt || onConflict());
    const questions = item.questions.map((key) => definitions.questions.get(key)).filter(Boolean);
    this.form = new Form(questions, item, this.documents, () => {
      [this.isTouched, this.unseenUntil] = [true, 0];
      this.draft.keep(this.work);
      this.#nameButton();
    });
    this.unseenUntil = performance.now() + ACCEPT_DELAY_MILLISECONDS;
    byId("form").replaceChildren(this.form.node);
    byId("form").scrollTop = 0;
    this.#describe();
    showThread(item);
    this.#nameButton();
    this.form.cells[0]?.focus();
  }

  get work() {
    return { ...this.form.answers.draft, [SECONDS]: this.seconds() };
  }

  // Values that have only just appeared are not accepted by a press that was meant for what stood there before.
  get isUnseen() {
    return performance.now() < this.unseenUntil;
  }

  hasSameQuestions({ form_version, questions }) {
    return form_version === this.item.form_version && `${questions}` === `${this.item.questions}`;
  }

  // The model learns from the last answer, in a second or, on a busy machine, in many. So this looks again after
  // ever longer waits. Once the person has begun, nothing changes any more.
  pollSuggestions(onNewForm, look = 0) {
    if (this.item.is_blind || this.item.state !== "leased" || this.isTouched || look === MAX_POLLS) return;
    this.learning = setTimeout(async () => {
      const newer = !this.isTouched && (await call("GET", `assignments/${this.item.id}/`).catch(() => null));
      if (newer && !this.isTouched) {
        if (!this.hasSameQuestions(newer)) return onNewForm();
        this.item.shown = newer.shown;
        if (this.form.takeSuggestions(newer.suggestions)) this.unseenUntil = performance.now() + UPDATE_DELAY_MILLISECONDS;
        this.#nameButton();
      }
      this.pollSuggestions(onNewForm, look + 1);
    }, POLL_MILLISECONDS * 2 ** Math.max(look - 1, 0));
  }

  // A retry of the same answers keeps its id, so it counts once. Changed answers must not pass for a retry.
  async submit() {
    const { item } = this;
    const answers = this.form.answers.submission;
    if (JSON.stringify(answers) !== this.sent) [this.sent, this.requestId] = [JSON.stringify(answers), randomId()];
    this.draft.pause();
    try {
      if (item.state === "skipped") item.state = (await take(item)).state;
      const body = { version: item.version, shown: item.shown, answers, seconds: this.seconds(), request_id: this.requestId, want_next: true };
      return await call("POST", `assignments/${item.id}/answers/`, body);
    } catch (error) {
      this.isInDoubt = error.status === 0 || error.status >= 500;
      this.draft.resume();
      throw error;
    }
  }

  close() {
    this.isTouched = true;
    clearTimeout(this.learning);
    this.draft.close();
  }

  #nameButton() {
    const { answers, questions } = this.form;
    const { length } = questions.filter((question) => answers.applies(question) && answers.isAnswered(question) && answers.entry(question).by_model);
    byId("submit-label").textContent = this.item.state === "done" ? "Save changes" : ["Submit", "Accept"][length] ?? `Accept ${length}`;
  }

  #describe() {
    const { page, patient, is_blind, note, state } = this.item;
    const blind = element("span", { class: "chip", title: "It measures agreement or the model, so no suggestion is shown." }, "No suggestions");
    byId("about").replaceChildren(...[
      element("div", { class: "row" },
        page ? button(`About page ${page}`, () => this.documents.open(0), { class: "plain about-page", title: "Go to this page" }) : element("h2", {}, patient ? "About this patient" : "About this document"),
        is_blind && blind),
      note && element("p", { class: "notice warn" }, element("strong", {}, "Returned: "), note),
      STATES[state] && element("p", { class: "notice" }, STATES[state]),
    ].filter(Boolean));
  }
}
