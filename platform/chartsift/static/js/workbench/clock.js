// Seconds for which this tab has been visible.

const MAX_SECONDS = 24 * 60 * 60;
let counted = 0;
let since = document.hidden ? null : performance.now();

const visibleSeconds = () => counted + (since === null ? 0 : (performance.now() - since) / 1000);

document.addEventListener("visibilitychange", () => {
  counted = visibleSeconds();
  since = document.hidden ? null : performance.now();
});

export function stopwatch(earlier) {
  const start = visibleSeconds() - earlier;
  return () => Math.min(Math.round((visibleSeconds() - start) * 10) / 10, MAX_SECONDS);
}
