"""Writes suggestions and queue priorities for some subjects."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import cast

from django.db import transaction

from chartsift.apps.annotation import facts, suggestions
from chartsift.apps.annotation.models import Fact, LabellingSettings, Source, Status, Subject
from chartsift.apps.models import schedule
from chartsift.apps.models.acceptance import accepts
from chartsift.apps.models.deep.serving import DeepVersion
from chartsift.apps.models.goals import proven_goal
from chartsift.apps.models.items import SubjectText, TextLoader
from chartsift.apps.models.models import Goal, Version
from chartsift.apps.models.online.model_cache import ModelCache, OnlineModel, TimeSlice
from chartsift.apps.models.scopes import lock_model
from chartsift.apps.models.suggestion_builder import PreparedSuggestion, SuggestionBuilder
from chartsift.ml.active_learning import predict_with_priorities
from chartsift.ml.registry import DEFAULT

MAX_BATCH_SIZE = 200
BUSY_SECONDS = 2


class BatchScorer:
    """Scores a batch of subjects with each model, skipping the questions that people have answered."""

    def __init__(self, project_id: int, subject_ids: Sequence[int]) -> None:
        self.project_id, self.subject_ids = project_id, list(subject_ids)
        self.texts = TextLoader(project_id, subject_ids)
        self._levels = dict(Subject.objects.filter(pk__in=subject_ids).values_list("pk", "level"))
        decided = Fact.objects.filter(subject__in=subject_ids).exclude(state__in=Fact.BY_MODEL)
        self._decided = {
            (pk, question): state in Fact.BY_PEOPLE and status == Status.GIVEN
            for pk, question, state, status in decided.values_list("subject", "question", "state", "status")
        }
        """Whether people gave it a value."""
        self._priorities: dict[int, list[float]] = defaultdict(list)
        self._busy: set[int] = set()

    def score(self, online: OnlineModel) -> None:
        scope = online.scope
        excerpts = self.texts.excerpts(scope.section)
        wanted = [
            excerpts[pk]
            for pk in self.subject_ids
            if pk in excerpts
            and self._levels[pk] == scope.question.level
            and any((pk, question.pk) not in self._decided for question in scope.questions)
            # The model numbers a group's rows its own way, so they would not pair with rows that people gave.
            and not any(self._decided.get((pk, question.pk)) for question in scope.questions)
        ]
        version = _serving_version(online)
        if wanted and (version or online.is_ready):
            with online.catching_errors():
                self._score(online, version, wanted)

    def finish(self) -> None:
        """Store each subject's priority: the mean over its questions."""
        suggestions.set_priorities({pk: fmean(priorities) for pk, priorities in self._priorities.items()})
        if self._busy:
            schedule.enqueue_job(schedule.RESCORE, self.project_id, delay=BUSY_SECONDS, subjects=sorted(self._busy))

    def _score(self, online: OnlineModel, version: Version | None, excerpts: list[SubjectText]) -> None:
        scope, items = online.scope, [excerpt.item for excerpt in excerpts]
        learner = online.load(version) if version else online.learner
        assert learner
        builder, prepared, source_name = SuggestionBuilder(scope), {}, f"{scope.question.key}, learning"
        predicted, priorities = zip(*predict_with_priorities(learner, items, evidence=True), strict=True)
        deep = online.model.deep
        if not version and deep and deep.meaning == scope.meaning:
            predicted = tuple(cast(DeepVersion, online.load(deep)).predict_with_online(items, predicted))
            source_name += f" with version {deep.number}"
        for excerpt, found, priority in zip(excerpts, predicted, priorities, strict=True):
            prepared[excerpt.subject_id] = builder.propose(found, excerpt)
            self._priorities[excerpt.subject_id].append(priority)

        accepted: dict[int, PreparedSuggestion] = {}
        if (goal := proven_goal(scope)) and goal.version:
            candidates = prepared
            if goal.version != version:
                predictions = zip(excerpts, online.load(goal.version).predict(items), strict=True)
                candidates = {excerpt.subject_id: builder.propose(found, excerpt) for excerpt, found in predictions}
            accepted = {pk: suggestion for pk, suggestion in candidates.items() if accepts(scope, goal, suggestion)}
        source = version.source if version else Source.named(self.project_id, Source.Type.MODEL, source_name)
        self._write(online, source, prepared, goal, accepted)

    @transaction.atomic
    def _write(
        self,
        online: OnlineModel,
        source: Source,
        prepared: dict[int, PreparedSuggestion],
        goal: Goal | None,
        accepted: dict[int, PreparedSuggestion],
    ) -> None:
        scope = online.scope
        # Changing the form or revoking a threshold takes this lock too, and so sees what is written here.
        if lock_model(scope.question.pk).erasures != online.model.erasures:
            return
        if LabellingSettings.of(self.project_id).form_version != scope.form.version:
            return
        current = proven_goal(scope) if accepted else None
        if not (goal and current and (current.version_id, current.threshold) == (goal.version_id, goal.threshold)):
            accepted = {}
        # A group's rows are written whole or not at all.
        free = {subject.pk for subject in facts.lock_subjects(prepared, skip_busy=True)}
        self._busy |= prepared.keys() - free
        for question in scope.questions:
            if plain := {pk: prepared[pk].suggested[question.pk] for pk in free - accepted.keys()}:
                suggestions.store_suggestions(question, source, plain)
            if goal and goal.version and (sure := free & accepted.keys()):
                rows = {pk: replace(accepted[pk].suggested[question.pk], is_accepted=True) for pk in sure}
                suggestions.store_suggestions(question, goal.version.source, rows)


def score_batch(cache: ModelCache, subject_ids: Sequence[int], timer: TimeSlice) -> int:
    """Score as many of these subjects as fit in the time slice, and return how many."""
    scorer = BatchScorer(cache.project_id, subject_ids[: cache.batch_size])
    count = cache.prepare(scorer.texts, scorer.subject_ids, TimeSlice(timer.seconds / 2))
    del scorer.subject_ids[count:]
    scored = TimeSlice()
    for online in cache.online_models:
        scorer.score(online)
    scorer.finish()
    cache.batch_size = max(1, min(int(count * timer.seconds / scored.spent), 2 * cache.batch_size, MAX_BATCH_SIZE))
    return count


def _serving_version(online: OnlineModel) -> Version | None:
    """After a failure, the last version that worked suggests."""
    version = online.model.frozen
    if not version and online.has_failed:
        saved = online.model.versions.filter(learner__startswith=DEFAULT)
        version = online.model.best or saved.order_by("number").last()
    return version if version and version.layout == online.scope.layout else None
