// The viewer's controls and keys. No key is a letter or a digit: those belong to the questions' options.

import { element } from "../page.js";

const TYPING_MILLISECONDS = 200;
const ICONS = {
  thumbnails: "M2.5 3h11v10h-11zM6 3v10",
  out: "M3.5 8h9",
  in: "M3.5 8h9M8 3.5v9",
  rotate: "M13 8a5 5 0 1 1-1.6-3.7M12 1.8v3h-3",
  up: "M4 10l4-4 4 4",
  down: "M4 6l4 4 4-4",
};

export const isTyping = ({ target }) => target.matches("textarea, select, input:not([type=radio], [type=checkbox])");
export const isWhollySelected = (input) => input.selectionEnd - input.selectionStart === input.value.length;
// `data-passes-keys` lists keys that no value starts with. They act as shortcuts until typing begins.
export const isPassed = ({ target, key }) =>
  target.matches("[data-passes-keys]") && isWhollySelected(target) && (key.length > 1 || target.dataset.passesKeys.includes(key));
// Not one of the browser's own shortcuts. Many keyboards need AltGr or Option for a bracket, so those pass.
export const isPlain = (event) =>
  event.getModifierState("AltGraph") || !(event.metaKey || event.ctrlKey || (event.altKey && /^\w/.test(event.key)));

function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, path] = [make("svg"), make("path")];
  svg.setAttribute("viewBox", "0 0 16 16");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export class Toolbar {
  constructor(viewer) {
    const button = (name, label, onclick, kind = "") =>
      element("button", { type: "button", class: `plain icon ${kind}`, title: label, "aria-label": label, onclick }, icon(name));
    const layout = (name, label) => element("button", { type: "button", "data-layout": name, onclick: () => viewer.setLayout(name) }, label);
    this.title = element("strong", { class: "title" });
    this.number = element("input", { inputmode: "numeric", "aria-label": "Page" });
    this.number.onchange = () => {
      viewer.goTo(Number(this.number.value));
      this.number.blur();
    };
    this.total = element("span", { class: "quiet" });
    this.count = element("output", { class: "quiet" });
    this.words = element("input", { type: "search", placeholder: "Find  /", "aria-label": "Find in the document", maxlength: 500, autocomplete: "off" });
    this.words.oninput = () => {
      clearTimeout(this.typing);
      this.typing = setTimeout(() => viewer.find(this.words.value), TYPING_MILLISECONDS);
    };
    this.words.onkeydown = (event) => {
      if (event.key === "Enter") viewer.stepMatch(event.shiftKey ? -1 : 1);
      else if (event.key === "Escape") this.words.blur();
      else return;
      event.preventDefault();
    };
    this.layouts = [layout("scan", "Scan"), layout("both", "Both"), layout("text", "Text")];
    this.node = element("div", { class: "viewer-bar" },
      button("thumbnails", "Thumbnails", () => viewer.toggleThumbnails(), "paged"),
      this.title,
      element("span", { class: "pager paged" }, this.number, this.total),
      element("span", { class: "layouts scanned", role: "group", "aria-label": "Show" }, this.layouts),
      element("span", { class: "nowrap" },
        button("out", "Zoom out ( - )", () => viewer.zoom(-1)),
        button("in", "Zoom in ( + )", () => viewer.zoom(1)),
        button("rotate", "Rotate this page ( \\ )", () => viewer.rotate(), "scanned")),
      element("span", { class: "finder" }, this.words, this.count,
        button("up", "Previous match", () => viewer.stepMatch(-1)),
        button("down", "Next match", () => viewer.stepMatch(1))));
  }
}

const KEYS = {
  "/": (viewer) => (viewer.toolbar.words.focus(), viewer.toolbar.words.select()),
  "]": (viewer) => viewer.goTo(viewer.number + 1),
  "[": (viewer) => viewer.goTo(viewer.number - 1),
  "+": (viewer) => viewer.zoom(1),
  "=": (viewer) => viewer.zoom(1),
  "-": (viewer) => viewer.zoom(-1),
  "\\": (viewer) => viewer.rotate(),
  PageDown: (viewer) => viewer.scrollScreens(1),
  PageUp: (viewer) => viewer.scrollScreens(-1),
};

document.addEventListener("keydown", (event) => {
  const viewer = document.querySelector("document-viewer:not([inert])");
  if (!viewer?.pages.length || !Object.hasOwn(KEYS, event.key) || event.defaultPrevented || !isPlain(event)) return;
  const { key, target } = event;
  if ((isTyping(event) && key.length === 1 && !isPassed(event)) || target.closest("dialog")) return;
  event.preventDefault();
  KEYS[event.key](viewer);
});
