"""Parses a page of a fax: its labels, dates, names and record numbers, and the fax machine's header."""
