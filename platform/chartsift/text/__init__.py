"""Dates, quantities, spellings, sections and vocabularies in text. It imports no other package."""
