"""A cell's value as its number format shows it (ECMA-376 part 1, 18.8.31), but never rounded.

What depends on the reader's locale is written one way: dates are ISO, and thousands are not grouped.
"""

import datetime as dt
import operator
import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache
from math import isfinite

from chartsift.parsers.tables.grids import as_shown

PLAIN_FORMATS = ("", "General", "@")
MAX_CODE_LENGTH = 255
LAST_DAY = 2_957_003  # The end of the year 9999, counted from 1904.
_TOKEN = re.compile(r'"[^"]*"?|\[[^\]]*\]|[\\_*].|general|e[+-][0#]+|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d*\.?\d+)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]", re.IGNORECASE)
_SIGNS = frozenset("0#?.,%/@123456789")
# In a pattern, each character of literal text is replaced by this.
_LITERAL = "_"
_ZEROS = re.compile(r"(?:#,##)?(0++)\.?(0*)")
_FRACTION = re.compile(r"(?P<whole>[0#?,]+_+)?[0#?]+_*/_*(?P<denominator>[1-9]\d*|[0#?]+)")
_DIGITS = re.compile(r"[0#?.](?:.*[0#?.])?,*|G")


@dataclass(frozen=True)
class _Section:
    """`pattern` lines up with `text`, and tells its placeholders from literal text. G stands for General."""

    text: str
    pattern: str
    condition: tuple[str, float] | None
    time_letters: str
    elapsed_unit: str

    @property
    def literals(self) -> str:
        return "".join(char for char, mark in zip(self.text, self.pattern, strict=True) if mark == _LITERAL)

    @cached_property
    def is_time(self) -> bool:
        return bool(self.time_letters) and not re.search("[0#?G]", re.sub(r"\.0+", "", self.pattern))


def built_in_format(number: int) -> str:
    """A file names these by number alone."""
    from xlrd.formatting import FDT, std_format_code_types, std_format_strings

    # The rest are East Asian and Thai.
    others = {32: "h:mm", 33: "h:mm:ss", 60: "0.00", 62: "0.00", 67: "0%", 68: "0.00%"}
    unlisted = "yyyy-mm-dd" if std_format_code_types.get(number) == FDT else "General"
    return str(std_format_strings.get(number) or others.get(number, unlisted))


@lru_cache(maxsize=1024)
def _sections(code: str) -> tuple[_Section, ...]:
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code[:MAX_CODE_LENGTH]):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    return tuple(map(_section, parts))


def _section(tokens: list[str]) -> _Section:
    text = pattern = letters = elapsed = ""
    condition = None
    for token in tokens:
        shown = ""
        if token in _SIGNS or token.lower() == "general":
            text, pattern = text + token[0], pattern + token[0].upper()
        elif found := _CONDITION.fullmatch(token):
            condition = found[1], float(found[2])
        elif _ELAPSED.fullmatch(token):
            letters += (elapsed := token[1].lower())
        elif len(token) == 1:
            shown = token
            letters += token.lower() if token.lower() in "ymdhs" else ""
        elif token[0] in '"\\':
            shown = token.strip('"') if token[0] == '"' else token[1]
        elif token.startswith("[$"):  # A currency sign and a locale.
            shown = token[2:-1].partition("-")[0]
        elif token[0] in "eE":  # Scientific notation would round, so the number is written out.
            text, pattern = (re.sub(r"[0#?.,]+$", "G", part) for part in (text, pattern))
        text, pattern = text + shown, pattern + _LITERAL * len(shown)
    return _Section(text, pattern, condition, letters, elapsed)


def format_text(text: str, code: str) -> str:
    """A format may put words around a text, or hide it."""
    sections = _sections(code)
    if len(sections) < 4 and ("@" not in sections[-1].pattern or sections[-1].is_time):
        return text
    last = sections[-1]
    return "".join(text if mark in "@G" else char for char, mark in zip(last.text, last.pattern, strict=True))


def format_number(number: float, code: str, *, is_1904: bool = False) -> str:
    if abs(number) >= 1e16 or not isfinite(number):
        return str(number).upper()  # As Excel writes a number whose last digits it has lost.
    if code in PLAIN_FORMATS:
        return _written_out(number)
    if number >= 0 and (zeros := _ZEROS.fullmatch(code)):  # The commonest formats need none of the rest.
        whole, _, decimals = _written_out(number).partition(".")
        return f"{whole.zfill(len(zeros[1]))}.{decimals.ljust(len(zeros[2]), '0')}".removesuffix(".")
    sections = _sections(code)[:3]
    section = _section_for(number, sections)
    if section.is_time:
        return _date_or_time(number, section, is_1904)
    if not number and "-" in section.text and not re.search(r"\w", section.text):
        section = sections[0]  # Accounting formats show zero as a dash.
    shown = _filled_in(Decimal(_written_out(abs(number))), section).strip()
    if number >= 0 or not _DIGITS.search(section.pattern.replace("@", "G")):
        return shown
    if section is sections[0] or section.condition:
        return shown if shown.startswith("-") else f"-{shown}"
    # Brackets or a colour alone would not survive as a sign.
    is_unsigned = set(section.literals) - set("() ") <= set(sections[0].literals) and not shown.startswith("-")
    return f"-{re.sub('[()]', '', shown)}" if is_unsigned else shown


