// The filters beside a search's results. They are sent with the search box, so that none discards another.

const form = document.querySelector("#search");
const filters = document.querySelector("#filters");
const toggle = document.querySelector("[aria-controls=filters]");

// A range that was not touched is not sent, or it would undo an edit in the search box.
const changedRanges = () => [...filters.querySelectorAll(".range")].filter((range) =>
  [...range.querySelectorAll("input")].some((end) => end.value !== end.defaultValue));

form.addEventListener("formdata", ({ formData }) => {
  for (const range of changedRanges()) {
    const [low, high] = range.querySelectorAll("input");
    for (const [name, value] of Object.entries({ field: range.dataset.field, low: low.value, high: high.value })) formData.append(name, value);
  }
});

const isEdited = () => form.q.value !== form.q.defaultValue;
const opensElsewhere = (event) => event.ctrlKey || event.metaKey || event.shiftKey;

function tick(event) {
  const choice = event.target.closest("[data-query]");
  if (!choice || opensElsewhere(event)) return;
  event.preventDefault();
  // The second half of a double click would untick it on the next page.
  if (event.detail > 1) return;
  const sent = new URLSearchParams(new FormData(form));
  if (isEdited()) sent.set(choice.hasAttribute("aria-current") ? "untick" : "tick", `${choice.dataset.field}:${choice.dataset.value}`);
  else sent.set("q", choice.dataset.query);
  location.assign(`${form.action}?${sent}`);
}

// Another view or order takes along what has been typed and not yet sent.
function changeLayout(event) {
  const link = event.target.closest("a");
  if (!link || opensElsewhere(event) || !(isEdited() || changedRanges().length)) return;
  event.preventDefault();
  const sent = new URLSearchParams(new FormData(form));
  for (const [name, value] of new URLSearchParams(link.search)) if (name !== "q") sent.set(name, value);
  location.assign(`${form.action}?${sent}`);
}

filters.addEventListener("click", tick);
document.querySelector(".searching .tabs").addEventListener("click", changeLayout);
toggle.addEventListener("click", () => toggle.setAttribute("aria-expanded", toggle.ariaExpanded !== "true"));

// After Back, the boxes must describe the results below them.
addEventListener("pageshow", ({ persisted }) => persisted && form.reset());
