// One page's text. It is cut into blocks, so that the browser lays out only those in sight.

import { element } from "../page.js";

const BLOCK_UNITS = 6000;
const LINE_UNITS = 80;

export const markAttributes = (mark) => ({
  class: [mark.isFound && "found", mark.isModel && "by-model", mark.isCurrent && "current", mark.isDoubtful && "doubtful"].filter(Boolean).join(" "),
  title: mark.label,
  "data-highlight": mark.key,
});
export const markColour = (mark) => (mark.isFound ? "" : `--tone: var(--c${(mark.colour ?? 1) % 8});`);

// Asking the selection itself makes the browser lay out the page.
let hasSelection = false;
document.addEventListener("selectionchange", () => (hasSelection = !getSelection().isCollapsed));

export class TextSheet {
  constructor(number, isOnly) {
    this.heading = isOnly ? "" : `Page ${number}`;
    this.node = element("div", { class: "text-sheet", "data-number": number });
    this.blocks = [];
  }

  // Built on first use, so that hundreds of pages cost little.
  #build() {
    if (this.body) return;
    [this.notes, this.earlier, this.body] = [element("div"), element("div"), element("div", { class: "words" })];
    this.node.append(this.heading && element("div", { class: "page-number" }, this.heading), this.notes, this.earlier, this.body);
  }

  showNotice(...notices) {
    this.#build();
    this.notes.replaceChildren(...notices);
  }

  show(reading) {
    this.#build();
    this.reading = reading;
    const cuts = reading ? blocksOf(reading) : [];
    const isLong = reading?.text.length > BLOCK_UNITS;
    this.blocks = cuts.map(({ start, end, table }) => {
      const lines = reading.text.slice(start, end).split("\n").reduce((sum, line) => sum + Math.ceil((line.length + 1) / LINE_UNITS), 0);
      const style = isLong && `content-visibility: auto; contain-intrinsic-block-size: auto ${lines * 1.6}em`;
      return { start, end, table, node: element("div", { dir: "auto", style, ...(table && { class: "scroll", tabindex: 0 }) }) };
    });
    this.body.replaceChildren(...this.blocks.map((block) => block.node));
  }

  draw(marks, readings) {
    const { reading } = this;
    const here = marks.filter((mark) => mark.reading === reading?.id);
    const placed = here.map((mark) => ({ mark, start: reading.unitOf(mark.start), end: reading.unitOf(mark.end) }));
    // Redrawing would end a selection whose handles a finger may still drag. The marks follow when it ends.
    const selection = getSelection();
    document.removeEventListener("selectionchange", this.drawLater);
    if (hasSelection && !selection.isCollapsed && this.body?.contains(selection.anchorNode) && this.node.closest("[data-picking]")) {
      this.drawLater = () => this.draw(marks, readings);
      return document.addEventListener("selectionchange", this.drawLater);
    }
    for (const block of this.blocks) {
      const inside = placed.filter(({ start, end }) => start < block.end && end > block.start);
      const drawn = JSON.stringify(inside);
      if (drawn !== block.drawn) block.node.replaceChildren(...(block.table ? [tableOf(reading.text, block, inside)] : pieces(reading.text, block, inside)));
      block.drawn = drawn;
    }
    const older = marks.filter((mark) => mark.reading !== reading?.id && readings.has(mark.reading));
    const quotes = older.flatMap((mark) => [" ", marked(mark, readings.get(mark.reading).quote(mark))]);
    this.earlier.replaceChildren(...(older.length ? [element("p", { class: "notice" }, "In an earlier reading of this page:", quotes)] : []));
  }

  // The part of a selection that lies on this page, without the white space at its ends.
  spanIn(range) {
    const touched = this.blocks.filter((block) => range.intersectsNode(block.node));
    if (!touched.length) return null;
    const start = unitIn(touched[0], range.startContainer, range.startOffset) ?? touched[0].start;
    const end = unitIn(touched.at(-1), range.endContainer, range.endOffset) ?? touched.at(-1).end;
    const chosen = this.reading.text.slice(start, end);
    if (!chosen.trim()) return null;
    const [first, last] = [end - chosen.trimStart().length, start + chosen.trimEnd().length];
    return { reading: this.reading.id, start: this.reading.pointOf(first), end: this.reading.pointOf(last) };
  }
}

function unitIn(block, container, offset) {
  if (!block.node.contains(container)) return null;
  const before = new Range();
  before.setStart(block.node, 0);
  before.setEnd(container, offset);
  return block.start + before.toString().length;
}

function blocksOf(reading) {
  const { text } = reading;
  const blocks = [];
  const add = (stop, table) => {
    for (let start = blocks.at(-1)?.end ?? 0; start < stop; start = blocks.at(-1).end) {
      const limit = start + BLOCK_UNITS;
      const ahead = text.slice(limit, table ? stop : limit + BLOCK_UNITS);
      const insideWord = /^[\udc00-\udfff]/.test(ahead) ? 1 : 0;
      const rest = ahead.indexOf("\n") + 1 || (table ? ahead.length : ahead.indexOf(" ") + 1 || insideWord);
      blocks.push({ start, end: Math.min(stop, limit + rest), table });
    }
  };
  for (const table of reading.tables) {
    const [start, end] = [reading.unitOf(table.start), reading.unitOf(table.end)];
    add(start);
    add(end + /^\r?\n?/.exec(text.slice(end, end + 2))[0].length, { header: table.has_header && start });
  }
  add(text.length);
  return blocks;
}

// Each cell keeps the tab or line break after it, hidden, so that positions in the table are those in the text.
function tableOf(text, block, placed) {
  const rows = [[]];
  for (const { 1: words, 2: separator, index } of text.slice(block.start, block.end).matchAll(/([^\t\r\n]*)(\t|\r\n?|\n|$)/g)) {
    if (!words && !separator && !rows.at(-1).length) break;
    const cell = { start: block.start + index, end: block.start + index + words.length };
    const inside = placed.filter(({ start, end }) => start < cell.end && end > cell.start);
    const isHeading = rows.length === 1 && block.table.header === block.start && words.trim();
    rows.at(-1).push(element(isHeading ? "th" : "td", { scope: isHeading ? "col" : null }, pieces(text, cell, inside), element("span", { hidden: true }, separator)));
    if (separator !== "\t") rows.push([]);
  }
  return element("table", {}, rows.slice(0, -1).map((cells) => element("tr", {}, cells)));
}

const marked = (mark, inner) => element("mark", { ...markAttributes(mark), style: markColour(mark) }, inner);

// Overlapping highlights nest, so each stays visible.
function pieces(text, block, placed) {
  const inner = placed.flatMap(({ start, end }) => [start, end]).filter((cut) => cut > block.start && cut < block.end);
  const cuts = [...new Set([block.start, ...inner, block.end])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, index) => {
    const covering = placed.filter((one) => one.start <= cuts[index] && one.end >= end);
    return covering.reduceRight((piece, { mark }) => marked(mark, piece), text.slice(cuts[index], end));
  });
}
