"""Assertion detection: whether a mention is affirmed, negated, uncertain, historical or about a relative."""
