"""Mentions of a choice's options: as named, misread, shortened, or in more or less detail."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from chartsift.apps.annotation.terms.matcher import Matcher
from chartsift.apps.annotation.terms.term import Term
from chartsift.apps.annotation.values.quantities import NUMBER_WORDS
from chartsift.apps.models.learning.fields.mentions import Mention, token_mention
from chartsift.apps.models.learning.fields.words import Words, stem_of
from chartsift.apps.models.learning.protocol import Option

_ROMAN = ["0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"]
_LOOKALIKES = {"0": "[0OoQ]", "1": "[1lI!]", "5": "[5S]", "8": "[8B]", "-": "[-–−]"}
_PIECE = re.compile(r"\d+|[^\W\d_]+|[+-](?!\w)")
_CODE = re.compile(r"[^\W\d_]{1,3} ?\d.{0,10}")
_MOST_SHARING_A_WORD = 8


def _pieces(name: str) -> tuple[str, ...]:
    return tuple(_PIECE.findall(name.casefold()))


def _numerals(piece: str) -> set[str]:
    """3, III and three."""
    number = int(piece) if piece.isdecimal() else _ROMAN.index(piece) if piece in _ROMAN[:-1] else None
    if number is None or number >= len(_ROMAN):
        return {piece}
    roman = _ROMAN[number]
    misread = {roman.replace("i", "l"), roman.replace("i", "1"), roman[0] + roman[1:].replace("i", "l")}
    return {str(number), roman, *misread, *(word for word, value in NUMBER_WORDS.items() if value == number)}


class OptionFinder:
    def __init__(self, options: Sequence[Option]) -> None:
        pieces = {option.key: _pieces(option.name) for option in options}
        prefixes = Counter(parts[0] for parts in pieces.values() if len(parts) > 1 and parts[0].isalpha())
        self.prefix = next((word for word, count in prefixes.most_common(1) if count > max(1, len(options) / 2)), "")
        """What most options begin with, such as the G of G1 and G2. Texts often say it in their own words."""
        coded = {option.key for option in options if self._is_code(option.name)}
        self._names = Matcher(Term(o.key, o.name, o.examples) for o in options if o.key not in coded or o.examples)
        self._index_codes({key: parts for key, parts in pieces.items() if key in coded})
        self._stems: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._tokens: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for key, parts in pieces.items():
            rest = parts[1:] if parts[:1] == (self.prefix,) else parts
            if len(rest) == 1 and len(numerals := _numerals(rest[0])) > 1:
                for numeral in numerals:
                    self._tokens[numeral].append((key, "option without its prefix"))
            elif key not in coded:
                self._index_words(key, rest)

    def _is_code(self, name: str) -> bool:
        short = self.prefix and len(name) <= len(self.prefix) + 2 <= 5 and name.casefold().startswith(self.prefix)
        return bool(short or _CODE.fullmatch(name))

    def _index_words(self, key: str, parts: tuple[str, ...]) -> None:
        for stem in dict.fromkeys(stem_of(part) for part in parts if len(part) > 2 and part.isalpha()):
            self._stems[stem].append((key, "word of the option"))
        if len(parts) == 1 and len(word := parts[0]) > 3:
            for short in (word[0], word[0] + word[-1], word[:3]):
                self._tokens[short].append((key, "option cut short"))
        elif len(parts) > 1:
            self._tokens["".join(part[0] for part in parts)].append((key, "option cut short"))

    def _index_codes(self, codes: dict[str, tuple[str, ...]]) -> None:
        named = defaultdict(list)
        for key, parts in codes.items():
            named[parts].append(key)
        meanings = defaultdict(list)
        for key, parts in codes.items():
            meanings[parts].append((key, "option"))
            for length in range(2, len(parts)):
                meanings[parts[:length]].append((key, "broader than the option"))
                meanings[parts] += [(parent, "narrower than the option") for parent in named.get(parts[:length], ())]
        self._forms = sorted(meanings.items(), key=lambda form: -len("".join(form[0])))
        patterns = "|".join(f"({_code_pattern(parts)})" for parts, _ in self._forms) or "(?!)"
        self._codes = re.compile(patterns, re.IGNORECASE)

    def find(self, words: Words) -> Iterator[Mention]:
        text = words.item.text
        for match in self._names.find(text):
            yield Mention(match.start, match.end, match.term.code, "option", "" if match.exact else "misread")
        yield from self._find_codes(text)
        for place, token in enumerate(words.tokens):
            lower = token.casefold()
            sharing = self._stems.get(stem_of(token), ())
            for key, way in (*self._tokens.get(lower, ()), *(sharing if len(sharing) <= _MOST_SHARING_A_WORD else ())):
                yield token_mention(words, place, place, key, way, f"{lower} {key}")

    def _find_codes(self, text: str) -> Iterator[Mention]:
        """Codes are often run together, as in pT2N1MX, so a letter may stand next to one."""
        for found in self._codes.finditer(text):
            parts, meanings = self._forms[(found.lastindex or 0) - 1]
            start, end = found.span()
            before = re.split(r"[\W_]", text[max(0, start - 12) : start])[-1]
            after = re.split(r"[\W_]", text[end : end + 12])[0]
            run = before + found[0] + after
            # With no digit near, "No" and "until" are only words.
            doubtful = not any(map(str.isdigit, run))
            if doubtful and (not found[0][0].isupper() or len(before) > 1 or len(after) > 2):
                continue
            if after[:1].isdigit() or re.search(r"[a-z]{4}$", before):
                continue
            plain_word = (
                doubtful and not before and not re.search(r"[^\W\d]\d\w{0,2}\W+$", text[max(0, start - 10) : start])
            )
            for key, way in meanings:
                yield Mention(start, end, key, "option without its prefix" if plain_word else way, f"{parts} {key}")


def _code_pattern(parts: tuple[str, ...]) -> str:
    pattern = ""
    for place, part in enumerate(parts):
        body = "".join(_LOOKALIKES.get(character, re.escape(character)) for character in part)
        if place < 2:
            pattern += (" ?" if place else "") + body
        else:
            # A last letter must not be the first of the next word.
            pattern += r"[ .(]{0,3}" + body + (r"(?!(?-i:[a-z]{2}))(?![a-z]{4})" if part.isalpha() else "")
    return pattern
