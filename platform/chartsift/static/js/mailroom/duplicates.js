// Notices and differences for pages that also arrived in another fax.

import { element } from "../page.js";
import { byId, root } from "../workbench/api.js";
import { chip, counted, pageRange } from "./formatting.js";

const STATES = { filed: "is filed", waiting: "is still waiting", set_aside: "was set aside" };
const MAX_LISTED = 60;

const link = (fax) => element("a", { href: `${root.dataset.home}${fax}/`, target: "_blank" }, element("u", {}, `fax ${fax}`));
const strong = (words) => element("strong", {}, words, " ");

export function drawRepeatNotice(plan) {
  const copies = plan.parts.map((own) => plan.copyOf(own)).filter(Boolean);
  byId("repeat").hidden = !copies.length;
  if (!copies.length) return;
  const [repeats, differing] = [plan.parts.filter((own) => plan.isRepeat(own)), copies.find((copy) => copy.differs)];
  const { fax, state } = differing ?? copies.find((copy) => copy.state === "set_aside") ?? copies[0];
  const other = [link(fax), state === "set_aside" ? ", where it was set aside. No copy is on file." : `, which ${STATES[state]}.`];
  const isWhole = copies.length === plan.parts.length && copies.every((copy) => !copy.newPages.length);
  let words = [strong("Partial duplicate."), "Some of its pages are also in ", ...other];
  if (differing) words = [strong("It differs"), "from ", ...other, " Read the differences beside each document."];
  else if (isWhole) words = [strong("Possible duplicate."), "It says the same as ", ...other, " Cover sheets, handwriting and drawings are not compared."];
  byId("repeat-words").replaceChildren(...words);
  byId("repeat-aside").hidden = !repeats.length;
  byId("repeat-aside-label").textContent = repeats.length === plan.parts.length ? "Set it all aside" : `Set aside ${counted(repeats.length, "duplicate document")}`;
}

export function drawCopy(plan, own) {
  const copy = plan.copyOf(own);
  byId("replaces-field").hidden = !copy;
  if (!copy) return;
  const pages = own.pages.map((page) => plan.byNumber.get(page)).filter(({ match }) => match && !match.is_same);
  const lines = pages.flatMap(({ number, match }) => [
    ...match.differences.map((one) => difference(number, one)),
    match.has_more_differences && element("li", {}, `Page ${number} differs in more places. Compare the two.`),
  ]).filter(Boolean);
  byId("replaces-value").replaceChildren(choiceChip(own, copy));
  byId("replaces-notes").replaceChildren(element("div", {},
    element("small", {}, copy.differs ? "What differs from " : "Also in ", link(copy.fax), copy.differs ? ":" : "."),
    element("ul", { class: "differences" }, lines.slice(0, MAX_LISTED), lines.length > MAX_LISTED && element("li", {}, `And ${lines.length - MAX_LISTED} more. Compare the two.`)),
    copy.newPages.length > 0 && element("small", {}, `${pageRange(copy.newPages)}: not found there.`)));
}

function difference(page, { before, old, new: now, after }) {
  const marked = (tag, label, words) => words && element(tag, {}, element("span", { class: "unseen" }, label), words);
  return element("li", {}, element("small", {}, `p. ${page} `), before, marked("del", "was ", old), old && now && " ", marked("ins", "now ", now), after);
}

function choiceChip(own, copy) {
  if (!copy.isFiled) return chip(`The other ${STATES[copy.state]}`, "");
  if ("replaces" in own) return chip(own.replaces.length ? "Replaces the filed one" : "Keep both", "person");
  return copy.completed.length ? chip("Replaces the incomplete one", "model") : chip(copy.differs ? "Differs" : "Filed already", "warn");
}

export function copyChoices(plan, own) {
  const { replaceable, isKept, differs, newPages } = plan.copyOf(own);
  const loses = differs || newPages.length > 0;
  return [
    replaceable.length > 0 && { name: "Replace the filed one", detail: "It is kept as history", value: replaceable },
    { name: "Keep both", value: [] },
    isKept && { name: "Set this one aside", detail: loses ? "What differs is not filed" : "It was sent twice", isRepeat: true },
  ].filter(Boolean);
}
