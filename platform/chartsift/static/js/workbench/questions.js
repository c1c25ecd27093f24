// Loads the project's questions, and gives each a colour and each option a shortcut.

import { call } from "./api.js";

const DIGITS = [..."1234567890"];
let loaded = null;

export async function loadQuestions(version) {
  if (loaded && [undefined, loaded.version].includes(version)) return loaded;
  const sent = await call("GET", "questions/");
  const live = sent.questions.filter((question) => !question.retired && !question.rolls_up);
  loaded = { version: sent.form_version, guidelines: sent.guidelines, questions: new Map(live.map((q, index) => [q.key, prepared(q, index)])) };
  return loaded;
}

function prepared(question, index) {
  const all = flattened(question.options, []);
  const offered = all.filter((option) => !option.retired);
  const isLong = offered.length > DIGITS.length && offered.some((option) => !option.shortcut);
  const free = DIGITS.filter((digit) => !offered.some((option) => option.shortcut === digit));
  for (const option of offered) option.shortcut = option.shortcut.toLowerCase() || (isLong ? "" : free.shift());
  return {
    ...question,
    colour: index % 8,
    isChoice: ["choice", "finding"].includes(question.kind),
    isLong,
    offered,
    byKey: new Map(all.map((option) => [option.key, option])),
  };
}

const flattened = (options, above) =>
  options.flatMap((option) => [{ ...option, above }, ...flattened(option.options, [...above, option])]);

// Letters that Unicode does not decompose, as in `chartsift.text.folding`.
const BASE_LETTERS = { ø: "o", ł: "l", đ: "d", ı: "i", ð: "d", ħ: "h", æ: "ae", œ: "oe", þ: "th", ß: "ss" };
export const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[^ -~]/g, (letter) => BASE_LETTERS[letter] ?? letter).replace(/\s+/g, " ").trim();

// Options that match by name come before those that match by a parent or an example.
export function optionsMatching(question, typed) {
  const wanted = fold(typed);
  const contains = (text) => wanted.split(" ").every((word) => text.includes(word));
  const ranked = question.offered.map((option) => {
    option.folded ??= [option.name, [option.key, option.name, ...option.above.map((o) => o.name), ...option.examples].join(" ")].map(fold);
    const [name, all] = option.folded;
    return { option, rank: [name === wanted, name.startsWith(wanted), ` ${name}`.includes(` ${wanted}`), contains(name), contains(all)].indexOf(true) };
  });
  return ranked.filter(({ rank }) => rank >= 0).sort((a, b) => a.rank - b.rank).map(({ option }) => option);
}
