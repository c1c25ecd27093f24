"""Answers a question of kind "finding": by rules at first, then as the project's own answers teach it."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Self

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
from chartsift.ml.findings.reports import NOT_MENTIONED, AnalysedReport, FindingMention
from chartsift.ml.findings.terms import FindingTerms, missing_terms
from chartsift.ml.protocol import Candidate, Example, Item, Prediction, Task, task_from_dict
from chartsift.text.assertion.rules import NEGATIVE, POSITIVE, UNCERTAIN

FILE = "finding.json"
FOLDS = 3
MOST_EXAMPLES = 2000
"""The newest are used."""
LONGEST_TERM = 3
"""A longer highlight, in words, is a sentence and not a name."""
FIRST_TRUST = {"clear": 0.93, "silent": 0.92, "elsewhere": 0.6, "mixed": 0.6, "background": 0.5}
"""How often a verdict on these grounds is taken to be right, until answers say how often it is. The first two are a
little under what chest X-ray reports show, since other reports are harder."""
TRUST_IN_ANSWERS = 4
"""FIRST_TRUST counts for as many answers."""

Case = tuple[Example, list[FindingMention]]


class FindingLearner:
    def __init__(self, task: Task) -> None:
        self.task = task
        self._names = FindingTerms(self._given_terms())
        self._model = MentionClassifier(OUTCOMES)
        self._record: Counter[str] = Counter()
        """For held-out reports: how often each verdict, on each of its grounds, met each answer."""
        self._reports: dict[Item, AnalysedReport] = {}

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        examples = [e for e in examples if answer_of(e) in OUTCOMES and e.weight > 0][-MOST_EXAMPLES:]
        self._reports = {e.item: self._report(e.item) for e in examples}
        self._names = FindingTerms(self._given_terms())
        self._widen(self._highlighted_terms(examples))
        self._widen(self._implied_terms(examples))
        cases = [(example, self._sightings(example.item)) for example in examples]
        self._model = _learn(cases)
        self._record = Counter()
        groups = dict.fromkeys(example.item.group or example.item.id for example in examples)
        fold_of = {group: number % FOLDS for number, group in enumerate(groups)}
        folds = [fold_of[example.item.group or example.item.id] for example in examples]
        for fold in range(FOLDS):
            held = [case for case, own in zip(cases, folds, strict=True) if own == fold]
            model = _learn([case for case, own in zip(cases, folds, strict=True) if own != fold])
            verdicts = _verdicts(model, [sightings for _, sightings in held])
            self._record.update(_entry(v, answer_of(e)) for v, (e, _) in zip(verdicts, held, strict=True))

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        verdicts = _verdicts(self._model, [self._sightings(item) for item in items])
        return [self._predict(verdict if evidence else replace(verdict, evidence=())) for verdict in verdicts]

    def learned(self) -> dict[str, list[str] | list[tuple[str, str]]]:
        """For a manager: the terms it has added, and the words that pull a mention hardest towards an outcome."""
        pulls = [
            (max(weights), feature.partition(":")[2], OUTCOMES[list(weights).index(max(weights))])
            for feature, weights in self._model.weights.items()
            if feature.startswith(("phrase:", "inside:")) and max(weights) >= RULE_BIAS / 6
        ]
        rules = [(words, outcome) for _, words, outcome in sorted(pulls, reverse=True)[:20]]
        return {"terms": [term for term in self._names.terms if term not in self._given_terms()], "rules": rules}

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        state = {
            "task": asdict(self.task),
            "terms": self._names.terms,
            "weights": self._model.weights,
            "record": self._record,
        }
        (folder / FILE).write_text(json.dumps(state), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        state = json.loads((folder / FILE).read_text(encoding="utf-8"))
        learner = cls(task_from_dict(state["task"]))
        learner._names = FindingTerms(state["terms"])
        learner._model = MentionClassifier(OUTCOMES, state["weights"])
        learner._record = Counter(state["record"])
        return learner

    def _given_terms(self) -> tuple[str, ...]:
        return self.task.terms or (self.task.name.strip(" ?"),)

    def _report(self, item: Item) -> AnalysedReport:
        return self._reports.get(item) or AnalysedReport(item.text)

    def _sightings(self, item: Item) -> list[FindingMention]:
        report = self._report(item)
        if self._names.terms not in report.sightings:
            # Keep what every fit passes through: the given terms, then the highlighted ones.
            report.sightings = dict(list(report.sightings.items())[:2])
            report.sightings[self._names.terms] = [report.sight(span) for span in self._names.find(report)]
        return report.sightings[self._names.terms]

    def _widen(self, terms: Sequence[str]) -> None:
        if terms:
            self._names = FindingTerms([*self._names.terms, *terms])

    def _highlighted_terms(self, examples: Sequence[Example]) -> list[str]:
        """What people marked in reports where they saw the finding and marked no known term."""
        votes: Counter[str] = Counter()
        for example in examples:
            known = [sighting.mention.span for sighting in self._sightings(example.item)]
            if answer_of(example) in (POSITIVE, UNCERTAIN) and not any(
                overlap(a, b) for a in known for b in example.spans
            ):
                names = (self._report(example.item).name_in(span) for span in example.spans)
                votes.update(dict.fromkeys((name for name in names if 0 < len(name.split()) <= LONGEST_TERM), 1))
        for example in examples:
            if answer_of(example) in (NEGATIVE, NOT_MENTIONED):
                votes.subtract([name for name in votes if self._report(example.item).affirms(name)])
        return sorted(+votes)

    def _implied_terms(self, examples: Sequence[Example]) -> list[str]:
        unexplained, contrary = [], []
        for example in examples:
            if answer_of(example) in (NEGATIVE, NOT_MENTIONED):
                contrary.append(self._report(example.item))
            elif not any(s.mention.verdict in (POSITIVE, UNCERTAIN) for s in self._sightings(example.item)):
                unexplained.append(self._report(example.item))
        return missing_terms(unexplained, contrary)

    def _predict(self, verdict: ReportOutcome) -> Prediction:
        offered = [option.key for option in self.task.options if option.key in OUTCOMES] or list(OUTCOMES)
        # A study that has no "not mentioned" counts silence as negative.
        expected = verdict.outcome if verdict.outcome in offered else NEGATIVE
        trust = FIRST_TRUST[verdict.grounds]
        counts = {
            outcome: self._record[_entry(verdict, outcome)]
            + TRUST_IN_ANSWERS * (trust if outcome == expected else (1 - trust) / max(1, len(offered) - 1))
            for outcome in offered
        }
        probabilities = {outcome: count / sum(counts.values()) for outcome, count in counts.items()}
        best, *others = sorted(offered, key=lambda outcome: -probabilities[outcome])
        return Prediction(
            chosen=(Candidate(best, probabilities[best], verdict.evidence, uncertain=best == UNCERTAIN),),
            confidence=probabilities[best],
            runners_up=tuple(Candidate(outcome, probabilities[outcome]) for outcome in others),
            probabilities=probabilities,
        )


def _learn(cases: Sequence[Case]) -> MentionClassifier:
    reports = [sightings for _, sightings in cases]
    mentions, labels, weights = [], [], []
    for (example, sightings), chances in zip(cases, _chances(MentionClassifier(OUTCOMES), reports), strict=True):
        for position, label in infer_mention_labels(example, sightings, chances).items():
            mentions.append(sightings[position].mention)
            labels.append(label)
            weights.append(example.weight)
    return train(OUTCOMES, mentions, labels, weights)


def _chances(model: MentionClassifier, reports: Sequence[Sequence[FindingMention]]) -> list[Probabilities]:
    chances = model.probabilities([sighting.mention for sightings in reports for sighting in sightings])
    return [chances[start:end] for start, end in pairwise(accumulate(map(len, reports), initial=0))]


def _verdicts(model: MentionClassifier, reports: Sequence[Sequence[FindingMention]]) -> list[ReportOutcome]:
    return list(map(aggregate, reports, _chances(model, reports)))


def _entry(verdict: ReportOutcome, answer: str) -> str:
    return f"{verdict.outcome} {verdict.grounds} {answer}"
