"""Query expansion: from a word or phrase to the ids of its spellings, and to a condition on documents."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

from django.db import connection
from django.db.models import BooleanField, Case, F, Func, Q, Value, When

from chartsift.apps.search.index import sequences, word_forms
from chartsift.apps.search.index.sequences import PhraseWord
from chartsift.apps.search.models import IndexedWord
from chartsift.apps.search.query.syntax import CHANGE_MODES, QueryError, TextTerm
from chartsift.ml.findings.lexicon import lexicon
from chartsift.text.ocr_confusions import lookalike_key

MAX_PHRASE_WORDS = 40
MAX_FINDING_NAMES = 100
MAX_WILDCARD_MATCHES = 1000
MIN_WILDCARD_LETTERS = 2

_LETTERS_OR_DIGITS = re.compile(r"[\d.]+|[^\d.]+")
_MATCHES = "search_sequence_matches"  # like ~, but the planner knows its cost
_FIND_WORDS = """
    SELECT id, text, stem FROM search_indexedword WHERE project_id = %(project)s AND text = ANY(%(texts)s::text[])
    UNION ALL SELECT id, text, stem FROM search_indexedword
    WHERE project_id = %(project)s AND {column} = ANY(%(others)s::text[]) AND {column} <> ''
"""

SignedWords = tuple[tuple[str, str], ...]
"""Words, each with its sign."""


@dataclass(frozen=True)
class ExpandedTerm:
    phrases: tuple[tuple[PhraseWord, ...], ...]
    """Alternatives. It is empty if no document has the words."""
    term: TextTerm

    def patterns(self) -> list[str]:
        only_affirmed, change = self.term.mode == "affirmed", CHANGE_MODES.get(self.term.mode, "")
        return [sequences.pattern(phrase, only_affirmed=only_affirmed, change=change) for phrase in self.phrases]

    def condition(self) -> Q:
        """NULL for a document that is not indexed far enough to tell, so its negation leaves that document out too."""
        sequence = F("index_entry__sequence")
        tested = Case(When(index_entry__has_assertions=True, then=sequence)) if self.term.needs_assertions else sequence
        found = Q()
        for phrase, pattern in zip(self.phrases, self.patterns(), strict=True):
            has_all = Q(*(_has_any(_with_either_sign(ids)) for ids in dict.fromkeys(slot.ids for slot in phrase)))
            if self.term.mode == "affirmed":
                has_all &= Q(_has_any(phrase[0].ids | phrase[-1].ids))
            if len(phrase) > 1 or phrase[0].sign or self.term.needs_assertions:
                has_all &= Q(Func(tested, Value(pattern), function=_MATCHES, output_field=BooleanField()))
            found |= has_all
        return found or Q(_has_any(()))


def expand_term(project_id: int, words: TextTerm) -> ExpandedTerm:
    found = word_forms.WILDCARD_WORD.findall(words.text)
    written = tuple((word_forms.index_form(word), sign.replace("−", "-")) for word, sign in found)
    if not 0 < len(written) <= MAX_PHRASE_WORDS:
        raise QueryError(f"A phrase may have from 1 to {MAX_PHRASE_WORDS} words.", words.at)
    is_exact = words.mode == "exact"
    ways = [written] if is_exact else list(dict.fromkeys((written, _split(written), _joined(written))))
    wanted = {word for way in ways for word, _ in way}
    ids = _variant_ids(project_id, [word for word in wanted if "*" not in word], is_exact)
    ids |= {word: _wildcard_ids(project_id, word, words) for word in wanted if "*" in word}
    phrases = [tuple(PhraseWord(ids[word], sign) for word, sign in way) for way in ways]
    return ExpandedTerm(tuple(phrase for phrase in phrases if all(s.ids for s in phrase)), words)


def expand_finding(project_id: int, words: TextTerm, terms: Sequence[str]) -> ExpandedTerm:
    """The words, or any of a finding's terms, their synonyms and their forms."""
    names = {words.text: None}
    for term in terms:
        if term.endswith(("-", "*")):
            names[f"*{term.rstrip('-*')}*"] = None
        else:
            names |= dict.fromkeys(lexicon().spellings(term))
    phrases: list[tuple[PhraseWord, ...]] = []
    for name in islice(names, MAX_FINDING_NAMES):
        # A term need not be a valid query.
        with suppress(QueryError):
            phrases += expand_term(project_id, replace(words, text=name)).phrases
    return ExpandedTerm(tuple(dict.fromkeys(phrases)), words)


