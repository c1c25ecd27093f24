"""Finds medications in lists, tables and prose, by rules and a vocabulary. `reader.find_medications` is the way in."""
