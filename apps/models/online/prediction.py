"""Scores a batch of subjects with every model that they need, and writes the result in one transaction."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, cast

from django.db import transaction

from chartsift.apps.annotation import facts, suggestions
from chartsift.apps.annotation.models import Fact, LabellingSettings, Source, Status, Subject, Suggestion
from chartsift.apps.models import schedule
from chartsift.apps.models.acceptance import accepts
from chartsift.apps.models.backlog import Backlog, is_outdated
from chartsift.apps.models.deep.serving import DeepVersion
from chartsift.apps.models.erasure import erasure_counts
from chartsift.apps.models.goals import proven_goals
from chartsift.apps.models.items import SubjectText, TextLoader
from chartsift.apps.models.models import Goal
from chartsift.apps.models.online.model_cache import (
    MIN_BATCH_SIZE,
    ModelCache,
    OnlineModel,
    TimeSlice,
    prepare_features,
)
from chartsift.apps.models.scopes import share_models
from chartsift.apps.models.suggestion_builder import SuggestionBuilder
from chartsift.ml.active_learning import predict_with_priorities, priority_of

MAX_BATCH_SIZE = 200
MIN_CHARACTERS = 10_000
"""In a batch. Below this, a slice would be mostly overhead."""
LONG_TEXT = 100_000
"""Characters. Such a text is scored by itself, a few models in a slice, so that urgent reports pass it."""
DELEGATED_SECONDS = 600
BUSY_SECONDS = 2


class BatchScorer:
    """Skips the questions that people have answered, and those whose suggestion is current, unless they are `forced`.

    Every model must have been warmed up or, with `is_triage`, those that triage rules depend on.
    """

    def __init__(
        self,
        cache: ModelCache,
        subject_ids: Sequence[int],
        *,
        forced: Collection[OnlineModel] = (),
        is_triage: bool = False,
        skips_long_texts: bool = False,
    ) -> None:
        self.cache, self.ids = cache, list(subject_ids)
        self.forced, self.is_triage, self.skips_long_texts = forced, is_triage, skips_long_texts
        self.models = [online for online in cache.online_models if online.model.is_triage or not is_triage]
        self.busy: set[int] = set()
        """Those that were locked, or that changed while they were scored."""

        # Subjects are read before their texts, so that a text that changes in between is noticed.
        self._subjects = Subject.objects.in_bulk(self.ids)
        self._texts = TextLoader(cache.project_id, self.ids)
        decided = Fact.objects.filter(subject__in=self.ids).exclude(state__in=Fact.FROM_SUGGESTIONS)
        self._decided = {
            (pk, question): state in Fact.BY_PEOPLE and status == Status.GIVEN
            for pk, question, state, status in decided.values_list("subject", "question", "state", "status")
        }
        """Whether people gave it a value."""
        stored = Suggestion.objects.filter(subject__in=self.ids).values_list("subject", "question", "priority")
        self._priorities = {(pk, question): priority for pk, question, priority in stored}
        self._goals = proven_goals([online.scope for online in self.models])
        self._rows: list[dict[str, Any]] = []

    def run(self, timer: TimeSlice | None = None) -> int:
        """Score the first of the subjects, as many as fit in the time slice, and return how many."""
        if not self.ids or not self.models:
            return len(self.ids)
        # A batch is interrupted once at most, or steady answers would hold up a slow one and all that is behind it.
        if timer and (self.is_triage or not self.cache.unfinished.isdisjoint(self.ids)):
            timer = replace(timer, background_job=None)
        self.cache.unfinished.add(self.ids[0])
        count = self._count_within(timer) if timer else len(self.ids)
        ids = [pk for pk in self.ids[:count] if pk in self._subjects]
        if self.skips_long_texts:
            ids = [pk for pk in ids if not self._is_long(pk)]
        scoring = TimeSlice()
        may_pause = timer and ids and self._is_long(ids[0]) and not self.forced and self.models[0].pauses_in_long_texts
        done: list[OnlineModel] = []
        for online in self.models:
            if (excerpts := self._wanted(online, ids)) and (online.is_ready or online.serving_version()):
                if may_pause and done and scoring.is_over:
                    self._write(ids, is_finished=False)
                    self.cache.partly_scored.update(() if self.busy else (self._step(one, ids[0]) for one in done))
                    return count
                if timer:
                    timer.yield_to_answers()
                began = scoring.spent
                with online.catching_errors():
                    self._score(online, excerpts)
                online.record_cost(scoring.spent - began, sum(self._texts.length(e.subject_id) for e in excerpts))
                done.append(online)
        self._write(ids)
        self.cache.unfinished.difference_update(self.ids[:count])
        self.cache.partly_scored = {step for step in self.cache.partly_scored if step[0] not in ids}
        if timer:
            self.cache.batch_size = min(max(2 * count, MIN_BATCH_SIZE), MAX_BATCH_SIZE)
        if self.busy and self.forced:
            schedule.enqueue_job(
                schedule.RESCORE, self.cache.project_id, delay=BUSY_SECONDS, subjects=sorted(self.busy)
            )
        return count

    def long_texts(self) -> set[int]:
        return set(filter(self._is_long, self.ids))

    def _is_long(self, pk: int) -> bool:
        return self._texts.length(pk) >= LONG_TEXT

    def _count_within(self, timer: TimeSlice) -> int:
        ids = self.ids
        if not self.skips_long_texts:
            ids = ids[: next((at or 1 for at, pk in enumerate(ids) if self._is_long(pk)), None)]
        wanted = {online: {one.subject_id for one in self._wanted(online, ids)} for online in self.models}
        seconds = characters = 0.0
        for at, pk in enumerate(ids):
            if self.skips_long_texts and self._is_long(pk):
                continue
            length = self._texts.length(pk)
            characters += length
            seconds += length * sum(online.seconds_a_character for online, some in wanted.items() if pk in some)
            if at and seconds > timer.seconds and characters > MIN_CHARACTERS:
                ids = ids[:at]
                break
        needed = [online for online, some in wanted.items() if not some.isdisjoint(ids)]
        return prepare_features(needed, self._texts, ids, replace(timer, seconds=timer.seconds / 2))

    def _step(self, online: OnlineModel, pk: int) -> tuple[int, ...]:
        return pk, *_revisions(self._subjects[pk]), online.model.pk, online.model.revision

    def _is_open(self, online: OnlineModel, pk: int) -> bool:
        answered = [self._decided.get((pk, question.pk)) for question in online.scope.questions]
        # The model numbers a group's rows its own way, so they would not pair with rows that people gave.
        return self._subjects[pk].level == online.scope.question.level and None in answered and not any(answered)

    def _wanted(self, online: OnlineModel, ids: Sequence[int]) -> list[SubjectText]:
        excerpts, is_forced = self._texts.excerpts(online.scope.section), online in self.forced
        return [
            excerpts[pk]
            for pk in ids
            if pk in excerpts
            and (subject := self._subjects.get(pk))
            and (
                is_forced
                or is_outdated(online.model, subject.scored_revision, subject.triage_revision)
                or (pk, online.model.pk) not in self._priorities
            )
            and self._is_open(online, pk)
            and (is_forced or not self.cache.partly_scored or self._step(online, pk) not in self.cache.partly_scored)
        ]

    def _score(self, online: OnlineModel, excerpts: list[SubjectText]) -> None:
        scope, version, items = online.scope, online.serving_version(), [excerpt.item for excerpt in excerpts]
        learner = online.load(version) if version else online.learner
        assert learner
        builder, source_name = SuggestionBuilder(scope), f"{scope.question.key}, learning"
        predicted, priorities = zip(*predict_with_priorities(learner, items, evidence=True), strict=True)
        if scope.reader:  # Rules gain nothing from the order in which people answer.
            priorities = (0.0,) * len(items)
        deep = online.model.deep
        if not version and deep and deep.meaning == scope.meaning:
            predicted = tuple(cast(DeepVersion, online.load(deep)).predict_with_online(items, predicted))
            priorities = tuple(map(priority_of, predicted, priorities))
            source_name += f" with version {deep.number}"
        prepared = candidates = list(map(builder.propose, predicted, excerpts))
        goal = self._goals.get(online.model.pk)
        if goal and goal.version and goal.version != version:
            candidates = list(map(builder.propose, online.load(goal.version).predict(items), excerpts))
        source_id = version.source_id if version else self._source_id(source_name)

        for excerpt, priority, suggested, candidate in zip(excerpts, priorities, prepared, candidates, strict=True):
            accepting = goal.version if goal and accepts(scope, goal, candidate) else None
            chosen, by = (candidate, accepting.source_id) if accepting else (suggested, source_id)
            self._priorities[excerpt.subject_id, online.model.pk] = priority
            self._rows += [
                one.row(excerpt.subject_id, question_id, by, priority=priority, is_accepted=bool(accepting))
                for question_id, one in chosen.suggested.items()
            ]

    def _source_id(self, name: str) -> int:
        if name not in self.cache.source_ids:
            self.cache.source_ids[name] = Source.named(self.cache.project_id, Source.Type.MODEL, name).pk
        return self.cache.source_ids[name]

    @transaction.atomic
    def _write(self, ids: Sequence[int], *, is_finished: bool = True) -> None:
        # An erasure, a change of form and a revoked threshold all lock the models, and so see what is written here.
        share_models(online.model.pk for online in self.models)
        if self._is_stale():
            self.busy.update(ids)
            return
        # Another worker may have scored a subject with newer models, or its text may have changed.
        free = [
            s for s in facts.lock_subjects(ids, skip_busy=True) if _revisions(s) == _revisions(self._subjects[s.pk])
        ]
        self.busy = set(ids) - {subject.pk for subject in free}
        suggestions.store_suggestions(free, [row for row in self._rows if row["subject_id"] not in self.busy])
        if is_finished:
            revision = max(online.model.revision for online in self.models)
            suggestions.mark_scored({s.pk: self._priority(s.pk) for s in free}, revision, is_triage=self.is_triage)

    def _is_stale(self) -> bool:
        project_id, scopes = self.cache.project_id, [online.scope for online in self.models]
        erasures = erasure_counts(project_id)
        return (
            any(one.is_impaired or erasures.get(one.model.pk) != one.model.erasures for one in self.models)
            or LabellingSettings.of(project_id).form_version != scopes[0].form.version
            or bool(self._goals and _thresholds(proven_goals(scopes)) != _thresholds(self._goals))
        )

    def _priority(self, pk: int) -> float | None:
        """The mean over the subject's open questions."""
        known = [online for online in self.cache.online_models if (pk, online.model.pk) in self._priorities]
        priorities = [self._priorities[pk, online.model.pk] for online in known if self._is_open(online, pk)]
        return fmean(priorities) if priorities else None


def _revisions(subject: Subject) -> tuple[int, int]:
    return subject.scored_revision, subject.triage_revision


def _thresholds(goals: dict[int, Goal]) -> set[tuple[object, ...]]:
    return {(goal.pk, goal.version_id, goal.threshold) for goal in goals.values()}


def score_backlog(cache: ModelCache, timer: TimeSlice, *, is_triage: bool = False, delegates: bool = False) -> int:
    """Score the next batch that no other worker has claimed, and return how many subjects were dealt with.

    With `delegates`, a long text is left to other workers, unless they have failed to score it for some time.
    """
    backlog = Backlog.of(cache.project_id, (online.model for online in cache.online_models), is_triage=is_triage)
    now = time.monotonic()
    waiting = [pk for pk, since in cache.delegated.items() if delegates and now - since < DELEGATED_SECONDS]
    with backlog.claim(cache.batch_size, waiting) as ids:
        if not ids:
            return 0
        scorer = BatchScorer(cache, ids, is_triage=is_triage)
        if delegates and (long := scorer.long_texts() - cache.delegated.keys()):
            cache.delegated |= dict.fromkeys(long, now)
            return len(long)
        return scorer.run(timer) - len(scorer.busy)
