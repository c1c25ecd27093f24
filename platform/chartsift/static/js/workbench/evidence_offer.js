// After a person gives a value without marking any words, offers the places where it may stand.
// It has a bar of its own below the form, so that nothing moves under the pointer when it appears.

import { element } from "../page.js";
import { isSame, overlaps } from "./answers.js";
import { button, byId, call } from "./api.js";

const TYPING_MILLISECONDS = 300;
const CONTEXT = 45;

const bar = byId("offer");

export class EvidenceOffer {
  #places = [];

  constructor(form, item) {
    Object.assign(this, { form, item });
    this.close();
  }

  get isOpen() {
    return this.#places.length > 0;
  }

  get #held() {
    return this.cell?.node.isConnected ? this.cell.values.find((value) => isSame(value, this.value)) : undefined;
  }

  close() {
    clearTimeout(this.timer);
    [this.#places, this.cell, this.marked, bar.hidden] = [[], null, -1, true];
  }

  open(cell, value) {
    this.close();
    if (this.item.is_blind || !value.value.trim() || value.spans.length) return;
    Object.assign(this, { cell, value, hasMoved: false });
    this.timer = setTimeout(() => this.#search(cell, value), TYPING_MILLISECONDS);
  }

  // Choosing an option goes on to the next question, so the offer lasts for one more.
  moveTo(cell) {
    if (cell !== this.cell && this.hasMoved) this.close();
    this.hasMoved = cell !== this.cell;
  }

  // It ends once the value is gone, or has evidence from elsewhere.
  update() {
    const held = this.#held;
    const own = held && [...held.spans, ...this.form.answers.evidence(this.cell.question, this.cell.row)];
    if (!held || own.some((span) => span !== this.#places[this.marked]?.span)) return this.close();
    if (!own.length) this.marked = -1;
    if (this.isOpen) this.#draw();
  }

  // Marks the place that is shown. Once one is marked, it goes on to the next, and after the last to none.
  mark() {
    const { cell } = this;
    const held = this.#held;
    const place = this.#places[++this.marked];
    const changes = { spans: place ? [place.span] : [], raw: place && !cell.question.isChoice ? place.words : "" };
    this.form.answers.set(cell.question, cell.row, cell.values.map((value) => (value === held ? { ...value, ...changes } : value)), { run: this.value });
    this.form.reveal(place?.span);
  }

  async #search(cell, value) {
    const { documents } = this.form;
    const asked = { value: value.code || value.value, document: documents.ids[documents.index], page: this.item.page };
    // It is only an aid, and a half-typed value is refused, so failures are ignored.
    const found = await call("POST", `questions/${encodeURIComponent(cell.question.key)}/find-evidence/`, asked).catch(() => ({ spans: [] }));
    const byModel = cell.offers.find((offer) => isSame(offer, value))?.spans.slice(0, 1) ?? [];
    const spans = [...byModel, ...found.spans.filter((span) => !byModel.some((own) => overlaps(span, own)))];
    const places = await Promise.all(spans.map(async (span) => {
      const ranges = [[Math.max(span.start - CONTEXT, 0), span.start], [span.start, span.end], [span.end, span.end + CONTEXT]];
      const [before, words, after] = await Promise.all(ranges.map(([start, end]) => documents.quote({ ...span, start, end })));
      return { span, before, words, after };
    }));
    if (this.value !== value || this.cell !== cell) return;
    this.#places = places.filter(({ words }) => words);
    this.update();
    if (this.isOpen) this.form.active.body.scrollIntoView({ block: "nearest" });
  }

  #draw() {
    const { marked, cell } = this;
    const count = this.#places.length;
    const { span, before, words, after } = this.#places[Math.max(marked, 0)];
    const action = marked < 0 ? "Mark it" : marked + 1 < count ? "Next place" : "Unmark";
    const said = marked < 0 ? "is this the place? Marking it teaches the model." : `marked place ${marked + 1} of ${count}.`;
    bar.style.setProperty("--tone", `var(--c${cell.question.colour})`);
    bar.replaceChildren(
      element("div", { class: "row" }, element("span", { class: "grow" }, element("strong", {}, `${cell.question.name}: `), said), button([`${action} `, element("kbd", {}, "@")], () => this.mark(), { tabindex: -1 })),
      button([before.replace(/^\S*\s/, "… "), element("b", {}, words), after.replace(/\s\S*$/, " …")], () => this.form.reveal(span), { class: "plain quote", tabindex: -1, title: "Show this in the document" }));
    bar.hidden = false;
  }
}
