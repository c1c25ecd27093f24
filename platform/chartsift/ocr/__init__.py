"""Scans and PDFs as pages of text with word boxes."""
