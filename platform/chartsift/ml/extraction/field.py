"""A field's settings, the keys of its values, and its candidate mentions in a text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from chartsift.ml.extraction.counts import counts_in, counts_of, find_singles, find_totals
from chartsift.ml.extraction.features import FeatureRows, mention_rows
from chartsift.ml.extraction.mentions import NO_MENTIONS, MentionTable, ValueMention
from chartsift.ml.extraction.name_features import named_tokens, parse_names
from chartsift.ml.extraction.number_names import names_of_number
from chartsift.ml.extraction.numbers import find_date_mentions, find_negations, find_numbers
from chartsift.ml.extraction.options import OptionFinder
from chartsift.ml.extraction.phrases import find_phrases, phrase_key
from chartsift.ml.extraction.tokens import TokenisedText, tokenise_item
from chartsift.ml.protocol import Item, Task
from chartsift.text.field_values import normalise
from chartsift.text.folding import normalise_text
from chartsift.text.quantities import UnclearValueError
from chartsift.text.term_matcher import TermMatcher, VocabularyEntry


@dataclass(frozen=True)
class FieldSettings:
    """What a manager may set besides the task. A text or code field's seeded vocabulary is the task's options."""

    day_first: bool | None = None
    mappings: Mapping[str, str] = field(default_factory=dict)
    blocked: tuple[str, ...] = ()
    """Values never to offer."""
    adaptive: bool = True
    """If not, only the seeded terms are offered, and none is retired."""
    least_confidence: float = 0.2
    """Below it, a value is left out. A field with one value asks for more."""


class ExtractionField:
    """A key names a value whatever its spelling: an option's key, a plain number, an ISO date or a phrase's key."""

    def __init__(self, task: Task, settings: FieldSettings) -> None:
        self.task, self.settings = task, settings
        self.takes_phrases = task.kind in ("text", "code")
        self.seeded = {option.key: option for option in task.options}
        self._options = OptionFinder(task) if task.kind == "choice" else None
        self.names = self._options.names if self._options else parse_names((task.name, *task.terms))
        if task.kind == "number":
            self.names = names_of_number(task)
        self._terms = TermMatcher(
            VocabularyEntry(o.key, o.name, o.examples) for o in task.options if self.takes_phrases
        )
        self._targets = {phrase_key(target): target for target in settings.mappings.values()}
        self._aliases = TermMatcher(VocabularyEntry(target, written) for written, target in settings.mappings.items())
        self.blocked = {self.key_of(value) for value in settings.blocked}

    def key_of(self, value: str) -> str | None:
        """None for a value that this field cannot hold."""
        kind, settings = self.task.kind, self.settings
        if value in self.seeded:
            return _term_key(value) if self.takes_phrases else value
        if kind in ("choice", "finding"):
            return None
        try:
            text = normalise(kind, value, unit=self.task.unit, day_first=settings.day_first, mappings=settings.mappings)
        except UnclearValueError:
            return None
        if not self.takes_phrases:
            return text
        whole = (match for match in self._terms.find(text) if match.exact and match.end - match.start == len(text))
        return next((_term_key(match.term.code) for match in whole), phrase_key(text) or None)

    def value_of(self, key: str, written: str) -> str:
        """What to suggest for a key that is written so."""
        if not self.takes_phrases:
            return key
        if is_seeded(key):
            option = self.seeded[key[1:]]
            return option.key if self.task.kind == "code" else option.name
        return self._targets.get(key) or normalise_text(written)

    def find(self, words: TokenisedText) -> MentionTable:
        if self._options:
            return NO_MENTIONS.plus(self._options.find(words))
        if self.task.kind == "date":
            return NO_MENTIONS.plus(find_date_mentions(words, self.settings.day_first))
        text = words.item.text
        known = [
            ValueMention(match.start, match.end, key, "term")
            for match in (self._aliases.find(text) if self.settings.mappings else ())
            if (key := self.key_of(match.term.code))
        ]
        if self.task.kind == "number":
            return NO_MENTIONS.plus([*self._find_numbers(words), *known])
        known += [
            ValueMention(match.start, match.end, _term_key(match.term.code), "term" if match.exact else "misread term")
            for match in (self._terms.find(text) if self.seeded else ())
        ]
        return (find_phrases(words) if self.settings.adaptive else NO_MENTIONS).overruled_by(known)

    def _find_numbers(self, words: TokenisedText) -> list[ValueMention]:
        named = named_tokens(words, self.names)
        # The 125 of "CA 125" is no value.
        in_name = set(words.start[named].tolist())
        found = [
            mention
            for mention in find_numbers(words, self.task.unit, self.task.dimensions)
            if mention.start not in in_name
        ]
        if self.task.unit:
            return found
        # Where the text does not name what is counted, answers may still teach that its fractions add up.
        counts = counts_of(words, self.names) if named.any() else [count for count in counts_in(words) if count.part]
        return [*found, *find_singles(words, counts), *find_totals(words, counts), *find_negations(words, named)]

    def mentions_each(self, words: TokenisedText, values: Iterable[str | None]) -> list[bool]:
        keys = self.find(words).keys
        return [value is not None and self.key_of(value) in keys for value in values]

    def describe(self, words: TokenisedText, mentions: MentionTable) -> FeatureRows:
        return mention_rows(words, mentions, self.task, self.names) if len(mentions) else self._no_rows

    @cached_property
    def _no_rows(self) -> FeatureRows:
        return mention_rows(tokenise_item(Item("", "")), NO_MENTIONS, self.task, self.names)


def _term_key(code: str) -> str:
    # No phrase's key starts with a space.
    return f" {code}"


def is_seeded(key: str) -> bool:
    return key.startswith(" ")
