// Formats pages, dates, patients and chips for display.

import { element } from "../page.js";

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const MAX_NAMED = 6;
export const REASONS = { cover: "Cover sheet", blank: "Blank", repeat: "Sent twice", other: "Not for the record", replaced: "Replaced by its sender" };

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.min(Math.round(100 * share), 99)}%`;
export const nameOf = (patient) => patient.name || patient.record_number;
export const detailsOf = (patient) => [patient.record_number, patient.birth_date && `born ${day(patient.birth_date)}`, patient.sex].filter(Boolean).join(" · ");

export function pageRange(pages) {
  if (pages.length === 1) return `Page ${pages[0]}`;
  if (pages.every((page, at) => page === pages[0] + at)) return `Pages ${pages[0]}–${pages.at(-1)}`;
  return `Pages ${pages.slice(0, MAX_NAMED).join(", ")}${pages.length > MAX_NAMED ? "…" : ""}`;
}

export function day(written) {
  const [year, month, date] = written.split("-").map(Number);
  return `${date} ${MONTHS[month - 1]} ${year}`;
}

export function chip(words, tone) {
  return element("span", { class: `chip ${tone}` }, tone === "model" && element("span", { class: "unseen" }, "Proposed: "), words);
}

export function dateReason({ date_is_unclear, dates, date_reason, date_evidence, pages }) {
  const words = date_is_unclear ? `${dates.slice(0, 2).map(day).join(" or ")}?` : date_reason;
  return date_evidence.length && pages.length > 1 ? `${words} (page ${date_evidence[0].page})` : words;
}

export const dateWarningChip = (plan, part) => plan.dateWarning(part) && chip(plan.dateWarning(part), "warn");

// Null if there is no value and no decision.
export function valueChip(plan, part, field) {
  const { value, isModel, isDecided } = plan.shown(part, field);
  if (value === null) return isDecided ? chip(`No ${field}`, "person") : null;
  const spell = { patient: () => nameOf(plan.patients.get(value)), date: () => day(value), type: () => plan.types.get(value)?.name ?? value };
  return chip(spell[field](), isModel ? "model" : "person");
}
