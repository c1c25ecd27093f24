"""Finds field labels such as "DOB" on a page, allowing for OCR errors, and the label that belongs to each value."""

import re
import tomllib
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from chartsift.linkage.page_text.fax_headers import split_fax_lines
from chartsift.text.folding import unaccent
from chartsift.text.names import ocr_name_key
from chartsift.text.ocr_confusions import repair_ocr

MAX_CHARACTERS = 30_000  # of one page. A text file is one page, however long.
NAME_WORD = re.compile(r"[^\W\d_]++(?:'(?![sS]\b)[^\W\d_]*+){0,4}|#")
NAME_KINDS = ("patient", "name", "name_part")

_MAX_LABEL_WORDS = 4
_MIN_FUZZY_LENGTH = 6
_SECTION_LINES = 4
_WITHIN = re.compile(r"[ ./-]{0,2}")
_BETWEEN = re.compile(r"(?i)(?:'s)?[ ./&-]{0,3}(?:(?:of|and) )?")
_COLON = re.compile(r"[ .]{0,2}[:;]")
_AFTER = re.compile(r"(?P<colon>[ .]{0,2}[:;])|(?P<value>[ .]{0,2}#|[ \t]\d)|(?P<cell>[\t\n])")
_LINK = re.compile(
    r"(?i)(?:'s|\(s\))?(?:[^\w\n]|_|\b(?:no|nr|num|number|id|on|at|is|was|le|am)\b|\([^()\n]{1,20}\)"
    r"|\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b|\d\d?:\d\d(?: ?[ap]m)?){0,40}+"
)


_TABLE: dict[str, str] = tomllib.loads(files(__package__).joinpath("labels.toml").read_text("utf-8"))
_RANKS = {kind: rank for rank, kind in enumerate(_TABLE)}
_KINDS = {ocr_name_key(label.replace("_", "")): kind for kind, labels in _TABLE.items() for label in labels.split()}
_LONG_LABELS = [label for label in _KINDS if len(label.rstrip(":")) >= _MIN_FUZZY_LENGTH - 1]


class FieldLabel(NamedTuple):
    start: int
    end: int
    kind: str


@dataclass(frozen=True)
class LabelledPage:
    """A page's text, unaccented and with its fax headers blanked out, at the original offsets."""

    text: str
    labels: tuple[FieldLabel, ...]
    relatives: tuple[tuple[int, int], ...]
    """The spans that are about a relative."""
    fax_pages: tuple[int, ...]

    def relabelled(self, learned: tuple[FieldLabel, ...]) -> "LabelledPage":
        """With these labels in place of any that they overlap."""
        if not learned:
            return self
        covered = {at for label in learned for at in range(label.start, label.end)}
        kept = [label for label in self.labels if covered.isdisjoint(range(label.start, label.end))]
        named = {at for label in learned if label.kind in NAME_KINDS for at in range(label.start, label.end)}
        relatives = tuple(stretch for stretch in self.relatives if stretch[0] not in named)
        return replace(self, labels=tuple(sorted([*kept, *learned])), relatives=relatives)

    def label_before(self, start: int) -> FieldLabel | None:
        at = bisect_right(self.labels, start, key=lambda label: label.end)
        return self.labels[at - 1] if at else None

    def label_of(self, start: int) -> FieldLabel | None:
        """The label of the value that starts here: just before it, or else alone in the cell above."""
        if not (before := self.label_before(start)) or start - before.end > 300:
            return None
        if _LINK.fullmatch(self.text, before.end, start):
            return before
        line = self.text.rfind("\n", 0, start) + 1
        cells = self.text[line:start].split("\t")
        if before.end >= line or cells[-1].strip():
            return None
        end = line - 1 - (self.text[line - 2 : line] == "\n\n")
        first = self.text.rfind("\n", 0, end) + 1
        above, line_end = self.text[first:end].split("\t"), self.text.find("\n", start)
        if len(above) != len(cells) + self.text.count("\t", start, line_end if line_end > 0 else None):
            return before if len(cells) == 1 and _COLON.fullmatch(self.text, before.end, end) else None
        cell_start = first + sum(len(cell) + 1 for cell in above[: len(cells) - 1])
        cell_end = cell_start + len(above[len(cells) - 1])
        label = self.label_before(cell_end)
        is_alone = label and label.start >= cell_start and _LINK.fullmatch(self.text, label.end, cell_end)
        return label if is_alone else None

    def value_after(self, label: FieldLabel) -> int:
        link = _LINK.match(self.text, label.end)
        return link.end() if link else label.end

    def kind_of(self, start: int) -> str:
        label = self.label_of(start)
        return label.kind if label else ""

    def is_relatives(self, start: int) -> bool:
        at = bisect_right(self.relatives, start, key=lambda stretch: stretch[0])
        return bool(at) and start < self.relatives[at - 1][1]


