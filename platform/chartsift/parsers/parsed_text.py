"""What a parser of one text gives back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ParsedText:
    """The text of a file or an attachment. `not_read` has a sentence for each kind of content that it lacks."""

    text: str
    not_read: tuple[str, ...] = ()
