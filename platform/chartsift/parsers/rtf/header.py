"""The tables at the start of an RTF file: fonts, colours and lists."""

import codecs
import re
from typing import NamedTuple

from chartsift.parsers.formatting.lists import LEVELS, ListLevel, without_bullet
from chartsift.parsers.formatting.runs import Color
from chartsift.parsers.rtf.syntax import Tokens, numbers, split_at
from chartsift.text.typography import is_symbol_font

_SYMBOL_CHARSET = 2
_CHARSET_PAGES = {0: 1252, 77: 10000, 128: 932, 129: 949, 130: 1361, 134: 936, 136: 950, 161: 1253, 162: 1254}
_CHARSET_PAGES |= {163: 1258, 177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250, 254: 437, 255: 850}
_NAMED_PAGES = {10000: "mac_roman", 10006: "mac_greek", 10007: "mac_cyrillic", 10029: "mac_latin2", 28591: "cp1252"}
_NUMBER_FORMATS = {
    **dict(enumerate(("decimal", "upperRoman", "lowerRoman", "upperLetter", "lowerLetter", "ordinal"))),
    18: "decimalEnclosedCircle",
    22: "decimalZero",
    23: "bullet",
    24: "ganada",
    25: "chosung",
    255: "none",
}


class RtfFont(NamedTuple):
    """With no `encoding` the document's applies. `is_unknown` marks a symbol font whose signs have no table."""

    name: str = ""
    encoding: str = ""
    is_unknown: bool = False


def encoding_of_page(code_page: int) -> str:
    """Empty if the code page is not known."""
    try:
        return codecs.lookup(_NAMED_PAGES.get(code_page, f"cp{code_page}")).name
    except LookupError:
        return ""


def font_table(rtf: str) -> dict[int, RtfFont]:
    fonts = {}
    for entry in split_at("f", re.sub(r"\{\\\*[^{}]*+\}", "", rtf)):
        settings = numbers("\\f" + entry)
        name = "".join(token[-1] for token in Tokens("\\f" + entry)).partition(";")[0].strip()
        charset = settings.get("fcharset", 1)
        if is_symbol_font(name) or charset == _SYMBOL_CHARSET:
            font = RtfFont(name, "latin-1", is_unknown=not is_symbol_font(name))
        else:
            font = RtfFont(name, encoding_of_page(settings.get("cpg") or _CHARSET_PAGES.get(charset, 0)))
        fonts[settings.get("f", 0)] = font
    return fonts


def color_table(rtf: str) -> dict[int, Color]:
    """The automatic colour is missing."""
    entries = enumerate(map(numbers, rtf.split(";")))
    return {index: (rgb["red"], rgb.get("green", 0), rgb.get("blue", 0)) for index, rgb in entries if "red" in rgb}


def _level(rtf: str) -> ListLevel:
    settings = numbers(rtf)
    number_format = _NUMBER_FORMATS.get(settings.get("levelnfc", 0), "decimal")
    # The level's text starts with its length, and has the bytes 0 to 8 where the levels' numbers go.
    found = re.search(r"\\'[0-9a-f]{2}([^;{}]*+)", rtf.partition("\\leveltext")[2], re.IGNORECASE)
    template = re.sub(r"\\'0([0-8])", lambda number: f"%{int(number[1]) + 1}", found[1] if found else "")
    return ListLevel(
        template="" if number_format == "bullet" else without_bullet("".join(token[-1] for token in Tokens(template))),
        number_format=number_format,
        start=settings.get("levelstartat", 1),
        restart_after=0 if settings.get("levelnorestart") else LEVELS,
        is_all_decimal=bool(settings.get("levellegal")),
    )


def list_table(rtf: str) -> dict[int, dict[int, ListLevel]]:
    """Each list's levels, by its id."""
    return {
        numbers(entry).get("listid", 0): dict(enumerate(map(_level, split_at("listlevel", entry)[:LEVELS])))
        for entry in split_at("list", rtf)
    }


def list_overrides(rtf: str) -> dict[int, dict[str, int]]:
    """The settings of the lists that paragraphs refer to, by their number."""
    return {settings.get("ls", 0): settings for settings in map(numbers, split_at("listoverride", rtf))}
