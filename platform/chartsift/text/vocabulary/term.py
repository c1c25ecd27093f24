"""One entry of a vocabulary."""

from chartsift.text.vocabulary.matcher import VocabularyEntry

__all__ = ["VocabularyEntry"]
