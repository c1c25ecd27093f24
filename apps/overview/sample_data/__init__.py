"""Synthetic records, which go through the same pipeline as real ones."""
