// The project's API, and the one bar that says when talking to it failed.

import { api, element } from "../page.js";

export const root = document.querySelector(".workbench");
export const part = (id) => document.getElementById(id);
export const call = (method, path, body, options) => api(method, root.dataset.api + path, body, options);
export const take = ({ patient, document, page }) => call("POST", "queue/take/", patient ? { patient } : { document, page });
// The second click of a double click would undo the first, or hit what has moved under the pointer.
export const singleClick = (act) => (event) => event.detail < 2 && act();
export const button = (label, act, looks = {}) => element("button", { type: "button", onclick: singleClick(act), ...looks }, label);

const troubles = new Map();

// Each cause keeps its line until it is mended, so that a saved draft never hides a failed submit.
export function setTrouble(cause, ...words) {
  troubles.delete(cause);
  if (words.length) troubles.set(cause, element("div", { class: "notice bad row" }, words));
  const worst = ["conflict", "action", "draft"].find((one) => troubles.has(one));
  part("trouble").replaceChildren(...(worst ? [troubles.get(worst)] : []));
}

export function reportFailure(cause, consequence, error, retry) {
  const isSignedOut = [401, 403].includes(error.status);
  const why = isSignedOut ? "You are signed out. Sign in, in a new tab, then come back to this one." : error.message;
  const signIn = element("a", { class: "button", href: root.dataset.signIn, target: "_blank" }, "Sign in");
  const words = element("span", { class: "grow" }, element("strong", {}, consequence), " ", why);
  setTrouble(cause, words, isSignedOut && signIn, retry && button("Try again", retry));
}
