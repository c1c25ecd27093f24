"""What `chartsift import` does."""

import sys
import uuid
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from time import sleep as pause
from typing import Any

from django.db import DatabaseError, InterfaceError, connection, transaction
from rich.console import Console
from rich.progress import Progress

from chartsift.accounts.models import Member, Project
from chartsift.accounts.roles import Right
from chartsift.apps.documents.importing import mappings, upload_status, uploads
from chartsift.apps.documents.importing.serializers import preview_json
from chartsift.apps.documents.importing.watched_folders import FoundFile, Watcher, files_in
from chartsift.apps.documents.models import Page, Upload
from chartsift.apps.erasure.uploads import was_erased
from chartsift.checksums import sha256_of
from chartsift.cli.output import print_rows, with_progress
from chartsift.errors import UserError
from chartsift.jobs.clusters import with_companions
from chartsift.jobs.liveness import workers_by_cluster
from chartsift.launcher.services import cluster_service
from chartsift.launcher.supervisor import supervised, until_stopped
from chartsift.outages import OutageError, outage_in
from chartsift.parsers.file_types import kind_of

PAUSE_SECONDS = 0.5
WATCH_SECONDS = 2.0
MAX_PROBLEMS = 20  # of one file. The upload's page has them all.
COLUMNS = ("file", "state", "counts", "problems")


def sender(project_name: str, username: str | None) -> Member:
    projects = Project.objects.filter(slug=project_name) or Project.objects.filter(name__iexact=project_name)
    if len(projects) != 1:
        known = ", ".join(Project.objects.order_by("slug").values_list("slug", flat=True)) or "none yet"
        raise UserError(f"“{project_name}” does not name one project. The projects are: {known}.")
    return uploads.sender_in(projects[0].pk, username)


def preview(member: Member, paths: Sequence[Path], mapping: dict[str, Any]) -> int:
    rows: list[dict[str, Any]] = []
    choices = mappings.parse_mapping(member, mapping)
    for found in files_in(paths, set()):
        try:
            if kind_of(found.path, found.name) == "table":
                rows.append(
                    {"file": found.name, **preview_json(mappings.preview_file(member, found.path, found.name, choices))}
                )
        except (UserError, OSError) as error:
            rows.append({"file": found.name, "problems": [str(error)], "warnings": []})
    if not rows:
        raise UserError("There is no table among these files.")
    for row in rows:
        row["roles"] = {role: value for role, value in row.get("mapping", {}).items() if value}
    print_rows(rows, ("file", "roles", "date_orders", "problems", "warnings"))
    return int(any(row["problems"] for row in rows))


def import_once(
    member: Member, paths: Sequence[Path], mapping: dict[str, Any], seconds: float, mail: bool | None = None
) -> int:
    mappings.parse_mapping(member, mapping)
    watcher = Watcher(paths, seconds, trusts_clock=True)
    complete = {found.path: found for found in watcher.complete()}
    unfinished = {found.path for found in watcher.changing}
    while unfinished:
        pause(PAUSE_SECONDS)
        complete |= {found.path: found for found in watcher.complete() if found.path in unfinished}
        unfinished &= {found.path for found in watcher.changing}
    if not complete and not watcher.closed:
        raise UserError("There are no files to import.")
    refused = [_refusal(folder, "The folder cannot be opened.") for folder in sorted(watcher.closed)]
    sent, batch = [], uuid.uuid4()
    with workers():
        for found in with_progress(complete.values(), "Sending", len(complete)):
            try:
                sent.append(_send(member, found, mapping=mapping, batch=batch, batch_size=len(complete), mail=mail))
            except (UserError, OSError, OutageError) as error:
                refused.append(_refusal(found.name, error))
        theirs = Upload.objects.filter(batch=sent[0].batch) if sent else Upload.objects.none()
        if sent:  # No table should wait for a file that was refused.
            theirs.filter(pk=sent[0].pk).update(batch_size=len(sent))
        with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
            bar = progress.add_task("Reading", total=None)
            while (left := upload_status.backlog_of(theirs)).files:
                about = f"Reading {left.files:,} files"
                progress.update(bar, description=about, completed=left.pages_read, total=left.pages or None)
                pause(PAUSE_SECONDS)
    rows = refused + _results(member, list(theirs.filter(archive=None).order_by("pk")))
    _print([row for row in rows if row["problems"] or not sys.stdout.isatty()])
    totals = sum((Counter(row["counts"]) for row in rows), Counter())
    said = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in totals.items())
    print(f"Files: {len(rows):,}. {said or 'Nothing added'}.", file=sys.stderr)
    return int(any(row["state"] != "done" or row["problems"] for row in rows))


