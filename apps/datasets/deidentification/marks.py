"""Marks in released text: where identifiers were replaced, and where the redactor may have missed one.

A row's marks are stored by a digest of each text, so they fit any cell, however deeply its lists are nested.
"""

import hashlib
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from chartsift.apps.datasets import exports
from chartsift.apps.datasets.models import Dataset

SUSPECT = "suspect"
LABEL = re.compile(r"\[[A-Z][A-Z0-9_ +-]*\]")


class Mark(NamedTuple):
    start: int
    end: int
    kind: str
    """The kind of identifier that was replaced, or `SUSPECT`."""
    score: float
    """For a suspect, how likely it is to be an identifier."""
    checksums: Sequence[int] = ()
    """For a name or a place, of each word that was replaced. They show where the same word was left."""


RowMarks = dict[str, Sequence[Mark]]


@dataclass(frozen=True)
class MarkedText:
    column: str
    text: str
    marks: list[Mark]

    @property
    def parts(self) -> list[tuple[str, str]]:
        """The text in pieces, each with its mark's kind or an empty string."""
        parts, at = [], 0
        for mark in sorted(self.marks):
            if mark.start >= at:
                parts += [(self.text[at : mark.start], ""), (self.text[mark.start : mark.end], mark.kind)]
                at = mark.end
        return [*parts, (self.text[at:], "")]


@dataclass(frozen=True)
class MarkedRow:
    cells: dict[str, Any]
    """The row's id, then its free-text columns."""
    texts: list[MarkedText]

    @property
    def id(self) -> str:
        return str(next(iter(self.cells.values())))


def text_digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def word_checksum(folded: str) -> int:
    return zlib.crc32(folded.encode())


def text_columns(dataset: Dataset) -> list[str]:
    """The id and the free-text columns, with `answers` if a rater may have typed something that is in no fact."""
    columns = dataset.sheet["columns"]
    free = [column["name"] for column in columns if column["is_free_text"]]
    answers = ["answers"] if dataset.definition.with_answers and text_questions(dataset) else []
    return [columns[0]["name"], *free, *answers]


def text_questions(dataset: Dataset) -> set[str]:
    return {column["question"] for column in dataset.sheet["columns"] if column["is_free_text"]} - {""}


def mark_row(row: dict[str, Any], questions: set[str], marks: RowMarks) -> MarkedRow:
    """`row` has the `text_columns`, and `questions` are the `text_questions`."""
    if any(isinstance(entry, dict) for entry in row.get("answers") or ()):  # A question may be called "answers" too.
        typed = [answer["value"] for answer in row["answers"] if answer["question"] in questions and answer["value"]]
        row = {**row, "answers": typed}
    _, *cells = row.items()
    texts = [
        MarkedText(column, text, [Mark(*mark) for mark in marks.get(text_digest(text), ())])
        for column, cell in cells
        for text in dict.fromkeys(_strings(cell))
    ]
    return MarkedRow(row, texts)


def read_marked_rows(
    dataset: Dataset, positions: Sequence[int], marks: dict[int, RowMarks] | None = None
) -> list[MarkedRow]:
    """The rows at these positions of the table, in this order. Without `marks`, it uses the stored ones."""
    if marks is None:
        marks = dict(dataset.redacted_rows.filter(position__in=positions).values_list("position", "marks"))
    rows, questions = exports.read_rows_at(dataset, positions, text_columns(dataset)), text_questions(dataset)
    return [mark_row(row, questions, marks.get(at, {})) for at, row in zip(positions, rows, strict=True)]


def _strings(cell: Any) -> Iterator[str]:
    if isinstance(cell, list):
        for inner in cell:
            yield from _strings(inner)
    elif cell:
        yield cell
