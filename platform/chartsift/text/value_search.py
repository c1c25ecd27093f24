"""Where a value that a person has given may stand in a text. Places near the question's name come first."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from chartsift.errors import UserError
from chartsift.text.date_finder import find_dates
from chartsift.text.dates import parse_date
from chartsift.text.folding import fold, unaccent
from chartsift.text.ocr_confusions import lookalikes, repair_ocr
from chartsift.text.quantities import Quantity
from chartsift.text.quantity_parser import find_quantities
from chartsift.text.term_matcher import TermMatcher, VocabularyEntry
from chartsift.text.tokens import WORD, Span, folded_words

STEM_LENGTH = 4
HALF_DISTANCE = 25  # characters at which a word of the name counts half
_CODE = re.compile(r"[A-Z]{1,2}[\dX]\S{0,5}")
_NUMBERED = re.compile(r"(?:# ?|[^\W\d]-)$")  # as in "node #2" and "HER-2"
_REST_OF_CLAUSE = re.compile(r"(?:[^.;\n]|\.\d){0,80}(?<=\w)(?!\w)")


def find_number(text: str, value: str, unit: str = "", dimensions: str = "") -> list[Span]:
    """If the question has a unit, a bare number counts only where none is written with one."""
    wanted = Quantity.load(value)
    found = [one for one in find_quantities(text, unit) if one.value(unit, dimensions) == wanted]
    found = [one for one in found if not _NUMBERED.search(text, max(one.start - 3, 0), one.start)]
    with_unit = [one for one in found if unit and one.parts[-1].unit]
    return [(one.start, one.end) for one in with_unit or found]


def find_date(text: str, value: str) -> Iterator[Span]:
    for match in find_dates(repair_ocr(unaccent(text))):
        for day_first in (True, False):
            with suppress(UserError):
                if str(parse_date(match.spelling, day_first)) == value:
                    yield match.start, match.end


def find_term(text: str, wanted: VocabularyEntry, others: Iterable[VocabularyEntry] = ()) -> Iterator[Span]:
    """A longer name of another term wins, so "not involved" is no place for "involved"."""
    found = [(one.start, one.end) for one in TermMatcher([wanted, *others]).find(text) if one.term == wanted]
    yield from found or _find_similar(text, wanted)
    if _CODE.fullmatch(wanted.name):  # Codes are run together, as in pT2N0.
        rest = "".join(f"[{re.escape(lookalikes(c))}]" if c.isdigit() else re.escape(c) for c in wanted.name[1:])
        for match in re.finditer(rf"{wanted.name[0]} ?(?i:{rest})(?!\d)", text):
            if any(map(str.isdigit, match[0])) or text[match.start() - 1 : match.start()] in ("p", *"0123456789"):
                yield match.span()


def _find_similar(text: str, wanted: VocabularyEntry) -> Iterator[Span]:
    """A name of several words, in any order and with any endings: "carcinoma of ducts" for "ductal carcinoma"."""
    names = [stems for name in (wanted.name, *wanted.synonyms) if len(stems := _stems_of(name)) > 1]
    words = [(word, stem) for word in WORD.finditer(text) if len(stem := fold(word[0])[:STEM_LENGTH]) > 2]
    for stems in names:
        for at in (at for at, (_, stem) in enumerate(words) if stem in stems):
            if {stem for _, stem in words[at : at + len(stems)]} == stems:
                yield words[at][0].start(), words[at + len(stems) - 1][0].end()


def find_named_clauses(text: str, names: Sequence[str]) -> Iterator[Span]:
    """From each mention of a name to the end of its clause, which may imply an option without naming it."""
    for match in TermMatcher(VocabularyEntry(name, name) for name in names).find(text):
        rest = _REST_OF_CLAUSE.match(text, match.end)
        yield match.start, rest.end() if rest else match.end


def nearest_to_names(text: str, spans: Iterable[Span], names: Sequence[str]) -> list[Span]:
    """Each word of the names counts by its nearest mention. One that follows the value counts as twice as far."""
    stems = _stems_of(" ".join(names))
    starts: dict[str, list[int]] = defaultdict(list)
    for word in WORD.finditer(text):
        if (stem := fold(word[0])[:STEM_LENGTH]) in stems:
            starts[stem].append(word.start())

    def nearness(span: Span) -> float:
        total = 0.0
        for places in starts.values():
            at = bisect_left(places, span[1])
            distances = [max(span[0] - place, 0) for place in places[max(at - 1, 0) : at]]
            distances += [2 * (place - span[1]) + HALF_DISTANCE for place in places[at : at + 1]]
            total += HALF_DISTANCE / (HALF_DISTANCE + min(distances))
        return total

    return sorted(sorted(set(spans)), key=nearness, reverse=True)


def _stems_of(words: str) -> set[str]:
    return {word[:STEM_LENGTH] for word in folded_words(words)}
