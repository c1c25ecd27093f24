"""A person's name from a table's cells, with the family and given names apart where the table has them so."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from chartsift.parsers.tables.headers import KEYS_BY_ROLE, column_key

_SUFFIX = re.compile(r"(?i)(jr|sr|ii|iii|iv|m\.?d|ph\.?d|rn|esq)\.?")


class Name(NamedTuple):
    full: str = ""
    family: str = ""
    given: str = ""


def name_of_parts(given: str, middle: str, family: str, suffix: str = "") -> Name:
    return Name(_tidy(f"{given} {middle} {family} {suffix}"), _tidy(family), _tidy(given))


def name_of_columns(cells: dict[str, str], columns: Sequence[str]) -> Name:
    """In the order of `columns`. Their headers may say which part each holds."""
    full = _tidy(" ".join([cells.get(column, "") for column in columns]))
    if len(columns) < 2:
        return Name(full)
    family, given = (_column_for(role, tuple(columns)) for role in ("family_name", "given_name"))
    return Name(full, _tidy(cells.get(family, "")), _tidy(cells.get(given, "")))


@lru_cache(maxsize=4096)
def split_name(written: str) -> Name:
    """Takes “Family, Given” and HL7's “Family^Given^Middle” apart. “John Smith, Jr.” stays as it is."""
    if "^" in written:
        family, given, middle, suffix, *_ = [*written.split("^"), "", ""]
        return name_of_parts(given, middle, family, suffix)
    if "," not in written:
        return Name(written)
    family, *rest = (part.strip() for part in written.split(","))
    givens = [part for part in rest if part and not _SUFFIX.fullmatch(part)]
    if not family or len(givens) != 1:
        return Name(written)
    return name_of_parts(givens[0], "", family, " ".join(filter(_SUFFIX.fullmatch, rest)))


@lru_cache(maxsize=64)
def _column_for(role: str, columns: tuple[str, ...]) -> str:
    return next((column for column in columns if column_key(column) in KEYS_BY_ROLE[role]), "")


def _tidy(text: str) -> str:
    return " ".join(text.split())