def _written_out(number: float) -> str:
    """Excel keeps 15 digits. Those after them are noise from binary arithmetic."""
    text = str(int(number)) if number == int(number) else f"{number:.15g}"
    return f"{Decimal(text):f}" if "e" in text else text


def _section_for(number: float, sections: tuple[_Section, ...]) -> _Section:
    if len(sections) == 1 and not sections[0].condition:
        return sections[0]
    if len(sections) > 1 and "@" in sections[-1].pattern:
        sections = sections[:-1]
    usual = [(">" if len(sections) == 3 else ">=", 0.0), ("<", 0.0)]
    for section, default in zip(sections[:-1], usual, strict=False):
        comparison, bound = section.condition or default
        if _COMPARISONS[comparison](number, bound):
            return section
    last = sections[-1]
    fits = not last.condition or _COMPARISONS[last.condition[0]](number, last.condition[1])
    return last if fits else _sections("General")[0]


def _filled_in(number: Decimal, section: _Section) -> str:
    text, pattern = section.text, section.pattern.replace("@", "G")
    number *= 100 ** pattern.count("%")
    if "/" in pattern and (found := _FRACTION.search(pattern)):
        middle = _fraction(number, found["denominator"], is_mixed=bool(found["whole"]))
    elif found := _DIGITS.search(pattern):
        mask = found[0]
        if "," in mask:  # After the last digit, each comma divides by a thousand.
            number /= 1000 ** len("".join(re.findall(r",+(?=\.|$)", mask)))
        middle = _digits(number, "0" if mask == "G" else text[found.start() : found.end()], mask.replace("G", "0"))
    else:
        return text
    return text[: found.start()] + middle + text[found.end() :]


def _digits(number: Decimal, text: str, mask: str) -> str:
    whole, _, decimals = f"{number.normalize():f}".partition(".")
    before, _, after = mask.partition(".")
    # The whole part fills its places from the right.
    whole = whole.lstrip("0") if "0" in before else whole
    whole = _placed(whole[::-1], text[: len(before)][::-1], before[::-1])[::-1]
    decimals = _placed(decimals, text[len(before) + 1 :], after)
    return f"{whole}.{decimals}" if decimals else whole


def _placed(digits: str, text: str, mask: str) -> str:
    """Digits for which the mask has no place come last."""
    left, shown = iter(digits), ""
    for char, mark in zip(text, mask, strict=True):
        if mark in "0#?":
            shown += next(left, "0" if mark == "0" else "")
        elif mark != ",":
            shown += char
    return shown + "".join(left)


def _fraction(number: Decimal, denominator: str, *, is_mixed: bool) -> str:
    """A decimal number if the fraction would only be near it."""
    exact = Fraction(number)
    is_fixed = denominator[0] in "123456789"
    below = int(denominator) if is_fixed else exact.limit_denominator(10 ** len(denominator) - 1).denominator
    above = round(exact * below)
    if abs(exact - Fraction(above, below)) > 1e-9 or (is_mixed and not above % below):
        return f"{number.normalize():f}"
    return f"{above // below} {above % below}/{below}" if is_mixed and above > below else f"{above}/{below}"


def _date_or_time(days: float, section: _Section, is_1904: bool) -> str:
    milliseconds = round(abs(days) * 86_400_000) if ".0" in section.pattern else round(abs(days) * 86_400) * 1000
    is_date = days >= 1 or (is_1904 and days > 0 and "d" in section.time_letters and "h" not in section.time_letters)
    if section.elapsed_unit or (days >= 0 and not is_date):
        return ("-" if days < 0 else "") + _clock(milliseconds, section)
    if not 0 <= days <= LAST_DAY:
        return _written_out(days)
    # Excel takes 1900 for a leap year.
    epoch = dt.date(1904, 1, 1) if is_1904 else dt.date(1899, 12, 31 if days < 60 else 30)
    return as_shown(dt.datetime.combine(epoch, dt.time()) + dt.timedelta(milliseconds=milliseconds))


def _clock(milliseconds: int, section: _Section) -> str:
    seconds, rest = divmod(milliseconds, 1000)
    minutes, second = divmod(seconds, 60)
    parts = {"s": [seconds], "m": [minutes, second]}.get(section.elapsed_unit, [*divmod(minutes, 60), second])
    if "s" not in section.time_letters and not second:
        parts.pop()
    return ":".join(f"{part:02}" for part in parts) + (f".{rest:03}".rstrip("0") if rest else "")
