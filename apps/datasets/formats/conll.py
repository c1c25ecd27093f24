"""CoNLL: a token to a line, then a BIO tag for each question. A blank line ends a sentence."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from chartsift.apps.datasets.formats import ExportTable
from chartsift.apps.datasets.record_columns import INEXACT_PARTS, inexact_values

_TOKEN = re.compile(r"\d+(?:[.,]\d+)+|\w+|\S")
UNKNOWN = "_"


def write(path: Path, source: ExportTable) -> None:
    questions: dict[str, dict[str, str]] = {}
    for column in source.columns:
        if column["question"]:
            questions.setdefault(column["question"], {})[column["part"]] = column["name"]
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for batch in source.batches:
            for row in batch.to_pylist():
                file.write(f"-DOCSTART-\t{row['document_id']}\t{row['split']}\n\n")
                file.writelines(_lines(row, questions))


def _lines(row: dict[str, Any], questions: dict[str, dict[str, str]]) -> Iterator[str]:
    """`questions` has the name of each question's column for each part."""
    text, spans = row["text"], row.get("spans", [])
    # Tokens end where spans do, so that every span is whole tokens.
    cuts = sorted({0, len(text), *(span[end] for span in spans for end in ("start", "end"))})
    tokens = [token for start, end in pairwise(cuts) for token in _TOKEN.finditer(text, start, end)]
    starts = [token.start() for token in tokens]
    columns = []
    for key, names in questions.items():
        inexact = inexact_values(*(row[names[part]] if part in names else None for part in INEXACT_PARTS))
        columns.append(_tags(key, [row[names["value"]], inexact], row[names["status"]], spans, starts))
    for place, token in enumerate(tokens):
        yield "\t".join([token[0], *(tags[place] for tags in columns)]) + "\n"
        if place + 1 == len(tokens):
            yield "\n"
        elif not any(tags[place + 1].startswith("I-") for tags in columns):
            gap = text[token.end() : starts[place + 1]]
            if "\n" in gap or (gap and token[0] in ".?!"):
                yield "\n"


def _distinct(cell: Any) -> set[Any]:
    return set().union(*map(_distinct, cell)) if isinstance(cell, list) else {cell} - {None}


def _tags(key: str, cell: Any, status: str | list[str], spans: list[dict[str, Any]], starts: list[int]) -> list[str]:
    """Where nobody has answered, or a value has no span, an O would wrongly say that nothing is there."""
    own = [span for span in spans if span["question"] == key]
    statuses = {status} if isinstance(status, str) else set(status)
    is_known = not statuses & {"unanswered", "disputed"} and (own or not statuses & {"given", "withheld"})
    are_all_placed = len(_distinct(cell)) <= len({span["value"] for span in own})
    tags = ["O" if is_known and are_all_placed else UNKNOWN] * len(starts)
    # Of two spans that overlap, the longer is tagged.
    for span in sorted(own, key=lambda span: span["start"] - span["end"]):
        first, end = bisect_left(starts, span["start"]), bisect_left(starts, span["end"])
        if first < end and all(tag in ("O", UNKNOWN) for tag in tags[first:end]):
            tags[first:end] = [f"B-{key}", *[f"I-{key}"] * (end - first - 1)]
    return tags
