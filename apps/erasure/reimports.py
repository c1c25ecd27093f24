"""Keeps a feed's resend from restoring an erased patient, and detects one who is on file again."""

import datetime as dt
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

from django.db.models import F, Func, QuerySet, TextField, Value
from django.db.models.functions import MD5, Concat

from chartsift.accounts.models import Project
from chartsift.apps.documents.importing.incoming_documents import content_hash
from chartsift.apps.documents.models import Document, Patient, SourceVersion
from chartsift.apps.erasure.models import Erasure
from chartsift.apps.erasure.uploads import fingerprint
from chartsift.parsers.hashes import document_identity
from chartsift.parsers.record import ANY_SERVER, Record

CACHED_PATIENTS = 100_000


def _secret(project: Project) -> str:
    return project.keyed_hash("erased patient", "").hex()


def _hashed(project: Project) -> QuerySet[Any]:
    keyed = Concat(Value(_secret(project)), "record_number", output_field=TextField())
    return Patient.objects.filter(project=project).annotate(hashed=MD5(keyed))


def hashes_of(project: Project, keys: Iterable[str]) -> list[str]:
    """As `_hashed` computes them in the database."""
    return sorted({hashlib.md5((_secret(project) + key).encode(), usedforsecurity=False).hexdigest() for key in keys})


def report_digests(documents: QuerySet[Document]) -> Iterator[str]:
    """What the import would have recognised their resends by."""
    yield from filter(None, SourceVersion.objects.filter(document__in=documents).values_list("data__digest", flat=True))
    yield from (identity.hex for identity in documents.filter(source_id="").values_list("identity", flat=True))


def erasure_check(project: Project) -> Callable[[Record], bool] | None:
    """A report is known by its digest. Any other record counts if its patient was `updated` before the erasure."""
    erasures = Erasure.objects.filter(project=project).exclude(removed_at=None).only("number_hashes", "removed_at")

    @lru_cache(CACHED_PATIENTS)
    def erasures_of(keys: tuple[str, ...], server_ids: tuple[str, ...]) -> list[Erasure]:
        # Without its server's address, an id may be another server's too.
        own_ids = [key for key in server_ids if not key.endswith(f"@{ANY_SERVER}")]
        hashes = hashes_of(project, [*(key for key in keys if key not in server_ids), *own_ids])
        found = list(erasures.filter(number_hashes__overlap=hashes))
        # A bulk export's later files name the patient only by the server's id.
        for one, hashed in product(found, hashes_of(project, own_ids)):
            if hashed not in one.number_hashes:
                added = Func(F("number_hashes"), Value(hashed), function="array_append")
                erasures.filter(pk=one.pk).update(number_hashes=added)
        return found

    def was_erased(record: Record) -> bool:
        if not (stated := record.patient) or not (found := erasures_of(tuple(stated.keys), stated.server_ids)):
            return False
        if not record.version:
            last = max(f"{one.removed_at.astimezone(dt.UTC):%Y%m%d%H%M%S}" for one in found if one.removed_at)
            return stated.updated < last[: len(stated.updated)]
        content, day = content_hash(record), record.clinical_date
        digests = [record.version.digest, *(document_identity(key, "", content, day).hex for key in stated.keys)]
        wanted = [fingerprint(project, digest) for digest in digests]
        return erasures.filter(pk__in=[one.pk for one in found], file_hashes__overlap=wanted).exists()

    return was_erased if erasures.exists() else None


def on_file_again(project: Project, erasures: Sequence[Erasure]) -> dict[int, list[int]]:
    """For each erasure's id, the patients who have one of its record numbers."""
    wanted = {hashed for erasure in erasures for hashed in erasure.number_hashes}
    back = dict(_hashed(project).filter(hashed__in=wanted).values_list("hashed", "pk"))
    return {erasure.pk: [back[one] for one in erasure.number_hashes if one in back] for erasure in erasures}
