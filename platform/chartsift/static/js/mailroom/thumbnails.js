// A virtualised list of thumbnails. Images load once scrolling stops.

import { element } from "../page.js";
import { byId, root } from "../workbench/api.js";
import { REASONS, chip, dateWarningChip, valueChip } from "./formatting.js";

const ROW_PIXELS = 112;
const SPARE_ROWS = 3;
const REST_MILLISECONDS = 70;
const PICTURES_KEPT = 400;
const TROUBLES = { poor: "Hard to read", failed: "Unreadable" };

export const pageUrl = (sheet) => `${root.dataset.api}documents/${sheet.document}/pages/${sheet.page}/`;

// A least-recently-used cache in the Map `kept`.
export function cached(kept, most, key, make) {
  const value = kept.get(key) ?? make();
  kept.delete(key);
  kept.set(key, value);
  if (kept.size > most) kept.delete(kept.keys().next().value);
  return value;
}

export class Thumbnails {
  #rows = new Map();
  #pictures = new Map();
  #rest;

  constructor(plan, onChoose) {
    Object.assign(this, { plan, onChoose, node: byId("thumbnails") });
    this.node.style.setProperty("--row", `${ROW_PIXELS}px`);
    this.node.style.setProperty("--rows", plan.sheets.length);
    this.node.addEventListener("scroll", () => this.#fill(), { passive: true });
    new ResizeObserver(() => this.#fill()).observe(this.node);
  }

  draw(at, follow) {
    this.at = at;
    const { scrollTop, clientHeight } = this.node;
    // Keep one page visible on either side, since a split is judged by both.
    if (follow) this.node.scrollTop = Math.min(Math.max(scrollTop, (at + 2) * ROW_PIXELS - clientHeight), (at - 1) * ROW_PIXELS);
    this.#rows.clear();
    this.node.replaceChildren();
    this.#fill();
  }

  #fill() {
    const { scrollTop, clientHeight } = this.node;
    const first = Math.max(Math.floor(scrollTop / ROW_PIXELS) - SPARE_ROWS, 0);
    const end = Math.min(Math.ceil((scrollTop + clientHeight) / ROW_PIXELS) + SPARE_ROWS, this.plan.sheets.length);
    const wanted = new Set([this.at, ...Array.from({ length: end - first }, (_, step) => first + step)]);
    for (const [at, row] of this.#rows) {
      if (wanted.has(at)) continue;
      row.remove();
      this.#rows.delete(at);
    }
    for (const at of wanted) if (!this.#rows.has(at)) this.#rows.set(at, this.node.appendChild(this.#row(at)));
    this.node.setAttribute("aria-activedescendant", `sheet-${this.at}`);
    clearTimeout(this.#rest);
    this.#rest = setTimeout(() => {
      for (const picture of this.node.querySelectorAll("img:not([src])")) picture.src = picture.dataset.source;
    }, REST_MILLISECONDS);
  }

  #row(at) {
    const { plan } = this;
    const sheet = plan.sheets[at];
    const [own, reason] = [plan.partAt(sheet.number), plan.aside.get(sheet.number)];
    const starts = own?.pages[0] === sheet.number;
    const classes = ["sheet", reason && "aside", starts && "starts", starts && sheet.guess === "starts" && !own.is_confirmed && "proposed", sheet.trouble in TROUBLES && "troubled", own && own === plan.partAt(plan.sheets[this.at].number) && "current"];
    const picture = sheet.has_image && cached(this.#pictures, PICTURES_KEPT, sheet, () => element("img", { alt: "", decoding: "async", "data-source": `${pageUrl(sheet)}thumbnail/` }));
    if (picture) picture.style.rotate = `${90 * (plan.turns.get(sheet.number) ?? 0)}deg`;
    const heading = starts && element("strong", {}, `Document ${plan.placeOf.get(sheet.number) + 1}`, own.is_confirmed && element("span", { class: "done", role: "img", "aria-label": "confirmed" }, " ✓"));
    const chips = [
      starts && (valueChip(plan, own, "patient") ?? (plan.proposal(own) && chip("Choose a patient", "warn"))),
      starts && (dateWarningChip(plan, own) || valueChip(plan, own, "date")),
      starts && valueChip(plan, own, "type"),
      reason && chip(REASONS[reason], reason === sheet.guess ? "model" : "person"),
      own && plan.turns.has(sheet.number) && chip("Rotated", plan.turns.get(sheet.number) === sheet.turn_guess ? "model" : "person"),
    ];
    // Warnings come first, since a row has room for only a few chips.
    if (sheet.trouble in TROUBLES) chips.unshift(chip(TROUBLES[sheet.trouble], "warn"));
    if (own && sheet.match?.is_same === false) chips.unshift(chip(`Differs from fax ${sheet.match.fax}`, "warn"));
    if (own && this.#otherPatientPagesOf(own).has(sheet.number)) chips.unshift(chip("Names someone else", "bad"));
    const states = { role: "option", id: `sheet-${at}`, "aria-selected": String(at === this.at), "aria-posinset": at + 1, "aria-setsize": plan.sheets.length };
    return element("div", { ...states, class: classes.filter(Boolean).join(" "), style: `--at: ${at}`, onclick: () => this.onChoose(at) },
      element("div", { class: "picture" }, picture),
      element("div", { class: "about" }, element("div", { class: "line" }, heading, !starts && element("small", {}, own ? `Continues ${plan.placeOf.get(sheet.number) + 1}` : "Set aside"), element("small", { class: "push" }, `p. ${sheet.number}`)), chips.filter(Boolean)));
  }

  // A part may have thousands of pages, so neighbouring rows share the answer until the next frame.
  #otherPatientPagesOf(own) {
    if (this.flagged?.own !== own) {
      this.flagged = { own, pages: new Set(this.plan.otherPatientPages(own)) };
      queueMicrotask(() => (this.flagged = undefined));
    }
    return this.flagged.pages;
  }
}
