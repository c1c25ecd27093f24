"""Learns further terms of a finding from people's answers."""

from collections import Counter
from collections.abc import Sequence
from math import comb

from chartsift.ml.findings.reports import AnalysedReport

MIN_REPORTS = 3
MAX_REPORTS = 300
MAX_NEW_TERMS = 20
SIGNIFICANCE = 0.1
"""For Fisher's test, before the Bonferroni correction for the number of words tried."""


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
