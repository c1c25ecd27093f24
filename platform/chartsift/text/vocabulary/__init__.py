"""Finds a vocabulary's terms in a text."""
