"""The columns that come from a document or a patient, and not from a question."""

import datetime as dt
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa

from chartsift.apps.datasets import headings
from chartsift.apps.datasets.definitions import ATTRIBUTE, METADATA, SPLITS, DatasetDefinition
from chartsift.apps.datasets.deidentification.rows import IdentifiedRow, years_between
from chartsift.apps.datasets.imported_columns import DATE, NUMBER, YEAR, parse_cell
from chartsift.apps.search.query.comparisons import slug
from chartsift.text.quantities import INFINITY, Quantity

SEXES = ("female", "male", "other")
INEXACT_PARTS = ("comparator", "low", "high")


@dataclass(frozen=True)
class DatasetColumn:
    name: str
    type: pa.DataType
    description: str
    is_free_text: bool = False
    question: str = ""
    part: str = ""
    """For a question's column: "value", "status", "provenance" and so on."""
    lists: Sequence[str] = ()
    """What each level of a nested list has an entry for, outermost first."""


CellGetter = Callable[[IdentifiedRow], Any]


def inexact_values(comparator: Any, low: Any, high: Any) -> Any:
    """Joins the cells of `INEXACT_PARTS` into a `Quantity`, or into lists of them."""
    if isinstance(comparator, list):
        return list(map(inexact_values, comparator, low, high))
    if comparator is None:
        return None
    ends = (open_end if end is None else Decimal(str(end)) for end, open_end in ((low, -INFINITY), (high, INFINITY)))
    return Quantity(next(ends), next(ends), comparator in ("<", ">"))


def date_type(definition: DatasetDefinition) -> pa.DataType:
    return pa.int32() if definition.safe_harbor else pa.date32()


def record_columns(definition: DatasetDefinition) -> list[tuple[DatasetColumn, CellGetter]]:
    id_type, kind = (pa.int64(), "id") if definition.is_identified else (pa.string(), "pseudonym")
    found: list[tuple[DatasetColumn, CellGetter]] = [
        (DatasetColumn(f"{definition.unit}_id", id_type, f"The {definition.unit}'s {kind}"), lambda view: view.own_id())
    ]
    if definition.is_by_patient:
        found.append((DatasetColumn("documents", pa.int32(), "Number of documents"), lambda view: view.row.documents))
    else:
        found.append((DatasetColumn("patient_id", id_type, f"The patient's {kind}"), lambda view: view.patient_id()))
    found.append(
        (DatasetColumn("split", pa.string(), "train, validation or test"), lambda view: SPLITS[view.row.split])
    )
    if definition.with_days and not definition.is_by_patient:
        column = DatasetColumn("days_from_index", pa.int32(), "Days from the patient's index date to the document")
        found.append((column, lambda view: view.days_from_index(view.row.day)))
    return found + [_record_column(definition, name) for name in definition.columns if name != "scans"]


def _record_column(definition: DatasetDefinition, name: str) -> tuple[DatasetColumn, CellGetter]:
    if name.startswith((METADATA, ATTRIBUTE)):
        prefix, _, key = name.partition(".")
        is_metadata, type = name.startswith(METADATA), definition.column_types.get(name, "")
        arrow_type = {NUMBER: pa.float64(), DATE: pa.date32()}.get(type, pa.string())
        column = DatasetColumn(f"{prefix}_{slug(key)}", arrow_type, f"“{key}”, as imported", arrow_type == pa.string())
        return column, partial(_imported, key, is_metadata, type)
    when = "the patient's first document" if definition.is_by_patient else "the document"
    date = "year" if definition.safe_harbor else "date"
    dated = DatasetColumn("date", date_type(definition), f"The {date} of {when}")
    aged = f"Age in whole years, on the date of {when}"
    if definition.is_by_patient and definition.has_index:
        dated, aged = DatasetColumn("index_date", dated.type, f"Index {date}"), "Age in whole years, on the index date"
    columns: dict[str, tuple[DatasetColumn, CellGetter]] = {
        "date": (dated, lambda view: view.date(view.row.day)),
        "age": (DatasetColumn("patient_age", pa.int32(), aged), _age),
        "sex": (
            DatasetColumn("patient_sex", pa.string(), f"Sex: {', '.join(SEXES)}"),
            lambda view: view.row.sex if view.row.sex in SEXES else None,
        ),
        "birth_date": (
            DatasetColumn("patient_birth_date", date_type(definition), f"The patient's {date} of birth"),
            lambda view: view.date(view.row.birth_date),
        ),
        "pages": (DatasetColumn("pages", pa.int32(), "Number of pages"), lambda view: view.row.page_count),
        "report_status": (
            DatasetColumn("report_status", pa.string(), "Preliminary, final or corrected, if its sender said so"),
            lambda view: view.row.status or None,
        ),
        "text": (
            DatasetColumn("text", pa.string(), "The text, with a form feed between pages", is_free_text=True),
            lambda view: view.text.text,
        ),
        "title": (
            DatasetColumn("title", pa.string(), "The title or file name", is_free_text=True),
            lambda view: view.free_text(view.row.title) if view.row.title else None,
        ),
        "name": (DatasetColumn("patient_name", pa.string(), "The patient's name"), lambda view: view.row.name or None),
        "record_number": (
            DatasetColumn("record_number", pa.string(), "The patient's record number"),
            lambda view: view.row.record_number,
        ),
        "source_id": (
            DatasetColumn("report_number", pa.string(), "The document's id where it came from"),
            lambda view: view.row.source_id or None,
        ),
    }
    return columns[name]


def _age(view: IdentifiedRow) -> float | None:
    born, day = view.row.birth_date, view.row.day
    return view.age(years_between(born, day)) if born and day and born <= day else None


def _imported(heading: str, is_metadata: bool, type: str, view: IdentifiedRow) -> Any:
    row, words = view.row, headings.heading_words(heading)
    if (cell := (row.metadata if is_metadata else row.attributes).get(heading)) in (None, ""):
        return None
    normalised = json.loads((type and (row.normalised_metadata if is_metadata else row.normalised_attributes)) or "{}")
    value = parse_cell(normalised.get(heading, cell))
    if type not in (NUMBER, DATE):
        is_number = bool(type) and isinstance(value, float) and not YEAR.fullmatch(str(cell))
        return view.cell(heading, str(cell), is_number=is_number)
    if type == DATE:
        return view.date(value) if isinstance(value, dt.date) else None
    if not isinstance(value, float):
        return None
    return view.age(value, headings.units_per_year(str(cell), heading)) if headings.AGE.search(words) else value
