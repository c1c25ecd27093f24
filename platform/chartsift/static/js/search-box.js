// <search-box>: an input that completes fields and values, and points at a mistake while it is typed.

import { api, element } from "./page.js";

const PAUSE = 120;
let boxes = 0;

customElements.define("search-box", class extends HTMLElement {
  choices = [];
  active = -1;

  connectedCallback() {
    if (this.input) return;
    this.input = this.querySelector("input");
    this.list = element("ul", { id: `completions-${++boxes}`, role: "listbox", "aria-label": "Completions", hidden: true });
    this.mistake = element("p", { class: "mistake", role: "status", hidden: true });
    this.append(element("div", { class: "under" }, this.mistake, this.list));
    const roles = { role: "combobox", "aria-autocomplete": "list", "aria-controls": this.list.id, "aria-expanded": false };
    for (const [name, value] of Object.entries(roles)) this.input.setAttribute(name, value);
    this.input.addEventListener("input", () => this.askSoon());
    this.input.addEventListener("click", () => {
      this.input.focus();
      if (!this.input.value) this.askSoon();
    });
    this.input.addEventListener("blur", () => this.close());
    this.input.addEventListener("keydown", (event) => this.press(event));
    // Choosing with the pointer must not take the focus from the input.
    this.list.addEventListener("mousedown", (event) => event.preventDefault());
  }

  // Until the reply comes, the list is for older text, so nothing may be chosen from it.
  askSoon() {
    this.list.inert = true;
    this.activate(-1);
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.ask(), PAUSE);
  }

  // The server counts in code points, and the input in UTF-16 units.
  async ask() {
    const { value, selectionStart } = this.input;
    const caret = [...value.slice(0, selectionStart)].length;
    const turn = (this.turn = Symbol());
    const asked = new URLSearchParams({ q: value, caret });
    const reply = await api("GET", `${this.dataset.completions}?${asked}`).catch(() => ({ choices: [] }));
    if (turn !== this.turn || value !== this.input.value) return;
    Object.assign(this, { choices: reply.choices, start: [...value].slice(0, reply.start).join("").length });
    this.list.replaceChildren(...reply.choices.map(({ text, help }, place) =>
      element("li", { id: `${this.list.id}-${place}`, role: "option", onclick: () => this.choose(place) }, element("code", {}, text), element("small", {}, help))));
    this.show(reply.choices.length > 0);
    this.point([...value], reply.error, caret);
  }

  // Do not report an error in the word that is still being typed.
  point(characters, error, caret) {
    const isSettled = error && caret > error.at[1] && !/never closed/.test(error.problem);
    this.mistake.hidden = !isSettled;
    this.input.setAttribute("aria-invalid", Boolean(isSettled));
    if (isSettled) this.mistake.replaceChildren(element("mark", {}, characters.slice(...error.at).join("")), " ", error.problem);
  }

  press(event) {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (this.list.hidden || this.list.inert) {
      if (step) this.ask();
      return;
    }
    if (step) this.activate((Math.max(this.active, step < 0 ? 0 : -1) + step + this.choices.length) % this.choices.length);
    else if (["Enter", "Tab"].includes(event.key) && this.active >= 0) this.choose(this.active);
    else if (event.key === "Escape") this.close();
    else return;
    event.preventDefault();
  }

  choose(place) {
    const { text } = this.choices[place];
    const isField = text.endsWith(":");
    this.input.setRangeText(isField ? text : `${text} `, this.start, this.input.selectionStart, "end");
    this.close();
    if (isField) this.ask();
  }

  activate(place) {
    this.active = place;
    [...this.list.children].forEach((option, each) => option.setAttribute("aria-selected", each === place));
    if (place < 0) this.input.removeAttribute("aria-activedescendant");
    else this.input.setAttribute("aria-activedescendant", this.list.children[place].id);
  }

  show(isOpen) {
    this.list.hidden = this.list.inert = !isOpen;
    this.input.setAttribute("aria-expanded", isOpen);
    this.activate(-1);
  }

  close() {
    clearTimeout(this.timer);
    this.turn = null;
    this.mistake.hidden = true;
    this.show(false);
  }
});

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu.contains(target);
});
