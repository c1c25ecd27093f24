// The project's guidelines, then each question's, the active one first.

import { element, toast } from "../page.js";
import { loadQuestions } from "./questions.js";
import { byId } from "./api.js";

function guidelineOf(question) {
  const explained = question.offered.filter((option) => option.help || option.examples.length);
  if (!question.help && !explained.length) return [];
  const lines = explained.flatMap((option) => [
    element("dt", {}, option.name),
    element("dd", {}, option.help, option.examples.length > 0 && element("small", {}, `For example: ${option.examples.join("; ")}`)),
  ]);
  return element("section", { style: `--tone: var(--c${question.colour})` },
    element("h3", {}, question.name), question.help ? element("p", {}, question.help) : null, lines.length > 0 && element("dl", {}, lines));
}

export async function showHelp(active) {
  const loaded = await loadQuestions().catch((error) => toast(error.message));
  if (!loaded || byId("help").open) return;
  const questions = [...loaded.questions.values()].sort((a, b) => (b.key === active?.key) - (a.key === active?.key));
  const sections = questions.flatMap(guidelineOf);
  const general = loaded.guidelines || (sections.length ? "" : "The manager has written no guidelines yet.");
  byId("guidelines").replaceChildren(element("h2", {}, "Guidelines"), ...(general ? [element("p", {}, general)] : []), ...sections);
  byId("help").showModal();
}