@lru_cache(64)
def label_page(text: str) -> LabelledPage:
    text, fax_pages = split_fax_lines(repair_ocr(unaccent(text[:MAX_CHARACTERS])))
    labels = list(_labels(text))
    return LabelledPage(text, tuple(_joined(text, labels)), tuple(_relatives(text, labels)), tuple(fax_pages))


def _labels(text: str) -> Iterator[FieldLabel]:
    words = list(NAME_WORD.finditer(text))
    keys = [ocr_name_key(word[0]) for word in words]
    joins = [bool(_WITHIN.fullmatch(text, one.end(), other.start())) for one, other in pairwise(words)]
    ends = [end.lastgroup if (end := _AFTER.match(text, word.end())) else None for word in words]
    taken, before = 0, None
    for first, word in enumerate(words):
        if first < taken:
            continue
        key, found, opens_cell = "", None, text[word.start() - 1 : word.start()] in "\n\t"
        for last in range(first, min(len(words), first + _MAX_LABEL_WORDS)):
            key += keys[last]
            has_value = ends[last] and (opens_cell or ends[last] != "cell")
            if kind := _KINDS.get(key) or (has_value and _kind_before_value(key, ends[last] == "colon", opens_cell)):
                found, taken = FieldLabel(word.start(), words[last].end(), kind), last + 1
            if last == len(joins) or not joins[last]:
                break
        # "Name: Parent, Luc"
        is_name = before and before.kind in NAME_KINDS and text[before.end : word.start()] == ": "
        if found and not (is_name and text[found.end : found.end + 1] == ","):
            yield (before := found)


@lru_cache(20_000)
def _kind_before_value(key: str, has_colon: bool, opens_cell: bool) -> str | None:
    if has_colon and (kind := _KINDS.get(f"{key}:") or _KINDS.get(f"{'^' * opens_cell}{key}:")):
        return kind
    if len(key) < _MIN_FUZZY_LENGTH - 2 * has_colon:
        return None
    choices = _LONG_LABELS if len(key) >= _MIN_FUZZY_LENGTH - 1 else [ocr_name_key("name"), ocr_name_key("date")]
    edits = 1 + (len(key) >= (11 if key.isascii() else 8))
    near = process.extractOne(key, choices, scorer=Levenshtein.distance, score_cutoff=edits)
    return _KINDS[near[0]] if near else None


def _joined(text: str, labels: list[FieldLabel]) -> list[FieldLabel]:
    joined: list[FieldLabel] = []
    for label in labels:
        if joined and _BETWEEN.fullmatch(text, joined[-1].end, label.start):
            before = joined.pop()
            label = FieldLabel(before.start, label.end, min(before.kind, label.kind, key=_RANKS.__getitem__))
        joined.append(label)
    return joined


def _relatives(text: str, labels: list[FieldLabel]) -> Iterator[tuple[int, int]]:
    """The rest of the line; or under a heading, the next few lines. Either ends where the patient is named."""
    for at, label in enumerate(labels):
        if label.kind == "relative":
            heading = re.match(r"(?i)[ :]*(?:information|details|info)?[ :]*\n\n?", text[label.end : label.end + 20])
            start = label.end + (heading.end() if heading else 0)
            lines = re.match(rf"(?:[^\n]+\n?){{0,{_SECTION_LINES if heading else 1}}}", text[start : start + 400])
            ends = [later.start for later in labels[at + 1 : at + 20] if later.kind in ("patient", "about")]
            yield label.start, min([start + (lines.end() if lines else 0), *ends])
