"""Walks the whole pool in short slices, from a checkpoint."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from chartsift.apps.annotation.models import Subject, Suggestion
from chartsift.apps.models import schedule
from chartsift.apps.models.items import Texts
from chartsift.apps.models.online.model_cache import ModelCache, OnlineModel, Slice, classroom_of
from chartsift.apps.models.online.prediction import MOST_AT_ONCE, score_some
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.ml.protocol import WarmLearner

SAMPLE = 2000
SAMPLE_GROWTH = 1.5
WINDOW = 2000
STUDY_SECONDS = 300
"""Time for the rest of an upload to arrive, so that a goal's test is not spent on its first few documents."""


def sweep(job: Job, project_id: int) -> None:
    """Every subject that a model may still speak for. A `SCORE_NEW` job takes only those without any suggestion."""
    room, turn = classroom_of(project_id), Slice()
    if not room.students:
        return
    if not room.warm_up(turn):
        raise Continue
    is_whole = job.kind == schedule.SWEEP
    if "after" not in job.payload:
        _study_pool(room, turn)
        job.report(total=_subjects(room).count())
        job.checkpoint({"after": 0, "spent": 0})

    # A window of ids bounds the search, however few of them need a look.
    ahead = _subjects(room).filter(pk__gt=job.payload["after"]).order_by("pk")
    window = list(ahead.values_list("pk", flat=True)[:WINDOW])
    if not window:
        if is_whole:
            room.sweep_seconds = job.payload["spent"]
        elif any(student.model.last_number for student in room.students):
            # Nobody may be labelling any more, yet new documents can drift, or give a goal something to accept.
            schedule.ask(schedule.STUDY, project_id, delay=STUDY_SECONDS, for_new_documents=True)
        return
    wanted = _wanting(ahead.filter(pk__lte=window[-1]), is_whole)
    ids = list(wanted.values_list("pk", flat=True)[: MOST_AT_ONCE + 1])
    count = score_some(room, ids, turn) if ids else 0
    reached = ids[count - 1] if count < len(ids) else window[-1]
    job.checkpoint({"after": reached, "spent": job.payload["spent"] + turn.spent})
    job.report(done=job.done + window.index(reached) + 1)
    raise Continue


def _subjects(room: ModelCache) -> QuerySet[Subject]:
    return Subject.objects.filter(project=room.project_id, level__in={s.topic.lead.level for s in room.students})


def _wanting(subjects: QuerySet[Subject], is_whole: bool) -> QuerySet[Subject]:
    suggested = Suggestion.objects.filter(subject=OuterRef("pk"))
    if not is_whole:
        return subjects.filter(~Exists(suggested), state=Subject.State.WAITING)
    accepted = Q(Exists(suggested.filter(is_accepted=True)), state=Subject.State.COMPLETE)
    return subjects.filter(Q(state=Subject.State.WAITING) | accepted)


def _pool(room: ModelCache, student: OnlineModel) -> QuerySet[Subject]:
    subjects = Subject.objects.filter(project=room.project_id, level=student.topic.lead.level, is_audit=False)
    return subjects.exclude(state__in=[Subject.State.EXCLUDED, Subject.State.SUPERSEDED])


def _needs_pool(room: ModelCache, student: OnlineModel) -> bool:
    if not isinstance(student.learner, WarmLearner):
        return False
    return bool(student.sample_left) or _pool(room, student).count() > SAMPLE_GROWTH * student.pool_size


def _study_pool(room: ModelCache, turn: Slice) -> None:
    """Show each learner that wants one a stable random sample, once its slow features are there."""
    for student in room.students:
        if not _needs_pool(room, student):
            continue
        if not student.sample_left:
            # Meanwhile, those who are labelling already get suggestions.
            schedule.ask(schedule.RESCORE, room.project_id)
            pool = _pool(room, student)
            student.sample = list(pool.order_by("overlap_draw").values_list("pk", flat=True)[:SAMPLE])
            student.sample_left, student.pool_size = list(student.sample), pool.count()
        some = student.sample_left[: MOST_AT_ONCE // 2]
        del student.sample_left[: room.prepare(Texts(room.project_id, some), some, turn)]
        if not student.sample_left and student.learner:
            excerpts = Texts(room.project_id, student.sample).excerpts(student.topic.section)
            with student.failing_safely():
                student.fit([excerpt.item for excerpt in excerpts.values()])
            student.has_news = False
            schedule.ask(schedule.RESCORE, room.project_id)
            schedule.ask(schedule.SWEEP, room.project_id)
        raise Continue
