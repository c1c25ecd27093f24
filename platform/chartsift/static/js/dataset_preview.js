// Collects what redaction missed. Searching and paging swap only the texts, so the list stays.

const phrases = document.querySelector("#phrases");

function showWhetherApplied() {
  const isUnapplied = phrases.value.trim() !== phrases.dataset.saved;
  document.querySelector("#approve").disabled = isUnapplied;
  document.querySelector("#unapplied").hidden = !isUnapplied;
}

const add = document.querySelector("#add-selection");
add.addEventListener("mousedown", (event) => event.preventDefault()); // A click would clear the selection.
add.addEventListener("click", () => {
  const words = getSelection().toString().replace(/\s+/g, " ").trim();
  if (words) phrases.value = `${phrases.value.trim()}\n${words}`.trim();
  showWhetherApplied();
});
phrases.addEventListener("input", showWhetherApplied);
showWhetherApplied();
