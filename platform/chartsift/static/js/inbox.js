// j and k step through the rows, Enter opens one, and s signs it off.

const STEPS = { j: 1, k: -1 };
const links = () => [...document.querySelectorAll(".item .open")];
const place = () => links().findIndex((link) => link.closest(".item").contains(document.activeElement));
let kept = -1;

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
  if (event.key in STEPS) links()[Math.max(place() + STEPS[event.key], 0)]?.focus();
  if (event.key === "s" && !event.repeat) event.target.closest(".item")?.querySelector("[name=sign_off]")?.click();
});

// The row that takes a signed one's place gets the focus.
document.addEventListener("htmx:beforeRequest", () => (kept = place()));
document.addEventListener("htmx:afterSettle", () => kept >= 0 && (links()[kept] ?? links().at(-1))?.focus());
