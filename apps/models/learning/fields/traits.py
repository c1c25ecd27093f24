"""What is believed of any field before its first answer: each trait's weight, and how far answers may move it."""

import numpy as np

PRIORS: dict[str, tuple[float, float]] = {
    # How a mention was read.
    "phrase": (-4, 1.5),
    "number": (-2, 0.5),
    "spelled number": (-2.3, 0.5),
    "misread number": (-2.7, 0.5),
    "unit left out": (-3.5, 1),
    "either notation": (-2.5, 1),
    "sum": (-3, 1),
    "date": (0, 1),
    "either order": (-0.7, 1),
    "term": (3, 1),
    "misread term": (2.5, 1),
    "option": (4, 1),
    "broader than the option": (1, 1),
    "narrower than the option": (1.5, 1),
    "option without its prefix": (-3, 1),
    "word of the option": (0.5, 1),
    "option cut short": (-1, 1),
    # Answers that no mention holds.
    "implied": (0, 1.5),
    "common value": (-1, 1.5),
    "not stated": (-1, 2),
    "something else": (-1.5, 1.5),
    # The field's name.
    "name just before": (2.5, 0.7),
    "name before": (1.5, 0.7),
    "name after": (1.5, 0.7),
    "whole name nearby": (1.5, 0.7),
    "name inside": (0, 0.7),
    "name beside on the page": (1.5, 1),
    "name above on the page": (1.5, 1),
    # The mention among the others.
    "repeated": (0, 0.5),
    "first of its value": (0, 0.7),
    "lateness": (0, 1),
    "nearness to the top": (0, 1),
    "largest": (0, 0.7),
    "size rank": (0, 1),
    "part of a word": (-2, 1),
    "whole line": (0.5, 1),
    "after a colon": (0.5, 0.5),
    "crosses lines": (-1, 1),
    "length": (-0.5, 0.7),
    # What earlier answers say of the value.
    "accepted before": (3, 1),
    "passed over before": (-1, 0.5),
    "usual": (0.5, 0.2),
    "usual when implied": (0.5, 0.2),
    "similar wording": (2, 1),
    "similar measurements": (2, 1),
}
TRAIT = {name: column for column, name in enumerate(PRIORS)}
PRIOR_MEAN, PRIOR_SPREAD = np.array(list(PRIORS.values()), float).T
