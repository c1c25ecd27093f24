// The document viewers of one item: its document, or each of a patient's documents.
// The next document is preloaded in a hidden viewer.

import { element } from "../page.js";
import "../viewer/viewer.js";
import { button, byId, root } from "./api.js";

const stage = byId("stage");
const DATES = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });

export function preload({ document, page }) {
  const outline = `${root.dataset.api}documents/${document}/outline/`;
  const loaded = [...stage.children].find((viewer) => viewer.dataset.outline === outline);
  return loaded ?? stage.appendChild(element("document-viewer", { "data-outline": outline, "data-page": page, "data-picking": true, inert: true }));
}

export const closeDocuments = () => stage.replaceChildren();

export class Documents {
  #opened = new Map();
  #highlights = [];

  constructor(item) {
    this.item = item;
    this.ids = item.chart.length ? item.chart.map(({ id }) => id) : [item.document].filter(Boolean);
    const first = item.document && preload(item);
    [...stage.children].filter((viewer) => viewer !== first).forEach((viewer) => viewer.remove());
    this.tabs = item.chart.map(({ title, clinical_date }, index) =>
      button([element("small", {}, clinical_date ? DATES.format(new Date(clinical_date)) : "Undated"), element("span", {}, title)], () => this.open(index), { title }));
    byId("chart").replaceChildren(...this.tabs);
    this.ready = first ? this.open(0) : Promise.resolve();
  }

  async open(index) {
    if (!this.ids[index]) return;
    const { page } = this.item;
    const viewer = preload({ document: this.ids[index], page });
    this.index = index;
    this.#opened.set(index, viewer);
    for (const other of stage.children) other.inert = other !== viewer;
    this.tabs.forEach((tab, at) => (tab.ariaCurrent = at === index ? "true" : null));
    this.tabs[index]?.scrollIntoView({ inline: "nearest", block: "nearest" });
    viewer.highlight(this.#highlights);
    await viewer.ready;
    if (!viewer.pages.length || !viewer.isConnected) return;
    viewer.restyle();
    for (const { scan, text, number } of viewer.pages) [scan, text].forEach(({ node }) => node.classList.toggle("aside", Boolean(page) && number !== page));
    if (page) viewer.goTo(page);
    if (this.ids[index + 1]) preload({ document: this.ids[index + 1] });
  }

  step(by) {
    this.open(this.index + by);
  }

  pickWith(colour) {
    stage.style.setProperty("--picking", `var(--c${colour})`);
  }

  highlight(highlights) {
    this.#highlights = highlights;
    this.#opened.forEach((viewer) => viewer.highlight(highlights));
  }

  async reveal(span) {
    const [index, viewer] = await this.#viewerWith(span);
    if (viewer?.isConnected && index !== this.index) await this.open(index);
    viewer?.reveal(span);
  }

  async quote(span) {
    return (await this.#viewerWith(span))[1]?.quote(span);
  }

  async #viewerWith(span) {
    await this.ready;
    return [...this.#opened].find(([, viewer]) => viewer.holds(span)) ?? [];
  }
}
