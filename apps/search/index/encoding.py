"""Turns documents' text into what the index stores: a set of word ids, and their sequence."""

import re
from collections.abc import Callable, Collection, Iterable
from itertools import chain

from chartsift.apps.search.index import sequences
from chartsift.apps.search.index.word_forms import SIGNED_WORD, index_form
from chartsift.text.assertion import hyphenation
from chartsift.text.assertion.rules import AssertionDetector

_SPACE_AFTER_WORD = re.compile(r"(?<=[\w.,:;])\s+")
_WORD_OR_NUL = re.compile(f"{SIGNED_WORD.pattern}|\0")
_NUL = ("", "")  # its groups


class TextEncoder:
    """For one batch of texts. Each distinct run between spaces is tokenised only once, since most of them repeat."""

    def __init__(self, texts: Iterable[str], word_ids: Callable[[Collection[str]], dict[str, int]]) -> None:
        chunks = list(set(chain.from_iterable(map(_chunks, texts))))
        # One string for all chunks keeps the loops in C. PostgreSQL's text cannot hold a NUL.
        tokens = _WORD_OR_NUL.findall("\0".join(chunks))
        forms = {token: index_form(token[0]) for token in set(tokens) - {_NUL}}
        hyphenated = {chunk: _hyphenated_words(chunk) for chunk in filter(hyphenation.LINE_END_HYPHEN.search, chunks)}
        ids = word_ids(set(forms.values()).union(*(wholes.values() for wholes in hyphenated.values())))
        codes = {token: sequences.code(ids[form], token[1]) for token, form in forms.items()} | {_NUL: "\0"}
        self._codes = dict(zip(chunks, "".join(map(codes.__getitem__, tokens)).split("\0"), strict=False))
        for chunk, wholes in hyphenated.items():
            own = [codes[token] for token in SIGNED_WORD.findall(chunk)]
            self._codes[chunk] = sequences.with_whole_words(own, {parts: ids[word] for parts, word in wholes.items()})
        self._decimal = {f"{pk:x}": str(pk) for pk in ids.values()}

    def encode(self, text: str) -> tuple[str, str]:
        """The word ids as a PostgreSQL array, and the sequence, of a text of the batch."""
        sequence = "".join(map(self._codes.__getitem__, _chunks(text))) + sequences.AFFIRMED
        return f"{{{','.join(map(self._decimal.__getitem__, sequences.hex_ids(sequence)))}}}", sequence


def mark_assertions(sequence: str, text: str) -> str:
    """Mark the words that are negated, uncertain, or about a relative, and those that have a change."""
    detector, words = AssertionDetector(text), list(map(re.Match.span, SIGNED_WORD.finditer(text)))
    return sequences.with_assertions(sequence, detector.unaffirmed(words), detector.changes(words))


def _chunks(text: str) -> list[str]:
    """Split at spaces, but not within a word that is hyphenated across lines."""
    return _SPACE_AFTER_WORD.split(text) if hyphenation.LINE_END_HYPHEN.search(text) else text.split()


def _hyphenated_words(text: str) -> dict[range, str]:
    words = list(SIGNED_WORD.finditer(text))
    return {parts: index_form(hyphenation.whole_word(words, parts)) for parts in hyphenation.broken_words(text, words)}
