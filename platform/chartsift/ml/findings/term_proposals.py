"""Proposes further terms for a finding from unlabelled texts, for a manager to confirm.

A phrase is proposed if it would flag documents that the terms now miss, and if it is spelled like a term, is defined
as its abbreviation, or is affirmed far more often in documents with the finding than in others. Reports tend to name
a finding twice, in the findings and in the impression, and often in different words.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise
from math import sqrt

from chartsift.ml.findings.lexicon import lexicon, name_words
from chartsift.ml.findings.reports import AnalysedReport
from chartsift.ml.findings.terms import FindingTerms, is_filler
from chartsift.ml.protocol import Span
from chartsift.text.assertion import triggers
from chartsift.text.tokens import WORD, folded_words

SPELLING, ABBREVIATION, COOCCURRENCE = REASONS = ("spelling", "abbreviation", "cooccurrence")
MAX_PROPOSALS = 15
MAX_PHRASE_WORDS = 3
MAX_COMPARED_TERMS = 30
MIN_SIMILARITY = 0.8
MIN_SPELLING_LENGTH = 6
MIN_TOGETHER = 4  # documents
MIN_LIFT = 1.5

_IN_BRACKETS = re.compile(r" ?\(([A-Z][A-Z0-9]{1,5})s?\)")


@dataclass(frozen=True)
class TermProposal:
    term: str
    reason: str
    documents: int
    """Those that affirm it, and in which the terms find no affirmed mention."""
    example: tuple[int, Span]
    """The position of one of those texts, and where the term stands in it."""


@dataclass(frozen=True)
class TermSurvey:
    matched: Counter[str]
    """The documents with each wording that the terms already find."""
    proposals: list[TermProposal]


def propose_terms(terms: Sequence[str], texts: Iterable[str]) -> TermSurvey:
    finding = FindingTerms(terms)
    matched, together, alone = Counter[str](), Counter[str](), Counter[str]()
    examples: dict[str, tuple[int, Span]] = {}
    abbreviations: set[str] = set()
    flagged = total = 0
    for number, report in enumerate(map(AnalysedReport, texts)):
        mentions = finding.find(report)
        matched.update({" … ".join(map(report.name_in, parts)) for parts in mentions})
        defined = (_IN_BRACKETS.match(report.detector.text, parts[-1][1]) for parts in mentions)
        abbreviations.update(found[1].lower() for found in defined if found)
        phrases = dict(_affirmed_phrases(report, [part for parts in mentions for part in parts]))
        total += 1
        if any(report.detector.assertion_at(report.deciding_span(parts)).present for parts in mentions):
            flagged += 1
            together.update(phrases.keys())
        else:
            alone.update(phrases.keys())
            examples.update((phrase, (number, span)) for phrase, span in phrases.items() if phrase not in examples)

    ranked: dict[str, list[tuple[float, str]]] = defaultdict(list)
    given = [name for term in terms[:MAX_COMPARED_TERMS] if (name := " ".join(folded_words(term)))]
    known = {word for name in finding.names for word in name_words(name)}
    for phrase, count in alone.items():
        if phrase in abbreviations:
            ranked[ABBREVIATION].append((count, phrase))
        elif phrase in known:
            continue
        elif any(_is_spelled_like(phrase, name) for name in given):
            ranked[SPELLING].append((count, phrase))
        elif together[phrase] >= MIN_TOGETHER and count > 1 and len(phrase) >= MIN_SPELLING_LENGTH:
            share = _lower_bound(together[phrase], together[phrase] + count)
            if share >= MIN_LIFT * flagged / total:
                ranked[COOCCURRENCE].append((share, phrase))
    proposals: list[TermProposal] = []
    for reason in REASONS:
        for _, phrase in sorted(ranked[reason], key=lambda one: (-one[0], -len(one[1]), one[1])):
            overlaps = (f" {one.term} " in f" {phrase} " or f" {phrase} " in f" {one.term} " for one in proposals)
            if len(proposals) < MAX_PROPOSALS and not any(overlaps):
                term = phrase.upper() if reason == ABBREVIATION else phrase
                proposals.append(TermProposal(term, reason, alone[phrase], examples[phrase]))
    return TermSurvey(matched, proposals)


def _affirmed_phrases(report: AnalysedReport, known: Sequence[Span]) -> Iterator[tuple[str, Span]]:
    """The last words of each phrase, which hold its noun. They are not negated, hedged or part of a known mention."""
    text, spans = report.detector.dehyphenated, [word.span() for word in WORD.finditer(report.detector.dehyphenated)]
    unaffirmed = report.detector.unaffirmed(spans)
    covered = {position for span in known for position in range(*span)}
    words = [text[start:end].lower() for start, end in spans]
    joins = [text[end:start] in (" ", "-") for (_, end), (start, _) in pairwise(spans)] + [False]
    parting = lexicon().barriers | lexicon().links | {"the", "a", "an", "to"}
    for last, word in enumerate(words):
        goes_on = joins[last] and words[last + 1] not in parting and not words[last + 1].endswith(("ed", "ing"))
        if goes_on or is_filler(word) or _is_trigger(word):
            continue
        for first in range(last, max(-1, last - MAX_PHRASE_WORDS), -1):
            is_outside = first in unaffirmed or spans[first][0] in covered or (first < last and not joins[first])
            if is_outside or words[first] in parting or is_filler(words[first]) or not words[first].isalpha():
                break
            yield " ".join(words[first : last + 1]), report.detector.original((spans[first][0], spans[last][1]))


def _is_trigger(word: str) -> bool:
    return any(triggers.lexicon(table).find([triggers.normalise_token(word)]) for table in ("triggers", "changes"))


def _is_spelled_like(phrase: str, name: str) -> bool:
    """Whether it holds a typing error or an unlisted form of the name, or a longer word that holds the name."""
    words, wanted = phrase.split(), name.split()
    runs = (words[first : first + len(wanted)] for first in range(len(words) - len(wanted) + 1))
    return any(run != wanted and all(map(_is_similar, run, wanted)) for run in runs)


def _is_similar(word: str, other: str) -> bool:
    if min(len(word), len(other)) < MIN_SPELLING_LENGTH:
        return word == other
    return other[:-1] in word or (
        word[:2] == other[:2] and SequenceMatcher(None, word, other).ratio() >= MIN_SIMILARITY
    )


def _lower_bound(hits: int, count: int) -> float:
    """Wilson's, at three standard deviations, since thousands of phrases are tried."""
    return (hits + 4.5 - 3 * sqrt(hits * (count - hits) / count + 2.25)) / (count + 9)
