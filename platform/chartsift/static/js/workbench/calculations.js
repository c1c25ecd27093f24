// Keeps the form's calculated values up to date with its answers. The server works them out.

import { element } from "../page.js";
import { call } from "./api.js";

const TYPING_MILLISECONDS = 200;
const LIST = new Intl.ListFormat("en-GB");

const namesOf = (questions) => LIST.format(questions.map(({ name }) => name));
export const inputNames = (form, { inputs }) => namesOf([...form.definitions.values()].filter(({ key }) => inputs.includes(key)));

export class Calculator {
  constructor(item, answers, onResult) {
    Object.assign(this, { item, answers, onResult });
    this.restart();
  }

  // The item's own calculations do not know of a draft.
  restart() {
    this.calculatedFor = this.answers.drafted.size ? null : this.#request;
    this.later();
  }

  get #request() {
    const { submission, drafted, given } = this.answers;
    const own = Object.entries(submission).filter(([key]) => drafted.has(key) || given.has(key));
    return JSON.stringify({ shown: this.item.shown, answers: Object.fromEntries(own) });
  }

  get isStale() {
    return Object.keys(this.item.calculations).length > 0 && this.#request !== this.calculatedFor;
  }

  // A failure is reported on submit, which tries again.
  later() {
    this.stop();
    this.timer = setTimeout(() => this.refresh().catch(() => {}), TYPING_MILLISECONDS);
  }

  stop() {
    clearTimeout(this.timer);
  }

  async refresh() {
    if (!this.isStale) return;
    const request = this.#request;
    // Submit refuses the same answers, and says what is wrong with them.
    const result = await call("POST", `assignments/${this.item.id}/calculations/`, JSON.parse(request)).catch((error) => {
      if (error.status !== 400) throw error;
    });
    if (request !== this.#request || request === this.calculatedFor) return;
    this.calculatedFor = request;
    if (result) this.onResult(result);
  }
}

// A question that only its formula answers.
export class CalculatedRow {
  constructor(form, question) {
    Object.assign(this, { form, question });
    this.node = element("div", { class: "calculated", "data-question": question.key });
  }

  draw() {
    const { name, unit, key } = this.question;
    const { answers, questions } = this.form;
    const { value, inputs = [] } = answers.calculations[key] ?? {};
    const awaited = questions.filter((one) => inputs.includes(one.key) && one.required && !answers.isAnswered(one));
    const source = value ? `from ${inputNames(this.form, { inputs })}` : awaited.length ? `needs ${namesOf(awaited)}` : "calculated";
    const shown = element("output", { "aria-label": name, class: value?.confidence != null && "by-model" }, value ? `${value.label} ${unit}`.trim() : "No value");
    this.node.replaceChildren(element("span", { class: "name" }, name), shown, element("small", { title: source }, source));
  }
}
