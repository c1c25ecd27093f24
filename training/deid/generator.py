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
from training.deid.grammar import OTHER, Grammar, Node, Segment, capitalised

_PEOPLE = "man|woman|boy|girl|child|baby|teacher|student|doctor|patient|son|daughter|mother|father|friend|boss|author"
# Words of an everyday sentence that an identifier can stand in for, and the rule that makes it.
_REPLACEABLE = {
    "name": (rf"s?he|him|his|they|them|me|us|(?:the|my|her|our) (?:{_PEOPLE})", "person"),
    "place": (r"(?:the|this|our) (?:city|town|village|county|hospital|school|church|street|island|office)", "locality"),
    "date": (r"yesterday|today|tomorrow|tonight|(?:last|next|this) (?:night|week|month|year|morning)", "when"),
}
_WORD = re.compile(r"\b[A-Za-z]{2,}\b")
_MISREAD_PAIRS = {"m": "rn", "d": "cl", "w": "vv", ".": ",", ",": ".", ":": ";", "-": "~", "/": "1", "h": "li"}


def read_word_lists(file: Path) -> dict[str, list[str]]:
    return json.loads(lzma.decompress(file.read_bytes()))


class Generator:
    def __init__(self, word_lists: dict[str, list[str]]) -> None:
        self._lists = word_lists
        functions: dict[str, Node] = {"spliced": self._spliced}
        for name in word_lists:
            functions[f"invented_{name}"] = partial(self._invented, name)
            functions[f"spaced_{name}"] = partial(self._letter_by_letter, name, " ")
            functions[f"spelled_{name}"] = partial(self._letter_by_letter, name, "-")
        for kind, (words, rule) in _REPLACEABLE.items():
            pattern = re.compile(rf"\b(?:{words})\b(?!')", re.IGNORECASE)
            places = [place for text in word_lists["example"] for place in pattern.finditer(text)]
            functions[f"example_with_{kind}"] = partial(self._example_with, places, rule)
        self.rules = Grammar(word_lists, functions).rules

    def document(self, random: Random) -> list[Segment]:
        segments = _joined(self.rules["text"](random))
        if random.random() < 0.3:
            segments = self._reworded(segments, random)
        for probability, change in ((0.05, _unpunctuated), (0.12, _rewrapped), (0.08, _broken), (0.25, _misread)):
            if random.random() < probability:
                segments = change(segments, random)
        return _recased(segments, random)

    def _invented(self, name: str, random: Random) -> list[Segment]:
        """Half of one entry and half of another: a word of the same kind that is in no list."""
        one, other = random.choices(self._lists[name], k=2)
        return [(one[: len(one) // 2 + 1] + other[len(other) // 2 :], OTHER)]

    def _letter_by_letter(self, name: str, separator: str, random: Random) -> list[Segment]:
        return [(separator.join(random.choice(self._lists[name]).upper()), OTHER)]

    def _example_with(self, places: list[re.Match[str]], rule: str, random: Random) -> list[Segment]:
        place = random.choice(places)
        rest = ("'s" if place[0].lower() == "his" else "") + place.string[place.end() :]
        return capitalised([(place.string[: place.start()], OTHER), *self.rules[rule](random), (rest, OTHER)])

    def _spliced(self, random: Random) -> list[Segment]:
        """Identifiers in the middle of a sentence, as when OCR reads a header, a stamp or a second column into it."""
        segments = []
        for text, label in _joined(self.rules["clean_paragraph"](random)):
            gaps = [gap.start() for gap in re.finditer(r"\s", text)] if label == OTHER else []
            if gaps:
                at, edge = random.choice(gaps), random.choice(" \n")
                segments += [(text[:at] + edge, OTHER), *self.rules["guest"](random)]
                text = edge + text[at + 1 :]
            segments.append((text, label))
        return segments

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


def _joined(segments: list[Segment]) -> list[Segment]:
    return [("".join(text for text, _ in run), label) for label, run in groupby(segments, key=itemgetter(1))]


def _broken(segments: list[Segment], random: Random) -> list[Segment]:
    """A line ends in the middle of a long word, address or number."""

    def broken(word: re.Match[str], chance: float) -> str:
        at, hyphen = random.randint(3, len(word[0]) - 3), "-" * word[0].isalpha()
        return f"{word[0][:at]}{hyphen}\n{word[0][at:]}" if random.random() < chance else word[0]

    return [
        (re.sub(r"\S{7,}", partial(broken, chance=0.08 if label == OTHER else 0.4), text), label)
        for text, label in segments
    ]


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

    # Each run has a rate of its own, so that some short identifiers are misread more than once.
    rates = [rate * random.choice((0.5, 1, 1, 3)) for _ in segments]
    return [
        ("".join(misread(one) if random.random() < own_rate else one for one in text), label)
        for (text, label), own_rate in zip(segments, rates, strict=True)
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