def _split(written: SignedWords) -> SignedWords:
    """HER2 is also written HER-2, and 5mm as 5 mm."""
    split: list[tuple[str, str]] = []
    for word, sign in written:
        parts = _LETTERS_OR_DIGITS.findall(word)
        split += [(parts[0], ""), (parts[1], sign)] if len(parts) == 2 and "*" not in word else [(word, sign)]
    return tuple(split)


def _joined(written: SignedWords) -> SignedWords:
    joined = [written[0]]
    for word, sign in written[1:]:
        last, last_sign = joined[-1]
        is_short = len(last if last.isalpha() else word) <= 5 and (last + word).isascii()
        if is_short and not last_sign and len(_LETTERS_OR_DIGITS.findall(last + word)) == 2 and _is_pure(last, word):
            joined[-1] = (last + word, sign)
        else:
            joined.append((word, sign))
    return tuple(joined)


def _is_pure(*words: str) -> bool:
    return all(len(_LETTERS_OR_DIGITS.findall(word)) == 1 and "*" not in word for word in words)


def _variant_ids(project_id: int, words: list[str], is_exact: bool) -> dict[str, frozenset[int]]:
    """The ids of each word's inflected forms, and of the OCR errors of each form."""
    if is_exact:
        known = _find_words(project_id, words, "stem", [])
        return {word: frozenset(pk for pk, text, _ in known if text == word) for word in words}
    stems = dict(zip(words, word_forms.stems(words), strict=True))
    forms = {word: {word, *word_forms.singular_or_plural(word), *word_forms.with_particles(word)} for word in words}
    known = _find_words(project_id, [*stems.values(), *chain(*forms.values())], "stem", stems.values())
    for word in words:
        of_stem = (text for _, text, stem in known if (stem or text) == stems[word])
        forms[word].update(text for text in of_stem if word_forms.is_form_of(word, text, stems[word]))
    if meant := set(filter(word_forms.may_be_misread, chain(*forms.values()))):
        keys = [lookalike_key(form) for form in meant]
        misread = _find_words(project_id, chain(keys, *map(word_forms.misreadings, meant)), "lookalike_key", keys)
        known += misread
        for spellings in forms.values():
            own = spellings & meant
            spellings.update(
                text for _, text, _ in misread if any(word_forms.is_misreading(text, form) for form in own)
            )
    return {word: frozenset(pk for pk, text, _ in known if text in forms[word]) for word in words}


def _find_words(
    project_id: int, texts: Iterable[str], column: str, others: Iterable[str]
) -> list[tuple[int, str, str]]:
    with connection.cursor() as cursor:
        values: dict[str, int | str] = {"project": project_id, "texts": _array(set(texts)), "others": _array(others)}
        cursor.execute(_FIND_WORDS.format(column=column), values)
        return list(cursor.fetchall())


def _array(words: Iterable[object]) -> str:
    """An array literal, which is several times faster than the driver's. A word holds no quote or backslash."""
    return "{" + ",".join(f'"{word}"' for word in words) + "}"


def _wildcard_ids(project_id: int, pattern: str, words: TextTerm) -> frozenset[int]:
    if len(pattern.replace("*", "")) < (MIN_WILDCARD_LETTERS if pattern.isascii() else 1):
        raise QueryError(f"A word with * needs at least {MIN_WILDCARD_LETTERS} letters.", words.at)
    fits = IndexedWord.objects.filter(_test("text", "LIKE", pattern.replace("*", "%")), project=project_id)
    ids = frozenset(fits.values_list("pk", flat=True)[: MAX_WILDCARD_MATCHES + 1])
    if len(ids) > MAX_WILDCARD_MATCHES:
        raise QueryError(f"“{pattern}” fits more than {MAX_WILDCARD_MATCHES:,} words. Give more letters.", words.at)
    return ids


def _with_either_sign(ids: Iterable[int]) -> list[int]:
    """See `IndexEntry.words`."""
    return [signed for pk in ids for signed in (pk, -pk)]


def _has_any(ids: Iterable[int]) -> Func:
    return _test("index_entry__words", "&&", _array(sorted(ids)))


def _test(column: str, operator: str, value: str) -> Func:
    return Func(F(column), Value(value), arg_joiner=f" {operator} ", function="", output_field=BooleanField())