def watch(
    member: Member, paths: Sequence[Path], mapping: dict[str, Any], seconds: float, mail: bool | None = None
) -> int:
    mappings.parse_mapping(member, mapping)
    watcher = Watcher(paths, seconds)
    unsent: set[FoundFile] = set()
    unfinished: list[int] = []
    with until_stopped(), workers():
        print("Watching for files (Ctrl-C stops it)", file=sys.stderr, flush=True)
        while True:
            # An empty file has yet to be written.
            unsent.update(found for found in watcher.complete() if found.stamp[0])
            try:
                _print(poll_once(member, unsent, unfinished, mapping, is_quiet=not watcher.changing, mail=mail))
            except (DatabaseError, InterfaceError):
                connection.close()
                print("The database cannot be reached. Trying again.", file=sys.stderr, flush=True)
            except OutageError as error:
                print(f"{error} Trying again.", file=sys.stderr, flush=True)
            pause(WATCH_SECONDS)
    return 0


def _print(rows: list[dict[str, Any]]) -> None:
    if rows:
        print_rows(rows, COLUMNS)


def poll_once(
    member: Member,
    unsent: set[FoundFile],
    unfinished: list[int],
    mapping: dict[str, Any],
    *,
    is_quiet: bool,
    mail: bool | None = None,
) -> list[dict[str, Any]]:
    """Send the `unsent` files, and return the uploads that have ended. Both collections are updated in place."""
    member.refresh_from_db()
    if not member.may(Right.UPLOAD) or not member.user.is_active:
        raise UserError("This member may no longer upload to the project.")
    rows = []
    tables = {found for found in unsent if found.path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".xls")}
    # A table goes after the scans that it may describe.
    for found in sorted(unsent if is_quiet else unsent - tables, key=lambda one: (one in tables, one.name)):
        try:
            if found.is_unchanged and not _was_sent(member, found):
                unfinished.append(_send(member, found, mapping=mapping, mail=mail).pk)
        except (UserError, OSError) as error:
            if outage := outage_in(error):
                raise OutageError(outage) from error
            rows.append(_refusal(found.name, error))
        unsent.remove(found)
    ended = [upload for upload in Upload.objects.filter(pk__in=unfinished).order_by("pk") if not upload.is_active]
    rows += _results(member, ended)
    unfinished[:] = set(unfinished) - {upload.pk for upload in ended}
    return rows


def workers() -> AbstractContextManager[None]:
    """Runs a `read` cluster and those that start beside it, unless one is running already."""
    services = [cluster_service(name) for name in with_companions(["read"])]
    return nullcontext() if workers_by_cluster()["read"] else supervised(services)


def _was_sent(member: Member, found: FoundFile) -> bool:
    """Whether an earlier run of the watcher sent it."""
    same_name = Upload.objects.visible_to(member).filter(name=uploads.clean_name(found.name))
    return same_name.filter(sha256=sha256_of(found.path)).exists()


@transaction.atomic
def _send(member: Member, found: FoundFile, **details: Any) -> Upload:
    if was_erased(member.project, sha256_of(found.path)):
        raise UserError("It holds a patient who was erased, so it was not taken. Remove it from the folder.")
    with found.path.open("rb") as file:
        upload = uploads.receive(member, file, name=found.name, **details)
    if not found.is_unchanged:
        raise UserError("It changed while it was being sent, so it was not taken.")
    return upload


def _refusal(name: str, cause: object) -> dict[str, Any]:
    said = cause.strerror if isinstance(cause, OSError) else str(cause)
    return {"file": uploads.clean_name(name), "state": "failed", "counts": {"failed": 1}, "problems": [said]}


def _results(member: Member, ended: Sequence[Upload]) -> list[dict[str, Any]]:
    rows = []
    for summary in upload_status.summaries(member, ended):
        upload, counts = summary.upload, summary.counts
        hidden = ("pages_read", "accepted" if "added" in counts else "")
        failed_files = upload.members.exclude(error="").order_by("pk")[:MAX_PROBLEMS] if upload.kind == "zip" else []
        problems = [upload.error] if upload.error else [f"{one.name}: {one.error}" for one in failed_files]
        if counts["failed"] or counts["warnings"]:
            problems += map(str, upload_status.problems(upload).order_by("pk")[:MAX_PROBLEMS])
        if counts["failed_pages"] and not upload.error:
            failed = upload_status.troubled_pages(upload).filter(trouble=Page.Trouble.FAILED).order_by("pk")
            problems += (f"Page {page.number}: {page.error}" for page in failed[:MAX_PROBLEMS])
        shown = {name: count for name, count in counts.items() if count and name not in hidden}
        rows.append(
            {"file": upload.name, "upload": upload.pk, "state": upload.state, "counts": shown, "problems": problems}
        )
    return rows
