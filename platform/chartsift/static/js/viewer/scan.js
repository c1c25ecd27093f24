// One page's image, with boxes over its highlighted words.

import { element } from "../page.js";
import { markAttributes, markColour } from "./text.js";

const LONG_PRESS_MILLISECONDS = 350;
const LETTER_PAPER = 8.5 / 11;
// From a place on the screen, in shares of the sheet, to the same place on the image, for each quarter turn.
const UNROTATE = [(x, y) => [x, y], (x, y) => [y, 1 - x], (x, y) => [1 - x, 1 - y], (x, y) => [1 - y, x]];

const placeOf = ({ left, top, right, bottom }) =>
  `left: ${left * 100}%; top: ${top * 100}%; width: ${(right - left) * 100}%; height: ${(bottom - top) * 100}%;`;

export class ScanSheet {
  turns = 0;
  unreadInk = [];
  dragsAfter = Infinity;

  constructor(page, onDrag) {
    this.onDrag = onDrag;
    this.node = element("div", { class: "scan-sheet", "data-number": page.number });
    this.resize(page);
    // Only a listener that was added before the touch began can prevent scrolling.
    this.node.addEventListener("touchmove", (event) => event.timeStamp > this.dragsAfter && event.cancelable && event.preventDefault(), { passive: false });
  }

  #fill(content) {
    this.boxes ??= element("div", { class: "boxes" });
    this.paper = element("div", { class: "paper", onpointerdown: (event) => this.#drag(event) }, content, this.boxes);
    this.node.replaceChildren(this.paper);
    this.turn(0);
  }

  resize({ width, height }) {
    this.ratio = width && height ? width / height : LETTER_PAPER;
    this.turn(0);
  }

  turn(quarters) {
    this.turns = (this.turns + quarters) % 4;
    const isSideways = this.turns % 2;
    this.node.style.aspectRatio = isSideways ? 1 / this.ratio : this.ratio;
    const width = `${isSideways ? this.ratio * 100 : 100}%`;
    if (this.paper) Object.assign(this.paper.style, { width, aspectRatio: this.ratio, rotate: `${this.turns * 90}deg` });
  }

  load(src, alt) {
    if (this.image) return;
    this.image = element("img", { src, alt, draggable: "false" });
    this.image.onerror = () => {
      const retry = element("button", { type: "button", onclick: () => this.load(src, alt) }, "Try again");
      this.showNotice("The scan could not be loaded. ", retry);
      this.image = null;
    };
    this.#fill(this.image);
  }

  showNotice(...words) {
    this.#fill(element("p", { class: "no-scan" }, ...words));
  }

  draw(marks, readings) {
    const boxesOf = (mark) => readings.get(mark.reading)?.boxesOf(mark) ?? [];
    const drawn = (mark) => boxesOf(mark).map((box) => element("i", { ...markAttributes(mark), style: placeOf(box) + markColour(mark) }));
    const unread = ([left, top, right, bottom]) => element("b", { class: "unread", title: "Not read", style: placeOf({ left, top, right, bottom }) });
    this.boxes?.replaceChildren(...this.unreadInk.map(unread), ...marks.flatMap(drawn));
  }

  #shareAt({ clientX, clientY }) {
    const sheet = this.node.getBoundingClientRect();
    return UNROTATE[this.turns]((clientX - sheet.left) / sheet.width, (clientY - sheet.top) / sheet.height);
  }

  // A click is a drag over one word. On touch, an immediate move scrolls, and a long press starts a drag.
  #drag(down) {
    if (down.button || !this.image || !this.node.closest("[data-picking]")) return;
    down.preventDefault();
    const [x, y] = this.#shareAt(down);
    const areaTo = (event) => {
      const [toX, toY] = this.#shareAt(event);
      return { left: Math.min(x, toX), top: Math.min(y, toY), right: Math.max(x, toX), bottom: Math.max(y, toY) };
    };
    const band = element("b", { class: "band", hidden: true });
    const ended = new AbortController();
    const on = (name, act) => addEventListener(name, act, { signal: ended.signal });
    const finish = () => (ended.abort(), band.remove(), (this.dragsAfter = Infinity));
    this.dragsAfter = down.timeStamp + LONG_PRESS_MILLISECONDS;
    this.paper.append(band);
    on("pointermove", (event) => Object.assign(band, { hidden: false, style: placeOf(areaTo(event)) }));
    on("pointercancel", finish);
    on("contextmenu", (event) => event.preventDefault());
    on("pointerup", (event) => {
      finish();
      this.onDrag(areaTo(event), Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < 4);
    });
  }
}
