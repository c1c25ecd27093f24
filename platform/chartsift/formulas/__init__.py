"""Calculated questions, and the checks that keep a form's suggestions from contradicting each other.

`syntax` parses a formula, `compiler` checks it against the form's `fields`, and `rules` applies all of a form's
formulas, conditions and limits to its values. Projects and `chartsift extract` share this code.
"""
