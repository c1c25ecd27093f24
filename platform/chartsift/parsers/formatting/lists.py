"""The labels of list items, such as the A and B that name a report's specimens."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_lowercase

LEVELS = 9
_LONGEST_LABEL = 100
_LARGEST_SPELLED = 3999
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
# Thousands, hundreds and tens are written like units, with other letters.
_ROMAN_PLACES = [str.maketrans("ivx", letters) for letters in ("m??", "cdm", "xlc", "ivx")]
# Formats have Word's names. Past the end of an alphabet Word doubles the letter: y, z, aa, bb.
_ALPHABETS = {
    "lowerLetter": ascii_lowercase,
    "upperLetter": ascii_lowercase.upper(),
    "lowerGreek": "αβγδεζηθικλμνξοπρστυφχψω",
    "russianLower": "абвгдежзиклмнопрстуфхцчшщыэюя",
    "russianUpper": "АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЫЭЮЯ",
    "ganada": "가나다라마바사아자차카타파하",
    "chosung": "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎ",
    "chicago": "*†‡§",
}
_MEANINGFUL_BULLETS = "☐☑☒✓✔✗✘↑↓"


def numeral(number: int, number_format: str) -> str:
    """The number as the format writes it. A format that is not known gives digits."""
    if number_format in ("none", "bullet"):
        return ""
    if not 0 < number <= _LARGEST_SPELLED:
        return str(number)
    if alphabet := _ALPHABETS.get(number_format):
        repeats, letter = divmod(number - 1, len(alphabet))
        return alphabet[letter] * (repeats + 1)
    match number_format:
        case "lowerRoman" | "upperRoman":
            digits = zip(f"{number:04}", _ROMAN_PLACES, strict=True)
            roman = "".join(_ROMAN_UNITS[int(digit)].translate(place) for digit, place in digits)
            return roman.upper() if number_format == "upperRoman" else roman
        case "decimalZero":
            return f"{number:02}"
        case "decimalEnclosedCircle" if number <= 20:
            return chr(ord("①") + number - 1)
        case "ordinal" | "ordinalText":
            return f"{number}{'th' if number // 10 % 10 == 1 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
    return str(number)


def without_bullet(label: str) -> str:
    """Drop a plain bullet, and a dash, which would read as a minus sign. Keep a box or a tick."""
    label = label.strip()
    is_bullet = len(label) == 1 and label not in _MEANINGFUL_BULLETS and (label == "o" or not label.isalnum())
    return "" if is_bullet else label


@dataclass(frozen=True)
class ListLevel:
    """In `template`, %1 is the first level's number. Items of the first `restart_after` levels restart it."""

    template: str = ""
    number_format: str = "decimal"
    start: int = 1
    restart_after: int = LEVELS
    is_all_decimal: bool = False


def next_label(levels: Mapping[int, ListLevel], counts: dict[int, int], index: int) -> str:
    """Counts an item of the level `index` in `counts`, and gives its label."""
    if (own := levels.get(index)) is None:
        return ""
    counts[index] = counts.get(index, own.start - 1) + 1
    for other, level in levels.items():
        if other < index:
            counts.setdefault(other, level.start)
        elif other > index and index < level.restart_after:
            counts.pop(other, None)

    def number(found: re.Match[str]) -> str:
        if (shown := int(found[1]) - 1) not in counts or shown not in levels:
            return ""
        return numeral(counts[shown], "decimal" if own.is_all_decimal else levels[shown].number_format)

    return re.sub(r"%([1-9])", number, own.template[:_LONGEST_LABEL])
