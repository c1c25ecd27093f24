"""One entry of a vocabulary."""

from chartsift.text.term_matcher import VocabularyEntry

__all__ = ["VocabularyEntry"]
