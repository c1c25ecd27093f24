"""A labelled text, the same whichever tool wrote it."""

import re
from dataclasses import dataclass, field

from chartsift.apps.annotation.models import Kind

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

    def add_region(
        self, rater: str, label: str, places: list[tuple[int, int]], quoted: str = "", value: str = ""
    ) -> None:
        """`quoted` is what the tool says that the places hold. It shows how the tool counted.

        `value` comes from our own export, where a rater without such a region may never have been asked.
        """
        spans = _in_code_points(self.text, places, quoted)
        if places and not spans:
            self.lost.append(f"The offsets of a “{label}” span do not fit the text, so the span was left out.")
        words = value or " ".join(self.text[start:end] for start, end in spans) or quoted
        if words.strip():
            mark = Mark(storable(label), Kind.TEXT, storable(words), spans, is_region=not value)
            self.marks.setdefault(rater, []).append(mark)


def storable(text: object) -> str:
    """Of the same length, so that no offset moves."""
    return _UNSTORABLE.sub("\ufffd", str(text))


def _in_code_points(text: str, places: list[tuple[int, int]], quoted: str) -> tuple[tuple[int, int], ...]:
    def from_utf16(offset: int) -> int:
        return len(text.encode("utf-16-le")[: 2 * offset].decode("utf-16-le", "ignore"))

    def from_unix_lines(offset: int) -> int:
        for ending in re.finditer("\r\n", text):
            offset += ending.start() < offset
        return offset

    if not all(0 <= start < end <= 2 * len(text) for start, end in places):
        return ()
    # Label Studio writes a line break in the quoted words as a backslash and an n.
    wanted = {"".join(storable(quoted).split()), "".join(storable(quoted).replace("\\n", "").split())}
    for count in (int, from_utf16, from_unix_lines) if quoted else (int,):
        spans = tuple((count(start), count(end)) for start, end in places)
        found = "".join("".join(text[start:end] for start, end in spans).split())
        if all(start < end <= len(text) for start, end in spans) and (not quoted or found in wanted):
            return spans
    return ()
