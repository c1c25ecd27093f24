"""Rich Text Format."""

from chartsift.apps.documents.reading.records.rtf.reader import rtf_text

__all__ = ["rtf_text"]
