"""Terms from published ontologies: OBO 1.2 or 1.4, OncoTree's JSON, LOINC's table and RxNorm's names."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from chartsift.errors import UserError
from chartsift.text.term_matcher import VocabularyEntry

_ESCAPES = {"n": " ", "t": " ", "W": " "}
# A value ends at a comment or at trailing {modifiers}, unless the mark is escaped.
_VALUE = re.compile(r"(?:\\.|[^\\!{]|\{(?!\w+=))*+")
_SYNONYM = re.compile(r'"((?:\\.|[^"\\])*+)"\s*(\w*)')


def loinc_terms(lines: Iterable[str]) -> Iterator[VocabularyEntry]:
    """The laboratory terms of Loinc.csv or LoincTableCore.csv, without the deprecated ones."""
    rows = csv.DictReader(lines, restval="")
    try:
        if "LONG_COMMON_NAME" not in (rows.fieldnames or ()):
            raise UserError("It has no column LONG_COMMON_NAME. Load LOINC's Loinc.csv.")
        for row in rows:
            if row.get("CLASSTYPE", "1") == "1" and row.get("STATUS") != "DEPRECATED":
                synonyms = row.get("SHORTNAME", ""), row.get("DisplayName", "")
                yield VocabularyEntry(row["LOINC_NUM"], row["LONG_COMMON_NAME"], synonyms)
    except csv.Error as error:
        raise UserError(f"Line {rows.line_num}: It is not valid CSV.") from error


def rxnorm_terms(lines: Iterable[str]) -> Iterator[VocabularyEntry]:
    """RxNorm's own current ingredients and brands, from RXNCONSO.RRF. Products are left out: a dose is no name."""
    for number, line in enumerate(lines, 1):
        cells = line.split("|")
        if len(cells) < 18 and line.strip():
            raise UserError(f"Line {number}: It has too few columns. Load RxNorm's RXNCONSO.RRF.")
        if cells[11:12] == ["RXNORM"] and cells[12] in ("IN", "PIN", "MIN", "BN") and cells[16] in ("N", ""):
            yield VocabularyEntry(cells[0], cells[14])


def obo_terms(lines: Iterable[str]) -> Iterator[VocabularyEntry]:
    """Leaves out obsolete terms, and broad, narrow and related synonyms, which name something else."""
    for line_number, tags in _stanzas(lines):
        if "true" in map(_value, tags["is_obsolete"]):
            continue
        if not tags["id"]:
            raise UserError(f"Line {line_number}: The term has no id.")
        if tags["name"]:
            quoted = filter(None, map(_SYNONYM.match, tags["synonym"] + tags["exact_synonym"]))
            synonyms = tuple(_unescape(found[1]) for found in quoted if found[2] in ("EXACT", ""))
            parents = tuple(map(_value, tags["is_a"]))
            yield VocabularyEntry(_value(tags["id"][0]), _value(tags["name"][0]), synonyms, parents)


def _stanzas(lines: Iterable[str]) -> Iterator[tuple[int, defaultdict[str, list[str]]]]:
    start, tags = 0, defaultdict[str, list[str]](list)
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.startswith("["):
            if start:
                yield start, tags
            start, tags = number if line.lower().startswith("[term]") else 0, defaultdict(list)
        elif start:
            tag, _, value = line.partition(":")
            tags[tag.strip().lower()].append(value.strip())
    if start:
        yield start, tags


def _value(written: str) -> str:
    found = _VALUE.match(written)
    return _unescape(found[0] if found else "").strip()


def _unescape(written: str) -> str:
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), written)


def oncotree_terms(text: str) -> Iterator[VocabularyEntry]:
    """Reads both the tree and the flat list that OncoTree publishes."""
    try:
        whole = json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(f"Line {error.lineno}: The JSON is damaged or cut short.") from error
    except (RecursionError, ValueError) as error:
        raise UserError("The JSON is nested too deeply, or holds a number that is too long.") from error
    waiting: list[tuple[object, object]] = [(node, None) for node in _nodes(whole)]
    while waiting:
        node, above = waiting.pop()
        if not isinstance(node, dict) or not all(isinstance(node.get(key), str) for key in ("code", "name")):
            raise UserError("This JSON is not OncoTree's: each entry needs a “code” and a “name”.")
        parent = node.get("parent") or above
        yield VocabularyEntry(node["code"], node["name"], parents=(parent,) if isinstance(parent, str) else ())
        waiting += [(child, node["code"]) for child in _nodes(node.get("children") or [])]


def _nodes(holder: object) -> list[object]:
    """Last first, for a stack."""
    if isinstance(holder, dict) and "code" not in holder:
        return list(holder.values())[::-1]
    return holder[::-1] if isinstance(holder, list) else [holder]
