// What every page can do: show a passing message, confirm a step, copy a link, and call the API.

const TOAST_MILLISECONDS = 7000;

export function toast(message, tone = "bad") {
  const notice = element("div", { class: `notice ${tone}` }, message);
  document.querySelector(".toasts").append(notice);
  setTimeout(() => notice.remove(), TOAST_MILLISECONDS);
}

// Strings become text nodes, so a user's text can never become markup.
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.replace(/^on/, ""), value);
    else if (value === false || value == null) continue;
    else if (name === "style") node.style.cssText = value; // The content security policy refuses the attribute.
    else node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter((child) => child !== false && child != null));
  return node;
}

// Read at each request, because signing in again in another tab changes it.
export const csrfToken = () => document.cookie.match(/(?:^|; )chartsift_csrf=([^;]*)/)?.[1] ?? "";

export class ApiError extends Error {
  constructor(status, { message, fields = {} }) {
    super(message);
    Object.assign(this, { status, fields });
  }
}

// Rejects with an ApiError, whose status is 0 when the server could not be reached.
export async function api(method, url, body, options = {}) {
  const headers = { "Content-Type": "application/json", "X-CSRFToken": csrfToken() };
  const response = await fetch(url, { method, headers, body: body && JSON.stringify(body), ...options }).catch(() => {
    throw new ApiError(0, { message: "ChartSift cannot be reached." });
  });
  const data = await response.json().catch(() => null);
  if (!response.ok) throw new ApiError(response.status, data?.error ?? { message: "ChartSift failed to answer." });
  return data;
}

document.addEventListener("htmx:configRequest", ({ detail }) => (detail.headers["X-CSRFToken"] = csrfToken()));
document.addEventListener("htmx:responseError", ({ detail }) => toast(detail.xhr.responseText.slice(0, 400)));

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  const token = event.target.querySelector("[name=csrfmiddlewaretoken]");
  if (token && csrfToken()) token.value = csrfToken();
});

document.addEventListener("change", ({ target }) => target.closest("[data-submit-on-change]")?.requestSubmit());

document.addEventListener("click", async ({ target }) => {
  const source = target.closest("[data-copy]")?.parentElement.querySelector("input");
  if (!source) return;
  source.select();
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(source.value);
  toast("Copied.", "good");
});

// A control with data-key is pressed by that key, unless the person is typing.
document.addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest?.("input, textarea, select, [contenteditable]")) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!control) return;
  event.preventDefault();
  control.click();
});
