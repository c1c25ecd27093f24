"""Snippets: a search's hits, highlighted in their sentences."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from django.db.models import QuerySet

from chartsift.apps.annotation.models import Fact
from chartsift.apps.documents.models import Reading
from chartsift.apps.documents.text import JoinedText, PageText, ReadingSpan, openings_of, texts_of
from chartsift.apps.search.engine import Search
from chartsift.apps.search.index import sequences, word_forms
from chartsift.apps.search.models import IndexEntry
from chartsift.compiled_queries import among, compiled

CONTEXT_CHARACTERS = 110  # characters on each side
MAX_HITS = 200  # for each word or phrase

_SENTENCE_END = re.compile(r"(?<!\b[A-Za-z])[.!?]\s+|\n\s*\n")
Offsets = tuple[int, int]


@dataclass(frozen=True)
class Snippet:
    parts: tuple[tuple[str, bool], ...]
    """Pieces of text, each with whether it is highlighted."""
    spans: tuple[ReadingSpan, ...]
    """The highlighted parts."""
    page: int

    @property
    def text(self) -> str:
        return "".join(part for part, _ in self.parts)


def snippets(search: Search, document_ids: Iterable[int], *, most: int = 2) -> dict[int, list[Snippet]]:
    """The sentences that hold the query's words, or else the opening of the text. Pass only documents it found."""
    texts = texts_of(document_ids) if search.words else openings_of(document_ids, 2 * CONTEXT_CHARACTERS + 1)
    found = hits(search, texts)
    return {pk: _snippets(text, found.get(pk, []), most) for pk, text in texts.items()}


def hits(search: Search, texts: dict[int, JoinedText], most: int | None = MAX_HITS) -> dict[int, list[list[Offsets]]]:
    """For each document, the offsets in its text of each word or phrase that it has."""
    # A word's synonyms have its place in the query, and count as the same word.
    by_place: dict[Offsets, list[str]] = defaultdict(list)
    for term in search.words:
        by_place[term.at] += search.compiler.expand(term).patterns()
    patterns = [re.compile("|".join(each)) for each in by_place.values() if each]
    found = {}
    for pk, sequence, newest_reading in _sequences(texts) if patterns else ():
        # Until a new reading is indexed, the stored positions belong to the old text.
        if newest_reading == max((page.reading_id for page in texts[pk].pages), default=0):
            places = [list(islice(_positions(pattern, sequence), most)) for pattern in patterns]
            reached = max((each[-1][1] + 1 for each in places if each), default=0)
            words = list(map(re.Match.span, islice(word_forms.SIGNED_WORD.finditer(texts[pk].text), reached)))
            found[pk] = [[(words[first][0], words[last][1]) for first, last in each] for each in places if each]
    return found


def hits_by_page(search: Search, texts: dict[int, JoinedText]) -> dict[int, dict[int, list[Offsets]]]:
    """Every hit, by document and by the number of the page on which it starts, with its offsets in that page."""
    found: dict[int, dict[int, list[Offsets]]] = {pk: defaultdict(list) for pk in texts}
    for pk, by_word in hits(search, texts, most=None).items():
        pages = list(texts[pk].offsets())
        for start, end in sorted({place for places in by_word for place in places}):
            page, offset = pages[bisect_right(pages, start, key=lambda one: one[1]) - 1]
            found[pk][page.number].append((start - offset, min(end - offset, len(page.text))))
    return found


def page_snippets(page: PageText, places: list[Offsets], most: int) -> list[Snippet]:
    """Without any place, the page's opening."""
    return _snippets(JoinedText([page]), [places] if places else [], most)


