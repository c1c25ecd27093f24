// API calls and the error bar, shared by the workbench and the mail room's fax editor.

import { api, element } from "../page.js";

export const root = document.querySelector(".workbench, .fax-editor");
export const byId = (id) => document.getElementById(id);
export const call = (method, path, body, options) => api(method, root.dataset.api + path, body, options);
export const take = ({ patient, document, page }) => call("POST", "queue/take/", patient ? { patient } : { document, page });
// The second click of a double click would undo the first, or hit what has moved under the pointer.
export const singleClick = (act) => (event) => event.detail < 2 && act();
export const button = (label, act, attributes = {}) => element("button", { type: "button", onclick: singleClick(act), ...attributes }, label);

const errors = new Map();

// An error stays until its own cause is cleared, so that a saved draft never hides a failed submit.
export function setError(cause, ...words) {
  errors.delete(cause);
  if (words.length) errors.set(cause, element("div", { class: "notice bad row" }, words));
  const worst = ["conflict", "action", "draft"].find((one) => errors.has(one));
  byId("errors").replaceChildren(...(worst ? [errors.get(worst)] : []));
}

export function reportFailure(cause, consequence, error, ...buttons) {
  const isSignedOut = [401, 403].includes(error.status);
  const why = isSignedOut ? "You are signed out. Sign in, in a new tab, then come back to this one." : error.message;
  const signIn = element("a", { class: "button", href: root.dataset.signIn, target: "_blank" }, "Sign in");
  const words = element("span", { class: "grow" }, element("strong", {}, consequence), " ", why);
  setError(cause, words, isSignedOut && signIn, ...buttons);
}
