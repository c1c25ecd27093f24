"""A report's words and mentions, with the rank of each mention's section."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from chartsift.ml.findings.mention_classifier import MentionFeatures, mention_features
from chartsift.ml.protocol import Span
from chartsift.text.assertion.rules import UNCERTAIN, AssertionDetector
from chartsift.text.tokens import WORD

NOT_MENTIONED = "not_mentioned"
BACKGROUND, BODY, CONCLUSION, ADDENDUM = range(4)
RANKS = {
    "Addendum": ADDENDUM,
    **dict.fromkeys(("Impression", "Diagnosis", "Assessment and plan"), CONCLUSION),
    **dict.fromkeys(("History", "Past history", "Family history", "Social history", "Recommendation"), BACKGROUND),
}
PHRASE_WEIGHT = 1.5


@dataclass(frozen=True)
class FindingMention:
    features: MentionFeatures
    rank: int
    trigger: Span | None


class AnalysedReport:
    """Computes its parts lazily, and caches them between fits."""

    def __init__(self, text: str) -> None:
        self.detector = AssertionDetector(text)
        self.mentions: dict[tuple[str, ...], list[FindingMention]] = {}
        """For each list of terms."""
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

    def mention_at(self, span: Span) -> FindingMention:
        assertion, section = self.detector.assertion_at(span), self.detector.section_at(span[0])
        rank = RANKS.get(section, BODY)
        # "Indication: rule out pneumonia" is the question, not an answer.
        asked = rank == BACKGROUND and assertion.label == UNCERTAIN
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
        return FindingMention(MentionFeatures(span, rule_label, features), rank, assertion.trigger)