def evidence(facts: Sequence[Fact]) -> dict[int, Snippet]:
    """By a fact's id, the sentence of its first span. Pass only facts that `blinding` has let through."""
    spans = {fact.pk: [ReadingSpan(**span) for span in fact.spans] for fact in facts if fact.spans}
    if not spans:
        return {}
    readings = Reading.objects.filter(pk__in={each[0].reading for each in spans.values()})
    pages = {pk: (text, page) for pk, text, page in readings.values_list("pk", "text", "page__number")}
    found = {}
    for pk, each in spans.items():
        text, page = pages[each[0].reading]
        ranges = [(span.start, span.end) for span in each if span.reading == each[0].reading]
        found[pk] = Snippet(_parts(text, _window(text, ranges[0]), sorted(ranges)), tuple(each), page)
    return found


def snippet_at(joined: JoinedText, place: Offsets) -> Snippet:
    return _snippets(joined, [[place]], 1)[0]


@compiled
def _sequences(document_ids: Iterable[int]) -> QuerySet[IndexEntry, tuple[int, str, int]]:
    return IndexEntry.objects.filter(among("pk", document_ids)).values_list("pk", "sequence", "newest_reading")


def _positions(pattern: re.Pattern[str], sequence: str) -> Iterator[Offsets]:
    """The first and last word of each match. A match ends with the mark that starts the next word."""
    start = position = 0
    while match := pattern.search(sequence, start):
        first = position + sequences.count_words(sequence[start : match.start()])
        start, position = match.end() - 1, first + sequences.count_words(match[0][:-1])
        yield first, position - 1


def _snippets(joined: JoinedText, found: list[list[Offsets]], most: int) -> list[Snippet]:
    if not found:
        page = next((page for page in joined.pages if page.text.strip()), None)
        opening = page and _parts(page.text, (0, min(len(page.text), 2 * CONTEXT_CHARACTERS)), [])
        return [Snippet(opening, (), page.number)] if page and opening else []
    text, ranges = joined.text, sorted({place for each in found for place in each})
    windows: list[Offsets] = []
    # Show the first hit of every word before the second hit of any.
    for place in [*(each[0] for each in found), *ranges]:
        if len(windows) < most and not any(start <= place[0] < end for start, end in windows):
            windows.append(_window(text, place))
    pages = {page.reading_id: page.number for page in joined.pages}
    made = []
    for start, end in sorted(windows):
        inside = [place for place in ranges if start <= place[0] < end]
        spans = tuple(span for place in inside for span in joined.spans(*place))
        made.append(Snippet(_parts(text, (start, end), inside), spans, pages[spans[0].reading]))
    return made


def _window(text: str, place: Offsets) -> Offsets:
    """The sentence or the table's row around a hit, limited by `CONTEXT_CHARACTERS`."""
    start, end = max(place[0] - CONTEXT_CHARACTERS, 0), min(place[1], place[0] + 4 * CONTEXT_CHARACTERS)
    line = (
        max(text.rfind("\n", start, place[0]) + 1, start),
        end + len(text[end : end + CONTEXT_CHARACTERS].split("\n")[0]),
    )
    if "\t" in text[line[0] : line[1]]:
        return line
    start = max([start, *(stop.end() for stop in _SENTENCE_END.finditer(text, start, place[0] + 1))])
    stop = _SENTENCE_END.search(text, end, end + CONTEXT_CHARACTERS)
    return min(start, place[0]), stop.start() + 1 if stop else min(end + CONTEXT_CHARACTERS, len(text))


def _parts(text: str, window: Offsets, ranges: list[Offsets]) -> tuple[tuple[str, bool], ...]:
    (start, end), parts = window, []
    position = start
    for first, last in ranges:
        if first < end and last > position:
            first, last = max(first, position), min(last, end)
            parts += [(text[position:first], False), (text[first:last], True)]
            position = last
    parts.append((text[position:end], False))
    if start and not text[start - 1].isspace():
        parts[0] = ("…" + re.sub(r"^\S*\s", "", parts[0][0]), False)
    if end < len(text) and not text[end].isspace():
        parts[-1] = (re.sub(r"\s\S*$", "", parts[-1][0]) + "…", False)
    return tuple((re.sub(r"\s+", " ", part), is_marked) for part, is_marked in parts if part)
