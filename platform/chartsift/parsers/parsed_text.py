"""The result of parsing a text, DOCX, RTF or HTML file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ParsedText:
    """`not_read` has a warning for each kind of content that was left out."""

    text: str
    not_read: tuple[str, ...] = ()
