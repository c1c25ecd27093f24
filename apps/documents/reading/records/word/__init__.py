"""Word documents (DOCX)."""

from chartsift.apps.documents.reading.records.word.reader import BODY, read_word

__all__ = ["BODY", "read_word"]
