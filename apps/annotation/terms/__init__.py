"""Vocabularies as files, and finding their terms in a text."""
