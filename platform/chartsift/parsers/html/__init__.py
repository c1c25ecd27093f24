"""HTML and its style sheets."""

from chartsift.parsers.html.reader import html_text

__all__ = ["html_text"]
