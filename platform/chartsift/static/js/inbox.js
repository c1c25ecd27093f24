// j and k step through the rows, Enter opens one, and s signs it off.

import { REACTION_MILLISECONDS, isShortcut } from "./guards.js";

const STEPS = { j: 1, k: -1 };
const links = () => [...document.querySelectorAll(".item .open")];
const place = () => links().findIndex((link) => link.closest(".item").contains(document.activeElement));
let successors = [];
let focusMovedAt = -Infinity;

document.addEventListener("keydown", (event) => {
  if (!isShortcut(event) || !(event.key in STEPS || event.key === "s")) return;
  event.preventDefault();
  if (event.key in STEPS) {
    focusMovedAt = -Infinity;
    links()[Math.max(place() + STEPS[event.key], 0)]?.focus();
  } else if (!event.repeat && event.timeStamp - focusMovedAt > REACTION_MILLISECONDS) {
    event.target.closest(".item")?.querySelector("[name=sign_off]")?.click();
  }
});

// The focus stays with its document, or goes to the nearest one that is left. New rows may have arrived above.
document.addEventListener("htmx:beforeSwap", () => {
  const [ids, at] = [links().map((link) => link.dataset.document), place()];
  successors = at < 0 ? [] : [...ids.slice(at), ...ids.slice(0, at).reverse()];
});
document.addEventListener("htmx:afterSwap", () => {
  const next = successors.map((id) => links().find((link) => link.dataset.document === id)).find(Boolean);
  next?.focus();
  if (next?.dataset.document !== successors[0]) focusMovedAt = performance.now();
});
