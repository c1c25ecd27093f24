"""Finds the mentions of a finding: its terms and their synonyms, in any form and word order."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise, product

from chartsift.ml.findings.lexicon import lexicon, name_words
from chartsift.ml.findings.reports import AnalysedReport, Parts
from chartsift.ml.protocol import Span
from chartsift.text.ocr_confusions import lookalike_key
from chartsift.text.term_matcher import TermMatcher, VocabularyEntry
from chartsift.text.tokens import WORD

MAX_EXPANDED_TERMS = 500
"""A longer list is a vocabulary, which has synonyms of its own."""
MAX_NAME_WORDS = 4
"""A longer name matches only in its own order."""
MAX_NAME_LENGTH = 120  # characters
MAX_GAP = 8  # tokens between two words of a name
NEAR = 3  # tokens on each side of a short name

_STEM_MARKS = ("-", "*")
_QUOTES = '"“”'
_PLAIN = re.compile(r"[^\W_]+(?:[ -]+[^\W_]+)*")
# The codes of the matcher's other entries are single words.
_WHOLE, _OTHER_MEANING = "whole name", "other meaning"


class FindingTerms:
    """A term that ends in "-" or "*" is a stem, and matches inside any word. One in quotes matches only as written."""

    def __init__(self, terms: Sequence[str]) -> None:
        self.terms = tuple(terms)
        given = [term.strip() for term in terms]
        stems = [term.rstrip("-*").lower() for term in given if term.endswith(_STEM_MARKS)]
        self._stems = [lookalike_key(stem) for stem in stems if WORD.fullmatch(stem)]
        phrases = [r"[\s-]+".join(map(re.escape, stem.split())) for stem in stems if stem and not WORD.fullmatch(stem)]
        self._phrases = [re.compile(rf"\b{phrase}[a-z]*", re.IGNORECASE) for phrase in phrases]

        whole = [term for term in given if not term.endswith(_STEM_MARKS)]
        plain = [term for term in whole if _PLAIN.fullmatch(term)] if len(whole) <= MAX_EXPANDED_TERMS else []
        self.names = list(dict.fromkeys(name for term in plain for name in lexicon().synonyms(term)))
        """The terms that are expanded, and their synonyms."""
        split = [words for words in map(name_words, self.names) if 0 < len(words) <= MAX_NAME_WORDS]
        self._orders = {frozenset(words): words for words in split if len(set(words)) == len(words)}
        self._short_names = {short.short: short for short in lexicon().short_names(self.names)}
        # An entry's code tells whether the word is alone or in a phrase, where it has synonyms of its own.
        words = {(word, len(name) > 1) for name in self._orders for word in name}
        words |= {(short, False) for short in self._short_names}
        entries = [
            VocabularyEntry(_code(word, in_phrase), word, tuple(sorted(lexicon().forms(word, in_phrase=in_phrase))))
            for word, in_phrase in sorted(words)
        ]
        self._compound_heads: dict[str, list[str]] = defaultdict(list)
        for word, in_phrase in words:
            for form in lexicon().forms(word, nouns_only=True):
                self._compound_heads[form].append(_code(word, in_phrase))
        literal = dict.fromkeys((*(term.strip(_QUOTES) for term in whole), *self.names))
        entries += [VocabularyEntry(_WHOLE, name) for name in literal]
        entries += [VocabularyEntry(_OTHER_MEANING, name) for name in lexicon().other_meanings if plain]
        self._matcher = TermMatcher(entries)

    def find(self, report: AnalysedReport) -> list[Parts]:
        """In order, and none inside another."""
        codes: dict[Span, set[str]] = defaultdict(set)
        for text in report.texts:
            for match in self._matcher.find(text):
                codes[match.start, match.end].add(match.term.code)
            for span in (found.span() for phrase in self._phrases for found in phrase.finditer(text)):
                codes[span].add(_WHOLE)
        for word, places in report.words.items() if self._stems else ():
            if any(map(lookalike_key(word).__contains__, self._stems)):
                for span in places:
                    codes[span].add(_WHOLE)
        for head, span in report.compound_heads:
            if found := self._compound_heads.get(head) or self._compound_heads.get(head.removesuffix("s")):
                codes[span].update(found)
        mentions = [tuple(map(report.detector.original, parts)) for parts in self._mentions(report, codes)]
        apart: list[Parts] = []
        for parts in sorted(mentions, key=lambda parts: (parts[0][0], -parts[-1][1], len(parts))):
            if not apart or parts[0][0] >= apart[-1][-1][1]:
                apart.append(parts)
        return apart

    def _mentions(self, report: AnalysedReport, codes: dict[Span, set[str]]) -> Iterator[Parts]:
        spans = sorted(codes)
        for at, span in enumerate(spans):
            if _WHOLE in codes[span] or any(self._is_name(report, span, code) for code in codes[span]):
                yield (span,)
            # A word of another name may stand in between: "the cardiac silhouette is enlarged".
            later = [
                other for other in spans[at + 1 : at + MAX_NAME_WORDS + 1] if other[0] - span[1] <= MAX_NAME_LENGTH
            ]
            for parts in ((span, *rest) for size in range(1, MAX_NAME_WORDS) for rest in combinations(later, size)):
                in_phrase = ([code[:-1] for code in codes[part] if code.endswith("+")] for part in parts)
                for words in product(*in_phrase):
                    order = self._orders.get(frozenset(words), [])
                    if len(order) == len(parts) and _are_one_phrase(report, parts, is_reordered=list(words) != order):
                        yield parts

    def _is_name(self, report: AnalysedReport, span: Span, code: str) -> bool:
        if frozenset([code]) in self._orders:
            return True
        short = self._short_names.get(code)
        if not short or short.context.isdisjoint(report.words):
            return False
        before, _, after = report.detector.words_around(span)
        # In "effusion, pericardial thickening" and "effusion or pericardial fluid", the other site has its own noun.
        following = after[: NEAR + 1] if after[:1] and after[0] in lexicon().links else []
        return short.unless.isdisjoint((*before[-NEAR:], *following))


def _code(word: str, in_phrase: bool) -> str:
    return f"{word}+" if in_phrase else word


def _are_one_phrase(report: AnalysedReport, parts: Parts, *, is_reordered: bool) -> bool:
    known, gaps = lexicon(), []
    for one, other in pairwise(parts):
        gap = report.detector.words_between(one, other, MAX_GAP)
        if gap is None or not _joins(gap):
            return False
        gaps += gap
    if not is_reordered:
        # In "the aorta is enlarged in heart failure", the first word belongs to an earlier one.
        return len(parts) > 2 or gaps[:1] not in (["in"], ["at"], ["within"], [":"])
    following = report.detector.words_around(parts[-1])[2][:1]
    # In "breast cancer lung metastases", the last word belongs to the next.
    return not known.links.isdisjoint(gaps) or not following or not _is_content(following[0])


def _joins(gap: list[str]) -> bool:
    """Whether two words of a name may have these between them."""
    others: list[str] = []
    for at, word in enumerate(gap):
        if word in ("and", "or"):
            # "Pleural and pericardial effusions" and "the sixth and seventh ribs", but not "enlarged, and the heart".
            following = gap[at + 1] if at + 1 < len(gap) else "the"
            if others or following == "the" or (not at and not _is_content(following)):
                return False
        elif not is_filler(word):
            others.append(word)
    return len(others) <= 1 and all(map(_is_content, others))


def is_filler(word: str) -> bool:
    is_adverb = word.endswith("ly") and not word.endswith("galy")
    return word in lexicon().between or word in lexicon().links or word[0].isdigit() or is_adverb


def _is_content(word: str) -> bool:
    return word.isalpha() and word not in lexicon().barriers and not is_filler(word)
