"""The drugs in `drugs.txt`."""

from dataclasses import dataclass
from functools import cache
from importlib import resources

from chartsift.text.term_matcher import VocabularyEntry


@dataclass(frozen=True)
class ShippedDrugs:
    terms: tuple[VocabularyEntry, ...]
    ambiguous_names: frozenset[str]
    """In lower case."""
    allergens: frozenset[str]
    """The terms that are no single drug, and count only as allergies."""


@cache
def shipped_drugs() -> ShippedDrugs:
    text = (resources.files(__package__) / "drugs.txt").read_text("utf-8")
    lines = [line.split("; ") for line in text.splitlines() if line and not line.startswith("#")]
    spellings = [[name.lstrip("~!") for name in line] for line in lines]
    generic = {name for name, *_ in spellings}

    def parents(name: str) -> tuple[str, ...]:
        """A search for metoprolol or insulin finds each kind, and one for acetaminophen finds its combinations."""
        parts = name.split("/") if "/" in name else name.split()[:1]
        return tuple(part.capitalize() for part in parts if part.capitalize() in generic - {name})

    return ShippedDrugs(
        tuple(VocabularyEntry(name, name, tuple(others), parents(name)) for name, *others in spellings),
        frozenset(name[1:].lower() for line in lines for name in line if name[0] == "~"),
        frozenset(name[1:] for name, *_ in lines if name[0] == "!"),
    )


def drugs() -> tuple[VocabularyEntry, ...]:
    return shipped_drugs().terms
