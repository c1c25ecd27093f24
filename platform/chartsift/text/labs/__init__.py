"""Finds lab results in prose, lists and tables, by rules and a vocabulary. `reader.find_results` is the way in."""
