"""The learner for "finding" questions. It starts from the assertion rules and adapts to the project's answers."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Self

import numpy as np

from chartsift.ml.findings.aggregation import (
    OUTCOMES,
    Probabilities,
    ReportOutcome,
    aggregate,
    answer_of,
    infer_mention_labels,
    overlap,
)
from chartsift.ml.findings.mention_classifier import RULE_BIAS, MentionClassifier, train
from chartsift.ml.findings.reports import NOT_MENTIONED, AnalysedReport, FindingMention, analyse
from chartsift.ml.findings.term_learning import missing_terms
from chartsift.ml.findings.terms import FindingTerms
from chartsift.ml.protocol import Candidate, Example, Item, Prediction, Task, task_from_dict
from chartsift.text.assertion.rules import NEGATIVE, POSITIVE, UNCERTAIN

FILE = "finding.json"
FOLDS = 3
MAX_EXAMPLES = 2000
"""The newest are used."""
MAX_TERM_WORDS = 3
"""A longer highlight, in words, is a sentence and not a name."""
PRIOR_ACCURACY = {"clear": 0.93, "silent": 0.92, "elsewhere": 0.6, "mixed": 0.6, "background": 0.5}
"""The assumed accuracy for each basis of an outcome, before there are answers.

The first two are a little under the accuracy on chest X-ray reports, since other reports are harder.
"""
PRIOR_WEIGHT = 4
"""The prior counts as this many answers."""
HEDGED_PRIOR_WEIGHT = 10
"""Raters decide doubtful reports both ways, so it takes more answers to stop flagging them."""
MIN_GAIN = 2
"""What was learned replaces the rules once it gets this many more held-out answers right. One may be a slip."""

_Labelled = tuple[Example, list[FindingMention]]


class FindingLearner:
    def __init__(self, task: Task) -> None:
        self.task = task
        self._terms = FindingTerms(self._given_terms())
        self._model = MentionClassifier(OUTCOMES)
        self._confusion: Counter[str] = Counter()
        """Cross-validated counts of each outcome and basis against each answer."""
        self._reports: dict[Item, AnalysedReport] = {}
        """Of the examples. Holding them lets refits and other findings share them."""
        self._found: dict[Item, dict[tuple[str, ...], list[FindingMention]]] = {}
        """Each example's mentions, by the list of terms."""

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        examples = [e for e in examples if answer_of(e) in OUTCOMES and e.weight > 0][-MAX_EXAMPLES:]
        self._reports = {e.item: self._report(e.item) for e in examples}
        self._found = {item: self._found.get(item, {}) for item in self._reports}
        self._terms = FindingTerms(self._given_terms())
        self._add_terms(self._highlighted_terms(examples))
        self._add_terms(self._implied_terms(examples))
        labelled = [(example, self._mentions(example.item)) for example in examples]
        rules, learned = MentionClassifier(OUTCOMES), _train_classifier(labelled)
        results = _outcomes(rules, [mentions for _, mentions in labelled])
        held_out = _cross_validate(labelled) if learned.weights else results
        self._model = rules
        if _count_right(held_out, examples) >= _count_right(results, examples) + MIN_GAIN:
            self._model, results = learned, held_out
        self._confusion = Counter(map(_confusion_key, results, map(answer_of, examples)))

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        results = _outcomes(self._model, [self._mentions(item) for item in items])
        if not evidence:
            results = [replace(result, evidence=()) for result in results]
        # Most reports are silent about a finding, and share one prediction.
        predictions = {result: self._predict(result) for result in set(results)}
        return [predictions[result] for result in results]

    def learned(self) -> dict[str, list[str] | list[tuple[str, str]]]:
        """The terms that it has added, and the phrases with the largest weights, to show to a manager."""
        strongest = [
            (max(weights), feature.partition(":")[2], OUTCOMES[list(weights).index(max(weights))])
            for feature, weights in self._model.weights.items()
            if feature.startswith(("phrase:", "inside:")) and max(weights) >= RULE_BIAS / 6
        ]
        rules = [(words, outcome) for _, words, outcome in sorted(strongest, reverse=True)[:20]]
        return {"terms": [term for term in self._terms.terms if term not in self._given_terms()], "rules": rules}

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        state = {
            "task": asdict(self.task),
            "terms": self._terms.terms,
            "weights": self._model.weights,
            "record": self._confusion,
        }
        (folder / FILE).write_text(json.dumps(state), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        state = json.loads((folder / FILE).read_text(encoding="utf-8"))
        learner = cls(task_from_dict(state["task"]))
        learner._terms = FindingTerms(state["terms"])
        learner._model = MentionClassifier(OUTCOMES, state["weights"])
        learner._confusion = Counter(state["record"])
        return learner

    def _given_terms(self) -> tuple[str, ...]:
        return self.task.terms or (self.task.name.strip(" ?"),)

    def _report(self, item: Item) -> AnalysedReport:
        return self._reports.get(item) or analyse(item.text)

    def _mentions(self, item: Item) -> list[FindingMention]:
        found = self._found.get(item, {})
        if self._terms.terms not in found:
            # Keep the two lists that every fit uses: the given terms, and those plus the highlighted ones.
            for outdated in list(found)[2:]:
                del found[outdated]
            report = self._report(item)
            found[self._terms.terms] = list(map(report.mention_at, self._terms.find(report)))
        return found[self._terms.terms]

    def _add_terms(self, terms: Sequence[str]) -> None:
        if terms:
            self._terms = FindingTerms([*self._terms.terms, *terms])

    def _highlighted_terms(self, examples: Sequence[Example]) -> list[str]:
        """Phrases that were highlighted in positive reports, where no known term was highlighted."""
        votes: Counter[str] = Counter()
        for example in examples:
            known = [mention.features.span for mention in self._mentions(example.item)]
            if answer_of(example) in (POSITIVE, UNCERTAIN) and not any(
                overlap(a, b) for a in known for b in example.spans
            ):
                names = (self._report(example.item).name_in(span) for span in example.spans)
                votes.update(dict.fromkeys((name for name in names if 0 < len(name.split()) <= MAX_TERM_WORDS), 1))
        for example in examples:
            if answer_of(example) in (NEGATIVE, NOT_MENTIONED):
                votes.subtract([name for name in votes if self._report(example.item).affirms(name)])
        return sorted(+votes)

    def _implied_terms(self, examples: Sequence[Example]) -> list[str]:
        unexplained, contrary = [], []
        for example in examples:
            if answer_of(example) in (NEGATIVE, NOT_MENTIONED):
                contrary.append(self._report(example.item))
            elif not any(s.features.rule_label in (POSITIVE, UNCERTAIN) for s in self._mentions(example.item)):
                unexplained.append(self._report(example.item))
        return missing_terms(unexplained, contrary)

    def _predict(self, result: ReportOutcome) -> Prediction:
        offered = [option.key for option in self.task.options if option.key in OUTCOMES] or list(OUTCOMES)
        # A study that has no "not mentioned" counts silence as negative.
        expected = result.outcome if result.outcome in offered else NEGATIVE
        accuracy = PRIOR_ACCURACY[result.basis]
        weight = HEDGED_PRIOR_WEIGHT if expected == UNCERTAIN else PRIOR_WEIGHT
        counts = {
            outcome: self._confusion[_confusion_key(result, outcome)]
            + weight * (accuracy if outcome == expected else (1 - accuracy) / max(1, len(offered) - 1))
            for outcome in offered
        }
        probabilities = {outcome: count / sum(counts.values()) for outcome, count in counts.items()}
        best, *others = sorted(offered, key=lambda outcome: -probabilities[outcome])
        change = result.change if best == result.outcome else ""
        return Prediction(
            chosen=(Candidate(best, probabilities[best], result.evidence, uncertain=best == UNCERTAIN, change=change),),
            confidence=probabilities[best],
            runners_up=tuple(Candidate(outcome, probabilities[outcome]) for outcome in others),
            probabilities=probabilities,
        )


def _train_classifier(labelled: Sequence[_Labelled]) -> MentionClassifier:
    reports = [mentions for _, mentions in labelled]
    features, labels, weights = [], [], []
    by_rules = _probabilities(MentionClassifier(OUTCOMES), reports)
    for (example, mentions), probabilities in zip(labelled, by_rules, strict=True):
        for position, label in infer_mention_labels(example, mentions, probabilities).items():
            features.append(mentions[position].features)
            labels.append(label)
            weights.append(example.weight)
    return train(OUTCOMES, features, labels, weights)


def _cross_validate(labelled: Sequence[_Labelled]) -> list[ReportOutcome]:
    groups = [example.item.group or example.item.id for example, _ in labelled]
    fold_of = {group: number % FOLDS for number, group in enumerate(dict.fromkeys(groups))}
    results: dict[int, ReportOutcome] = {}
    for fold in range(FOLDS):
        held = [n for n, group in enumerate(groups) if fold_of[group] == fold]
        model = _train_classifier([one for one, group in zip(labelled, groups, strict=True) if fold_of[group] != fold])
        results.update(zip(held, _outcomes(model, [labelled[n][1] for n in held]), strict=True))
    return [results[n] for n in range(len(labelled))]


def _count_right(results: Sequence[ReportOutcome], examples: Sequence[Example]) -> int:
    """Teams differ on whether no mention is negative, which the confusion counts settle."""
    pairs = ({result.outcome, answer_of(example)} for result, example in zip(results, examples, strict=True))
    return sum(len(pair) == 1 or pair == {NEGATIVE, NOT_MENTIONED} for pair in pairs)


def _probabilities(model: MentionClassifier, reports: Sequence[Sequence[FindingMention]]) -> list[Probabilities]:
    if not any(reports):
        return [np.empty((0, len(OUTCOMES)))] * len(reports)
    probabilities = model.probabilities([mention.features for mentions in reports for mention in mentions])
    return [probabilities[start:end] for start, end in pairwise(accumulate(map(len, reports), initial=0))]


def _outcomes(model: MentionClassifier, reports: Sequence[Sequence[FindingMention]]) -> list[ReportOutcome]:
    return list(map(aggregate, reports, _probabilities(model, reports)))


def _confusion_key(result: ReportOutcome, answer: str) -> str:
    return f"{result.outcome} {result.basis} {answer}"
