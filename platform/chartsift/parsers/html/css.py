"""The part of CSS that decides whether text is seen, and what it means."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

from PIL.ImageColor import getrgb
from turbohtml import Document, Element
from turbohtml.convert import css_specificity
from turbohtml.cssom import StyleDeclaration, StyleSheet

from chartsift.errors import UserError
from chartsift.parsers.formatting.runs import BLACK, SUBSCRIPT, SUPERSCRIPT, WHITE, Color, Format, hex_color

Properties = dict[str, str]

# Each rule is tried on each tag, and each match is applied.
MAX_RULE_TESTS = 1_000_000_000
MAX_RULE_MATCHES = 5_000_000
_POINTS = {"pt": 1, "px": 0.75, "": 0.75, "in": 72, "cm": 28.35, "mm": 2.835, "pc": 12, "em": 12, "rem": 12, "ex": 6}
_LENGTH = re.compile(r"([+-]?(?:\d{1,9}(?:\.\d{0,20})?|\.\d{1,20}))\s*(pt|px|in|cm|mm|pc|r?em|ex|%|)")
_SYSTEM_COLORS = {"window": WHITE, "windowtext": BLACK}
_CLEAR = re.compile(r"transparent|none|rgba\([^()]*[,/]\s*0\s*\)")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_FOR_SCREENS = re.compile(
    r"@media\s++(?:only\s++)?(?:print\s*+,\s*+)?(?:screen|all)\s*+(?:,[^{}@]*+)?\{((?:[^{}@]*+\{[^{}]*+\})*+)\s*+\}",
    re.IGNORECASE,
)
_FONT = re.compile(r"(?:^|\s)([\d.]++(?:[a-z%]++|(?<=0)(?=/)))(?:\s*+/\s*+\S++)?\s++(.+)")
# Commas inside brackets do not split a list of selectors.
_SELECTOR = re.compile(r"(?:[^,(\[]|\[[^\[\]]*+\]|\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\))++")
_PSEUDO_ELEMENT = re.compile(r"::?(before|after)\s*$", re.IGNORECASE)
_CONTENT = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\])*+)\1|attr\(\s*([\w-]+)\s*\)|(counters?\(|url\()|(/)""")
_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,6})\s?|(.))")
_OFF_SCREEN = -700
_SHORTHANDS = {
    "background": "background-color",
    "text-decoration-line": "text-decoration",
    "list-style": "list-style-type",
}
_USED = {
    *("display", "visibility", "opacity", "color", "background-color", "background-image", "font-size", "font-family"),
    *("text-decoration", "vertical-align", "position", "top", "bottom", "left", "text-indent", "height", "max-height"),
    *("width", "overflow", "clip", "white-space", "list-style-type", "content"),
}


def points(length: str, font_size: float | None = None) -> float | None:
    """None if it is no length. A percentage is of `font_size`, and unknown without it."""
    if not (found := _LENGTH.fullmatch(length.strip())):
        return None
    units = _POINTS if font_size is None else _POINTS | {"em": font_size, "%": font_size / 100}
    return float(found[1]) * units[found[2]] if found[2] in units else None


@lru_cache(maxsize=1024)
def _declarations(text: str) -> tuple[Properties, Properties]:
    """The normal and the important ones, with shorthands spelled out."""
    block = StyleDeclaration.parse(text)
    normal: Properties = {}
    important: Properties = {}
    for written in block:
        found, name = important if block.important(written) else normal, written.lower()
        value = block[written] if name == "content" else block[written].lower()
        if name == "font" and (font := _FONT.search(value)):
            found["font-size"], found["font-family"] = font.groups()
        elif _SHORTHANDS.get(name, name) in _USED:
            found[_SHORTHANDS.get(name, name)] = value
    return normal, important


def _without_pseudo_element(selector: str) -> tuple[str, str]:
    if not (found := _PSEUDO_ELEMENT.search(selector)):
        return selector, ""
    return re.sub(r"(?<![^\s>+~])$", "*", selector[: found.start()]), found[1].lower()


