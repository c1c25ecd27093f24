"""Rich Text Format."""

from chartsift.parsers.rtf.reader import rtf_text

__all__ = ["rtf_text"]
