"""Exports for managers only: the key to a dataset's pseudonyms, and a spreadsheet of a search."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import lru_cache
from itertools import islice
from typing import Any

from django.db import transaction
from django.db.models import OuterRef, Subquery
from django.http import FileResponse, StreamingHttpResponse

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Level
from chartsift.apps.datasets import exports, storage, versions
from chartsift.apps.datasets.definitions import DatasetDefinition
from chartsift.apps.datasets.deidentification import pseudonyms
from chartsift.apps.datasets.exposure import record_exposure
from chartsift.apps.datasets.formats import FORMATS, ExportTable
from chartsift.apps.datasets.models import Dataset
from chartsift.apps.datasets.selection import select_rows
from chartsift.apps.datasets.snapshot import BATCH_ROWS
from chartsift.apps.datasets.validation import validate_definition
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.search.engine import Search, time_limit
from chartsift.apps.search.exposure import record_search_exposure
from chartsift.errors import UserError
from chartsift.web.downloads import attachment_headers

SPREADSHEET_FORMATS = ("xlsx", "csv")
SPREADSHEET_ROWS = 20_000
KEY_COLUMNS = ("patient_id", "record_number", "document_id", "report_number", "chartsift_id")
_OF_PATIENT = ("record_number", "name", "birth_date", "sex")


class TooManyRowsError(UserError):
    """The search finds more rows than a spreadsheet may have. A dataset is built by a job, and has no limit."""


def pseudonym_key(member: Member, dataset_id: int) -> StreamingHttpResponse:
    import pyarrow as pa

    from chartsift.apps.datasets.formats import delimited

    member.require(Right.MANAGE)
    dataset = versions.get_frozen(member, dataset_id)
    if dataset.definition.is_identified:
        raise UserError("This dataset is identified, so it has no pseudonyms.")
    audit.record(member, "dataset.key_downloaded", dataset)
    project, purpose = dataset.project, dataset.definition.pseudonym_purpose("patient")

    @lru_cache(maxsize=100_000)
    def pseudonym_of(patient_id: int | None) -> str | None:
        return pseudonyms.pseudonym(project, purpose, patient_id) if patient_id else None

    numbers = Subquery(Patient.objects.filter(pk=OuterRef("patient_id")).values("record_number"))
    reports = Subquery(Document.objects.filter(pk=OuterRef("document_id")).values("source_id"))
    rows = dataset.rows.order_by("key").values_list("key", "patient_id", "document_id", numbers, reports)
    entries = (
        (
            pseudonym_of(patient_id),
            number,
            pseudonyms.format_pseudonym("document", key),
            report or None,
            str(document_id),
        )
        for key, patient_id, document_id, number, report in rows.iterator(BATCH_ROWS)
    )
    names = KEY_COLUMNS[:2] if dataset.definition.is_by_patient else KEY_COLUMNS
    schema = pa.schema((name, pa.string()) for name in names)
    batches = (
        pa.record_batch([*zip(*some, strict=True)][: len(names)], schema=schema)
        for some in iter(lambda: list(islice(entries, BATCH_ROWS)), [])
    )
    headers = attachment_headers(f"key-to-dataset-{dataset.pk}.csv", "text/csv")
    return StreamingHttpResponse(delimited.chunks(batches), headers=headers)


def spreadsheet_definition(member: Member, names: Sequence[str], unit: str) -> DatasetDefinition:
    """`names` are questions' keys, or other columns. With none, it takes every question that fits."""
    member.require(Right.MANAGE)
    form, is_by_patient = form_of(member.project_id), unit == Level.PATIENT
    questions = [name for name in names if form.question(name)]
    usual = _OF_PATIENT if is_by_patient else ("title", "source_id", "date", *_OF_PATIENT)
    definition = DatasetDefinition(
        unit=unit,
        questions=questions if names else [q.key for q in form.live(Level.PATIENT if is_by_patient else None)],
        columns=[*usual, *(name for name in names if name not in questions)],
        provenance="suggested",
        is_identified=True,
    )
    return validate_definition(member.project_id, form, definition)


def spreadsheet(member: Member, query: str, definition: DatasetDefinition, format: str) -> FileResponse:
    """Every row that the search lists, with a model's values marked. Only the ids of its rows are kept."""
    member.require(Right.MANAGE)
    search = Search(member, query)
    with time_limit():  # A separate transaction, because refusing an empty table also reveals values.
        record_search_exposure(search, search.tree, of_patients=definition.is_by_patient)
    return _write_spreadsheet(member, search, definition, format)


@transaction.atomic
def _write_spreadsheet(member: Member, search: Search, definition: DatasetDefinition, format: str) -> FileResponse:
    from chartsift.apps.datasets.table import TableBuilder

    with time_limit():
        found = search.patients() if definition.is_by_patient else search.documents()
        if found[SPREADSHEET_ROWS:].exists():
            raise TooManyRowsError(
                f"A spreadsheet has at most {SPREADSHEET_ROWS:,} rows. For more, freeze an identified dataset."
            )
    dataset = Dataset.objects.create(
        project=member.project,
        name="Spreadsheet",
        choices=asdict(definition),
        state=Dataset.State.SPREADSHEET,
        sheet={"search_uses_facts": search.uses_facts},
        created_by=member.user,
    )
    selection = select_rows(dataset, search)
    dataset.sheet["inexact"] = selection.inexact
    count, table = selection.rows, TableBuilder(dataset, Counter())

    def batches() -> Iterator[Any]:
        for batch, _ in table.batches():
            yield batch.drop_columns("split")

    with storage.scratch_file() as path:
        exports.writer_of(format)(
            path, ExportTable([vars(c) for c in table.columns if c.name != "split"], count, batches())
        )
        written = path.open("rb")
    record_exposure(member, dataset)
    dataset.rows.update(facts=None)
    audit.record(member, "search.exported", dataset, rows=count, format=format)
    return FileResponse(
        written, as_attachment=True, filename=f"search.{format}", content_type=FORMATS[format].media_type
    )
