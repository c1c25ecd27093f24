"""A report's words and mentions, with the rank of each mention's section."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache
from weakref import WeakValueDictionary

from chartsift.ml.findings.lexicon import lexicon
from chartsift.ml.findings.mention_classifier import MentionFeatures, mention_features
from chartsift.ml.protocol import Span
from chartsift.text.assertion.rules import UNCERTAIN, detector_of
from chartsift.text.cache import cached_by_text
from chartsift.text.term_matcher import MAX_WORD_LENGTH
from chartsift.text.tokens import HANGUL, WORD

NOT_MENTIONED = "not_mentioned"
BACKGROUND, BODY, CONCLUSION, ADDENDUM = range(4)
RANKS = {
    "Addendum": ADDENDUM,
    **dict.fromkeys(("Impression", "Diagnosis", "Assessment and plan"), CONCLUSION),
    **dict.fromkeys(("History", "Past history", "Family history", "Social history", "Recommendation"), BACKGROUND),
}
PHRASE_WEIGHT = 1.5
MIN_PREFIX, MIN_HEAD = 4, 6  # letters of a compound
_LONG_WORD = re.compile(rf"[^\W_{HANGUL}]{{{MIN_PREFIX + MIN_HEAD},}}")

Parts = tuple[Span, ...]
"""A mention: one span, or one for each word of a name whose words stand apart."""


@dataclass(frozen=True)
class FindingMention:
    features: MentionFeatures
    rank: int
    evidence: tuple[Span, ...]
    """Its words, and those that negate or hedge it."""
    change: str


class AnalysedReport:
    """Computes its parts lazily. They do not depend on the finding."""

    def __init__(self, text: str) -> None:
        self.detector = detector_of(text)
        self._affirmed: dict[str, bool] = {}

    @cached_property
    def texts(self) -> list[str]:
        """As written and, if that differs, dehyphenated. A hyphen at the end of a line may or may not be real."""
        return list(dict.fromkeys((self.detector.text, self.detector.dehyphenated)))

    @cached_property
    def words(self) -> dict[str, list[Span]]:
        places = defaultdict(list)
        for word, span in dict.fromkeys((w[0].lower(), w.span()) for text in self.texts for w in WORD.finditer(text)):
            places[word].append(span)
        return dict(places)

    @cached_property
    def compound_heads(self) -> list[tuple[str, Span]]:
        """What follows each combining form in -o, such as the "pneumonia" of "bronchopneumonia"."""
        long = dict.fromkeys((w[0].lower(), w.span()) for text in self.texts for w in _LONG_WORD.finditer(text))
        return [(head, span) for word, span in long for head in _heads_of(word)]

    def affirms(self, name: str) -> bool:
        """Whether it says anywhere that the patient has, or may have, what these words name."""
        first, *rest = name.split()
        if first not in self.words:
            return False
        if name not in self._affirmed:
            spans = self.words[first]
            if rest:
                phrase = re.compile(r"\W+".join([first, *rest]), re.IGNORECASE)
                spans = [found.span() for text in self.texts for found in phrase.finditer(text)]
            self._affirmed[name] = any(self.detector.assertion_at(span).present for span in spans)
        return self._affirmed[name]

    def name_in(self, span: Span) -> str:
        return " ".join(WORD.findall(self.detector.dehyphenated[slice(*span)])).lower()

    def deciding_span(self, parts: Parts) -> Span:
        """The whole mention, or its last word if a trigger stands among its words: "the heart is not enlarged"."""
        start, end = parts[0][0], parts[-1][1]
        trigger = self.detector.assertion_at(parts[-1]).trigger if len(parts) > 1 else None
        return parts[-1] if trigger and start <= trigger[0] < end else (start, end)

    def mention_at(self, parts: Parts) -> FindingMention:
        span = self.deciding_span(parts)
        assertion, section = self.detector.assertion_at(span), self.detector.section_at(span[0])
        rank = RANKS.get(section, BODY)
        # "Indication: rule out pneumonia" is the question, not an answer.
        asked = assertion.hypothetical or (rank == BACKGROUND and assertion.label == UNCERTAIN)
        rule_label = NOT_MENTIONED if assertion.past or assertion.relative or asked else assertion.label
        before, inside, after = self.detector.words_around(span)
        # A project's own rules tend to be about a phrase, such as "organizing pneumonia".
        phrases = ([*before[-1:], *inside] if before else [], [*inside, *after[:1]] if after else [])
        features = {
            **mention_features(self.detector, span).features,
            **{f"phrase:{' '.join(phrase)}": PHRASE_WEIGHT for phrase in phrases if phrase},
            f"place:{section}:{rule_label}:{assertion.past}:{assertion.relative}": 1.0
            if section or rule_label == NOT_MENTIONED
            else 0.0,
        }
        evidence = (*parts, assertion.trigger) if assertion.trigger else parts
        change = self.detector.change_at(span) or self.detector.change_at(parts[-1])
        return FindingMention(MentionFeatures(span, rule_label, features), rank, evidence, change)


@lru_cache(50_000)
def _heads_of(word: str) -> list[str]:
    joints = (at + 1 for at in range(MIN_PREFIX - 1, min(len(word), MAX_WORD_LENGTH) - MIN_HEAD) if word[at] == "o")
    return [word[at:] for at in joints if word[:at] not in lexicon().other_prefixes]


_held: WeakValueDictionary[str, AnalysedReport] = WeakValueDictionary()


@cached_by_text
def analyse(text: str) -> AnalysedReport:
    """A form's findings share the analysis of a recent text, and of one that a learner holds."""
    return _held.get(text) or _held.setdefault(text, AnalysedReport(text))
