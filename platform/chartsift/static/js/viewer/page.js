// One page of the open document: its scan, its text, its thumbnail, and what went wrong with it.

import { element } from "../page.js";
import { ScanSheet } from "./scan.js";
import { TextSheet } from "./text.js";

const DOUBTFUL = "Hard to read: compare it with the scan";

const notice = (tone, ...words) => element("p", { class: `notice ${tone}` }, ...words);

export class ViewedPage {
  marks = [];

  constructor(outline, { url, isOnly, onDrag, onOpen }) {
    Object.assign(this, { number: outline.number, hasImage: outline.has_image, url: `${url}pages/${outline.number}/` });
    this.scan = new ScanSheet(outline, (area, isClick) => onDrag(this.reading?.spansIn(area) ?? [], isClick));
    this.text = new TextSheet(this.number, isOnly);
    const attributes = { type: "button", tabindex: -1, "data-number": this.number, "aria-label": `Page ${this.number}` };
    this.thumbnail = element("button", { ...attributes, onclick: onOpen }, element("span", {}, this.number));
  }

  loadScan() {
    if (this.hasImage) this.scan.load(`${this.url}image/`, `Scan of page ${this.number}`);
  }

  loadThumbnail() {
    if (this.hasImage && !this.thumbnail.querySelector("img")) this.thumbnail.prepend(element("img", { src: `${this.url}thumbnail/`, alt: "" }));
  }

  show(sent, reading) {
    if (this.isLoaded && !this.isWaiting) return;
    Object.assign(this, { reading, hasImage: sent.has_image, isLoaded: true, isWaiting: !reading && !sent.error });
    const problem = problemOf(sent);
    this.scan.resize(sent);
    if (this.hasImage) this.loadScan();
    else this.scan.showNotice(problem?.[1] ?? "This page has no scan.");
    const remarks = remarksOn(reading);
    this.text.showNotice(...(problem ? [notice(...problem)] : []), ...(remarks ? [notice("warn", remarks)] : []));
    this.scan.unreadInk = reading?.unread_ink ?? [];
    this.doubts = (reading?.doubtful ?? []).map(([start, end]) => ({ reading: reading.id, start, end, isDoubtful: true, label: DOUBTFUL }));
    this.text.show(reading);
  }

  fail(error, retry) {
    const button = element("button", { type: "button", onclick: retry }, "Try again");
    if (!this.isLoaded) this.text.showNotice(notice("bad", `This page could not be loaded. ${error.message} `, button));
  }

  draw(readings) {
    if (!this.isLoaded) return;
    const marks = [...this.marks, ...this.doubts];
    this.scan.draw(marks, readings);
    this.text.draw(marks, readings);
  }
}

function remarksOn(reading) {
  const count = reading?.doubtful.length;
  const numbers = count && `${count === 1 ? "1 number was" : `${count} numbers were`} hard to read, and ${count === 1 ? "has" : "have"} a wavy line.`;
  const ink = reading?.unread_ink.length && "Handwriting or other ink was not read, so no search finds it. It is outlined on the scan.";
  return [numbers, ink].filter(Boolean).join(" ");
}

function problemOf({ reading, error }) {
  if (!reading) return error ? ["bad", `This page could not be read. ${error}`] : ["", "This page has not been read yet. It will appear here."];
  if (reading.is_blank) return ["", "This page is blank."];
  if (reading.is_poor) return ["warn", "This page was hard to read. Check its text against the scan."];
  return reading.text.trim() ? null : ["warn", "No text was found on this page."];
}
