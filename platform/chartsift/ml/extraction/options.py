"""Mentions of a choice's options: as named, misread, shortened, or in more or less detail."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from chartsift.ml.extraction.mentions import NOT_STATED, ValueMention, is_denied, token_mention
from chartsift.ml.extraction.name_features import name_stems, named_tokens
from chartsift.ml.extraction.tokens import Array, TokenisedText, stem_of
from chartsift.ml.protocol import Task
from chartsift.text.ocr_confusions import lookalikes
from chartsift.text.quantities import NUMBER_WORDS
from chartsift.text.term_matcher import TermMatcher, VocabularyEntry

_ROMAN = ["0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"]
# A bar is left out, because it parts the cells of a table more often than it stands for 1.
_MISREAD = {digit: f"[{lookalikes(digit).replace('|', '')}]" for digit in "0158"} | {"-": "[-–−]"}
_PIECE = re.compile(r"\d+|[^\W\d_]+|[+-](?!\w)")
_CODE = re.compile(r"[^\W\d_]{1,3} ?\d.{0,10}")
# What may touch a code: a short prefix such as the p of pT2, or another code.
_MAY_PRECEDE = re.compile(r"|[a-z]{1,3}|[PC]|[A-Za-z]{0,2}[A-Z]\d\w{0,8}|[a-z]{1,2}[A-Z][OlIXx]\w{0,8}|[A-Z]?[a-z]{3,}")
_MAY_FOLLOW = re.compile(r"[a-zA-D]{0,2}(?:[a-z]?[A-Z][\dOXx]\w*)?")
_FOLLOWS_A_CODE = re.compile(r"[A-Z] ?[\dlI]\w{0,2}\W+$")
_FEW = 8
_NAME_REACH = 4
Meanings = dict[str, list[tuple[str, str]]]
"""For a written form, the options that it may mean, each with its match type."""


def _numerals(piece: str) -> set[str]:
    """3, III and three, with the usual misreadings."""
    number = int(piece) if piece.isdecimal() else _ROMAN.index(piece) if piece in _ROMAN[:-1] else None
    if number is None or number >= len(_ROMAN):
        return {piece}
    roman = _ROMAN[number]
    misread = {roman.replace("i", "l"), roman.replace("i", "1"), roman[0] + roman[1:].replace("i", "l")}
    return {str(number), roman, *misread, *(word for word, value in NUMBER_WORDS.items() if value == number)}


class OptionFinder:
    def __init__(self, task: Task) -> None:
        options = task.options
        pieces = {option.key: tuple(_PIECE.findall(option.name.casefold())) for option in options}
        prefixes = Counter(parts[0] for parts in pieces.values() if len(parts) > 1 and parts[0].isalpha())
        self._prefix = next((word for word, count in prefixes.most_common(1) if count > max(1, len(options) / 2)), "")
        self.name = tuple(dict.fromkeys(name_stems(task.name) + name_stems(self._prefix)))
        """The field's name, and what most options begin with, such as the G of G1 and G2."""
        self._own_name = name_stems(task.name) if len(options) <= _FEW else ()
        self._keys = list(pieces)
        coded = {option.key for option in options if self._is_code(option.name)}
        self._names = TermMatcher(
            VocabularyEntry(o.key, o.name, o.examples) for o in options if o.key not in coded or o.examples
        )
        self._index_codes({key: parts for key, parts in pieces.items() if key in coded})
        self._stems: Meanings = defaultdict(list)
        self._tokens: Meanings = defaultdict(list)
        for key, parts in pieces.items():
            rest = parts[1:] if parts[:1] == (self._prefix,) else parts
            if rest and len(numerals := _numerals(rest[0])) > 1 and (len(rest) == 1 or key in coded):
                for numeral in numerals:
                    self._tokens[numeral].append((key, "numeral" if len(rest) == 1 else "numeral of a finer option"))
            elif key not in coded:
                self._index_words(key, rest)

    def _is_code(self, name: str) -> bool:
        short = 0 < len(self._prefix) < 3 and len(name) <= len(self._prefix) + 2
        return bool(_CODE.fullmatch(name) or (short and name.casefold().startswith(self._prefix)))

    def _index_words(self, key: str, parts: tuple[str, ...]) -> None:
        for stem in dict.fromkeys(stem_of(part) for part in parts if len(part) > 3 and part.isalpha()):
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

    def find(self, words: TokenisedText) -> Iterator[ValueMention]:
        """A denied option is a mention of "not stated"."""
        for mention in self._find_options(words):
            if not is_denied(words, mention.start, mention.end):
                yield mention
            elif mention.match_type == "option":
                yield ValueMention(mention.start, mention.end, NOT_STATED, "denied option", mention.key)
        yield from self._find_name(words)

    def _find_options(self, words: TokenisedText) -> Iterator[ValueMention]:
        for match in self._names.find(words.item.text):
            if not match.name.isdigit():
                yield ValueMention(match.start, match.end, match.term.code, "option", match.term.code)
        named = named_tokens(words, self.name).sum(0) > 0
        yield from self._find_codes(words, named)
        for place, token in enumerate(words.tokens):
            lower = token.casefold()
            for key, match_type in self._tokens.get(lower, ()):
                if not match_type.startswith("numeral") or _follows_name(words, named, place):
                    yield token_mention(words, place, place, key, match_type, f"{lower} {key}")
                elif match_type == "numeral":
                    yield token_mention(words, place, place, key, "stray numeral")
            if len(sharing := self._stems.get(stem_of(token), ())) <= _FEW:
                for key, match_type in sharing:
                    yield token_mention(
                        words, place, place, key, match_type if len(sharing) == 1 else "shared word", f"{lower} {key}"
                    )

    def _find_codes(self, words: TokenisedText, named: Array) -> Iterator[ValueMention]:
        """Codes are often run together, as in pT2N1MX, so a letter may stand next to one."""
        text = words.item.text
        for found in self._codes.finditer(text):
            parts, meanings = self._forms[(found.lastindex or 0) - 1]
            written, (start, end) = found[0], found.span()
            lead = text[max(0, start - 12) : start]
            before, after = re.split(r"[\W_]", lead)[-1], re.split(r"[\W_]", text[end : end + 12])[0]
            if not (_MAY_PRECEDE.fullmatch(before) and _MAY_FOLLOW.fullmatch(after)):
                continue
            if not written[0].isupper() and (len(before) > 1 or " " in written or written.isalpha()):
                continue
            if before.isalpha() and len(before) > 3 and before[1:].islower() and written.isalpha():
                continue
            # With no digit in it, "No" is only a word, unless it stands where a code would.
            if not any(map(str.isdigit, before + written + after)) and not before and len(parts) < 3:
                place = int(words.covering(start, end)[0])
                if after or not (_FOLLOWS_A_CODE.search(lead) or named[max(0, place - 3) : place].any()):
                    continue
            yield from (ValueMention(start, end, key, match_type, f"{parts} {key}") for key, match_type in meanings)

    def _find_name(self, words: TokenisedText) -> Iterator[ValueMention]:
        """Where the field is named, the words around it may imply any option: "Necrosis: not seen" is a No."""
        if not self._own_name or self._forms:
            return
        named = named_tokens(words, self._own_name)
        for last in np.flatnonzero(named[-1]).tolist():
            first = max(0, last - len(named) + 1)
            if named[:, max(0, first - 1) : last + 1].any(1).mean() > 0.5:
                label = words.assertions.assertion_at((int(words.start[first]), int(words.end[last]))).label
                yield from (
                    token_mention(words, first, last, key, "field named", f"{label} {key}") for key in self._keys
                )


def _follows_name(words: TokenisedText, named: Array, place: int) -> bool:
    near = slice(max(0, place - _NAME_REACH), place)
    names = np.flatnonzero(named[near])
    return len(names) > 0 and not words.is_number[near][names[-1] :].any()


def _code_pattern(parts: tuple[str, ...]) -> str:
    pattern = ""
    for place, part in enumerate(parts):
        body = "".join(_MISREAD.get(character, re.escape(character)) for character in part)
        if place < 2:
            pattern += (" ?" if place else "") + body
        elif part.isalpha():
            # A letter that stands apart must not be the first of the next word.
            pattern += rf"(?:{body}|[ .(]{{1,3}}{body}(?![a-z]))"
        else:
            pattern += rf"[ .(]{{0,3}}{body}"
    return pattern
