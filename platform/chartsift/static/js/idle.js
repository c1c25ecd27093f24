// Keeps the session alive while the user is active, and hides the page once it times out.
// The server keeps the time, so work in any tab counts for all.

import { api, element } from "./page.js";

const { user, idleSeconds, session, signIn } = document.querySelector("meta[name=session]").dataset;
const IDLE = idleSeconds * 1000;
const WARNING = Math.min(60_000, IDLE / 4);
const COVERED_POLL_MILLISECONDS = 3000;

const title = document.title;
const warning = element("div", { class: "notice warn" }, "You will soon be signed out. Press a key to stay.");
const cover = element("main", { class: "alone cover" },
  element("h1", {}, "You are signed out"),
  element("p", {}, "This tab still holds your work, and goes on sending any files. Sign in, in a new tab, then come back to this one."),
  element("a", { class: "button primary", href: signIn, target: "_blank" }, "Sign in"),
);
// Timestamps rather than timers, which stop while a laptop sleeps.
let [reportedAt, checkedAt, endsAt] = [Date.now(), Date.now(), Date.now() + IDLE];
const typedIn = new Set();

async function checkSession(method) {
  checkedAt = Date.now();
  const reply = await api(method, session).catch(() => null);
  if (!reply) return;
  const isMine = String(reply.user) === user;
  endsAt = isMine ? Date.now() + reply.seconds_left * 1000 : 0;
  show();
  if (!isMine && !hasUnsavedWork()) location.replace(`${signIn}?next=${encodeURIComponent(location.pathname + location.search)}`);
}

const isPrevented = (kind) => !dispatchEvent(new Event(kind, { cancelable: true }));
const hasUnsavedWork = () => [...typedIn].some((box) => box.isConnected) || ["beforeunload", "beforetimeout"].some(isPrevented);

function show() {
  const left = endsAt - Date.now();
  if (left > 0 && left < WARNING) warning.isConnected || document.querySelector(".toasts").append(warning);
  else warning.remove();
  if (left <= 0 === cover.isConnected) return;
  document.title = left <= 0 ? "Signed out · ChartSift" : title;
  document.body.classList.toggle("covered", left <= 0);
  if (left > 0) return cover.remove();
  document.querySelectorAll("dialog[open]").forEach((dialog) => dialog.close());
  document.body.append(cover);
}

function tick() {
  const [left, sinceChecked] = [endsAt - Date.now(), Date.now() - checkedAt];
  const isDue = left <= 0 ? sinceChecked > COVERED_POLL_MILLISECONDS || !cover.isConnected : left < 1.2 * WARNING && sinceChecked > WARNING / 5;
  if (isDue) checkSession("GET");
  show();
}

function noteInput(event) {
  // The page beneath must not act on keys while it cannot be seen.
  if (cover.isConnected) return event.stopImmediatePropagation();
  if (!event.isTrusted || Date.now() - reportedAt < WARNING) return;
  reportedAt = Date.now();
  checkSession("POST");
}

for (const kind of ["keydown", "pointerdown", "pointermove", "wheel"]) addEventListener(kind, noteInput, { capture: true, passive: true });
addEventListener("drop", (event) => {
  if (!cover.isConnected) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}, { capture: true });
// Polling stops behind the cover. A poll may also be the first request to find that the session has ended.
addEventListener("htmx:beforeRequest", (event) => cover.isConnected && event.preventDefault());
addEventListener("htmx:beforeOnLoad", (event) => {
  if (event.detail.xhr.status !== 401) return;
  event.preventDefault();
  checkSession("GET");
});
addEventListener("input", ({ target }) => target.form?.method === "post" && typedIn.add(target));
document.addEventListener("visibilitychange", () => document.hidden || checkSession("GET"));
setInterval(tick, 500);
