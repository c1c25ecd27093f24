// Inputs for choices and findings: shortcut keys for a few options, or a type-ahead for many.

import { element } from "../page.js";
import { overlaps } from "./answers.js";
import { Cell, doubt, small } from "./cell.js";
import { fold, optionsMatching } from "./questions.js";
import { singleClick } from "./api.js";
import { Typeahead } from "./typeahead.js";

const PASSAGES_SHOWN = 3;
const SIGNS = ",;*?{}[]/\\";

const trimmed = (text) => fold(text).replace(/^[\s,;:.("“[]+|[\s,;:.)"”\]]+$/g, "");

const aboutOption = (option) => [option.help, option.examples.length && `For example: ${option.examples.join("; ")}`].filter(Boolean).join("\n") || null;

class Choice extends Cell {
  constructor(...parts) {
    super(...parts);
    this.extras = element("div", { class: "extras" });
    this.guesses.before(this.extras);
  }

  choose(key) {
    const { question, row, answers } = this;
    const held = this.values.find(({ value }) => value === key);
    if (held && question.many) return answers.set(question, row, this.values.filter((value) => value !== held));
    const marked = answers.evidence(question, row);
    const value = { value: key, spans: marked.length ? marked : held?.spans ?? [] };
    answers.add(question, row, value);
    if (!held) this.form.offer.open(this, value);
    if (!question.many) this.form.advance(this);
  }

  clear() {
    this.answers.set(this.question, this.row, this.values.slice(0, -1));
  }

  toggleNotStated() {
    if (this.question.kind === "finding") this.choose("not_mentioned");
    else super.toggleNotStated();
  }

  // Words that name an option choose it. Any others are the evidence for the option that is, or will be, chosen.
  pick({ text, spans, isClick }) {
    if (isClick) return;
    const named = this.question.offered.filter((option) => trimmed(option.name) === trimmed(text));
    if (named.length === 1) return this.answers.add(this.question, this.row, { value: named[0].key, spans });
    const others = this.answers.evidence(this.question, this.row).filter((span) => !spans.some((own) => overlaps(span, own)));
    const evidence = [...others, ...spans];
    this.answers.set(this.question, this.row, this.values, { evidence });
  }

  pressShortcut({ key }) {
    const option = this.question.offered.find(({ shortcut }) => shortcut === key.toLowerCase());
    if (option) this.choose(option.key);
    return Boolean(option);
  }

  chip(value) {
    const option = this.question.byKey.get(value.value);
    const above = option?.above.at(-1);
    const remove = small("×", () => this.answers.set(this.question, this.row, this.values.filter((other) => other !== value)), { "aria-label": `Remove ${option?.name ?? value.value}` });
    return element("span", { class: `chosen ${value.by_model ? "by-model" : ""}` },
      above && element("small", {}, `${above.name} ›`), option?.name ?? value.value, option?.retired && element("small", {}, "retired"), remove);
  }

  #passage(span) {
    const node = small("…", () => this.form.reveal(span), { class: "plain passage", title: "Show this in the document" });
    this.form.documents.quote(span).then((words = "Evidence") => (node.textContent = words.slice(0, 120)));
    return node;
  }

  draw(unlisted = []) {
    super.draw();
    const { spans } = this;
    const unmark = () => this.answers.set(this.question, this.row, this.values.map((value) => ({ ...value, spans: [] })));
    const passages = spans.slice(0, PASSAGES_SHOWN).map((span) => this.#passage(span));
    const more = spans.length > PASSAGES_SHOWN && element("small", {}, `+${spans.length - PASSAGES_SHOWN}`);
    const remove = spans.length && small("×", unmark, { "aria-label": "Remove the evidence" });
    const why = this.values.map(doubt).find(Boolean);
    this.extras.replaceChildren(...unlisted.map((value) => this.chip(value)), ...[why, ...passages, more, remove].filter(Boolean));
  }
}

export class FewOptions extends Choice {
  constructor(...parts) {
    super(...parts);
    const { offered, many } = this.question;
    this.options = offered.map((option) => element("div",
      { role: "option", title: aboutOption(option), style: `--depth: ${option.above.length}`, "aria-keyshortcuts": option.shortcut, onclick: singleClick(() => this.choose(option.key)) },
      element("kbd", { "aria-hidden": "true" }, option.shortcut), option.name));
    const isColumn = this.form.isSingle || offered.some((option) => option.above.length);
    const attributes = { class: `options ${isColumn ? "column" : ""}`, role: "listbox", "aria-label": this.label, "aria-multiselectable": String(many) };
    this.body.append(element("div", { ...attributes, tabindex: 0, "data-stop": true }, this.options));
  }

  press(event) {
    return this.pressShortcut(event);
  }

  draw() {
    const { offered } = this.question;
    super.draw(this.values.filter(({ value }) => !offered.some(({ key }) => key === value)));
    offered.forEach((option, index) => {
      const held = this.values.find(({ value }) => value === option.key);
      this.options[index].setAttribute("aria-selected", Boolean(held));
      this.options[index].classList.toggle("by-model", Boolean(held?.by_model));
    });
  }
}

export class ManyOptions extends Choice {
  constructor(...parts) {
    super(...parts);
    const hasShortcuts = this.question.offered.some(({ shortcut }) => shortcut);
    const placeholder = hasShortcuts ? "Press a key, or Space to search" : "Type to search";
    const passed = [...SIGNS].filter((sign) => !this.question.offered.some(({ name }) => name.startsWith(sign))).join("");
    this.input = element("input", { "aria-label": this.label, placeholder, autocomplete: "off", "data-stop": true, "data-passes-keys": passed });
    this.list = new Typeahead(this.label, (line) => (this.#reset(), this.choose(line.key)));
    this.list.attach(this.input);
    this.list.node.classList.toggle("resting", this.form.isSingle);
    this.chips = element("span", { class: "chips" });
    this.input.oninput = this.input.onclick = () => this.#search();
    this.input.onblur = () => !this.form.isSingle && this.#reset();
    this.body.append(element("div", { class: "searcher" }, this.chips, this.input), this.list.node);
    if (this.form.isSingle) this.node.append(this.list.node);
  }

  #search() {
    const typed = this.input.value.trim();
    const lineOf = (option) => ({
      ...option,
      help: aboutOption(option),
      isChosen: this.values.some(({ value }) => value === option.key),
      ...(typed ? { detail: option.above.at(-1)?.name, shortcut: "" } : { depth: option.above.length, isParent: option.options.length > 0 }),
    });
    const found = typed ? optionsMatching(this.question, typed) : this.question.offered;
    this.list.show(this.input, found.map(lineOf), typed ? 0 : -1);
    this.input.setAttribute("aria-invalid", !found.length);
  }

  // If it is the only question, keep its whole option tree visible.
  #reset() {
    this.input.value = "";
    this.input.removeAttribute("aria-invalid");
    if (this.form.isSingle) this.#search();
    else this.list.close();
  }

  press(event) {
    if (this.list.press(event)) return true;
    const typed = this.input.value;
    if (event.key === "Escape" && (typed || (!this.form.isSingle && this.list.lines.length))) return this.#reset(), true;
    // If the typed text matches nothing, Enter must not submit the old value.
    if (event.key === "Enter") return typed.trim() !== "";
    return !typed && this.pressShortcut(event);
  }

  draw() {
    super.draw();
    this.chips.replaceChildren(...this.values.map((value) => this.chip(value)));
    if (this.form.isSingle) this.#search();
  }
}
