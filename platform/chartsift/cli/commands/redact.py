"""Replace the identifiers in free text, as a de-identified dataset does.

TABLE has the columns id and text. With the optional columns name, mrn and birth_date, the patient's own details are
found more surely, and each row's name and mrn are removed from the other rows too. Each line has the redacted text,
and the spans that were replaced, in code points of the original.

Redaction misses things. Read the result before you share it.
"""

import argparse
import datetime as dt
import hashlib
import secrets
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chartsift.cli.output import print_rows, with_progress
from chartsift.cores import usable_cores
from chartsift.text.date_finder import past_date_in_order
from chartsift.text.dates import ORDERS

if TYPE_CHECKING:
    from chartsift.deid.surrogates import Surrogates

_LONGEST_SHIFT = 365  # days


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, metavar="TABLE")
    parser.add_argument(
        "--surrogates",
        action="store_true",
        help="write realistic stand-ins and shifted dates, which agree within one run for rows with the same mrn",
    )
    parser.add_argument("--date-order", choices=("day-first", "month-first"), help="how to shift a date such as 3/4/21")
    parser.add_argument("--model", metavar="NAME", help="a token-classification model to run beside the built-in one")


def run(options: argparse.Namespace) -> int:
    from chartsift.deid.known_identifiers import Known, ProjectIdentifiers
    from chartsift.deid.redactor import Redactor
    from chartsift.deid.replacements import replace
    from chartsift.parsers.tables.headers import header_key
    from chartsift.parsers.tables.reader import read_rows

    rows = read_rows(options.table, ("id", "text"))
    rows = [{header_key(column): value for column, value in row.items()} for row in rows]
    patients = [Known(_cells(row, "name"), _cells(row, "mrn"), _birth_dates(row)) for row in rows]
    project = ProjectIdentifiers(
        names={name for known in patients for name in known.names},
        numbers={number for known in patients for number in known.numbers},
    )
    redactor, key = Redactor(options.model), secrets.token_bytes(32)

    def line(row: Mapping[str, Any], known: Known) -> dict[str, Any]:
        text = "".join(_cells(row, "text"))
        patient = repr(known.numbers or known.names or row["id"])
        surrogates = _surrogates(key, patient, options.date_order) if options.surrogates else None
        redacted = replace(text, redactor.find(text, known, project).spans, surrogates)
        spans = [{"start": one.start, "end": one.end, "kind": one.kind} for one in redacted.replacements]
        return {"id": row["id"], "text": redacted.text, "spans": spans}

    # Most of the time goes to the encoder, which releases the GIL.
    pool = ThreadPoolExecutor(usable_cores())
    try:
        print_rows(with_progress(pool.map(line, rows, patients), "Redacting", len(rows)), ("id", "text"))
    finally:
        pool.shutdown(cancel_futures=True)
    return 0


def _cells(row: Mapping[str, Any], column: str) -> list[str]:
    value = row.get(column)
    return [str(one) for one in (value if isinstance(value, list) else [value]) if one not in (None, "")]


def _birth_dates(row: Mapping[str, Any]) -> list[dt.date]:
    """Every reading of the cell, since each may as well be removed."""
    dates = {past_date_in_order(cell, order) for cell in _cells(row, "birthdate") for order in ORDERS}
    if _cells(row, "birthdate") and not any(dates):
        print(f"Row {row['id']!r}: The birth date cannot be read, so it is not looked for.", file=sys.stderr)
    return sorted(filter(None, dates))


def _surrogates(key: bytes, patient: str, date_order: str | None) -> "Surrogates":
    from chartsift.deid.surrogates import Surrogates

    own_key = hashlib.blake2b(patient.encode(), key=key).digest()
    shift = -dt.timedelta(1 + int.from_bytes(own_key[:8]) % _LONGEST_SHIFT)
    earliest = dt.datetime.now(dt.UTC).date() - dt.timedelta(89 * 365)
    return Surrogates(own_key, shift, date_order == "day-first" if date_order else None, earliest)
