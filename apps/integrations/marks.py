"""A labelled text, the same whichever tool wrote it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from chartsift.apps.annotation.models import Kind
from chartsift.apps.integrations import offsets

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Mark:
    """One value that a rater gave. A span's label is the question, and its words are the value."""

    question: str
    kind: str
    value: str
    spans: tuple[tuple[int, int], ...] = ()
    is_region: bool = False
    """A rater who marked no such region in a text said that it has none."""


@dataclass
class Task:
    line: int | None
    id: str
    text: str
    part: str = ""
    title: str = ""
    metadata: dict[str, str] = field(default_factory=dict)
    marks: dict[str, list[Mark]] = field(default_factory=dict)
    """By rater."""
    lost: list[str] = field(default_factory=list)
    """What could not be carried over."""
    lost_regions: set[tuple[str, str]] = field(default_factory=set)
    """The rater and label of each span that was left out. Its absence does not mean "not stated"."""
    untouched_by: str = ""
    """A rater whose file holds the text without any label. doccano and brat write such texts whether read or not."""
    _countings: dict[Callable[[str], offsets.Counting], offsets.Counting] = field(default_factory=dict, repr=False)

    def add_region(
        self, rater: str, label: str, places: list[tuple[int, int]], quoted: str = "", value: str = ""
    ) -> None:
        """`quoted` is what the tool says that the places hold. It shows how the tool counted.

        `value` comes from our own export, where a rater without such a region may never have been asked.
        """
        spans = self._in_code_points(places, quoted)
        if places and not spans:
            self.lost.append(f"The offsets of a “{label}” span do not fit the text, so the span was left out.")
        words = value or " ".join(self.text[start:end] for start, end in spans) or quoted
        if words.strip():
            mark = Mark(storable(label), Kind.TEXT, storable(words), spans, is_region=not value)
            self.marks.setdefault(rater, []).append(mark)
        else:
            self.lost_regions.add((rater, storable(label)))

    def drop_if_untouched(self, rater: str) -> None:
        if not self.marks[rater] and not self.lost_regions:
            del self.marks[rater]
            self.untouched_by = storable(rater)

    def _in_code_points(self, places: list[offsets.Place], quoted: str) -> tuple[offsets.Place, ...]:
        # Label Studio writes a line break in the quoted words as a backslash and an n.
        wanted = {"".join(storable(quoted).split()), "".join(storable(quoted).replace("\\n", "").split())}
        others = (offsets.utf16_units, offsets.without_carriage_returns, offsets.graphemes) if quoted else ()
        for count in (offsets.code_points, *others):
            if count not in self._countings:
                self._countings[count] = count(self.text)
            spans = tuple(span for place in places if (span := offsets.convert(place, self._countings[count])))
            found = "".join("".join(self.text[start:end] for start, end in spans).split())
            if len(spans) == len(places) and (not quoted or found in wanted):
                return spans
        return ()


def storable(text: object) -> str:
    """Of the same length, so that no offset moves."""
    return _UNSTORABLE.sub("\ufffd", str(text))
