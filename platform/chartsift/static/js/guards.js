// Guards against double submissions, clicks on buttons that have just moved, and shortcuts while typing.

// A double click takes up to half a second, and a person needs as long to notice that a list has changed.
export const REACTION_MILLISECONDS = 600;
const SAME_PLACE_PIXELS = 12;
const SILENT_REPEAT_MILLISECONDS = 3000;
const TYPING_PAUSE_MILLISECONDS = 1000;
const CLICK_KEY = "chartsift-click";
const FIELDS = "textarea, select, input:not([type=hidden])";

const changesData = (form) => form?.getAttribute("method") === "post" || form?.hasAttribute("hx-post");
const actionOf = ({ form, name, value }) => [form?.getAttribute("action"), name, value].join(" ");

// A form is sent once.

let sentAt = new WeakMap();

addEventListener("submit", (event) => {
  const since = performance.now() - (sentAt.get(event.target) ?? -Infinity);
  // A download, or a request that was stopped, leaves the page in place. So a later repeat is asked about.
  const question = [since < Infinity && "This was sent already. Send it again?", event.submitter?.dataset.confirm].filter(Boolean).join(" ");
  if (since > SILENT_REPEAT_MILLISECONDS && (!question || confirm(question))) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}, { capture: true });

addEventListener("submit", ({ defaultPrevented, target }) => {
  if (defaultPrevented || !changesData(target)) return;
  sentAt.set(target, performance.now());
  if (pointer) sessionStorage.setItem(CLICK_KEY, JSON.stringify(pointer));
});

addEventListener("pageshow", ({ persisted }) => persisted && (sentAt = new WeakMap()));

// htmx would queue the repeat and send it afterwards.
addEventListener("htmx:confirm", (event) => {
  if (event.detail.verb !== "get" && event.detail.elt.matches(".htmx-request:not([hx-sync])")) event.preventDefault();
});

// A button that has just moved under a resting pointer ignores a click, on a new page too.

let pointer = JSON.parse(sessionStorage.getItem(CLICK_KEY));
let change = pointer && { ...pointer, at: performance.now() };
sessionStorage.removeItem(CLICK_KEY);

for (const kind of ["pointermove", "pointerdown"]) addEventListener(kind, ({ x, y }) => (pointer = { x, y }), { capture: true, passive: true });
for (const kind of ["keydown", "input"]) addEventListener(kind, () => (pointer = change = null), { capture: true });

addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (!pointer || !detail.shouldSwap) return;
  const button = document.elementFromPoint(pointer.x, pointer.y)?.closest("button");
  const wasPressed = ["submit", "click"].includes(detail.requestConfig.triggeringEvent?.type);
  // After a mere refresh, the same action in the same place is still what the person aimed at.
  if (wasPressed || performance.now() - (change?.at ?? -Infinity) > REACTION_MILLISECONDS) {
    change = { ...pointer, at: performance.now(), aimedAt: !wasPressed && button && actionOf(button) };
  }
});

addEventListener("click", (event) => {
  const button = event.target.closest?.("button");
  if (!change || !event.detail || !changesData(button?.form) || change.aimedAt === actionOf(button)) return;
  if (event.timeStamp - change.at > REACTION_MILLISECONDS || Math.hypot(event.x - change.x, event.y - change.y) > SAME_PLACE_PIXELS) return;
  change.at = event.timeStamp;
  event.preventDefault();
  event.stopImmediatePropagation();
}, { capture: true });

// A key is no shortcut while someone is typing, or about to.

let openedForm = null;
let typedAt = -Infinity;

// The focus moves within the click, so that no key can arrive before it. A double click leaves the form open.
addEventListener("click", (event) => {
  const details = event.target.closest?.("summary")?.parentElement;
  const field = details?.querySelector("form")?.querySelector(FIELDS);
  if (!field || (details.open && event.detail < 2) || event.defaultPrevented || field.matches("[type=checkbox], [type=radio], [type=file]")) return;
  event.preventDefault();
  details.open = true;
  openedForm = details;
  field.focus();
});

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.defaultPrevented && openedForm?.contains(event.target)) {
    openedForm.open = false;
    openedForm.querySelector("summary").focus();
  }
  // An unhandled letter is probably typing that missed its field.
  if (!event.defaultPrevented && isPlain(event) && !isInField(event) && /^\p{L}$/u.test(event.key)) typedAt = event.timeStamp;
});

const isPlain = (event) => !event.ctrlKey && !event.metaKey && !event.altKey;
const isInField = ({ target }) => target.closest?.(`${FIELDS}, [contenteditable], dialog`);

export function isShortcut(event) {
  const isAboutToType = openedForm?.isConnected && openedForm.open;
  const isTyping = isInField(event) || event.isComposing || event.timeStamp - typedAt < TYPING_PAUSE_MILLISECONDS;
  return isPlain(event) && !event.defaultPrevented && !isTyping && !isAboutToType;
}

// A part that refreshes itself would wipe out what is being typed in it.
addEventListener("htmx:beforeSwap", ({ detail }) => {
  const field = document.activeElement.closest("textarea, select, input:not([type=checkbox], [type=radio], [type=file])");
  if (!detail.requestConfig.triggeringEvent && field && detail.target.contains(field)) detail.shouldSwap = false;
});
