"""Word documents (DOCX)."""

from chartsift.parsers.docx.reader import BODY, read_word

__all__ = ["BODY", "read_word"]
