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
from chartsift.apps.models.goals import grant_of
from chartsift.apps.models.items import Excerpt, Texts
from chartsift.apps.models.models import Goal, Version
from chartsift.apps.models.online.model_cache import ModelCache, OnlineModel, Slice
from chartsift.apps.models.proposals import Proposal, Proposer
from chartsift.apps.models.topics import locked
from chartsift.ml.active_learning import suggest_and_prioritise
from chartsift.ml.registry import DEFAULT

MOST_AT_ONCE = 200
BUSY_SECONDS = 2


class Scoring:
    """Some subjects, and what each topic's model thinks of those that people have not answered."""

    def __init__(self, project_id: int, subject_ids: Sequence[int]) -> None:
        self.project_id, self.subject_ids = project_id, list(subject_ids)
        self.texts = Texts(project_id, subject_ids)
        self._levels = dict(Subject.objects.filter(pk__in=subject_ids).values_list("pk", "level"))
        decided = Fact.objects.filter(subject__in=subject_ids).exclude(state__in=Fact.BY_MODEL)
        self._decided = {
            (pk, question): state in Fact.BY_PEOPLE and status == Status.GIVEN
            for pk, question, state, status in decided.values_list("subject", "question", "state", "status")
        }
        """Whether people gave it a value."""
        self._priorities: dict[int, list[float]] = defaultdict(list)
        self._busy: set[int] = set()

    def score(self, student: OnlineModel) -> None:
        topic = student.topic
        excerpts = self.texts.excerpts(topic.section)
        wanted = [
            excerpts[pk]
            for pk in self.subject_ids
            if pk in excerpts
            and self._levels[pk] == topic.lead.level
            and any((pk, question.pk) not in self._decided for question in topic.questions)
            # The model numbers a group's rows its own way, so they would not pair with rows that people gave.
            and not any(self._decided.get((pk, question.pk)) for question in topic.questions)
        ]
        version = _frozen(student)
        if wanted and (version or student.is_ready):
            with student.failing_safely():
                self._score(student, version, wanted)

    def finish(self) -> None:
        """A subject is worth asking about for all its questions together."""
        suggestions.set_priorities({pk: fmean(wishes) for pk, wishes in self._priorities.items()})
        if self._busy:
            schedule.ask(schedule.RESCORE, self.project_id, delay=BUSY_SECONDS, subjects=sorted(self._busy))

    def _score(self, student: OnlineModel, version: Version | None, excerpts: list[Excerpt]) -> None:
        topic, items = student.topic, [excerpt.item for excerpt in excerpts]
        learner = student.thawed(version) if version else student.learner
        assert learner
        proposer, proposals, live = Proposer(topic), {}, f"{topic.lead.key}, learning"
        said, wishes = zip(*suggest_and_prioritise(learner, items, evidence=True), strict=True)
        deep = student.model.deep
        if not version and deep and deep.meaning == topic.meaning:
            said = tuple(cast(DeepVersion, student.thawed(deep)).follow(items, said))
            live += f" with version {deep.number}"
        for excerpt, found, wish in zip(excerpts, said, wishes, strict=True):
            proposals[excerpt.subject_id] = proposer.propose(found, excerpt)
            self._priorities[excerpt.subject_id].append(wish)

        accepted: dict[int, Proposal] = {}
        if (grant := grant_of(topic)) and grant.version:
            theirs = proposals
            if grant.version != version:
                predictions = zip(excerpts, student.thawed(grant.version).suggest(items), strict=True)
                theirs = {excerpt.subject_id: proposer.propose(found, excerpt) for excerpt, found in predictions}
            accepted = {pk: proposal for pk, proposal in theirs.items() if accepts(topic, grant, proposal)}
        source = version.source if version else Source.named(self.project_id, Source.Type.MODEL, live)
        self._write(student, source, proposals, grant, accepted)

    @transaction.atomic
    def _write(
        self,
        student: OnlineModel,
        source: Source,
        proposals: dict[int, Proposal],
        grant: Goal | None,
        accepted: dict[int, Proposal],
    ) -> None:
        topic = student.topic
        # Whoever changes the form or withdraws a grant takes this lock too, and then sees what was written here.
        if locked(topic.lead.pk).erasures != student.model.erasures:
            return
        if LabellingSettings.of(self.project_id).form_version != topic.form.version:
            return
        today = grant_of(topic) if accepted else None
        if not (grant and today and (today.version_id, today.threshold) == (grant.version_id, grant.threshold)):
            accepted = {}
        # A group's rows are written whole or not at all.
        free = {subject.pk for subject in facts.lock_subjects(proposals, skip_busy=True)}
        self._busy |= proposals.keys() - free
        for question in topic.questions:
            if plain := {pk: proposals[pk].suggested[question.pk] for pk in free - accepted.keys()}:
                suggestions.store_suggestions(question, source, plain)
            if grant and grant.version and (sure := free & accepted.keys()):
                granted = {pk: replace(accepted[pk].suggested[question.pk], is_accepted=True) for pk in sure}
                suggestions.store_suggestions(question, grant.version.source, granted)


def score_some(room: ModelCache, subject_ids: Sequence[int], turn: Slice) -> int:
    """Score the first of these subjects, as many as fit in the turn, and return how many."""
    scoring = Scoring(room.project_id, subject_ids[: room.pace])
    count = room.prepare(scoring.texts, scoring.subject_ids, Slice(turn.seconds / 2))
    del scoring.subject_ids[count:]
    scored = Slice()
    for student in room.students:
        scoring.score(student)
    scoring.finish()
    room.pace = max(1, min(int(count * turn.seconds / scored.spent), 2 * room.pace, MOST_AT_ONCE))
    return count


def _frozen(student: OnlineModel) -> Version | None:
    """After a failure, the last version that worked suggests."""
    version = student.model.frozen
    if not version and student.has_failed:
        saved = student.model.versions.filter(learner__startswith=DEFAULT)
        version = student.model.best or saved.order_by("number").last()
    return version if version and version.layout == student.topic.layout else None
