"""One entry of a vocabulary."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class VocabularyEntry:
    code: str
    """Unique in its vocabulary. A term that came without one has its name as its code."""
    name: str
    synonyms: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    """Their codes."""
