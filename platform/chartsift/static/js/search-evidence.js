// A control with data-reveal moves the viewer to the next highlight of that key.

const viewer = document.querySelector("document-viewer");
const highlights = JSON.parse(document.querySelector("#highlights").textContent);
const shown = new Map([[highlights[0]?.key, 0]]);

document.addEventListener("click", async ({ target }) => {
  const key = target.closest("[data-reveal]")?.dataset.reveal;
  const marks = highlights.filter((mark) => mark.key === key);
  if (!marks.length) return;
  shown.set(key, ((shown.get(key) ?? -1) + 1) % marks.length);
  await viewer.ready;
  await viewer.reveal(marks[shown.get(key)]);
});

// A link with data-go-to turns to that page without loading the document again.
document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-go-to]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState(null, "", link.href);
  viewer.ready.then(() => viewer.goTo(Number(link.dataset.goTo)));
});
