// The open item: its documents, form, draft and timer.

import { element } from "../page.js";
import { Calculator } from "./calculations.js";
import { showThread } from "./comments.js";
import { Documents } from "./documents.js";
import { Draft } from "./draft.js";
import { Form } from "./form.js";
import { button, byId, call, take } from "./api.js";

// The draft also holds the time spent. No question's key can contain "@".
const SECONDS = "@seconds";
const POLL_MILLISECONDS = 450;
const MAX_POLLS = 7;
const MAX_SECONDS = 24 * 60 * 60;
const AUTOSAVE_MILLISECONDS = 400;
const ACCEPT_DELAY_MILLISECONDS = 300;
const UPDATE_DELAY_MILLISECONDS = 1200;
const STATES = {
  done: "You have answered this. Submit again to change your answers.",
  skipped: "You skipped or flagged this. Submit to take it up again.",
  released: "It needs no answer from you now. One that you submit is kept.",
};

// Not crypto.randomUUID, which a page served without HTTPS lacks.
const randomId = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

// Time counts only while the tab is visible.
let countedSeconds = 0;
let visibleSince = document.hidden ? null : performance.now();
const visibleSeconds = () => countedSeconds + (visibleSince === null ? 0 : (performance.now() - visibleSince) / 1000);
document.addEventListener("visibilitychange", () => {
  countedSeconds = visibleSeconds();
  visibleSince = document.hidden ? null : performance.now();
});

function stopwatch(earlier) {
  const start = visibleSeconds() - earlier;
  return () => Math.min(Math.round((visibleSeconds() - start) * 10) / 10, MAX_SECONDS);
}

export class OpenItem {
  isTouched = false;

  constructor(item, definitions, onConflict) {
    this.item = item;
    this.documents = new Documents(item);
    this.seconds = stopwatch(Math.max(Number(item.draft?.[SECONDS]) || 0, 0));
    this.draft = new Draft({
      put: async (draft, draft_version, options) => (await call("PUT", `assignments/${item.id}/draft/`, { version: item.version, draft_version, draft }, options)).draft_version,
      version: item.draft_version, delay: AUTOSAVE_MILLISECONDS, isRestored: item.draft,
      // If a submit's response was lost, the conflict may be with that same submit.
      onConflict: () => this.isInDoubt || onConflict(),
    });
    const onChange = () => {
      [this.isTouched, this.unseenUntil] = [true, 0];
      this.draft.keep(this.work);
      this.calculator.later();
      this.#labelSubmitButton();
    };
    this.form = new Form(definitions.questions, item, this.documents, { onChange, onLook: () => this.#labelSubmitButton() });
    this.calculator = new Calculator(item, this.form.answers, (result) => this.#takeSuggestions((answers) => answers.recalculate(result)));
    this.unseenUntil = performance.now() + ACCEPT_DELAY_MILLISECONDS;
    byId("form").replaceChildren(this.form.node);
    this.#describe();
    showThread(item);
    byId("form").scrollTop = 0;
    this.form.cells[0]?.focus();
    this.#labelSubmitButton();
  }

  get work() {
    return { ...this.form.answers.draft, [SECONDS]: this.seconds() };
  }

  // Ignore Enter just after values appear, since it was probably meant for the previous ones.
  get isUnseen() {
    return performance.now() < this.unseenUntil;
  }

  // Returns whether there was something to answer or to check. A double press must not accept what the first one showed.
  showUnfinished() {
    const isFound = this.form.showUnfinished();
    if (isFound && this.form.active.isSuggested) this.unseenUntil = performance.now() + ACCEPT_DELAY_MILLISECONDS;
    this.#labelSubmitButton();
    return isFound;
  }

  #takeSuggestions(update) {
    if (!this.form.node.isConnected) return;
    if (this.form.takeSuggestions(update)) this.unseenUntil = performance.now() + UPDATE_DELAY_MILLISECONDS;
    this.#labelSubmitButton();
  }

  hasSameQuestions({ form_version, questions }) {
    return form_version === this.item.form_version && `${questions}` === `${this.item.questions}`;
  }

  // The model may take seconds to learn from the last answer, so poll for new suggestions with backoff.
  // Polling stops once the annotator touches the form.
  pollSuggestions(onNewForm, poll = 0) {
    if (this.item.is_blind || this.item.state !== "leased" || this.isTouched || poll === MAX_POLLS) return;
    this.poller = setTimeout(async () => {
      const newer = !this.isTouched && (await call("GET", `assignments/${this.item.id}/`).catch(() => null));
      if (newer && !this.isTouched) {
        if (!this.hasSameQuestions(newer)) return onNewForm();
        this.item.shown = newer.shown;
        this.#takeSuggestions((answers) => answers.suggest(newer));
        this.calculator.restart();
        this.#describe();
      }
      this.pollSuggestions(onNewForm, poll + 1);
    }, POLL_MILLISECONDS * 2 ** Math.max(poll - 1, 0));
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
    clearTimeout(this.poller);
    this.calculator.stop();
    this.form.offer.close();
    this.draft.close();
  }

  #labelSubmitButton() {
    const { answers, questions } = this.form;
    const { length } = questions.filter((question) => answers.applies(question) && answers.isAnswered(question) && answers.entry(question).by_model);
    const unchecked = this.form.unchecked.cells.length;
    const submit = this.item.state === "done" ? "Save changes" : ["Submit", "Accept"][length] ?? `Accept ${length}`;
    byId("submit-label").textContent = unchecked ? `Check ${unchecked}` : submit;
  }

  #describe() {
    const { page, patient, is_blind, note, state } = this.item;
    const blind = element("span", { class: "chip", title: "It measures agreement or the model, so no suggestion is shown." }, "No suggestions");
    const { subjects } = this.form;
    const choices = subjects.map((subject) => button(subject, () => this.form.takeSubject(subject), { title: `Fill in the values for: ${subject}` }));
    byId("about").replaceChildren(...[
      element("div", { class: "row" },
        page ? button(`About page ${page}`, () => this.documents.open(0), { class: "plain about-page", title: "Go to this page" }) : element("h2", {}, patient ? "About this patient" : "About this document"),
        is_blind && blind),
      note && element("p", { class: "notice warn" }, element("strong", {}, "Returned: "), note),
      subjects.length > 1 && element("p", { class: "notice warn subjects" }, "The text gives different values for each of these. Fill in those for:", choices),
      STATES[state] && element("p", { class: "notice" }, STATES[state]),
    ].filter(Boolean));
  }
}
