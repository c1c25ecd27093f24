"""The language model as a learner. Fitting chooses its examples and passages, and calibrates its confidence."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from chartsift.ml.extraction.field import FieldSettings
from chartsift.ml.findings.reports import NOT_MENTIONED
from chartsift.ml.llm import calibration
from chartsift.ml.llm.client import TOO_LONG, Call, Completion, Send, require_server, send_now
from chartsift.ml.llm.examples import ExampleBank, place_answers, worked_example
from chartsift.ml.llm.passages import (
    MAX_PARSED,
    MIN_CHARACTERS,
    MIN_EXAMPLES,
    PassageRanker,
    Selection,
    characters_to_reach,
    enough_characters,
    is_about,
    learn_weights,
)
from chartsift.ml.llm.prompt import MAX_VALUES, Prompt, WorkedExample, option_labels
from chartsift.ml.llm.quotes import UNSUPPORTED, CheckedValue, QuoteChecker
from chartsift.ml.protocol import (
    DOUBTFUL_CONFIDENCE,
    Candidate,
    Example,
    Item,
    Prediction,
    Task,
    is_exact_match,
    option_paths,
    reading_model,
)
from chartsift.ml.rows import ROWS_TASK, rows_prediction
from chartsift.text.folding import replace_unstorable

MAX_EXAMPLES = 200
CALIBRATED_ON = 60
WIDER = 4
MIN_STATED = 3
_FILE = "language-model.json"


@dataclass(frozen=True)
class CheckedReply:
    rows: Sequence[Sequence[CheckedValue | None]]
    """For each answer, a value for each task. Dropped values are included."""
    selection: Selection
    completion: Completion

    @property
    def values(self) -> list[CheckedValue]:
        return [cell for row in self.rows for cell in row if cell]

    @property
    def features(self) -> tuple[float, ...]:
        return calibration.features(
            is_implied=any(one.is_implied for one in self.values),
            is_silent=not self.values,
            is_partial=self.selection.is_partial,
            probability=self.completion.probability,
        )

    def counts(self) -> Counter[str]:
        completion, dropped = self.completion, sum(bool(one.problem) for one in self.values)
        return Counter(
            calls=1,
            tokens=completion.prompt_tokens + completion.reply_tokens,
            values=len(self.values) - dropped,
            dropped=dropped,
            unusable=int(bool(completion.problem)),
            shortened=int(self.selection.is_partial),
        )


class LanguageModelLearner:
    def __init__(self, prompt: Prompt, model: str = "", max_characters: int = 0) -> None:
        """The model and the most text in a call are the operator's, unless they are given."""
        self.prompt, self.task = prompt, ROWS_TASK if prompt.group else prompt.tasks[0]
        self.model = model or require_server().model
        self.characters = self._max_characters = max_characters or require_server().max_characters
        self.send: Send = send_now
        self.counts: Counter[str] = Counter()
        self.held_out: list[tuple[Example, Prediction]] = []
        """What it was calibrated on. No call held the answer that it asked for."""
        self._checkers = list(map(QuoteChecker, prompt.tasks, prompt.settings))
        self._ranker, self._bank = PassageRanker(prompt, self._checkers, {}), ExampleBank()
        self._weights: Sequence[float] = calibration.PRIOR
        # A plain choice may sort whole documents, as a type does, and then any line can bear on it.
        self._needs_topic = bool(prompt.group) or any(t.kind == "finding" or t.terms or t.context for t in prompt.tasks)

    @classmethod
    def for_task(cls, task: Task, settings: FieldSettings | None = None) -> Self:
        """With `settings`, the task is a field to extract."""
        learner = cls(Prompt((task,), (settings or FieldSettings(),)))
        learner._needs_topic |= settings is not None
        return learner

    @property
    def notices(self) -> list[str]:
        counts = self.counts
        return [
            f"{self.task.name}: {counts['calls']:,} calls took {counts['tokens']:,} tokens. Texts shortened:"
            f" {counts['shortened']:,}. Values dropped: {counts['dropped']:,}."
            f" Unusable replies: {counts['unusable']:,}."
        ]

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        self.choose_examples(examples)
        some = examples[-CALIBRATED_ON:]
        replies = list(zip(some, self.read([example.item for example in some]), strict=True))
        found = [(example, reply, self.prediction(reply)) for example, reply in replies]
        judged = [(reply.features, self.is_right(example, one)) for example, reply, one in found if one.confidence]
        self._weights = calibration.fit_weights([row for row, _ in judged], [right for _, right in judged])
        self.held_out = [(example, self.prediction(reply)) for example, reply in replies]

    def choose_examples(self, examples: Sequence[Example]) -> None:
        """The part of fitting that makes no call."""
        prompt, examples = self.prompt, [example for example in examples if example.weight > 0][-MAX_EXAMPLES:]
        untrained, placed = PassageRanker(prompt, self._checkers, {}), []
        holding: list[str] = []
        others: list[str] = []
        for example in examples:
            passages = [span for _, span in untrained.rank(example.item.text)[:MAX_PARSED]]
            rows = place_answers(prompt, self._checkers, example, passages)
            starts = [cell[1][0][0] for row in rows for cell in row if cell and cell[1]]
            for first, last in passages:
                (holding if any(first <= at < last for at in starts) else others).append(example.item.text[first:last])
            placed.append((example.item, rows, passages))
        self._ranker = PassageRanker(prompt, self._checkers, learn_weights(holding, others))
        worked = [one for case in placed if (one := worked_example(prompt, self._checkers, *case))]
        # Where no answer can be quoted, the examples would only teach the model to stay silent.
        self._bank = ExampleBank(worked if any(one.answers for one in worked) else [])
        stated = [(item, rows[0][0][1]) for item, rows, _ in placed if not prompt.takes_many and rows and rows[0][0]]
        needed = [characters_to_reach(self._ranker.rank(item.text), places) for item, places in stated if places]
        self.characters = enough_characters(needed, len(stated), self._max_characters)
        are_stated = [bool(cell[1]) for _, rows, _ in placed for row in rows for cell in row if cell]
        are_most_stated = sum(are_stated) >= max(MIN_STATED, len(are_stated) / 2)
        self._needs_topic = are_most_stated or (self._needs_topic and len(are_stated) < MIN_EXAMPLES)

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        return [self.prediction(reply) for reply in self.read(items)]

    def read(self, items: Sequence[Item]) -> list[CheckedReply]:
        """A call that is too long for the server is made again with half the text."""
        found: dict[Item, CheckedReply] = {}
        waiting = {item: self._characters_for(item.text) for item in items}
        while waiting:
            selections = {item: self._ranker.select(item.text, characters) for item, characters in waiting.items()}
            completions = self.send([self._call(item, one) for item, one in selections.items()])
            for (item, selection), completion in zip(selections.items(), completions, strict=True):
                rows = self._checked_rows(item, selection, completion)
                found[item] = CheckedReply(rows, selection, completion)
            halves = {item: min(characters, len(item.text)) // 2 for item, characters in waiting.items()}
            too_long = [item for item in waiting if found[item].completion.problem == TOO_LONG]
            waiting = {item: halves[item] for item in too_long if halves[item] >= MIN_CHARACTERS // 2}
        for reply in found.values():
            self.counts.update(reply.counts())
        return [found[item] for item in items]

    def prediction(self, reply: CheckedReply) -> Prediction:
        """It has no value and no confidence if the reply was unusable, or all of its values were dropped."""
        kept = [one for one in reply.values if not one.problem]
        confidence = calibration.confidence_of(self._weights, reply.features)
        if reply.completion.problem or (reply.values and not kept):
            confidence = 0.0
        may_be_more = self.prompt.takes_many and (reply.selection.omits_relevant or len(reply.rows) >= MAX_VALUES)
        if may_be_more or len(kept) < len(reply.values):
            confidence = min(confidence, DOUBTFUL_CONFIDENCE)

        def candidates(cells: Sequence[CheckedValue | None]) -> tuple[Candidate, ...]:
            spans = {one.value: one.span for one in reversed(cells) if one and one.span and not one.problem}
            return tuple(Candidate(value, confidence, (span,)) for value, span in reversed(spans.items()))

        if self.prompt.group:
            rows = [tuple(Prediction(candidates([cell]), confidence) for cell in row) for row in reply.rows]
            rows = [row for row in rows if any(cell.chosen for cell in row)]
            return replace(rows_prediction(rows, min), confidence=confidence)
        chosen = candidates(kept)
        if self.task.kind == "finding" and confidence:
            silent = [Candidate(option.key, confidence) for option in self.task.options if option.key == NOT_MENTIONED]
            chosen = tuple(replace(one, uncertain=one.value == "uncertain") for one in chosen or silent)
        return Prediction(chosen, confidence, (), self._probabilities(chosen, confidence))

    def is_right(self, example: Example, prediction: Prediction) -> bool:
        return is_exact_match(self.task, example.values, prediction)

    def save(self, folder: Path) -> None:
        state = {"prompt": self.prompt.to_json(), "model": self.model, "characters": self.characters}
        state |= {"max_characters": self._max_characters, "needs_topic": self._needs_topic}
        state |= {"words": self._ranker.learned, "calibration": self._weights}
        (folder / _FILE).write_text(json.dumps(state | {"examples": list(map(asdict, self._bank.examples))}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        with reading_model(folder):
            state = json.loads((folder / _FILE).read_text())
            learner = cls(Prompt.from_json(state["prompt"]), state["model"], state["max_characters"])
            learner.characters = state["characters"]
            learner._needs_topic = state.get("needs_topic", learner.characters < learner._max_characters)
            learner._ranker = PassageRanker(learner.prompt, learner._checkers, state["words"])
            learner._bank = ExampleBank([WorkedExample(**one) for one in state["examples"]])
            learner._weights = state["calibration"]
        return learner

    @property
    def _topic(self) -> set[str] | None:
        """The words of which a quote needs one, if it only implies an option."""
        return self._ranker.topic if self._needs_topic else None

    def _characters_for(self, text: str) -> int:
        """Where the best passages state no value, it may have to be worked out from more of them."""
        if self.characters < min(len(text), self._max_characters):
            spans = self._ranker.select(text, self.characters).spans
            if any(checker.mentions(text, span) for checker in self._checkers for span in spans):
                return self.characters
        return min(WIDER * self.characters, self._max_characters)

    def _call(self, item: Item, selection: Selection) -> Call:
        text = replace_unstorable(selection.text_of(item))
        examples, prompt = self._bank.similar_to(item, text), self.prompt
        item_ids = (item.id, *(example.item_id for example in examples))
        quotes = self._ranker.quotes_in(item.text, selection, self._topic) if self.task.has_classes else []
        return Call(self.model, prompt.messages(text, examples), prompt.schema(quotes), prompt.reply_tokens, item_ids)

    def _checked_rows(
        self, item: Item, selection: Selection, completion: Completion
    ) -> list[list[CheckedValue | None]]:
        def checked(checker: QuoteChecker, cell: Any) -> CheckedValue | None:
            given = cell if isinstance(cell, dict) else {"value": cell}
            one = checker.check(item.text, selection.spans, given.get("quote"), given.get("value"))
            if one.is_implied and one.span and not is_about(item.text[slice(*one.span)], self._topic):
                return replace(one, problem=UNSUPPORTED)
            return one

        answers = completion.answers[: MAX_VALUES if self.prompt.takes_many else 1]
        if not self.prompt.group:
            return [[checked(self._checkers[0], answer)] for answer in answers]
        rows = [[row.get(name) if isinstance(row, dict) else "" for name in self.prompt.columns] for row in answers]
        pairs = [zip(self._checkers, row, strict=True) for row in rows]
        return [[None if cell is None else checked(checker, cell) for checker, cell in row] for row in pairs]

    def _probabilities(self, chosen: Sequence[Candidate], confidence: float) -> dict[str, float]:
        """The doubt is spread evenly over the other options."""
        if not self.task.has_classes:
            return {}
        leaves = {*option_labels(self.task).values(), *(o.key for o in self.task.options if o.key == NOT_MENTIONED)}
        given, paths = {one.value for one in chosen}, option_paths(self.task)
        found = dict.fromkeys(paths, 0.0)
        for leaf in sorted(leaves):
            share = confidence if leaf in given else (1 - confidence) / len(leaves - given)
            for key in paths[leaf]:
                found[key] = min(found.get(key, 0) + share, 1.0)
        return found