class Cascade:
    def __init__(self, document: Document, tags: int) -> None:
        sheets = [
            _FOR_SCREENS.sub(r"\1", _COMMENT.sub("", sheet.text))
            for sheet in document.select("style")
            if (sheet.attr("media") or "").strip().lower() != "print"
        ]
        rules = []
        for rule in (rule for sheet in sheets for rule in StyleSheet(sheet).rules):
            if any(_declarations(declarations := rule.style.text)):
                for selector in _SELECTOR.findall(rule.selector_text):
                    owner, pseudo_element = _without_pseudo_element(selector)
                    with suppress(ValueError):  # Browsers also ignore unknown selectors.
                        rules.append((max(css_specificity(owner)), owner, pseudo_element, declarations))
        self._matches: defaultdict[tuple[Element, str], list[str]] = defaultdict(list)
        self.has_pseudo_elements = any(pseudo_element for _, _, pseudo_element, _ in rules)
        matches = 0
        for _, owner, pseudo_element, declarations in sorted(rules, key=lambda rule: rule[0]):
            if len(rules) * tags > MAX_RULE_TESTS or matches > MAX_RULE_MATCHES:
                raise UserError("The HTML has too many style rules for its size. Send it as a PDF.")
            with suppress(ValueError):
                for element in document.select(owner):
                    self._matches[element, pseudo_element].append(declarations)
                    matches += 1

    def blocks(self, element: Element, pseudo_element: str = "") -> tuple[str, ...]:
        """The declaration blocks that apply to the element, or to its "before" or "after", in cascade order."""
        blocks = self._matches.get((element, pseudo_element), ())
        inline = None if pseudo_element else element.attr("style")
        return (*blocks, inline) if inline else tuple(blocks)

    def properties(self, element: Element, pseudo_element: str = "") -> Properties:
        return cascaded(self.blocks(element, pseudo_element))


def cascaded(blocks: tuple[str, ...]) -> Properties:
    """Later blocks override earlier ones, and important declarations override all others."""
    return {name: value for rank in (0, 1) for block in blocks for name, value in _declarations(block)[rank].items()}


def generated_text(content: str, element: Element) -> tuple[str, bool]:
    """The text that a `content` property adds, and whether that is all: counters and pictures are not read."""
    text = ""
    for _, string, attribute, unread, slash in _CONTENT.findall(content):
        if slash:  # The rest is for screen readers.
            break
        if unread:
            return text, False
        text += element.attr(attribute) or "" if attribute else _ESCAPE.sub(_unescaped, string)
    return text, True


def _unescaped(escape: re.Match[str]) -> str:
    return escape[2] or chr(min(int(escape[1], 16), 0x10FFFF))


@lru_cache(maxsize=256)
def _color(value: str) -> Color | None:
    if found := re.fullmatch(r"rgba?\(\s*(\d{1,3})[\s,]+(\d{1,3})[\s,]+(\d{1,3})\s*(?:[,/]\s*1\s*)?\)", value):
        return int(found[1]), int(found[2]), int(found[3])
    with suppress(ValueError):
        red, green, blue, *alpha = getrgb(value)
        return (red, green, blue) if alpha in ([], [255]) else None
    return _SYSTEM_COLORS.get(value) or hex_color(value)  # An attribute may leave out the #.


def is_invisible(properties: Properties) -> bool:
    """Whether nothing inside the element can be seen, whatever its own style."""
    if not properties:
        return False
    offsets = ["text-indent", *(("left", "top") if properties.get("position", "static") != "static" else ())]
    sides = (points(properties.get(name, "")) for name in ("height", "max-height", "width"))
    return (
        properties.get("display") == "none"
        or points(properties.get("opacity", "")) == 0
        or any((points(properties.get(name, "")) or 0) < _OFF_SCREEN for name in offsets)
        or (properties.get("overflow") == "hidden" and any(side is not None and side <= 1 for side in sides))
        or bool(re.fullmatch(r"rect\((?:[01](?:px)?[\s,]*){4}\)", properties.get("clip", "")))
    )


def _shift(properties: Properties) -> float:
    align = properties.get("vertical-align", "")
    shift = {"super": SUPERSCRIPT, "sub": SUBSCRIPT}.get(align) or points(align, _POINTS["em"]) or 0
    if properties.get("position") == "relative":
        shift += (points(properties.get("bottom", "")) or 0) - (points(properties.get("top", "")) or 0)
    return shift


def text_format(properties: Properties, around: Format, *, is_inline: bool) -> Format:
    """The format of an element's text. A strike and a shift reach all that is inside, and cannot be undone there."""
    if not properties:
        return around
    font, size, shift, color, background, is_hidden, is_struck, *rest = around
    if (family := properties.get("font-family", "inherit")) != "inherit":
        font = family.partition(",")[0].strip(" \"'")
    if (length := properties.get("font-size", "inherit")) != "inherit":
        size = _POINTS["em"] if (own := points(length, size)) is None else own
    if not _CLEAR.fullmatch(fill := properties.get("background-color", "none")):
        background = _color(fill)
    if properties.get("background-image", "none") != "none":
        background = None
    if (ink := properties.get("color", "inherit")) != "inherit":
        color = _color(ink)
        if _CLEAR.fullmatch(ink):
            color = background = background or WHITE
    if properties.get("position") in ("absolute", "fixed") and fill == "none" and color == background:
        background = None  # It may lie over anything.
    if (visibility := properties.get("visibility", "inherit")) != "inherit":
        is_hidden = visibility in ("hidden", "collapse")
    is_struck = is_struck or "line-through" in properties.get("text-decoration", "")
    shift = (is_inline and _shift(properties)) or shift
    return Format(font, size, shift, color, background, is_hidden, is_struck, *rest)
