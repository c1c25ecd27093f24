"""Reads a dataset's rows back in order, a bounded batch at a time, with their patients and texts."""

import datetime as dt
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db import connection, transaction

from chartsift.apps.documents.text import JoinedText, PageText
from chartsift.apps.search.models import Dataset

ROWS_IN_A_BATCH = 5000
CHARACTERS_IN_A_BATCH = 4_000_000
ROWS_IN_A_FETCH = 50


class FrozenFact(NamedTuple):
    subject: int
    question: int
    page: int | None
    state: str
    status: str
    row: int
    option: int | None
    text: str
    code: str
    confidence: float | None
    is_uncertain: bool
    spans: list[dict[str, int]] | None
    model: str | None


class FrozenAnswer(NamedTuple):
    subject: int
    question: int
    page: int | None
    source: int
    role: str
    is_current: bool
    is_independent: bool
    took_suggestion: bool
    status: str
    values: list[dict[str, Any]]


@dataclass(slots=True)
class Row:
    """Nothing here is disguised yet."""

    key: int
    document_id: int | None
    patient_id: int | None
    split: int
    day: dt.date | None
    documents: int
    facts: list[FrozenFact]
    answers: list[FrozenAnswer]
    text: JoinedText
    page_count: int | None
    title: str | None
    source_id: str | None
    metadata: dict[str, Any]
    attributes: dict[str, Any]
    name: str | None
    record_number: str | None
    sex: str | None
    birth_date: dt.date | None
    last_day: dt.date | None
    """Of the patient's latest document, whether or not the dataset holds it."""


_PAGES = """
    SELECT array_agg(page.id ORDER BY number), array_agg(number ORDER BY number),
        array_agg(reading.id ORDER BY number), array_agg(length(text) ORDER BY number),
        string_agg(text, '' ORDER BY number)
    FROM documents_page page JOIN documents_reading reading ON reading.id = page.reading_id
    WHERE page.document_id = chosen.document_id
"""
_LAST_DAY = """
    CASE WHEN birth_date < current_date - interval '89 years' THEN (
        SELECT max(coalesce(clinical_date, received_at::date)) FROM documents_document WHERE patient_id = patient.id
    ) END
"""


@transaction.atomic
def rows_after(dataset: Dataset, key: int, most: int = ROWS_IN_A_BATCH, *, with_text: bool) -> list[Row]:
    pages = _PAGES if with_text else "SELECT NULL, NULL, NULL, NULL, ''"
    rows: list[Row] = []
    characters = 0
    with connection.chunked_cursor() as cursor:
        # OFFSET 0 keeps each join a look-up, so that the rows come in order and the rest of them cost nothing.
        cursor.execute(
            f"""
            SELECT key, document_id, patient_id, split, day, documents, facts, answers, metadata, attributes, pages.*,
                page_count, title, source_id, name, record_number, sex, birth_date, {_LAST_DAY}
            FROM (SELECT * FROM search_datasetrow WHERE dataset_id = %s AND key > %s ORDER BY key LIMIT %s) chosen
            LEFT JOIN LATERAL (
                SELECT page_count, title, source_id, metadata FROM documents_document WHERE id = document_id OFFSET 0
            ) document ON true
            LEFT JOIN LATERAL (SELECT * FROM documents_patient WHERE id = patient_id OFFSET 0) patient ON true
            CROSS JOIN LATERAL ({pages}) pages
            ORDER BY key
            """,
            [dataset.pk, key, most],
        )
        while characters < CHARACTERS_IN_A_BATCH and (fetched := cursor.fetchmany(ROWS_IN_A_FETCH)):
            for stored in fetched:
                rows.append(_row(stored))
                characters += sum(len(part) for part in (*stored[6:10], stored[14]) if part)
    return rows


def all_rows(dataset: Dataset, *, with_text: bool) -> Iterator[list[Row]]:
    key = -1
    while rows := rows_after(dataset, key, with_text=with_text):
        yield rows
        key = rows[-1].key


def _row(stored: tuple[Any, ...]) -> Row:
    facts, answers, metadata, attributes = (json.loads(part) if part and part != "{}" else {} for part in stored[6:10])
    *pages, lengths, text = stored[10:15]
    read, start = [], 0
    for page_id, number, reading_id, length in zip(*pages, lengths, strict=True) if lengths else ():
        read.append(PageText(page_id, number, reading_id, text[start : start + length]))
        start += length
    said = list(map(FrozenFact._make, facts)), list(map(FrozenAnswer._make, answers))
    return Row(*stored[:6], *said, JoinedText(read), *stored[15:18], metadata, attributes, *stored[18:])  # type: ignore[call-arg]
