// Notes the identifiers that redaction missed. htmx replaces the panel and the texts, so events are delegated.

const find = (selector) => document.querySelector(selector);

function note(words) {
  const missed = find("#missed");
  const phrase = words.replace(/\s+/g, " ").trim();
  if (!missed || !phrase) return;
  missed.value = missed.matches("textarea") ? `${missed.value.trim()}\n${phrase}`.trim() : phrase;
  updateButtons();
}

function updateButtons() {
  if (find("#none-left")) find("#none-left").disabled = find("#missed").value.trim() !== "";
  const [phrases, approve] = [find("#phrases"), find("#approve")];
  if (!approve) return;
  approve.disabled = "needsRedaction" in approve.dataset || phrases.value.trim() !== phrases.dataset.saved;
  find("#unapplied").hidden = !approve.disabled;
}

// Pressing the button would otherwise clear the selection.
document.addEventListener("mousedown", (event) => event.target.closest("#add-selection") && event.preventDefault());
document.addEventListener("click", ({ target }) => {
  if (target.closest("#add-selection")) {
    note(getSelection().toString());
    getSelection().removeAllRanges();
  } else if (target.matches(".redacted .suspect") && getSelection().isCollapsed) {
    getSelection().selectAllChildren(target);
  }
});
// Enter on a tick box would submit the list, and so clear words that were never read.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches(".rare-words input")) event.preventDefault();
});
document.addEventListener("input", updateButtons);
updateButtons();
