"""Rewrites shared uploads without the erased patient. Searching an upload for them uses the same rewriters."""

import re
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from django.core.files.storage import default_storage
from django.db.models import Exists, OuterRef, Q, QuerySet

from chartsift.apps.documents import stored_files
from chartsift.apps.documents.importing import related_uploads, uploads
from chartsift.apps.documents.models import Document, Upload
from chartsift.apps.documents.ocr_jobs import ocr_client
from chartsift.apps.erasure.attribution import DatabaseOwnerResolver
from chartsift.apps.erasure.scope import ErasureScope
from chartsift.apps.erasure.task_rewriter import rewrite_tasks
from chartsift.apps.integrations.labelling_tools.project_import import KIND as TASKS
from chartsift.jobs.models import Job
from chartsift.ocr.pages import UnreadableFileError
from chartsift.parsers.erasure import KEPT, MENTIONS, REMOVED, UNATTRIBUTED, FileErasure
from chartsift.parsers.fhir.rewriter import FhirExport
from chartsift.parsers.identifier_matcher import IdentifierMatcher
from chartsift.parsers.rewriter import rewrite_file
from chartsift.parsers.rows import InputFile
from chartsift.parsers.tables.headers import header_key
from chartsift.parsers.tables.mapping import ColumnMapping

REWRITTEN_SUFFIX = " (rest)"
FULLY_IMPORTED = Q(is_opened=True, skipped=0, updated=0, failed=0, warnings=0)
_NAME = re.compile(r"(?is)(.*?)((?:\.\w+)?(?:\.gz)?)")


class RewrittenFile(TypedDict):
    """A stored file that no row refers to yet. `suffix` is set if the format changed, and `pages` for a scan."""

    stored: str
    sha256: str
    size: int
    suffix: str
    pages: list[int]
    counts: dict[str, int]


RewrittenFiles = dict[str, RewrittenFile | None]
"""By the stored file that each was made from. None if nothing of it is kept."""


def uploads_to_search(uploads: QuerySet[Upload]) -> QuerySet[Upload]:
    """The uploads that may hold more than the documents or files that were imported from them."""
    gave = Exists(Document.objects.filter(upload=OuterRef("pk")))
    return uploads.exclude(file="").exclude(Q(gave, kind__in=["document", "cda"]) | (Q(kind="zip") & FULLY_IMPORTED))


class UploadRewriter:
    """For one slice of an erasure's job."""

    def __init__(self, scope: ErasureScope) -> None:
        self.scope, self.owners = scope, DatabaseOwnerResolver(scope)
        self._export: FhirExport | None = None
        self._began = time.monotonic()

    def has_run_for(self, seconds: float) -> bool:
        return time.monotonic() > self._began + seconds

    def contains_patient(self, upload: Upload) -> bool:
        with suppress(FileNotFoundError), self._rewritten(upload) as (erasure, _, _):
            return erasure.found_patient
        return False

    def rewrite(self, upload: Upload) -> RewrittenFile | None:
        with suppress(FileNotFoundError), self._rewritten(upload) as (erasure, out, suffix):
            # If one of their documents came from it but no part matched, any part may be theirs, so none is kept.
            is_missed = not erasure.counts[REMOVED] and REWRITTEN_SUFFIX not in upload.name
            if erasure.counts[KEPT] and not (is_missed and self.scope.documents.filter(upload=upload).exists()):
                counts = {"mentions": erasure.counts[MENTIONS], "doubtful_parts": erasure.counts[UNATTRIBUTED]}
                return self._store(out, suffix, [], counts)
        return None

    def rewrite_scan(self, stored: str, numbers: list[int]) -> RewrittenFile | None:
        with suppress(FileNotFoundError), stored_files.local_path(stored) as path, TemporaryDirectory() as folder:
            with suppress(UnreadableFileError):
                suffix, copied = ocr_client().write_excerpt(path, numbers, out := Path(folder, "rewritten"))
                if ocr_client().count_pages(out) == len(copied):
                    return self._store(out, suffix, copied, {})
            # A full disk looks like damage to the reader. Then this raises, and the erasure stops with nothing lost.
            shutil.copyfile(path, Path(folder, "probe"))
        return None

    @contextmanager
    def _rewritten(self, upload: Upload) -> Iterator[tuple[FileErasure, Path, str]]:
        mapping, stored = ColumnMapping.from_json(upload.mapping or {}), upload.file.name or ""
        expected = frozenset(map(header_key, mapping.used_columns))
        with stored_files.local_path(stored) as path, TemporaryDirectory() as folder:
            encoding = mapping.encoding or upload.chosen_encoding or None
            source = InputFile(path, upload.name.rpartition("/")[2], expected, encoding)
            erasure = FileErasure(
                self.owners,
                mapping,
                upload.batch,
                is_from_patient_chart=upload.patient_id in self.scope.patient_ids,
                export=(export, stored) if upload.kind == "fhir" and (export := self._export_with(upload)) else None,
                unpacked=set(upload.members.values_list("sha256", flat=True)),
                task_rewriter=rewrite_tasks if upload.kind == TASKS else None,
            )
            yield erasure, (out := Path(folder, "rewritten")), rewrite_file(erasure, source, upload.kind, out)

    def _export_with(self, upload: Upload) -> FhirExport | None:
        """A FHIR bulk export names a patient in one file, and refers to them from the others."""
        if self._export and upload.file.name in self._export.objects:
            return self._export
        began = time.monotonic()
        if not (companions := list(filter(default_storage.exists, related_uploads.other_fhir_files(upload)))):
            return None
        with ExitStack() as stack:
            names = [*companions, upload.file.name or ""]
            paths = {name: stack.enter_context(stored_files.local_path(name)) for name in names}
            self._export = FhirExport(self.owners, paths)
        self._began += 3 * (time.monotonic() - began)  # The next slice must read it all again.
        return self._export

    def _store(self, path: Path, suffix: str, pages: list[int], counts: dict[str, int]) -> RewrittenFile:
        with path.open("rb") as content:
            new = uploads.store_upload(self.scope.member.project_id, content, "")
        stored = new.file.name or ""
        return RewrittenFile(stored=stored, sha256=new.sha256, size=new.size, suffix=suffix, pages=pages, counts=counts)


def counts_of(made: RewrittenFiles) -> Counter[str]:
    return sum((Counter(new["counts"]) for new in made.values() if new), Counter())


def replace_files(holders: QuerySet[Upload], made: RewrittenFiles, identifiers: IdentifierMatcher) -> set[int]:
    """Returns the uploads that still hold other patients' data."""
    kept = set()
    for upload in holders.exclude(file=""):
        if (new := made[upload.file.name or ""]) and (parts := _NAME.fullmatch(upload.name)):
            upload.name = f"{parts[1].removesuffix(REWRITTEN_SUFFIX)}{REWRITTEN_SUFFIX}{new['suffix'] or parts[2]}"
            upload.file, upload.sha256, upload.size = new["stored"], new["sha256"], new["size"]
            upload.mapping = identifiers.removed_from(upload.mapping)
            upload.save(update_fields=["name", "file", "sha256", "size", "mapping"])
            kept.add(upload.pk)
    # A stopped import must restart, since its row count no longer fits the file.
    stopped = list(holders.filter(pk__in=kept, is_opened=False).values_list("pk", flat=True))
    Job.objects.filter(kind=uploads.IMPORT_JOB, payload__upload__in=stopped).update(done=0)
    return kept
