"""The differences between two OCR texts of a page.

A corrected digit cannot be told from a misread one, so every difference is shown to a person. Only case, spacing,
surrounding punctuation, fax headers, print times and identically printed characters are ignored.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from chartsift.linkage.page_text.dates import labelled_dates
from chartsift.linkage.page_text.labels import MAX_CHARACTERS, label_page
from chartsift.text.folding import normalise_characters
from chartsift.text.ocr_confusions import Resemblance, as_digits, merge_letter_pairs

CONTEXT = 40  # characters on either side of a difference
MAX_QUOTE_LENGTH = 300
# A leading point, a sign and a comparator belong to the number.
_PUNCTUATION = re.compile(r"""\A(?:[(\["“'`_:;]|[.,](?!\d))+|(?<![)\]"”'`_:;.,])[)\]"”'`_:;.,]++\Z""")
_SPACE_BESIDE_LETTER = re.compile(r"(?<![\d.,]) | (?![\d.,])")
_PRINTED = re.compile(r"(?i)\b(?:date|re)?pr.nt|\bgenerate|\bfax|\bsent\b|\brun\b|출력")
_THEN_CLOCK = re.compile(r"[ ,at]{0,4}[\d:]{4,8}")
_TIMED_LINE = re.compile(r"\A(?!.*(?i:collect|service|patient|dob|mrn))(?=.{0,120}\d[:;.] ?\d\d)(?:[^\d\n]*+\d){12}.*")
_CLOCK = re.compile(r"\d[:;] ?\d\d")
_TELEPHONE_OR_PAGE = re.compile(r"(?i)\d{3}\W{0,2}\d{3}|fax|\bp(?:age|g)?\W{0,3}\d|\b00\d")
_PROSE_WORD = r"\b(?!(?:fax\w*|from|to|of|pages?|at|on|by|am|pm|sent|received)\b)[a-z]{2,}\b"
# A dose, a result or a sentence, none of which a fax machine prints.
_CONTENT = re.compile(rf"\d ?{_PROSE_WORD}|\d(?:mg|ml)\b|\s\d{{1,3}}\.\d\d?(?![\d.:])|{_PROSE_WORD}.*{_PROSE_WORD}")


class ComparedWord(NamedTuple):
    key: str
    start: int
    end: int


class PageDifference(NamedTuple):
    """The words that differ, between some of those around them on their line."""

    before: str
    old: str
    new: str
    after: str


def differences(text: str, earlier: str) -> list[PageDifference]:
    new, old = compared_words(text), compared_words(earlier)
    found = []
    for new_at, old_at in _changed_runs([word.key for word in new], [word.key for word in old]):
        if _joined(new[new_at]) == _joined(old[old_at]):
            continue
        (start, end), (old_start, old_end) = _span(new, new_at), _span(old, old_at)
        before = text[max(0, start - CONTEXT) : start].rpartition("\n")[2]
        after = text[end : end + CONTEXT].partition("\n")[0]
        found.append(PageDifference(before, _quote(earlier[old_start:old_end]), _quote(text[start:end]), after))
    return found


@lru_cache(64)
def compared_words(text: str) -> tuple[ComparedWord, ...]:
    # Compare the original characters, since `unaccent` maps both ½ and ¼ to 1.
    kept = re.finditer(r"\S+", without_stamps(text))
    words = (ComparedWord(_key(text[word.start() : word.end()]), *word.span()) for word in kept)
    return tuple(word for word in words if word.key)


def without_stamps(text: str) -> str:
    """The unaccented text, with fax headers and print times blanked out, since they change each time it is sent."""
    form = label_page(text)
    page = form.text
    for date in reversed(labelled_dates(form)):
        label = form.label_of(date.start)
        if label and _PRINTED.search(page[label.start : label.end]):
            clock = _THEN_CLOCK.match(page, date.end)
            end = clock.end() if clock else date.end
            page = page[: date.start] + " " * (end - date.start) + page[end:]
    # A fax line that was too badly read to be known as one. With no clock, it may be a row of results.
    line = _TIMED_LINE.match(page) if page[:1].strip() else None
    if line and _CLOCK.search(line[0]) and _TELEPHONE_OR_PAGE.search(line[0]):
        page = " " * line.end() + page[line.end() :]
    # An appointment with a number to call has all the marks of a fax line.
    for line in re.finditer(r".+", text[:MAX_CHARACTERS]):
        if page[line.start() : line.end()].isspace() and _CONTENT.search(line[0][:MAX_QUOTE_LENGTH]):
            page = page[: line.start()] + line[0] + page[line.end() :]
    return page + text[MAX_CHARACTERS:]


def _key(word: str) -> str:
    """Only characters that are printed identically are merged, so no two digits are."""
    bare = normalise_characters(_PUNCTUATION.sub("", word))
    return merge_letter_pairs(as_digits(bare, Resemblance.IDENTICAL)).casefold()


def _changed_runs(new: list[str], old: list[str]) -> Iterator[tuple[slice, slice]]:
    at = old_at = 0
    for block in Levenshtein.opcodes(new, old).as_matching_blocks():
        if (at, old_at) != (block.a, block.b):
            yield slice(at, block.a), slice(old_at, block.b)
        at, old_at = block.a + block.size, block.b + block.size


def _joined(words: Sequence[ComparedWord]) -> str:
    """OCR adds and drops spaces, but one between two numbers matters."""
    return _SPACE_BESIDE_LETTER.sub("", " ".join(word.key for word in words))


def _span(words: Sequence[ComparedWord], run: slice) -> tuple[int, int]:
    if chosen := words[run]:
        return chosen[0].start, chosen[-1].end
    gap = words[run.start - 1].end if run.start else 0
    return gap, gap


def _quote(words: str) -> str:
    return words if len(words) <= MAX_QUOTE_LENGTH else f"{words[:MAX_QUOTE_LENGTH]}…"
