// An item's comment thread, and the dialog in which an annotator flags the item or comments on it.

import { element } from "../page.js";
import { byId } from "./api.js";

const TIMES = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
const box = byId("flag-comment");
let itemId = null;

export function showThread({ id, comments, note }) {
  // Text typed about one item must not be sent with the next.
  if (id !== itemId) box.form.reset();
  itemId = id;
  const lines = comments.filter(({ text }) => text !== note).map(({ author, text, created_at, is_flag }) =>
    element("li", {}, element("strong", {}, author), " ", element("small", {}, is_flag && "flagged it, ", TIMES.format(new Date(created_at))), element("p", {}, text)));
  byId("thread").replaceChildren(...lines);
  byId("thread").hidden = !lines.length;
  if (lines.length) byId("thread").scrollTop = byId("thread").scrollHeight;
}

// Each action gets the text. It stays in the box until the action has cleared it.
export function onComment(actions) {
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    box.form.requestSubmit();
  });
  box.form.addEventListener("submit", (event) => {
    if (event.submitter?.value === "cancel") return;
    event.preventDefault();
    byId("flag").close();
    actions[event.submitter?.value || "flag"](box.value);
  });
}

export const clearComment = () => box.form.reset();
