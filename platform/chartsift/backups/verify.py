"""Finds files that are missing or altered and facts that disagree with their answers, and repairs them."""

import hashlib
import tarfile
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction
from django.utils import timezone
from PIL import Image

from chartsift.accounts.models import Project
from chartsift.apps.annotation import facts
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Fact, Subject
from chartsift.apps.documents.models import Document
from chartsift.backups import stored_files, tables
from chartsift.backups.archive import FILES, Backup
from chartsift.backups.stored_files import ALTERED, INCONSISTENT, MISSING, IntegrityProblem
from chartsift.errors import UserError
from chartsift.jobs.models import Job, State

SUBJECT_BATCH_SIZE = 1000
ORPHAN_AGE = timedelta(days=1)


def check_files(counts: Counter[str]) -> list[IntegrityProblem]:
    damaged = {}
    for batch in stored_files.file_references(f"kind <> '{stored_files.JOB}'"):
        for named in batch:
            counts["files"] += 1
            counts["files without a checksum"] += not named.checksum
            if (file := stored_files.open_if_exists(named.name)) is None:
                damaged[named.name] = MISSING
                continue
            with file:
                if not _is_intact(named, file):
                    damaged[named.name] = ALTERED
    return stored_files.problems_of(damaged)


def _is_intact(named: stored_files.FileReference, file: File) -> bool:
    sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if not named.matches(sha256, file.size):
        return False
    file.seek(0)
    if named.checksum:
        return True
    if named.kind == "scan":
        return Document.objects.filter(pk=named.row, content_hash=sha256[:32]).exists()
    try:
        if named.kind == "page image":
            Image.open(file).load()
        elif named.kind == "model version":
            tarfile.TarFile(fileobj=file).getmembers()
    except (OSError, SyntaxError, ValueError, tarfile.TarError):
        return False
    return True


def check_facts(counts: Counter[str]) -> Iterator[IntegrityProblem]:
    for project_id in Project.objects.order_by("pk").values_list("pk", flat=True):
        in_project, after = Subject.objects.filter(project=project_id).order_by("pk"), 0
        refresh_jobs = Job.objects.filter(
            project=project_id, kind="annotation.refresh", state__in=[State.WAITING, State.RUNNING]
        )
        while True:
            form_of(project_id)  # The first call adds a row, which a snapshot might not be able to.
            with tables.snapshot():
                if not (subjects := list(in_project.filter(pk__gt=after)[:SUBJECT_BATCH_SIZE])):
                    break
                is_behind = refresh_jobs.exists()
                inconsistent = set() if is_behind else facts.find_inconsistent(subjects, form_of(project_id))
            counts["subjects skipped while changed questions are applied" if is_behind else "subjects"] += len(subjects)
            yield from (
                IntegrityProblem(INCONSISTENT, "subject", pk, repair="Run `chartsift verify --repair`.")
                for pk in sorted(inconsistent)
            )
            after = subjects[-1].pk


def old_orphans() -> Iterator[str]:
    return stored_files.orphaned_files(before=timezone.now() - ORPHAN_AGE)


def remove_orphans(problems: Sequence[IntegrityProblem]) -> int:
    """With the wrong database, or after files were renamed, an apparent orphan may be the only copy."""
    if any(problem.problem == MISSING for problem in problems):
        raise UserError("No stray was removed, because files are missing and may be among them. Repair those first.")
    return sum(1 for _ in map(default_storage.delete, old_orphans()))


def rebuild_facts(subject_ids: Sequence[int]) -> None:
    for pk in subject_ids:
        with transaction.atomic():
            subjects = facts.lock_subjects([pk])
            Fact.objects.filter(subject=pk).delete()
            facts.update_facts(subjects)


def restore_files(problems: Sequence[IntegrityProblem], backup: Backup) -> None:
    """Restore only files that a row still refers to, and only from an intact copy."""
    wanted = {named.name: named for named in stored_files.still_referenced([problem.file for problem in problems])}
    for name, size, content in backup.members(FILES):
        if name in wanted:
            copy = File(content, name)
            copy.size = size
            if _is_intact(wanted[name], copy):
                stored_files.overwrite(name, size, content)
