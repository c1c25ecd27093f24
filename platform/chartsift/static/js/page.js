// What every page can do: show a message, copy a link, press a control by its key, and call the API.

import { isShortcut } from "./guards.js";

const TOAST_MILLISECONDS = 7000;
const UNREACHABLE = "ChartSift cannot be reached.";
const FAILED = "ChartSift failed to answer.";

// An error stays until it is dismissed. The same message is never shown twice at once.
export function toast(message, tone = "bad") {
  const toasts = document.querySelector(".toasts");
  const shown = [...toasts.children].find((notice) => notice.textContent === message);
  if (shown && tone === "bad") return shown;
  shown?.remove();
  const notice = element("div", { class: `notice ${tone}` }, message);
  if (tone === "bad") notice.append(element("button", { class: "plain dismiss", "aria-label": "Dismiss", onclick: () => notice.remove() }));
  else setTimeout(() => notice.remove(), TOAST_MILLISECONDS);
  toasts.append(notice);
  return notice;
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
    throw new ApiError(0, { message: UNREACHABLE });
  });
  const data = await response.json().catch(() => null);
  if (!response.ok) throw new ApiError(response.status, data?.error ?? { message: FAILED });
  return data;
}

document.addEventListener("htmx:configRequest", ({ detail }) => (detail.headers["X-CSRFToken"] = csrfToken()));

// An error goes by itself only when the very request that failed has since succeeded.
const failures = new Map();
const requestOf = ({ verb, path, formData }) => JSON.stringify([verb, path, [...formData].filter(([name]) => name !== "csrfmiddlewaretoken")]);

function showFailure({ requestConfig, xhr }) {
  // A proxy's error page is HTML, and says nothing that a user can act on.
  const explanation = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain") && xhr.responseText.slice(0, 400);
  const outcome = requestConfig.verb === "get" ? "This page may be out of date." : "Your last action may not have been saved. Try it again.";
  failures.set(requestOf(requestConfig), toast(explanation || `${xhr.status ? FAILED : UNREACHABLE} ${outcome}`));
}

for (const kind of ["htmx:responseError", "htmx:sendError"]) document.addEventListener(kind, ({ detail }) => showFailure(detail));
document.addEventListener("htmx:beforeOnLoad", ({ detail }) => {
  const request = requestOf(detail.requestConfig);
  const notice = failures.get(request);
  if (!notice || detail.xhr.status >= 400) return;
  failures.delete(request);
  if (![...failures.values()].includes(notice)) notice.remove();
});

document.addEventListener("submit", (event) => {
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
  if (event.repeat || !isShortcut(event)) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
});
