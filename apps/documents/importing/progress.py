"""An upload's state and counts. A transaction locks its job first, then an upload, then that upload's ZIP."""

from collections.abc import Sequence

from django.db.models import Exists, F, OuterRef, QuerySet
from django.db.models.functions import Coalesce, Now

from chartsift.apps.documents.models import Problem, Upload
from chartsift.jobs.models import Job

State = Upload.State


def group_of(upload: Upload, purpose: str = "upload") -> str:
    """A ZIP's files share its group of jobs."""
    return f"{purpose}:{upload.archive_id or upload.pk}"


def jobs_of(upload: Upload, purpose: str = "upload") -> QuerySet[Job]:
    jobs = Job.objects.filter(group=group_of(upload, purpose))
    return jobs.filter(payload__upload=upload.pk) if upload.archive_id else jobs


def count(upload: Upload, **amounts: int) -> None:
    if changes := {name: F(name) + int(amount) for name, amount in amounts.items() if amount}:
        for pk in _with_archive(upload):
            Upload.objects.filter(pk=pk).update(**changes)


def report(upload: Upload, problems: Sequence[Problem]) -> None:
    for problem in problems:
        problem.upload = upload
    Problem.objects.bulk_create(problems, batch_size=2000)
    warnings = sum(problem.is_warning for problem in problems)
    count(upload, failed=len(problems) - warnings, warnings=warnings)


def begin(upload: Upload) -> None:
    waiting = Upload.objects.filter(pk=upload.pk, state=State.WAITING)
    waiting.update(state=State.READING, started_at=Coalesce("started_at", Now()))


def finish_if_complete(upload: Upload) -> None:
    """Mark the upload, and then its ZIP, as done if no work is left."""
    for pk in _with_archive(upload):
        # Lock in a separate statement, so that the update sees what another worker has just committed.
        Upload.objects.filter(pk=pk).select_for_update(no_key=True).values_list("pk").first()
        busy = Exists(Upload.objects.active().filter(project=upload.project_id, archive=OuterRef("pk")))
        finished = Upload.objects.active().filter(~busy, pk=pk, is_opened=True)
        if upload.kind != "zip" and pk == upload.pk:
            finished = finished.filter(pages_read__gte=F("pages"))
        finished.update(state=State.DONE)


def stop(upload: Upload, state: str, error: str = "") -> None:
    """Put an active upload in a state that needs a person's action."""
    if Upload.objects.active().filter(pk=upload.pk).update(state=state, error=error):
        count(upload, failed=state == State.FAILED)
        finish_if_complete(upload)


def resume(upload: Upload) -> None:
    stopped = Upload.objects.filter(pk=upload.pk).exclude(state__in=[State.WAITING, State.READING])
    if state := stopped.select_for_update(no_key=True).values_list("state", flat=True).first():
        stopped.update(state=State.READING if upload.is_opened else State.WAITING, error="")
        count(upload, failed=-(state == State.FAILED))
        Upload.objects.filter(pk=upload.archive_id or 0, is_opened=True).update(state=State.READING)


def _with_archive(upload: Upload) -> list[int]:
    return [upload.pk, upload.archive_id] if upload.archive_id else [upload.pk]
