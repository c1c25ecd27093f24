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
from chartsift.apps.models.deep.serving import DeepVersion
from chartsift.apps.models.evaluation.guarantee import accepts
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
    """Some subjects, and what each topic's model thinks of those that people have not answered."""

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
        """A subject is worth asking about for all its questions together."""
        suggestions.set_priorities({pk: fmean(wishes) for pk, wishes in self._priorities.items()})
        if self._busy:
            schedule.enqueue_job(schedule.RESCORE, self.project_id, delay=BUSY_SECONDS, subjects=sorted(self._busy))

    def _score(self, online: OnlineModel, version: Version | None, excerpts: list[SubjectText]) -> None:
        scope, items = online.scope, [excerpt.item for excerpt in excerpts]
        learner = online.load(version) if version else online.learner
        assert learner
        proposer, proposals, live = SuggestionBuilder(scope), {}, f"{scope.question.key}, learning"
        said, wishes = zip(*predict_with_priorities(learner, items, evidence=True), strict=True)
        deep = online.model.deep
        if not version and deep and deep.meaning == scope.meaning:
            said = tuple(cast(DeepVersion, online.load(deep)).follow(items, said))
            live += f" with version {deep.number}"
        for excerpt, found, wish in zip(excerpts, said, wishes, strict=True):
            proposals[excerpt.subject_id] = proposer.propose(found, excerpt)
            self._priorities[excerpt.subject_id].append(wish)

        accepted: dict[int, PreparedSuggestion] = {}
        if (grant := proven_goal(scope)) and grant.version:
            theirs = proposals
            if grant.version != version:
                predictions = zip(excerpts, online.load(grant.version).predict(items), strict=True)
                theirs = {excerpt.subject_id: proposer.propose(found, excerpt) for excerpt, found in predictions}
            accepted = {pk: proposal for pk, proposal in theirs.items() if accepts(scope, grant, proposal)}
        source = version.source if version else Source.named(self.project_id, Source.Type.MODEL, live)
        self._write(online, source, proposals, grant, accepted)

    @transaction.atomic
    def _write(
        self,
        online: OnlineModel,
        source: Source,
        proposals: dict[int, PreparedSuggestion],
        grant: Goal | None,
        accepted: dict[int, PreparedSuggestion],
    ) -> None:
        scope = online.scope
        # Whoever changes the form or withdraws a grant takes this lock too, and then sees what was written here.
        if lock_model(scope.question.pk).erasures != online.model.erasures:
            return
        if LabellingSettings.of(self.project_id).form_version != scope.form.version:
            return
        today = proven_goal(scope) if accepted else None
        if not (grant and today and (today.version_id, today.threshold) == (grant.version_id, grant.threshold)):
            accepted = {}
        # A group's rows are written whole or not at all.
        free = {subject.pk for subject in facts.lock_subjects(proposals, skip_busy=True)}
        self._busy |= proposals.keys() - free
        for question in scope.questions:
            if plain := {pk: proposals[pk].suggested[question.pk] for pk in free - accepted.keys()}:
                suggestions.store_suggestions(question, source, plain)
            if grant and grant.version and (sure := free & accepted.keys()):
                granted = {pk: replace(accepted[pk].suggested[question.pk], is_accepted=True) for pk in sure}
                suggestions.store_suggestions(question, grant.version.source, granted)


def score_batch(cache: ModelCache, subject_ids: Sequence[int], turn: TimeSlice) -> int:
    """Score the first of these subjects, as many as fit in the turn, and return how many."""
    scoring = BatchScorer(cache.project_id, subject_ids[: cache.pace])
    count = cache.prepare(scoring.texts, scoring.subject_ids, TimeSlice(turn.seconds / 2))
    del scoring.subject_ids[count:]
    scored = TimeSlice()
    for online in cache.online_models:
        scoring.score(online)
    scoring.finish()
    cache.pace = max(1, min(int(count * turn.seconds / scored.spent), 2 * cache.pace, MAX_BATCH_SIZE))
    return count


def _serving_version(online: OnlineModel) -> Version | None:
    """After a failure, the last version that worked suggests."""
    version = online.model.frozen
    if not version and online.has_failed:
        saved = online.model.versions.filter(learner__startswith=DEFAULT)
        version = online.model.best or saved.order_by("number").last()
    return version if version and version.layout == online.scope.layout else None
