// The side panel: the current document's fields, and what is left to confirm.

import { element } from "../page.js";
import { drawCopy, drawRepeatNotice } from "./duplicates.js";
import { byId } from "../workbench/api.js";
import { REASONS, counted, dateReason, detailsOf, dateWarningChip, nameOf, pageRange, percent, valueChip } from "./formatting.js";

const MAX_NAMED = 5;
const setText = (id, ...words) => byId(id).replaceChildren(...words.filter(Boolean));
const note = (words) => words && element("small", {}, words);

// The notes under each field's value.
const NOTES = {
  patient(plan, proposal, { value, isDecided }) {
    const match = proposal?.patients.find(({ id }) => id === value);
    const others = (proposal?.patients ?? []).filter(({ id }) => id !== value).map(({ id }) => plan.patients.get(id));
    return [
      value && element("span", {}, detailsOf(plan.patients.get(value))),
      note(match ? `Page ${match.evidence[0]?.page ?? proposal.pages[0]} gives their ${match.agrees.join(", ")}.` : !isDecided && proposal?.patient_reason),
      note(match?.learned && `${match.learned}.`),
      others.length && note(`${value ? "Or" : "Perhaps"}: ${others.map((other) => `${nameOf(other)} (${other.record_number})`).join("; ")}`),
    ];
  },
  date: (plan, proposal, { isDecided }, own) => [dateWarningChip(plan, own), !isDecided && proposal && note(dateReason(proposal))],
  type(plan, proposal, { isModel, isDecided }) {
    const [best] = proposal?.types ?? [];
    return [!isDecided && best && note(isModel ? `${percent(best.confidence)} sure` : `Perhaps ${plan.types.get(best.key)?.name} (${percent(best.confidence)})`)];
  },
};

export function drawPanel(plan, sheet) {
  const own = plan.partAt(sheet.number);
  const [place, reason] = [plan.placeOf.get(sheet.number), plan.aside.get(sheet.number)];
  byId("fields").hidden = !own;
  byId("type-field").hidden = !plan.types.size;
  setText("heading", own ? `Document ${(place + 1).toLocaleString()} of ${plan.parts.length.toLocaleString()}` : "Set aside");
  setText("extent", own ? pageRange(own.pages) : REASONS[reason]);
  if (own) drawFields(plan, own);
  drawRepeatNotice(plan);

  const starts = own?.pages[0] === sheet.number;
  setText("page-heading", `Page ${sheet.number.toLocaleString()}`);
  setText("why-split", starts && place > 0 && sheet.guess === "starts" && `◇ Split proposed, ${percent(sheet.confidence)} sure. ${sheet.reason}`);
  setText("why-turn", sheet.turn_guess === plan.turns.get(sheet.number) && "◇ Rotated, as pages with this heading were before");
  setText("split-label", starts ? "Join to the one before" : "Start a document here");
  setText("aside-label", own ? "Set aside" : "Put back");
  byId("split").disabled = !own || (starts && place === 0);
  byId("move-up").disabled = !plan.canMove(sheet.number, -1);
  byId("move-down").disabled = !plan.canMove(sheet.number, 1);
  byId("rotate").disabled = !sheet.has_image;

  const left = plan.unconfirmed().length;
  setText("left", left ? `${left.toLocaleString()} of ${plan.parts.length.toLocaleString()} to confirm` : "All confirmed", plan.aside.size && ` · ${counted(plan.aside.size, "page")} set aside`);
  setText("file-label", plan.parts.length ? `File ${counted(plan.parts.length, "document")}` : "File nothing");
  byId("file").classList.toggle("primary", !left);
}

function drawFields(plan, own) {
  const proposal = plan.proposal(own);
  for (const [field, notes] of Object.entries(NOTES)) {
    setText(`${field}-value`, valueChip(plan, own, field) ?? element("span", { class: "quiet" }, proposal ? "None proposed" : "Loading…"));
    setText(`${field}-notes`, ...notes(plan, proposal, plan.shown(own, field), own));
  }
  drawCopy(plan, own);
  const strangers = plan.otherPatientPages(own);
  const named = plan.patients.get(plan.byNumber.get(strangers[0])?.names);
  const whom = named && named.id !== plan.shown(own, "patient").value ? `${nameOf(named)} (${named.record_number})` : "someone else";
  byId("strangers").hidden = !strangers.length;
  setText("strangers-words", `Page ${strangers[0]} seems to name ${whom}.`, strangers.length > 1 && ` Check ${strangers.slice(1, MAX_NAMED).join(", ")}${strangers.length > MAX_NAMED ? " and more" : ""} too.`);
  setText("confirm-label", own.is_confirmed ? "✓ Confirmed" : "Confirm");
  byId("confirm").classList.toggle("primary", !own.is_confirmed);
}
