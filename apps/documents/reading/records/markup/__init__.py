"""HTML and its style sheets."""

from chartsift.apps.documents.reading.records.markup.reader import html_text

__all__ = ["html_text"]
