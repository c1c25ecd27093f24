// The base class of a question on the form: its name, "not stated", alternative suggestions and error message.
// In a repeating group there is one cell for each row.

import { element } from "../page.js";
import { isSame } from "./answers.js";
import { button } from "./api.js";
import { inputNames } from "./calculations.js";

const RUNNERS_UP_SHOWN = 3;
const NEGLIGIBLE = 0.05;
const LOW_CONFIDENCE = 0.7;

export const percent = (share) => `${Math.round(share * 100)}%`;
export const small = (label, onclick, attributes) => button(label, onclick, { tabindex: -1, class: "plain", ...attributes });

export const isInDoubt = (value) => Boolean(value.by_model && (value.is_uncertain || value.is_doubtful || value.subject || (value.confidence ?? 1) < LOW_CONFIDENCE));

// Why the text leaves a value in doubt, if it does.
export function doubt({ subject, is_uncertain, is_doubtful }) {
  if (is_doubtful) return element("span", { class: "chip warn", title: "This value may be misread. Compare it with the document." }, "Hard to read: check it");
  if (subject) return element("span", { class: "chip warn subject", title: "The text gives another value for another side or specimen." }, `For: ${subject}`);
  return is_uncertain && element("span", { class: "chip warn", title: "The text is not sure of this value." }, "Hedged: check it");
}

export class Cell {
  constructor(form, question, row) {
    Object.assign(this, { form, question, row, answers: form.answers });
    this.label = question.group ? `${question.name}, ${question.group} ${row + 1}` : question.name;
    this.badge = element("span", { class: "badge" });
    this.notStated = small(["Not stated ", element("kbd", {}, ";")], () => this.toggleNotStated(), { class: "plain not-stated", hidden: question.kind === "finding" });
    this.body = element("div", { class: "body" });
    this.guesses = element("div", { class: "guesses" });
    this.remark = element("p", { class: "remark" });
    this.problem = element("p", { class: "problem", role: "alert" });
    this.reason = element("input", { class: "reason", placeholder: "Reason to keep this value", "aria-label": `Reason to keep ${question.name}`, maxlength: 1000, "data-stop": true });
    this.reason.oninput = () => this.answers.change([[question, { override_reason: this.reason.value }]], this.reason);
    this.override = element("label", { class: "override" }, "Reason", this.reason);
    const name = element("span", { class: "name" }, question.name, !question.required && element("small", {}, " optional"));
    const help = question.help && (!row || form.groupOf(this).isGrid) ? element("p", { class: "help", title: question.help }, question.help) : null;
    const activate = () => form.activate(this);
    this.node = element("div", { class: "cell", "data-question": question.key, style: `--tone: var(--c${question.colour})`, onfocusin: activate },
      element("div", { class: "head" }, name, this.badge, this.notStated), help, this.body, element("div", { class: "under" }, this.guesses), this.remark, this.problem, this.override);
    this.node.onmousedown = (event) => {
      if (event.target.matches("input")) return;
      event.preventDefault();
      this.#takeFocus();
    };
  }

  get values() {
    return this.answers.values(this.question, this.row);
  }

  get spans() {
    return [...this.answers.evidence(this.question, this.row), ...this.values.flatMap((value) => value.spans)];
  }

  focus(block = "nearest") {
    this.#takeFocus();
    this.node.scrollIntoView({ block });
  }

