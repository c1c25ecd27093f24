"""Mentions of a choice's options: as named, misread, shortened, or in more or less detail."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np

from chartsift.ml.extraction.in_situ import names_disease_in_situ
from chartsift.ml.extraction.mentions import NOT_STATED, ValueMention, is_denied, token_mention
from chartsift.ml.extraction.name_features import find_names, named_tokens, parse_names
from chartsift.ml.extraction.results import ResultFinder, takes_results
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
_AFTER_A_CODE = re.compile(
    r"(?:\b[a-z]{0,2}[A-Z] ?\d|\b[a-z]{1,2}[A-Z][lIOXxi])\w{0,2}(?: ?\(\w{1,2}\))?[ ,;/.]{1,3}\Z"
)
_BEFORE_A_CODE = re.compile(r"(?: ?\([^()]{1,4}\))?[ ,;/]{1,3}[a-z]{0,2}[A-Z](?: ?\d[a-d]?|[XxO])\b(?<!NO|TO|SO|DO|GO)")
_CODE_PREFIX = re.compile("[ary]?[pc]")
_GOES_ON = re.compile(r"\s+[^\W\d]")
_MORE_STROKES = re.compile(r"(?<=[Il1]) ?(?:[!\\]|[Il]\b)")
"""What is left of a Roman numeral that OCR has broken up."""
_SCALE = re.compile(r" ?(?:/|(?:out )?of) ?(\d\d?|[IVX]{1,4})\b")
_STROKES = re.compile(r"(?: is)?[\s:.]{1,3}([1-9]1[2-9]|[IiJl1!|/VvY](?: ?[IiJl1!|/VvY]){2,7})(?![\w/]|[.,]\d)")
_CLEAN_FRACTION = re.compile(r"[IVl1]+ ?/ ?[IVl1]+|III|lll|111", re.IGNORECASE)
_AS_ROMAN = str.maketrans("IJl1!|/VY", "iiiiiiivv", " ")
_RANGE_MARKS = frozenset({"-", "–", "to"})
_MAX_SHORT = 2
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
    misread = {roman.replace("i", "1"), *map("".join, product(*("ilj" if c == "i" else c for c in roman)))} - {"j"}
    return {str(number), roman, *misread, *(word for word, value in NUMBER_WORDS.items() if value == number)}


class OptionFinder:
    def __init__(self, task: Task) -> None:
        options = task.options
        pieces = {option.key: tuple(_PIECE.findall(option.name.casefold())) for option in options}
        prefixes = Counter(parts[0] for parts in pieces.values() if len(parts) > 1 and parts[0].isalpha())
        self._prefix = next((word for word, count in prefixes.most_common(1) if count > max(1, len(options) / 2)), "")
        self._own_names = parse_names((task.name, *task.terms))
        self.names = tuple(dict.fromkeys(self._own_names + parse_names([self._prefix])))
        """The field's names, and what most options begin with, such as the G of G1 and G2."""
        self._code_prefix = task.name[0] if re.fullmatch("[a-z][A-Z]", task.name) else ""
        """The p of pT, which tells it from cT."""
        self._results = ResultFinder(options) if takes_results(options) else None
        self._keys = list(pieces)
        coded = {option.key for option in options if self._is_code(option.name)}
        self._names = TermMatcher(
            VocabularyEntry(o.key, o.name, o.examples) for o in options if o.key not in coded or o.examples
        )
        self._index_codes({key: parts for key, parts in pieces.items() if key in coded})
        # After another name for a code, such as "Regional lymph nodes", a number is a count.
        self._numeral_names = parse_names((task.name, self._prefix, *(() if coded else task.terms)))
        self._stems: Meanings = defaultdict(list)
        self._tokens: Meanings = defaultdict(list)
        for key, parts in pieces.items():
            rest = parts[1:] if parts[:1] == (self._prefix,) else parts
            if rest and len(numerals := _numerals(rest[0])) > 1 and (len(rest) == 1 or key in coded):
                for numeral in numerals:
                    self._tokens[numeral].append((key, "numeral" if len(rest) == 1 else "numeral of a finer option"))
            elif key not in coded:
                self._index_words(key, rest)
        steps = [number for number in range(len(_ROMAN)) if str(number) in self._tokens]
        self._highest = max(steps, default=0)
        """Of options that are numbered."""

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
        names = find_names(words, self._own_names) if len(self._keys) <= _FEW and not self._forms else []
        if self._results:
            yield from self._results.find(words, names)
        for mention in () if self._results else self._find_options(words):
            if self._is_on_another_scale(words, mention):
                continue
            if not is_denied(words, mention.start, mention.end):
                yield mention
            elif mention.match_type == "option":
                yield ValueMention(mention.start, mention.end, NOT_STATED, "denied option", mention.key)
        # Answers may teach that the words around the name imply an option.
        for first, last in names:
            label = words.assertions.assertion_at((int(words.start[first]), int(words.end[last]))).label
            yield from (token_mention(words, first, last, key, "field named", f"{label} {key}") for key in self._keys)

    def _is_on_another_scale(self, words: TokenisedText, mention: ValueMention) -> bool:
        """A murmur's "grade 2/6" is no grade from 1 to 4."""
        scale = _SCALE.match(words.item.text, mention.end) if self._highest else None
        return scale is not None and any(
            scale[1].lower() in _numerals(str(top)) for top in range(self._highest + 2, 11)
        )

    def _find_options(self, words: TokenisedText) -> Iterator[ValueMention]:
        for match in self._names.find(words.item.text):
            if not match.name.isdigit() and not names_disease_in_situ(words.item.text, match.start, match.end):
                is_short = len(match.name) <= _MAX_SHORT and match.name.isascii() and match.name.isalpha()
                match_type = "short option" if is_short or match.name.casefold() in _ROMAN else "option"
                yield ValueMention(match.start, match.end, match.term.code, match_type, match.term.code)
        named = named_tokens(words, self.names)
        in_code = np.zeros(len(words.tokens), bool)
        for mention in self._find_codes(words, named):
            first, last = words.covering(mention.start, mention.end)
            in_code[first : last + 1] = True
            yield mention
        name_ends = np.zeros(len(words.tokens), bool)
        name_ends[[last for _, last in find_names(words, self._numeral_names)]] = True
        takes_numeral = name_ends if self._forms else named
        for place in np.flatnonzero(takes_numeral).tolist() if self._highest else ():
            if found := self._misread_fraction(words, place):
                first, last = words.covering(found.start, found.end)
                in_code[first : last + 1] = True
                yield found
        telling = {lower for lower in words.vocabulary if lower in self._tokens or stem_of(lower) in self._stems}
        for place in np.flatnonzero(words.is_one_of(telling)).tolist():
            lower = words.lower[place]
            for key, match_type in () if in_code[place] else self._tokens.get(lower, ()):
                if match_type.startswith("numeral") and not _follows_name(words, takes_numeral, place):
                    if match_type == "numeral" and not words.no_space_before[place] and len(self._keys) <= _FEW:
                        yield token_mention(words, place, place, key, "stray numeral")
                elif match_type != "option cut short" or len(lower) > 1 or _is_initial(words, place):
                    yield token_mention(words, place, place, key, match_type, f"{lower} {key}")
            if len(sharing := self._stems.get(stem_of(lower), ())) <= _FEW and not named[place]:
                for key, match_type in sharing:
                    yield token_mention(
                        words, place, place, key, match_type if len(sharing) == 1 else "shared word", f"{lower} {key}"
                    )

    def _misread_fraction(self, words: TokenisedText, name: int) -> ValueMention | None:
        """OCR reads the slash of 3/4 or III/IV as one more stroke, and any stroke as another."""
        if not (found := _STROKES.match(words.item.text, words.end[name])):
            return None
        strokes = found[1].translate(_AS_ROMAN)
        for top in (self._highest, self._highest - 1):
            for number in range(1, top + 1):
                if found[1] == f"{number}1{top}" or strokes == f"{_ROMAN[number]}i{_ROMAN[top]}":
                    keys = [key for key, way in self._tokens.get(str(number), ()) if way == "numeral"]
                    if keys and not _CLEAN_FRACTION.fullmatch(found[1]):
                        return ValueMention(*found.span(1), keys[0], "misread numeral")
        return None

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
            place = int(words.covering(start, end)[0])
            is_labelled = named[max(0, place - 3) : place].any()
            is_placed = before or after[1:] or _AFTER_A_CODE.search(lead) or _BEFORE_A_CODE.match(text, end)
            # With no digit in it, "NO" or "To" is an ordinary word, unless it stands where a code would.
            if not any(map(str.isdigit, before + written + after)) and not _CODE_PREFIX.fullmatch(before):
                is_word = bool(before or after) or (_GOES_ON.match(text, end) and not _BEFORE_A_CODE.match(text, end))
                if written.casefold() != "".join(parts) and (is_word or not (is_placed or is_labelled)):
                    continue
            if written[0].islower() and not (before or is_labelled or is_placed):
                continue
            is_other_kind = self._code_prefix and _CODE_PREFIX.fullmatch(before) and self._code_prefix not in before
            is_lone = is_other_kind or not (is_placed or is_labelled)
            for key, match_type in meanings:
                lone = is_lone and match_type == "option"
                yield ValueMention(start, end, key, "lone code" if lone else match_type, f"{parts} {key}")


def _follows_name(words: TokenisedText, named: Array, place: int) -> bool:
    """Whether a numeral is the first after the name, or ends a range. The 4 of "grade 2 of 4" is neither."""
    near = slice(max(0, place - _NAME_REACH), place)
    names = np.flatnonzero(named[near])
    if not len(names) or (words.lower[place - 1] in ("/", "of") and not named[place - 2]):
        return False
    starts_word = words.no_space_before[place + 1] and words.is_word[place + 1] and len(words.tokens[place + 1]) > 2
    if starts_word or words.tokens[place] == "L" or _MORE_STROKES.match(words.item.text, words.end[place]):
        return False
    if len(words.tokens[place - 2]) == 1 and words.tokens[place - 1] == ".":
        return False  # A letter and a full stop start an item.
    return words.lower[place - 1] in _RANGE_MARKS or not words.is_number[near][names[-1] + 1 :].any()


def _is_initial(words: TokenisedText, place: int) -> bool:
    """A capital that stands alone, as in "Side: L"."""
    is_attached = words.no_space_before[place] and words.tokens[place - 1] not in ":("
    is_followed = words.no_space_before[place + 1] and words.tokens[place + 1] not in ".,;)"
    return words.tokens[place].isupper() and not is_attached and not is_followed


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
