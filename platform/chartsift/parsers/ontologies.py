"""Terms from published ontologies: OBO 1.2 or 1.4, and OncoTree's JSON."""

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