  // On a tablet, focusing an input would cover the document with a keyboard.
  #takeFocus() {
    this.form.activate(this);
    if (!matchMedia("(pointer: coarse)").matches) this.focusInput();
  }

  get #input() {
    return [...this.body.querySelectorAll("[data-stop]")].at(-1);
  }

  focusInput() {
    this.#input.focus({ preventScroll: true });
  }

  takesAsText(key) {
    return key.length === 1 && this.#input.matches("input") && !this.#input.dataset.passesKeys.includes(key);
  }

  get isNotStated() {
    return this.answers.isNotStated(this.question, this.row);
  }

  clear() {
    this.answers.set(this.question, this.row, []);
  }

  toggleNotStated() {
    this.answers.toggleNotStated(this.question, this.row);
    if (this.isNotStated) this.form.advance(this);
  }

  // The suggested values for this cell: the model's, the formula's, those for other subjects, and then the rest.
  get offers() {
    const { values = [], runners_up = [] } = this.answers.suggested.get(this.question.key) ?? {};
    const others = runners_up.toSorted((one, other) => !one.subject - !other.subject);
    const all = [...values, this.#calculation?.value, ...others].filter((offer) => offer?.row === this.row);
    return all.filter((offer, index) => all.findIndex((other) => isSame(other, offer)) === index);
  }

  get #calculation() {
    return this.answers.calculations[this.question.key];
  }

  isFromFormula(offer) {
    return offer === this.#calculation?.value || (Boolean(this.#calculation?.is_used) && isSame(offer, this.#calculation.value));
  }

  get #isCalculated() {
    return Boolean(this.#calculation?.is_used) && this.values.some((value) => value.by_model);
  }

  // The least confidence of the suggestions that it holds, or null if it holds none.
  get #confidence() {
    const entry = this.answers.entry(this.question);
    const guessed = this.isNotStated ? [entry] : this.values;
    const confidences = guessed.filter(({ by_model }) => by_model).map(({ confidence }) => confidence);
    return confidences.length ? Math.min(...confidences) : null;
  }

  get isSuggested() {
    return this.#confidence !== null;
  }

  // It replaced a suggestion that contradicted another answer, or another was left out for its sake.
  get #isContested() {
    return [...this.answers.suggested].some(([key, { contradicts }]) => contradicts && [key, contradicts].includes(this.question.key));
  }

  get isDoubtful() {
    const isWeak = this.isSuggested && (this.#confidence < LOW_CONFIDENCE || this.#isContested);
    return Boolean(this.#calculation?.is_contradicted) || isWeak || this.values.some(isInDoubt);
  }

  // Changes whenever there is something new to look at.
  get signature() {
    return JSON.stringify([this.isNotStated, this.values.map(({ value }) => value), Boolean(this.#calculation?.is_contradicted)]);
  }

  get #remarkText() {
    const calculation = this.#calculation;
    const entry = this.answers.entry(this.question);
    if (calculation?.is_contradicted) return `By ${inputNames(this.form, calculation)}, it would be ${calculation.value.label}.`;
    const other = entry.contradicts !== this.question.key && this.form.definitions.get(entry.contradicts);
    return other && !this.row ? `The model's first choice was left out, as it contradicts ${other.name}.` : "";
  }

  // The suggestions that are not chosen, starting after the current one, so that one key cycles through them.
  get #untaken() {
    const { offers } = this;
    const isHeld = (offer) => this.values.some((value) => isSame(value, offer));
    const after = this.question.many ? 0 : offers.findIndex(isHeld) + 1;
    return [...offers.slice(after), ...offers.slice(0, after)].filter((offer) => !isHeld(offer));
  }

  takeAlternative(guess = this.#untaken[0]) {
    if (!guess) return;
    this.answers.add(this.question, this.row, guess);
    this.form.reveal(guess.spans[0]);
    this.form.offer.open(this, guess);
  }

  #sourceOf(guess) {
    if (guess === this.#calculation?.value) return element("small", {}, "calculated");
    return guess.confidence !== null && element("small", {}, percent(guess.confidence));
  }

  draw() {
    const entry = this.answers.entry(this.question);
    const { isNotStated } = this;
    // What is calculated from a person's own answers has no confidence of its own.
    const confidence = this.#isCalculated && this.#calculation.value.confidence === null ? null : this.#confidence;
    const attributes = { class: `chip model ${confidence < LOW_CONFIDENCE ? "doubtful" : ""}`, title: "Suggested by the model, with its confidence" };
    this.badge.replaceChildren(...[
      confidence !== null && element("span", attributes, percent(confidence), confidence < LOW_CONFIDENCE && " unsure"),
      this.values.some(({ is_sent }) => is_sent) && element("span", { class: "chip", title: "As the HL7 or FHIR message gave it" }, "From the sender"),
      this.#isCalculated && element("span", { class: "chip", title: `From ${inputNames(this.form, this.#calculation)}` }, "calculated"),
      this.form.updated.has(this.question.key) && !this.#isCalculated && element("span", { class: "chip model updated", title: "It has changed since this item opened" }, "updated"),
    ].filter(Boolean));
    this.notStated.setAttribute("aria-pressed", isNotStated);
    this.notStated.classList.toggle("by-model", isNotStated && Boolean(entry.by_model));

    // Options that all have buttons need no second line to say that they are unlikely.
    const untaken = this.#untaken;
    const isNoise = this.question.isChoice && !this.question.isLong && untaken.every((guess) => !guess.subject && (guess.confidence ?? 1) < NEGLIGIBLE);
    const guesses = untaken.slice(0, isNoise ? 0 : RUNNERS_UP_SHOWN).map((guess, index) => small(
      [!index && element("kbd", {}, ","), element("span", {}, guess.label), guess.subject && guess.subject !== guess.label ? element("b", {}, guess.subject) : null, this.#sourceOf(guess)],
      () => this.takeAlternative(guess), { class: "guess", title: "Another suggestion" }));
    this.guesses.replaceChildren(...guesses);
    this.remark.textContent = this.#remarkText;

    const problem = this.form.problems.get(this.question.key);
    // A problem shows in its own row, or else in the group's last.
    const isLast = !this.question.group || this.row === (problem?.row ?? this.answers.rowCount(this.question.group) - 1);
    this.problem.textContent = isLast ? problem?.message ?? "" : "";
    this.override.hidden = this.reason.hidden = !isLast || !(problem?.takesReason || entry.override_reason || document.activeElement === this.reason);
    setText(this.reason, entry.override_reason ?? "");
    this.node.classList.toggle("faulty", Boolean(problem) && (problem.row ?? this.row) === this.row);
    this.node.hidden = !this.answers.applies(this.question);
  }
}

// Setting the same value would move the caret and interrupt IME composition.
export function setText(input, text) {
  if (input.value !== text) input.value = text;
}
