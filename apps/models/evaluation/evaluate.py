"""A frozen version, put to the audit sample."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from chartsift.apps.models.deep.predictions import stored_predictions
from chartsift.apps.models.items import TextLoader, subject_id_of
from chartsift.apps.models.learners import load_version, task_for
from chartsift.apps.models.models import Version
from chartsift.apps.models.scopes import ModelScope
from chartsift.apps.models.suggestion_builder import PreparedSuggestion, SuggestionBuilder
from chartsift.apps.models.training_examples import LOAD_BATCH_SIZE, LabelledSubject
from chartsift.ml import metrics
from chartsift.ml.protocol import Example, Item, Learner
from chartsift.ml.splits import overlaps_with


class Evaluator:
    def __init__(self, scope: ModelScope, version: Version, audit: Sequence[LabelledSubject]) -> None:
        self.scope, self.version, self._proposer = scope, version, SuggestionBuilder(scope)
        unread = self._unread([lesson.example.item for lesson in audit])
        self._audit = [lesson for lesson in audit if lesson.example.item not in unread]
        self.is_whole = not unread

    def has_read(self, items: Sequence[Item]) -> bool:
        """A deep version answers only what has been forecast. The rest is asked for, and a study follows."""
        return not self._unread(items)

    @cached_property
    def cases(self) -> dict[int, tuple[Example, PreparedSuggestion]]:
        """By subject. One that shares a patient with a training subject, or nearly repeats one, would flatter it."""
        if not self._audit:
            return {}
        leaks = overlaps_with([lesson.example.item for lesson in self._audit], self._training_items())
        fair = [lesson for lesson, leak in zip(self._audit, leaks, strict=True) if not leak]
        proposals = self.propose([lesson.example.item for lesson in fair])
        return {
            lesson.subject_id: (self._proposer.comparable(lesson.example), proposal)
            for lesson, proposal in zip(fair, proposals, strict=True)
        }

    def propose(self, items: Sequence[Item]) -> list[PreparedSuggestion]:
        predictions = self._learner.predict(items, evidence=False) if items else []
        return [self._proposer.propose(prediction) for prediction in predictions]

    def evaluation(self, among: Collection[int] | None = None) -> dict[str, Any]:
        """`metrics.evaluate` with subject ids, the subjects `judged`, and the count left out as `overlaps_with`."""
        answered = {lesson.subject_id for lesson in self._audit if among is None or lesson.subject_id in among}
        cases = {pk: case for pk, case in self.cases.items() if pk in answered}
        counts = {"items": len(cases), "related": len(answered) - len(cases)}
        if not cases:
            return counts
        examples, proposals = zip(*cases.values(), strict=True)
        found = metrics.evaluate(task_for(self.scope), examples, [proposal.prediction for proposal in proposals])
        for level in found["levels"]:
            for cell in level["confusion"]["cells"]:
                cell["ids"] = list(map(subject_id_of, cell["ids"]))
        return found | counts | {"wrong": list(map(subject_id_of, found["wrong"])), "judged": self._judged(cases)}

    def put_away(self) -> None:
        """Free the learner's memory. The cases stay."""
        vars(self).pop("_learner", None)

    def _unread(self, items: Sequence[Item]) -> set[Item]:
        if not (training := self.version.training):
            return set()
        return {item for item, found in zip(items, stored_predictions(training, items), strict=True) if found is None}

    def _judged(self, cases: dict[int, tuple[Example, PreparedSuggestion]]) -> list[int]:
        """An answer that stops at a parent option cannot say whether a leaf is right."""
        task = task_for(self.scope)
        parents = {option.parent for option in task.options}
        return sorted(pk for pk, (example, _) in cases.items() if not parents.intersection(example.values))

    @cached_property
    def _learner(self) -> Learner:
        return load_version(self.scope, self.version)

    def _training_items(self) -> list[Item]:
        ids, project_id = self.version.training_set.subject_ids, self.scope.question.project_id
        return [
            excerpt.item
            for start in range(0, len(ids), LOAD_BATCH_SIZE)
            for excerpt in TextLoader(project_id, ids[start : start + LOAD_BATCH_SIZE])
            .excerpts(self.scope.section)
            .values()
        ]
