// The fax editor's entry point: it leases the fax, and turns keys and clicks into changes to its plan.

import { isShortcut } from "../guards.js";
import { toast } from "../page.js";
import { button, byId, call, root, setError } from "../workbench/api.js";
import { Draft } from "../workbench/draft.js";
import { callFax, pollProposals, reportFaxFailure } from "./api.js";
import { drawPanel } from "./panel.js";
import { PageView } from "./page_view.js";
import { Picker } from "./picker.js";
import { Plan } from "./plan.js";
import { Thumbnails } from "./thumbnails.js";

const MAX_SKIPPED = 100;
const AUTOSAVE_MILLISECONDS = 150;
const RENEW_MILLISECONDS = 5 * 60 * 1000;
const MOVES = { j: "down", ArrowDown: "down", k: "up", ArrowUp: "up", ArrowRight: "next", ArrowLeft: "previous", Home: "first", End: "last" };
const KEYS = {
  ...MOVES, Enter: "confirm", f: "file", p: "patient", d: "date", t: "type", e: "replaces", a: "asideRepeat", s: "same", n: "nobody", y: "keep", c: "split",
  x: "aside", v: "cover", b: "blank", "#": "asideDocument", r: "rotate", z: "zoom", u: "undo", l: "later", "?": "help",
};
const WITH_SHIFT = { down: "moveDown", up: "moveUp" };
// A double click on any other control counts once.
const REPEATABLE = ["rotate", "undo", "moveUp", "moveDown"];

let plan, draft, thumbnails, pageView, picker, at, isBusy, isLeaving;

const skipped = () => JSON.parse(sessionStorage.getItem("skipped-faxes")) ?? [];
const sheet = () => plan.sheets[at];
const current = () => plan.partAt(sheet().number);
const goTo = (page) => show(plan.positionOf.get(page) ?? 0);
const keepDraft = () => draft.keep(structuredClone(plan.toJSON()));
const withPart = (act) => () => current() && act(current());
const nextUnconfirmed = () => plan.unconfirmed().find((one) => plan.compare(one.pages.at(-1), sheet().number) >= 0) ?? plan.unconfirmed()[0];

function show(place = at, follow = true) {
  at = Math.min(Math.max(place, 0), plan.sheets.length - 1);
  thumbnails.draw(at, follow);
  pageView.draw(sheet());
  drawPanel(plan, sheet());
}

// The cursor stays on its page, which may have moved.
function save(edit) {
  const page = sheet().number;
  edit();
  keepDraft();
  goTo(page);
}

const change = (edit) => save(() => plan.change(edit));
const move = (step) => plan.canMove(sheet().number, step) && change(() => plan.move(sheet().number, step));
const setAsideAsRepeats = (parts) => parts.length && change(() => plan.setAside(parts.flatMap((one) => one.pages), "repeat"));
const decide = (own, field, value) => change(() => plan.decide(own, field, value));

function setAside(reason) {
  const page = sheet().number;
  const isBack = plan.aside.has(page) && (!reason || plan.aside.get(page) === reason);
  const guessed = ["cover", "blank"].includes(sheet().guess) ? sheet().guess : "other";
  change(() => (isBack ? plan.putBack(page) : plan.setAside([page], reason ?? guessed)));
}

function confirmPart() {
  const own = current();
  if (own && !own.is_confirmed) {
    const { value, isDecided } = plan.shown(own, "patient");
    const [stranger] = plan.otherPatientPages(own);
    if (!value && !isDecided) return picker.open(own, "patient");
    if (stranger) return goTo(stranger);
    if (plan.isCopyUndecided(own) && !plan.copyOf(own).completed.length) return picker.open(own, "replaces");
    if (!("date" in own) && (plan.dateWarning(own) || !plan.shown(own, "date").value)) return askForDate(own);
    if (plan.types.size && !("type" in own) && !plan.shown(own, "type").value) return picker.open(own, "type");
    change(() => plan.confirm(own));
  }
  const next = nextUnconfirmed();
  if (next) {
    goTo(next.pages[0]);
    // On a phone the button lies below the page, which must be seen before it is confirmed.
    byId("page-view").scrollIntoView({ block: "nearest" });
  }
  fetchAhead();
}

function askForDate(own) {
  const [evidence] = plan.proposal(own)?.date_evidence ?? [];
  if (evidence) goTo(evidence.page);
  picker.open(own, "date");
}

function fetchAhead() {
  const ahead = plan.byNumber.get(plan.parts[plan.placeOf.get(sheet().number) + 1]?.pages[0]);
  if (ahead?.has_image) pageView.image(ahead);
}

async function file() {
  if (plan.unconfirmed().length) {
    toast("Confirm this document first.", "warn");
    return goTo(nextUnconfirmed().pages[0]);
  }
  // With nothing to confirm, this key press may have been meant for the previous fax.
  const isAllProposed = plan.sheets.every(({ number, guess }) => plan.aside.get(number) === guess);
  if (isAllProposed && !confirm("Every page seems to be a cover sheet or blank. Set the whole fax aside?")) return;
  await leave("Nothing was filed.", async () => {
    await callFax("POST", "file/", { version: draft.version, plan });
    return `?filed=${root.dataset.fax}`;
  });
}

// Run `act`, then go to the next fax.
async function leave(consequence, act) {
  isBusy = true;
  root.ariaBusy = "true";
  try {
    if (!(await draft.flush())) return;
    const query = await act();
    const next = await call("POST", "mail/next/", { skipping: skipped() }).catch(() => null);
    isLeaving = true;
    location.assign(`${root.dataset.home}${next ? `${next.id}/` : ""}${query}`);
  } catch (error) {
    reportFaxFailure("action", error.status ? consequence : "It is not known whether that was done. Trying again is safe.", error);
    if (error.fields?.keeps_strangers) takeProposals(await callFax("GET", "proposals/"));
  } finally {
    isBusy = isLeaving;
    root.ariaBusy = String(Boolean(isBusy));
  }
}

