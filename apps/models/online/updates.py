"""After an answer: learn, rescore what people are about to see, and ask for the slower work."""

from django.db import DatabaseError
from django.db.models import QuerySet

from chartsift.apps.annotation.models import Assignment, Batch, Subject
from chartsift.apps.models import schedule
from chartsift.apps.models.learners import freeze, is_outgrown
from chartsift.apps.models.online.model_cache import OnlineModel, Slice, classroom_of
from chartsift.apps.models.online.prediction import Scoring, score_some
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.ml.registry import DEFAULT
from chartsift.outages import outage_in

CANDIDATES = 300
CANDIDATE_SECONDS = 1.0
SWEEP_SECONDS = 3
SWEEP_REST = 3
"""While answers keep coming, sweeps take at most a third of the worker's time."""
FREEZE_SECONDS = 8
STUDIED_A_SECOND = 200
"""A study reads every training text, so a large project is studied less often."""


def learn(job: Job, project_id: int) -> None:
    schedule.hurry_the_overdue()
    room, turn = classroom_of(project_id), Slice()
    leases = Assignment.objects.filter(project=project_id, state=Assignment.State.LEASED, subject__is_audit=False)
    for student in room.students:
        if not student.catch_up(turn):
            # Much to learn, as after a restart: other projects' answers get their turns meanwhile.
            raise Continue
    if any(student.has_news for student in room.students):
        # Looked up after learning, since whoever answered has taken their next item by then.
        scoring = Scoring(project_id, list(leases.values_list("subject", flat=True)))
        for student in room.students:
            scoring.score(student)
            student.has_news = False
        scoring.finish()
        schedule.ask(schedule.RESCORE, project_id)
        schedule.ask(schedule.SWEEP, project_id, delay=max(SWEEP_SECONDS, SWEEP_REST * room.sweep_seconds))
    if room.students:
        schedule.ask(schedule.FREEZE, project_id, delay=FREEZE_SECONDS)


def rescore(job: Job, project_id: int) -> None:
    """The subjects named, or else the head of the queue for as long as is worth it."""
    room, turn = classroom_of(project_id), Slice()
    if not room.warm_up(turn):
        raise Continue
    left = job.payload.get("subjects") or job.payload.get("candidates") or _head_of_queue(project_id)
    left = left[score_some(room, left, turn) :]
    spent = job.payload.get("spent", 0) + turn.spent
    if left and "subjects" in job.payload:
        job.checkpoint({"subjects": left})
    elif left and spent < CANDIDATE_SECONDS:
        job.checkpoint({"candidates": left, "spent": spent})
    else:
        return
    raise Continue


def freeze_versions(job: Job, project_id: int) -> None:
    """Save a version of each learner that has moved on, one in a slice. The payload may name one to save at once."""
    room, turn = classroom_of(project_id), Slice()
    done = job.payload.get("done", [])
    for student in room.students:
        if student.model.pk in done:
            continue
        if not student.catch_up(turn):
            raise Continue
        done = [*done, student.model.pk]
        if student.learner and _is_due(student, is_asked=job.payload.get("model") == student.model.pk):
            try:
                freeze(
                    student.topic, student.model, student.learner, student.recipe.name, list(student.lessons.values())
                )
            except DatabaseError:
                raise
            except Exception as error:
                if outage_in(error):
                    raise
                # The other questions' versions, and the study that checks every goal, must still follow.
                student.note_fault(error)
            job.checkpoint({"done": done})
            raise Continue
    if any(student.has_news for student in room.students):
        schedule.ask(schedule.LEARN, project_id)
    if any(student.model.last_number for student in room.students):
        answers = max(len(student.lessons) for student in room.students)
        schedule.ask(schedule.STUDY, project_id, delay=0 if "model" in job.payload else answers / STUDIED_A_SECOND)


def _is_due(student: OnlineModel, *, is_asked: bool) -> bool:
    last = student.model.versions.filter(learner__startswith=DEFAULT).defer("evaluation").order_by("number").last()
    return is_outgrown(last, student.topic, student.recipe.name, student.lessons.values(), is_asked=is_asked)


def _head_of_queue(project_id: int) -> list[int]:
    """Each batch has a head of its own."""
    seats: QuerySet[Subject] = Subject.objects.filter(project=project_id, is_audit=False, open_seats__gt=0)
    seats = seats.order_by("batch", "-is_started", "-priority", "pk")
    batches = [*Batch.objects.filter(project=project_id).values_list("pk", flat=True), None]
    each = CANDIDATES // len(batches) + 1
    return [pk for batch in batches for pk in seats.filter(batch=batch).values_list("pk", flat=True)[:each]]
