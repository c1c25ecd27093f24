// The large view of one page, with the evidence for its proposals highlighted.

import { element } from "../page.js";
import { byId, call } from "../workbench/api.js";
import { pageUrl, cached } from "./thumbnails.js";

const MARGIN_PIXELS = 24;
const KEPT = 12;
const ZOOM = 1.8;

export class PageView {
  isZoomed = false;
  #images = new Map();
  #contents = new Map();

  constructor(plan) {
    Object.assign(this, { plan, node: byId("page-view") });
    new ResizeObserver(() => this.sheet && this.#size()).observe(this.node);
  }

  async draw(sheet) {
    if (sheet !== this.sheet) {
      this.sheet = sheet;
      this.marks = element("div");
      this.page = element("div", { class: "page" }, sheet.has_image && this.image(sheet), this.marks);
      this.frame = element("div", { class: sheet.has_image ? "mount" : "typed" }, this.page);
      this.node.replaceChildren(this.frame);
      this.node.scrollTo(0, 0);
    }
    this.#size();
    const places = this.#evidence(sheet);
    this.marks.replaceChildren();
    if (sheet.has_image && !places.length) return;
    const content = await this.#content(sheet);
    if (sheet !== this.sheet) return;
    if (!sheet.has_image) return this.marks.replaceChildren(content?.reading?.text ?? `This page could not be read. ${content?.error ?? ""}`);
    const words = (content?.reading?.words ?? []).filter(([from, to]) => places.some(({ start, end }) => from < end && to > start));
    this.marks.replaceChildren(...words.map(([, , left, top, right, bottom]) => element("i", { style: `inset: ${100 * top}% ${100 - 100 * right}% ${100 - 100 * bottom}% ${100 * left}%` })));
  }

  // Also called ahead of time, to preload the next document.
  image(sheet) {
    return cached(this.#images, KEPT, sheet, () => element("img", { src: `${pageUrl(sheet)}image/`, alt: `Page ${sheet.number} of the fax` }));
  }

  zoom() {
    this.isZoomed = !this.isZoomed;
    this.#size();
  }

  #size() {
    const { width, height, number, has_image } = this.sheet;
    if (!has_image) return;
    const quarters = this.plan.turns.get(number) ?? 0;
    const [across, down] = quarters % 2 ? [height, width] : [width, height];
    const fit = Math.min((this.node.offsetWidth - MARGIN_PIXELS) / across, (this.node.offsetHeight - MARGIN_PIXELS) / down);
    const scale = fit * (this.isZoomed ? ZOOM : 1);
    Object.assign(this.frame.style, { width: `${scale * across}px`, height: `${scale * down}px` });
    Object.assign(this.page.style, { width: `${scale * width}px`, height: `${scale * height}px`, rotate: `${90 * quarters}deg` });
  }

  #evidence(sheet) {
    const own = this.plan.partAt(sheet.number);
    const proposal = own && this.plan.proposal(own);
    if (!proposal) return [];
    const match = proposal.patients.find(({ id }) => id === this.plan.shown(own, "patient").value);
    const dated = this.plan.shown(own, "date").value === proposal.date ? proposal.date_evidence : [];
    return [...(match?.evidence ?? []), ...dated].filter(({ page }) => page === sheet.number);
  }

  async #content(sheet) {
    const asked = cached(this.#contents, KEPT, sheet, () => call("GET", `documents/${sheet.document}/pages/?first=${sheet.page}&count=1`));
    return (await asked.catch(() => this.#contents.delete(sheet)))[0];
  }
}
