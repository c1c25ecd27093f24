"""The words that name a finding: finding them in a text, and learning more from answers."""

import re
from collections import Counter
from collections.abc import Sequence
from math import comb

from chartsift.ml.findings.reports import AnalysedReport
from chartsift.ml.protocol import Span
from chartsift.text.ocr_confusions import lookalike_key
from chartsift.text.term_matcher import TermMatcher, VocabularyEntry
from chartsift.text.tokens import WORD

MIN_REPORTS = 3
MAX_REPORTS = 300
MAX_NEW_TERMS = 20
SIGNIFICANCE = 0.1
"""For Fisher's test, before the Bonferroni correction for the number of words tried."""

_STEM_MARKS = ("-", "*")


class FindingTerms:
    """A term that ends in "-" or "*" is a stem, and matches inside any word. Any other is a whole word or phrase."""

    def __init__(self, terms: Sequence[str]) -> None:
        self.terms = tuple(terms)
        stems = [term.strip().rstrip("-*").lower() for term in terms if term.strip().endswith(_STEM_MARKS)]
        self._stems = [lookalike_key(stem) for stem in stems if WORD.fullmatch(stem)]
        phrases = [r"[\s-]+".join(map(re.escape, stem.split())) for stem in stems if stem and not WORD.fullmatch(stem)]
        self._phrases = [re.compile(rf"\b{phrase}[a-z]*", re.IGNORECASE) for phrase in phrases]
        self._matcher = TermMatcher(
            VocabularyEntry(term, term) for term in terms if not term.strip().endswith(_STEM_MARKS)
        )

    def find(self, report: AnalysedReport) -> list[Span]:
        spans: set[Span] = set()
        for text in report.texts:
            spans.update((match.start, match.end) for match in self._matcher.find(text))
            spans.update(found.span() for phrase in self._phrases for found in phrase.finditer(text))
        for word, places in report.words.items() if self._stems else ():
            shape = lookalike_key(word)
            if any(stem in shape for stem in self._stems):
                spans.update(places)
        apart: list[Span] = []
        for span in sorted(map(report.detector.original, spans), key=lambda span: (span[0], -span[1])):
            if not apart or span[0] >= apart[-1][1]:
                apart.append(span)
        return apart


def missing_terms(unexplained: Sequence[AnalysedReport], contrary: Sequence[AnalysedReport]) -> list[str]:
    """Words that are affirmed in positive reports with no known term, and hardly ever in negative reports."""
    left, contrary = list(unexplained[-MAX_REPORTS:]), contrary[-MAX_REPORTS:]
    terms: list[str] = []
    while len(left) >= MIN_REPORTS and len(terms) < MAX_NEW_TERMS:
        counts = Counter(word for report in left for word in report.words if word.isalpha() and len(word) > 1)
        tried = [word for word, count in counts.items() if count >= MIN_REPORTS]
        ranked = []
        for word in tried:
            if (against := _contradictions(word, contrary, counts[word] // 5)) is None:
                continue
            support = sum(report.affirms(word) for report in left)
            p_value = _fisher_p_value(support, len(left), against, len(contrary))
            if support >= max(MIN_REPORTS, 5 * against) and p_value * len(tried) <= SIGNIFICANCE:
                # Break ties in favour of the word that negative reports negate most often.
                denied = sum(word in report.words for report in contrary) - against
                ranked.append((p_value, -denied, -len(word), word))
        if not ranked:
            break
        terms.append(min(ranked)[-1])
        left = [report for report in left if not report.affirms(terms[-1])]
    return terms


def _contradictions(word: str, contrary: Sequence[AnalysedReport], allowed: int) -> int | None:
    count = 0
    for report in contrary:
        count += report.affirms(word)
        if count > allowed:
            return None
    return count


def _fisher_p_value(support: int, unexplained: int, against: int, contrary: int) -> float:
    """Fisher's exact test, one-sided."""
    seen = support + against
    ways = sum(comb(unexplained, seen - fewer) * comb(contrary, fewer) for fewer in range(against + 1))
    return ways / comb(unexplained + contrary, seen)
