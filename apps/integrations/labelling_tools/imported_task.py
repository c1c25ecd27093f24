"""A labelled text in one form, whichever tool exported it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from chartsift.apps.annotation.models import Kind
from chartsift.apps.integrations.labelling_tools import offsets
from chartsift.text.folding import replace_unstorable


@dataclass(frozen=True)
class ImportedValue:
    """One value that a rater gave. A span's label is the question, and its words are the value."""

    question: str
    kind: str
    value: str
    spans: tuple[tuple[int, int], ...] = ()
    is_region: bool = False
    """A rater who marked no such region in a text said that it has none."""


@dataclass
class ImportedTask:
    line: int | None
    id: str
    text: str
    part: str = ""
    title: str = ""
    metadata: dict[str, str] = field(default_factory=dict)
    values_by_rater: dict[str, list[ImportedValue]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """What could not be imported."""
    skipped_regions: set[tuple[str, str]] = field(default_factory=set)
    """The rater and label of each span that was left out. Its absence does not mean "not stated"."""
    unlabelled_by: str = ""
    """A rater whose file holds the text without any label. doccano and brat write such texts whether read or not."""
    _offset_maps: dict[Callable[[str], offsets.OffsetMap], offsets.OffsetMap] = field(default_factory=dict, repr=False)

    def add_region(
        self, rater: str, label: str, places: list[tuple[int, int]], quoted: str = "", value: str = ""
    ) -> None:
        """`quoted` is the text that the tool stored for the span. It shows how the tool counted offsets.

        `value` comes from our own export, where a rater without such a region may never have been asked.
        """
        spans = self._in_code_points(places, quoted)
        if places and not spans:
            self.warnings.append(f"The offsets of a “{label}” span do not fit the text, so the span was left out.")
        words = value or " ".join(self.text[start:end] for start, end in spans) or quoted
        if words.strip():
            mark = ImportedValue(sanitise(label), Kind.TEXT, sanitise(words), spans, is_region=not value)
            self.values_by_rater.setdefault(rater, []).append(mark)
        else:
            self.skipped_regions.add((rater, sanitise(label)))

    def drop_if_unlabelled(self, rater: str) -> None:
        if not self.values_by_rater[rater] and not self.skipped_regions:
            del self.values_by_rater[rater]
            self.unlabelled_by = sanitise(rater)

    def _in_code_points(self, places: list[offsets.OffsetPair], quoted: str) -> tuple[offsets.OffsetPair, ...]:
        # Label Studio writes a line break in the quoted words as a backslash and an n.
        wanted = {"".join(sanitise(quoted).split()), "".join(sanitise(quoted).replace("\\n", "").split())}
        others = (offsets.utf16_units, offsets.without_carriage_returns, offsets.graphemes) if quoted else ()
        for count in (offsets.code_points, *others):
            if count not in self._offset_maps:
                self._offset_maps[count] = count(self.text)
            spans = tuple(span for place in places if (span := offsets.convert(place, self._offset_maps[count])))
            found = "".join("".join(self.text[start:end] for start, end in spans).split())
            if len(spans) == len(places) and (not quoted or found in wanted):
                return spans
        return ()


def sanitise(text: object) -> str:
    return replace_unstorable(str(text))
