// Scrolling panes of sheets, one sheet for each page.

import { element } from "../page.js";

const SETTLE_MILLISECONDS = 40;
const READING_LINE = 0.3;

export class Pane {
  // `onNear` is called for pages near the viewport, but not for those that a fast scroll passes.
  constructor(name, label, onNear) {
    this.node = element("div", { class: `pane ${name}`, role: "group", "aria-label": label, tabindex: 0 });
    this.near = new Set();
    const notice = (entries) => {
      for (const { target, isIntersecting } of entries) this.near[isIntersecting ? "add" : "delete"](Number(target.dataset.number));
      clearTimeout(this.nearTimer);
      this.nearTimer = setTimeout(() => this.near.forEach(onNear), SETTLE_MILLISECONDS);
    };
    this.observer = new IntersectionObserver(notice, { root: this.node, rootMargin: "100% 0px" });
  }

  fill(sheets) {
    this.sheets = sheets;
    this.node.replaceChildren(...sheets);
    sheets.forEach((sheet) => this.observer.observe(sheet));
  }

  get isShown() {
    return this.node.clientHeight > 0;
  }

  // The assumed reading position. It moves to the pane's top or bottom near the ends of the scroll range.
  get #line() {
    const { scrollTop, scrollHeight, clientHeight } = this.node;
    const left = scrollHeight - clientHeight - scrollTop;
    return Math.min(scrollTop, Math.max(clientHeight * READING_LINE, clientHeight - left));
  }

  get place() {
    const line = this.#line;
    const top = this.node.scrollTop + line;
    const index = Math.max(0, this.sheets.findLastIndex((sheet) => sheet.offsetTop <= top));
    const sheet = this.sheets[index];
    return { number: index + 1, share: (top - sheet.offsetTop) / (sheet.offsetHeight || 1), line };
  }

  set place({ number, share = 0, line = 12 }) {
    const sheet = this.sheets[number - 1];
    this.node.scrollTop = sheet.offsetTop + share * sheet.offsetHeight - line;
  }

  // Scrolls only this pane, and only if the target is out of view.
  scrollTo(thing) {
    const [frame, box] = [this.node.getBoundingClientRect(), thing.getBoundingClientRect()];
    if (box.top < frame.top + 8 || box.bottom > frame.bottom - 8) this.node.scrollTop += box.top - frame.top - frame.height * READING_LINE;
    if (box.left < frame.left || box.right > frame.right) this.node.scrollLeft += box.left - frame.left - frame.width / 4;
  }
}
