"""Connectionist temporal classification (Graves et al. 2006): from the recogniser's steps to the texts that they spell.

Each step holds a letter or a blank. A letter that fills several steps in a row counts once.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

# The letters that a step may hold, with their probabilities, the likeliest first. The blank is "".
Step = list[tuple[str, float]]

SURE_SPACE = 0.7
LIKELY_SPACE = 0.15  # the network under-predicts spaces, so this probability is enough
SPACE_WEIGHT = (1 - LIKELY_SPACE) / LIKELY_SPACE
WIDE_GAP = 4  # steps
BEAM_WIDTH = 16
BEAM_DEPTH = 1e-4  # texts that are this much less likely than the best are dropped
_RANGE = re.compile(r"\d ?[-–]\d?$")  # stays one token, so that its dash is not taken for a minus sign


class DecodedWord(NamedTuple):
    """What stands between two sure spaces, as the likeliest letter of each step spells it."""

    text: str
    first: int  # the steps of its first and last letter
    last: int
    confidence: float  # the product of its letters' probabilities


def tokens_of(steps: Sequence[Step]) -> Iterator[DecodedWord]:
    """Greedy decoding. A token may hold a space that is less than sure."""
    text, previous, first, last, space, scores = "", "", 0, 0, 0.0, [1.0]
    for place, step in enumerate(steps):
        letter, probability = step[0]
        if letter == " " or not letter:
            space += probability if letter else dict(step).get(" ", 0) if probability < 0.99 else 0
        elif letter == previous:
            scores[-1] = max(scores[-1], probability)
        else:
            is_wide = place - last > WIDE_GAP
            if text and space > LIKELY_SPACE and (is_wide or (space > SURE_SPACE and not _RANGE.search(text + letter))):
                yield DecodedWord(text, first, last, scores[0] * scores[-1])
                text = ""
            if not text:
                first, space, scores = place, 0, [1, 1]
            text += " " * (space > LIKELY_SPACE) + letter
            last, space, scores = place, 0, [scores[0] * scores[1], probability]
        previous = letter
    if text:
        yield DecodedWord(text, first, last, scores[0] * scores[-1])


def likeliest_texts(steps: Sequence[Step]) -> dict[str, float]:
    """Prefix beam search. The probabilities add up to 1."""
    # A prefix has the letter of its last step, which tells a doubled letter from one that fills two steps.
    beam = [(("", ""), 1.0)]
    for step in steps:
        extended: dict[tuple[str, str], float] = defaultdict(float)
        least = BEAM_DEPTH * beam[0][1] * step[0][1]
        for letter, probability in step:
            for (text, previous), so_far in beam:
                if (joint := so_far * probability) < least:
                    break
                if letter == " ":
                    extended[text if text[-1:] in " " else text + " ", ""] += joint
                else:
                    extended[text if letter == previous else text + letter, letter] += joint
        beam = sorted(extended.items(), key=itemgetter(1), reverse=True)[:BEAM_WIDTH]
    texts: dict[str, float] = defaultdict(float)
    for (text, _), probability in beam:
        texts[text.strip()] += probability * SPACE_WEIGHT ** text.strip().count(" ")
    total = sum(texts.values())
    return {text: probability / total for text, probability in texts.items()}
