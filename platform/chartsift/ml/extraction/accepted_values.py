"""The values that people have accepted, and those that were in a document but not accepted."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from chartsift.ml.extraction.field import is_seeded
from chartsift.ml.extraction.mentions import ValueMention
from chartsift.text.term_matcher import TermMatcher, VocabularyEntry


@dataclass
class AcceptedValues:
    """Counts are of documents, by key."""

    accepted: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)
    spelling: dict[str, str] = field(default_factory=dict)
    _matcher: TermMatcher = field(default_factory=TermMatcher)

    def accept(self, values: Mapping[str, str], *, as_terms: bool) -> None:
        self.accepted.update(values.keys())
        for key, value in values.items():
            if as_terms and key not in self.spelling and not is_seeded(key):
                self.spell(key, value)

    def spell(self, key: str, value: str) -> None:
        self.spelling[key] = value
        self._matcher.add(VocabularyEntry(key, value))

    def withdraw(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.accepted[key] -= 1
            if not self.accepted[key]:
                del self.accepted[key]
                if key in self.spelling:
                    self._matcher.discard(VocabularyEntry(key, self.spelling.pop(key)))

    def revise_passed_over(self, before: Collection[str], after: Collection[str]) -> None:
        self.passed_over.update(after)
        for key in before:
            self.passed_over[key] -= 1
            if not self.passed_over[key]:
                del self.passed_over[key]

    def misread_in(self, text: str) -> list[ValueMention]:
        """Accepted terms that OCR has damaged."""
        found = self._matcher.find(text) if self.spelling else []
        # A plural is another value, not damage.
        return [
            ValueMention(match.start, match.end, match.term.code, "phrase")
            for match in found
            if not match.exact and text[match.start : match.end].casefold() != f"{match.name.casefold()}s"
        ]
