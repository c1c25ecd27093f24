"""Synthetic documents with labelled identifiers, reworded at random and with changes of case and OCR noise.

python -m training.deid.generator WORD_LISTS.json.xz     prints some
"""

import json
import lzma
import re
import string
import sys
from collections.abc import Callable
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from random import Random

from chartsift.text.ocr_confusions import Resemblance, lookalikes
from training.deid.grammar import OTHER, Grammar, Segment, capitalised

_PRONOUN = re.compile(r"\b(?:[Ss]?[Hh]e|him|[Hh]is|[Tt]hey|them|[Tt]he (?:man|woman|boy|girl|child|teacher))\b(?!')")
_WORD = re.compile(r"\b[A-Za-z]{2,}\b")
_MISREAD_PAIRS = {"m": "rn", "d": "cl", "w": "vv", ".": ",", ",": ".", ":": ";", "-": "~", "/": "1", "h": "li"}


def read_word_lists(file: Path) -> dict[str, list[str]]:
    return json.loads(lzma.decompress(file.read_bytes()))


class Generator:
    def __init__(self, word_lists: dict[str, list[str]]) -> None:
        self._lists = word_lists
        self._with_pronoun = [text for text in self._lists["example"] if _PRONOUN.search(text)]
        invented = {f"invented_{name}": partial(self._invented, name) for name in self._lists}
        self.rules = Grammar(self._lists, {"example_with_name": self._example_with_name, **invented}).rules

    def document(self, random: Random) -> list[Segment]:
        runs = groupby(self.rules["text"](random), key=itemgetter(1))
        segments = [("".join(text for text, _ in run), label) for label, run in runs]
        if random.random() < 0.3:
            segments = self._reworded(segments, random)
        for probability, change in ((0.05, _unpunctuated), (0.12, _rewrapped), (0.2, _misread)):
            if random.random() < probability:
                segments = change(segments, random)
        return _recased(segments, random)

    def _invented(self, name: str, random: Random) -> list[Segment]:
        """Half of one entry and half of another: a word of the same kind that is in no list."""
        one, other = random.choices(self._lists[name], k=2)
        return [(one[: len(one) // 2 + 1] + other[len(other) // 2 :], OTHER)]

    def _example_with_name(self, random: Random) -> list[Segment]:
        text = random.choice(self._with_pronoun)
        pronoun = random.choice(list(_PRONOUN.finditer(text)))
        rest = ("'s" if pronoun[0].lower() == "his" else "") + text[pronoun.end() :]
        return capitalised([(text[: pronoun.start()], OTHER), *self.rules["person"](random), (rest, OTHER)])

    def _reworded(self, segments: list[Segment], random: Random) -> list[Segment]:
        """Drops, adds and replaces ordinary words, so that the tagger cannot learn the templates by heart."""
        rate = random.uniform(0.03, 0.25)

        def change(word: re.Match[str]) -> str:
            if random.random() > rate:
                return word[0]
            other = "".join(text for text, _ in self.rules["any_word"](random))
            other = other.capitalize() if word[0].istitle() else other
            return random.choice(("", other, other, f"{other} {word[0]}", f"{word[0]} {other}", word[0].capitalize()))

        return [(_WORD.sub(change, text) if label == OTHER else text, label) for text, label in segments]


def _unpunctuated(segments: list[Segment], random: Random) -> list[Segment]:
    return [(re.sub(r"[,:;()?\"]|\.(?!\w)", " " * (label == OTHER), text), label) for text, label in segments]


def _rewrapped(segments: list[Segment], random: Random) -> list[Segment]:
    """Lines break in other places, or not at all. Some OCR engines end every line with a full stop."""
    line_end = random.choice(("\n", "\n", "\n", " ", ". ", "\n\n"))
    return [
        (re.sub(r"\s", lambda gap: line_end if gap[0] == "\n" or random.random() < 0.08 else gap[0], text), label)
        for text, label in segments
    ]


def _misread(segments: list[Segment], random: Random) -> list[Segment]:
    rate = random.choice((0.005, 0.01, 0.02, 0.04))

    def misread(character: str) -> str:
        if character == " ":
            return random.choice(("", "", "  ", f" {random.choice('|._~-:;*' + string.ascii_letters)} "))
        alike = lookalikes(character, random.choice(list(Resemblance)))[1:] or _MISREAD_PAIRS.get(character, character)
        typed = random.choice(string.ascii_lowercase) if character.islower() else character
        options = (random.choice(alike), _MISREAD_PAIRS.get(character, ""), f"{character} ", typed, character * 2)
        return random.choices(options, (6, 2, 2, 2, 0.5))[0]

    return [
        ("".join(misread(one) if random.random() < rate else one for one in text), label) for text, label in segments
    ]


def _recased(segments: list[Segment], random: Random) -> list[Segment]:
    def title(text: str) -> str:
        return _WORD.sub(lambda word: word[0][0].upper() + word[0][1:], text)

    def sometimes(change: Callable[[str], str]) -> Callable[[str], str]:
        return lambda text: change(text) if random.random() < 0.4 else text

    # The case of ordinary text, that of identifiers, and a weight.
    styles = [(str, str, 50), (str.lower, str.lower, 20), (str.upper, str.upper, 16), (title, str, 3)]
    styles += [(str, sometimes(str.lower), 4), (str, sometimes(str.upper), 4), (sometimes(str.upper), str, 3)]
    ordinary, identifier, _ = random.choices(styles, [style[2] for style in styles])[0]
    return [((ordinary if label == OTHER else identifier)(text), label) for text, label in segments]


if __name__ == "__main__":
    generator, source = Generator(read_word_lists(Path(sys.argv[1]))), Random()
    for _ in range(30):
        print(
            "".join(text if label == OTHER else f"⟦{text}⟧" for text, label in generator.document(source)), end="\n\n"
        )