function later() {
  sessionStorage.setItem("skipped-faxes", JSON.stringify([...skipped(), Number(root.dataset.fax)].slice(-MAX_SKIPPED)));
  leave("It is still yours.", () => callFax("DELETE", "hold/").then(() => ""));
}

async function startAgain() {
  if (!confirm("Drop your changes to this fax, and start again?")) return;
  await draft.flush();
  try {
    await callFax("DELETE", "draft/");
    isLeaving = true;
    location.reload();
  } catch (error) {
    reportFaxFailure("action", "Nothing was dropped.", error);
  }
}

const ACTIONS = {
  down: () => show(at + 1),
  up: () => show(at - 1),
  first: () => show(0),
  last: () => show(Infinity),
  next: () => goTo((plan.parts.find((one) => plan.compare(one.pages[0], sheet().number) > 0)?.pages ?? [sheet().number])[0]),
  previous: () => goTo((plan.parts.findLast((one) => plan.compare(one.pages[0], sheet().number) < 0)?.pages ?? [sheet().number])[0]),
  confirm: confirmPart,
  file,
  later,
  startAgain,
  patient: withPart((own) => picker.open(own, "patient")),
  date: withPart((own) => picker.open(own, "date")),
  type: withPart((own) => plan.types.size && picker.open(own, "type")),
  replaces: withPart((own) => plan.copyOf(own)?.isFiled && picker.open(own, "replaces")),
  nobody: withPart((own) => decide(own, "patient", null)),
  same: withPart((own) => {
    const before = plan.parts[plan.parts.indexOf(own) - 1];
    if (before && "patient" in before) decide(own, "patient", before.patient);
    else toast("Confirm the patient of the document before this one first.", "warn");
  }),
  keep: withPart((own) => plan.otherPatientPages(own).length && change(() => Object.assign(own, { patient: plan.shown(own, "patient").value, keeps_strangers: true }))),
  split: withPart(() => change(() => plan.split(sheet().number))),
  aside: () => setAside(),
  cover: () => setAside("cover"),
  blank: () => setAside("blank"),
  asideDocument: withPart((own) => change(() => plan.setAside(own.pages, "other"))),
  asideRepeat: () => setAsideAsRepeats(plan.parts.filter((one) => plan.isRepeat(one))),
  moveUp: () => move(-1),
  moveDown: () => move(1),
  rotate: () => sheet().has_image && change(() => plan.rotate(sheet().number)),
  zoom: () => pageView.zoom(),
  undo: () => save(() => plan.undo()),
  help: () => byId("keys").showModal(),
};

function act(name) {
  if (isBusy) return;
  // Paging through a long fax changes nothing, but must still renew the lease.
  if (!draft.isUnsaved && Date.now() - draft.savedAt > RENEW_MILLISECONDS) keepDraft();
  ACTIONS[name]();
}

function takeProposals(found) {
  plan.addProposals(found);
  show(at, false);
}

function listen() {
  document.addEventListener("keydown", (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const isTheirs = key === "Enter" && event.target.closest("a, button");
    if (!Object.hasOwn(KEYS, key) || isTheirs || !isShortcut(event)) return;
    event.preventDefault();
    // A key that is held down must not confirm a run of patients.
    if (!event.repeat || key in MOVES) act((event.shiftKey && WITH_SHIFT[KEYS[key]]) || KEYS[key]);
  });
  // The second press of a double click would take the focus from a list that the first has opened.
  root.addEventListener("mousedown", (event) => event.detail > 1 && event.target.closest("[data-do]") && event.preventDefault());
  root.addEventListener("click", ({ target, detail }) => {
    const name = target.closest("[data-do]")?.dataset.do;
    if (name && detail === 1) byId("thumbnails").focus({ preventScroll: true });
    if (name && (detail < 2 || REPEATABLE.includes(name))) act(name);
  });
  addEventListener("beforeunload", (event) => draft.isUnsaved && !isLeaving && event.preventDefault());
  addEventListener("pagehide", () => isLeaving || callFax("DELETE", "hold/", undefined, { keepalive: true }).catch(() => {}));
}

async function open(takeOver) {
  let fax;
  try {
    fax = await callFax("POST", "hold/", { take_over: takeOver });
  } catch (error) {
    return reportFaxFailure("action", "It cannot be opened.", error, error.status === 409 && button("Take it over", () => open(true)));
  }
  setError("action");
  root.classList.add("open");
  plan = new Plan(fax);
  draft = new Draft({
    put: async (saved, version) => (await callFax("PUT", "draft/", { version, plan: saved })).version,
    version: fax.version, delay: AUTOSAVE_MILLISECONDS, isRestored: fax.has_draft,
    onConflict: (error) => reportFaxFailure("draft", "Your latest changes are not saved.", error),
    onSaved: () => (setError("action"), pollProposals(plan, takeProposals)),
  });
  pollProposals(plan, takeProposals);
  [thumbnails, pageView, picker] = [new Thumbnails(plan, show), new PageView(plan), new Picker(plan, decide, setAsideAsRepeats)];
  goTo(Number(new URLSearchParams(location.search).get("page")) || plan.unconfirmed()[0]?.pages[0]);
  fetchAhead();
  listen();
  byId("thumbnails").focus({ preventScroll: true });
}

open(false);
