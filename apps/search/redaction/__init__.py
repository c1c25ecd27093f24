"""Replaces the identifiers in free text. It runs without Django."""
