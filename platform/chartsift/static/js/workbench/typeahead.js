// A listbox under an input, navigated with the arrow keys. Each line is {name, detail, shortcut, depth, isChosen}.

import { element } from "../page.js";
import { singleClick } from "./api.js";

const MAX_LINES = 200;
let made = 0;

export class Typeahead {
  lines = [];
  at = -1;

  constructor(label, onChoose) {
    this.onChoose = onChoose;
    const attributes = { class: "typeahead", id: `typeahead-${made++}`, role: "listbox", "aria-label": label, hidden: true };
    this.node = element("div", { ...attributes, onmousedown: (event) => event.preventDefault() });
  }

  attach(input) {
    for (const [name, value] of Object.entries({ role: "combobox", "aria-controls": this.node.id, "aria-expanded": false })) input.setAttribute(name, value);
  }

  show(input, lines, at, most = MAX_LINES) {
    Object.assign(this, { input, lines: lines.slice(0, most) });
    const drawn = this.lines.map((line, index) => element("div",
      { role: "option", id: `${this.node.id}-${index}`, "aria-selected": String(Boolean(line.isChosen)), title: line.help, style: `--depth: ${line.depth ?? 0}`, class: line.isParent && "parent", onclick: singleClick(() => this.onChoose(line)) },
      element("span", {}, line.name), line.detail && element("small", {}, line.detail), line.shortcut ? element("kbd", {}, line.shortcut) : null));
    const more = lines.length > most && element("div", { role: "option", "aria-disabled": "true", class: "more" }, element("small", {}, `Only the first ${most} are shown. Type more to find the others.`));
    this.node.replaceChildren(...drawn, ...(more ? [more] : []));
    this.node.hidden = !lines.length;
    input.setAttribute("aria-expanded", lines.length > 0);
    this.#point(Math.min(at, this.lines.length - 1));
  }

  close() {
    if (this.input) this.show(this.input, [], -1);
  }

  // Returns whether it handled the key.
  press({ key }) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[key];
    if (this.node.hidden) return false;
    if (step) this.#point((Math.max(this.at, step < 0 ? 0 : -1) + step + this.lines.length) % this.lines.length);
    else if (key === "Enter" && this.at >= 0) this.onChoose(this.lines[this.at]);
    else return false;
    return true;
  }

  #point(at) {
    this.node.querySelector(".pointed")?.classList.remove("pointed");
    this.at = at;
    const line = this.node.children[at];
    if (!line) return this.input.removeAttribute("aria-activedescendant");
    line.classList.add("pointed");
    line.scrollIntoView({ block: "nearest" });
    this.input.setAttribute("aria-activedescendant", line.id);
  }
}
