"""A report as the finding learner reads it: its words, and how much each mention's section weighs."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from chartsift.ml.findings.mention_classifier import MentionFeatures, mention_features
from chartsift.ml.protocol import Span
from chartsift.text.assertion.rules import UNCERTAIN, AssertionDetector

NOT_MENTIONED = "not_mentioned"
BACKGROUND, BODY, CONCLUSION, ADDENDUM = range(4)
RANKS = {
    "Addendum": ADDENDUM,
    **dict.fromkeys(("Impression", "Diagnosis", "Assessment and plan"), CONCLUSION),
    **dict.fromkeys(("History", "Past history", "Family history", "Social history", "Recommendation"), BACKGROUND),
}
WORD = re.compile(r"[가-힣]+|[^\W_가-힣]+")
PHRASE_STRENGTH = 1.5


@dataclass(frozen=True)
class FindingMention:
    mention: MentionFeatures
    rank: int
    cue: Span | None


class AnalysedReport:
    """Everything here is worked out when first asked for, and kept from one fit to the next."""

    def __init__(self, text: str) -> None:
        self.passage = AssertionDetector(text)
        self.sightings: dict[tuple[str, ...], list[FindingMention]] = {}
        """For each list of terms."""
        self._affirmed: dict[str, bool] = {}

    @cached_property
    def texts(self) -> list[str]:
        """As written and, if that differs, dehyphenated. A hyphen at the end of a line may or may not be real."""
        return list(dict.fromkeys((self.passage.text, self.passage.dehyphenated)))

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
            self._affirmed[name] = any(self.passage.assertion_at(span).present for span in spans)
        return self._affirmed[name]

    def name_in(self, span: Span) -> str:
        return " ".join(WORD.findall(self.passage.dehyphenated[slice(*span)])).lower()

    def sight(self, span: Span) -> FindingMention:
        judgement, section = self.passage.assertion_at(span), self.passage.section_at(span[0])
        rank = RANKS.get(section, BODY)
        # "Indication: rule out pneumonia" is the question, not an answer.
        asked = rank == BACKGROUND and judgement.label == UNCERTAIN
        verdict = NOT_MENTIONED if judgement.past or judgement.relative or asked else judgement.label
        before, inside, after = self.passage.words_around(span)
        # A project's own rules tend to be about a phrase, such as "organizing pneumonia".
        phrases = ([*before[-1:], *inside] if before else [], [*inside, *after[:1]] if after else [])
        features = {
            **mention_features(self.passage, span).features,
            **{f"phrase:{' '.join(phrase)}": PHRASE_STRENGTH for phrase in phrases if phrase},
            f"place:{section}:{verdict}:{judgement.past}:{judgement.relative}": 1.0
            if section or verdict == NOT_MENTIONED
            else 0.0,
        }
        return FindingMention(MentionFeatures(span, verdict, features), rank, judgement.cue)
