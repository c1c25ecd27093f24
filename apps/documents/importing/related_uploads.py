"""Files that were sent together: the scans that a table describes, and the other files of a FHIR export."""

from collections import defaultdict
from datetime import timedelta

from django.db.models import Count, Max, Min, Q, QuerySet
from django.utils import timezone

from chartsift.apps.documents import stored_files
from chartsift.apps.documents.importing import incoming_documents
from chartsift.apps.documents.importing.uploads import clean_name
from chartsift.apps.documents.models import Document, Upload
from chartsift.errors import UserError
from chartsift.parsers.hashes import document_identity
from chartsift.parsers.record import Record

BATCH_TIMEOUT = timedelta(minutes=10)
MOST_FHIR_FILES = 500
MOST_EARLIER_FILES = 100_000


def _others(upload: Upload) -> QuerySet[Upload]:
    return Upload.objects.filter(batch=upload.batch).exclude(pk=upload.pk)


def is_incomplete(upload: Upload) -> bool:
    """Whether files of its batch are yet to be received or unzipped. A missing file times out."""
    sent = Upload.objects.filter(batch=upload.batch, archive=None)
    packed = Q(is_opened=False, state__in=[Upload.State.WAITING, Upload.State.READING], kind__in=["", "zip"])
    found = sent.aggregate(
        count=Count("pk"), size=Min("batch_size", default=0), last=Max("created_at"), packed=Count("pk", filter=packed)
    )
    is_short = found["count"] < found["size"] and timezone.now() - found["last"] < BATCH_TIMEOUT
    return is_short or bool(found["packed"])


def other_fhir_files(upload: Upload) -> list[str]:
    """A bulk export has a file for each type of resource."""
    companions = _others(upload).filter(name__iregex=r"\.ndjson(\.gz)?$").exclude(file="").order_by("pk")
    return list(companions.values_list("file", flat=True)[:MOST_FHIR_FILES])


class ScanLookup:
    """Finds the scans that a table names: in its batch or, if that has none, in its sender's earlier uploads."""

    def __init__(self, table: Upload) -> None:
        self.folder = table.name.casefold().rpartition("/")[0]
        scans = Upload.objects.filter(kind__in=["", "document"]).order_by("-pk")
        sent = scans.filter(batch=table.batch)
        self.came_alone = not sent.exists()
        if self.came_alone:
            sent = scans.filter(project=table.project_id, uploaded_by=table.uploaded_by_id)[:MOST_EARLIER_FILES]
        self.by_name: dict[str, list[tuple[str, str, int]]] = defaultdict(list)
        for pk, name, sha256 in sent.values_list("pk", "name", "sha256").iterator():
            path = name.casefold()
            for spelling in {path, path.rpartition(".")[0] or path}:
                for ending in _endings(spelling):
                    self.by_name[ending].append((spelling, sha256, pk))

    def described_by(self, record: Record) -> incoming_documents.IncomingDocument:
        scan = self._named(record.file)
        with stored_files.local_path(scan.file.name) as path:
            incoming = incoming_documents.from_upload(record, scan, path)
        if self.came_alone:
            # Scanners reuse file names, so this may be a file from an earlier day.
            plain = document_identity("", "", incoming.content_hash, None)
            filed = Document.objects.filter(project=scan.project_id, plain_identity=plain, patient__isnull=False)
            owners = filed.filter(upload__uploaded_by=scan.uploaded_by_id).values_list("patient__record_number")
            if owners and (record.patient.key if record.patient else "",) not in owners:
                raise UserError(f"An earlier “{record.file[:200]}” is another patient's. Send this one with the table.")
        return incoming

    def _named(self, written: str) -> Upload:
        """Ignores case and the suffix. The table may give more or fewer of the path's folders."""
        path = clean_name(written).casefold()
        beside = f"{self.folder}/{path}".lstrip("/")
        found = [one for one in self.by_name.get(beside, ()) if one[0] == beside] or self.by_name.get(path)
        for ending in () if found else _endings(path):
            # The upload's known folders must match the table's, or it is another file with the same name.
            inside = (ending, f"{self.folder}/{ending}")
            if found := [one for one in self.by_name.get(ending, ()) if one[0] in inside]:
                break
        if not found:
            raise UserError(f"The file “{written[:200]}” was not sent. Upload it together with the table.")
        if len({sha256 for _, sha256, _ in found}) > 1:
            raise UserError(f"Several different files are called “{written[:200]}”. Give the folder in the table too.")
        return Upload.objects.get(pk=found[0][2])


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
