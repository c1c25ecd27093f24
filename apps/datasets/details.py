"""The columns that come from a document or a patient, and not from a question."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from chartsift.apps.datasets.definitions import ATTRIBUTE, METADATA, SPLITS, Recipe
from chartsift.apps.datasets.deidentify import Plain, years_between
from chartsift.apps.search.language.comparing import slug

SEXES = ("female", "male", "other")


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    description: str
    is_free_text: bool = False
    question: str = ""
    part: str = ""
    """Of a question: "value", "status", "provenance" and so on."""
    lists: Sequence[str] = ()
    """What its lists have an entry for, from the outermost."""


Cell = Callable[[Plain], Any]


def detail_columns(recipe: Recipe) -> list[tuple[Column, Cell]]:
    id_type, kind = (pa.int64(), "id") if recipe.is_identified else (pa.string(), "pseudonym")
    found: list[tuple[Column, Cell]] = [
        (Column(f"{recipe.unit}_id", id_type, f"The {recipe.unit}'s {kind}"), lambda shown: shown.own_id())
    ]
    if recipe.is_by_patient:
        found.append((Column("documents", pa.int32(), "How many they have"), lambda shown: shown.row.documents))
    else:
        found.append((Column("patient_id", id_type, f"The patient's {kind}"), lambda shown: shown.patient_id()))
    found.append((Column("split", pa.string(), "train, validation or test"), lambda shown: SPLITS[shown.row.split]))
    return found + [_detail(recipe, name) for name in recipe.columns if name != "scans"]


def _detail(recipe: Recipe, name: str) -> tuple[Column, Cell]:
    if name.startswith((METADATA, ATTRIBUTE)):
        prefix, _, key = name.partition(".")
        is_metadata = name.startswith(METADATA)
        column = Column(f"{prefix}_{slug(key)}", pa.string(), f"“{key}”, as imported", is_free_text=True)
        return column, lambda shown: _imported(shown, key, shown.row.metadata if is_metadata else shown.row.attributes)
    when = "the patient's first document" if recipe.is_by_patient else "the document"
    columns: dict[str, tuple[Column, Cell]] = {
        "date": (Column("date", pa.date32(), f"The date of {when}"), lambda shown: shown.day(shown.row.day)),
        "age": (Column("patient_age", pa.int32(), f"In whole years, on the date of {when}"), _age),
        "sex": (
            Column("patient_sex", pa.string(), ", ".join(SEXES)),
            lambda shown: shown.row.sex if shown.row.sex in SEXES else None,
        ),
        "birth_date": (
            Column("patient_birth_date", pa.date32(), "The patient's birth date"),
            lambda shown: shown.day(shown.row.birth_date),
        ),
        "pages": (Column("pages", pa.int32(), "How many it has"), lambda shown: shown.row.page_count),
        "report_status": (
            Column("report_status", pa.string(), "Preliminary, final or corrected, if its sender said so"),
            lambda shown: shown.row.status or None,
        ),
        "text": (
            Column("text", pa.string(), "The text, with a form feed between pages", is_free_text=True),
            lambda shown: shown.text.text,
        ),
        "title": (
            Column("title", pa.string(), "The title or file name", is_free_text=True),
            lambda shown: shown.free_text(shown.row.title) if shown.row.title else None,
        ),
        "name": (Column("patient_name", pa.string(), "The patient's name"), lambda shown: shown.row.name or None),
        "record_number": (
            Column("record_number", pa.string(), "The patient's record number"),
            lambda shown: shown.row.record_number,
        ),
        "source_id": (
            Column("report_number", pa.string(), "The document's id where it came from"),
            lambda shown: shown.row.source_id or None,
        ),
    }
    return columns[name]


def _age(shown: Plain) -> float | None:
    born, day = shown.row.birth_date, shown.row.day
    return shown.age(years_between(born, day)) if born and day and born <= day else None


def _imported(shown: Plain, heading: str, cells: dict[str, Any]) -> str | None:
    return None if cells.get(heading) in (None, "") else shown.imported(heading, str(cells[heading]))
