"""The words of an HTML report, as a browser shows them. Nothing in it is run or fetched."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import turbohtml
from turbohtml import Element

from chartsift.errors import UserError
from chartsift.parsers.decoding import clean
from chartsift.parsers.formatting.equations import equation_text
from chartsift.parsers.formatting.lists import numeral
from chartsift.parsers.formatting.runs import BLACK, GAP, TICKED, UNTICKED, WHITE, Format, NotRead, Writer, finished
from chartsift.parsers.html.css import Cascade, Properties, generated_text, is_invisible, points, text_format
from chartsift.parsers.parsed_text import ParsedText

# The parser flattens what lies deeper than 512, which would part text from its formatting.
MAX_DEPTH = 500
_MAX_COLUMNS = 100
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "dialog", "div", "dl"),
    *("dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr"),
    *("legend", "main", "menu", "nav", "p", "section", "summary", "text"),
}
# What a browser's own style sheet says of each tag.
_DEFAULTS: dict[str, Properties] = {
    **{tag: {"display": "block"} for tag in _BLOCKS},
    **{tag: {"display": "block", "white-space": "pre"} for tag in ("pre", "xmp", "listing", "plaintext")},
    **{tag: {"text-decoration": "line-through"} for tag in ("s", "strike")},
    **{tag: {"display": "table-cell"} for tag in ("td", "th", "mtd")},
    **{tag: {"display": "table-row"} for tag in ("tr", "mtr")},
    **{tag: {"display": "table"} for tag in ("table", "mtable")},
    **{tag: {"display": "inline-block"} for tag in ("button", "input", "select")},
    "textarea": {"display": "inline-block", "white-space": "pre"},
    "ol": {"display": "block", "list-style-type": "decimal"},
    "ul": {"display": "block", "list-style-type": "disc"},
    "li": {"display": "list-item"},
    "sup": {"vertical-align": "super"},
    "sub": {"vertical-align": "sub"},
}
_STYLE_ATTRIBUTES = {
    "face": "font-family",
    "color": "color",
    "text": "color",
    "bgcolor": "background-color",
    "background": "background-image",
}
_NOT_CONTENT = {
    "head",
    "title",
    "script",
    "style",
    "template",
    "datalist",
    "annotation",
    "annotation-xml",
    "desc",
    "mphantom",
}
_OBJECTS = {"object", "embed", "iframe", "frame", "canvas", "video", "audio"}
_LIST_TYPES = {"1": "decimal", "a": "lower-alpha", "A": "upper-alpha", "i": "lower-roman", "I": "upper-roman"}
_NUMBER_FORMATS = {
    "decimal": "decimal",
    "decimal-leading-zero": "decimalZero",
    "lower-greek": "lowerGreek",
    **{f"{case}-{letters}": f"{case}Letter" for case in ("lower", "upper") for letters in ("alpha", "latin")},
    **{f"{case}-roman": f"{case}Roman" for case in ("lower", "upper")},
}
# MathML's structures, with the names of their children in order.
_EQUATIONS = {
    "mfrac": ("f", "num", "den"),
    "msup": ("sSup", "e", "sup"),
    "msub": ("sSub", "e", "sub"),
    "msubsup": ("sSubSup", "e", "sub", "sup"),
    "mroot": ("rad", "e", "deg"),
    "munder": ("limLow", "e", "lim"),
    "munderover": ("sSubSup", "e", "sub", "sup"),
}
# Senders forget to escape the sign in "<LOD", and a parser would take all that follows for a tag.
_BARE_SIGN = re.compile(r"""<(?=[a-zA-Z][^<>"']*+(?:<|\Z))""")
# FHIR's narrative is XHTML, in which any element may close itself.
_SELF_CLOSED = re.compile(r"<(?!br\b)([a-zA-Z][\w:-]*+)([^<>]*+)(?<=/)>", re.IGNORECASE)


@dataclass
class _Counter:
    next: int = 1
    step: int = 1


@dataclass
class _Grid:
    """`spans` has, for each column, the last row that a cell from above reaches into."""

    row: int = 0
    column: int = 0
    spans: dict[int, int] = field(default_factory=dict)


class _HtmlContext(NamedTuple):
    """What an element inherits from those around it. `depth` counts tables."""

    writer: Writer
    format: Format
    counter: _Counter
    grid: _Grid
    depth: int = 0
    white_space: str = "normal"
    list_style: str = "disc"
    is_flex: bool = False


# Elements may nest deeper than Python's calls can, so a visit yields the visits of its children.
_Visit = Iterator["_Visit"]


def _number(element: Element, name: str, default: int) -> int:
    found = re.match(r"\s*-?\d{1,9}", element.attr(name) or "")
    return int(found[0]) if found else default


def _properties(element: Element, cascade: Cascade) -> Properties:
    properties = dict(_DEFAULTS.get(element.tag, ()))
    for name in element.attrs:
        if name in _STYLE_ATTRIBUTES:
            properties[_STYLE_ATTRIBUTES[name]] = (element.attr(name) or "").strip().lower()
        elif name == "hidden":
            properties["display"] = "none"
        elif name == "type" and (list_style := _LIST_TYPES.get(element.attr(name) or "")):
            properties["list-style-type"] = list_style
    if element.tag == "dialog" and "open" not in element.attrs:
        properties["display"] = "none"
    return properties | cascade.properties(element)


def _visit(element: Element, place: _HtmlContext, cascade: Cascade) -> _Visit:
    tag, writer = element.tag, place.writer
    if tag in _NOT_CONTENT:
        return
    properties = _properties(element, cascade)
    if is_invisible(properties):
        if element.text.strip():
            writer.not_read.add(NotRead.HIDDEN)
        return
    display = properties.get("display", "inline")
    style = text_format(properties, place.format, is_inline=display.startswith("inline"))
    inner = place._replace(
        format=style._replace(is_deleted=True) if tag == "del" else style,
        white_space=properties.get("white-space", place.white_space),
        list_style=properties.get("list-style-type", place.list_style),
        is_flex=display.endswith(("flex", "grid")),
    )
    is_apart = display.startswith("inline-") or properties.get("position") == "absolute" or place.is_flex
    is_block = not display.startswith(("inline", "table-")) and display != "contents"
    if is_block:
        writer.start_block(place.depth)
    elif is_apart:
        writer.write(GAP, style)
    if tag in ("ol", "ul", "menu"):
        is_reversed = "reversed" in element.attrs
        items = sum(isinstance(child, Element) and child.tag == "li" for child in element.children)
        inner = inner._replace(
            counter=_Counter(_number(element, "start", items if is_reversed else 1), -1 if is_reversed else 1)
        )
    if display == "table":
        inner = inner._replace(grid=_Grid(), depth=place.depth + 1)
    elif display == "list-item":
        _write_label(element, place.counter, inner)
    elif display == "table-cell":
        _skip_spanned_cells(place)

    _write_generated(element, cascade.properties(element, "before"), inner)
    yield from _content(element, inner, cascade)
    _write_generated(element, cascade.properties(element, "after"), inner)

    if display == "table-cell":
        _end_cell(element, place)
    elif display == "table-row":
        writer.end_row(place.depth or 1)
        place.grid.row, place.grid.column = place.grid.row + 1, 0
    elif display == "table":
        writer.end_row(inner.depth)
    if is_block:
        writer.end_block(place.depth - (tag == "caption"))
    elif is_apart and tag != "input":  # A box stays directly before its label.
        writer.write(GAP, style)


def _write_generated(element: Element, properties: Properties, place: _HtmlContext) -> None:
    """The text of ::before or ::after. A browser shows none on a picture or a field to type in."""
    if "content" not in properties or element.tag in ("img", "input", "select", "br") or is_invisible(properties):
        return
    text, is_whole = generated_text(properties["content"], element)
    is_apart = properties.get("display", "inline") != "inline" or properties.get("position") == "absolute"
    gap = GAP if is_apart and text else ""
    place.writer.write_words(gap + text + gap, text_format(properties, place.format, is_inline=True))
    if not is_whole:
        place.writer.not_read.add(NotRead.GENERATED)


def _content(element: Element, place: _HtmlContext, cascade: Cascade) -> _Visit:
    tag, writer = element.tag, place.writer
    if tag == "br":
        writer.end_block(place.depth)
    elif tag in ("input", "select"):
        writer.write_words(_control_value(element), place.format)
    elif tag == "img":
        width, height = (
            points(cascade.properties(element).get(side) or element.attr(side) or "") for side in ("width", "height")
        )
        writer.picture(width, height)
    elif tag in _OBJECTS:
        writer.not_read.add(NotRead.OBJECTS)
    elif tag in _EQUATIONS:
        kind, *names = _EQUATIONS[tag]
        parts = {name: Writer(writer.not_read) for name in names}
        children = (child for child in element.children if isinstance(child, Element))
        for part, child in zip(parts.values(), children, strict=False):
            yield _visit(child, place._replace(writer=part), cascade)
        writer.write(equation_text(kind, [(name, part.text().strip()) for name, part in parts.items()]))
    elif tag == "msqrt":
        radicand = Writer(writer.not_read)
        yield from _children(element, place._replace(writer=radicand), cascade)
        writer.write(equation_text("rad", [("e", radicand.text())]))
    else:
        yield from _children(element, place, cascade)


def _children(element: Element, place: _HtmlContext, cascade: Cascade) -> _Visit:
    for child in element.children:
        if isinstance(child, Element):
            yield _visit(child, place, cascade)
        elif isinstance(child, turbohtml.Text):
            if place.white_space.startswith(("pre", "break")):
                place.writer.write(child.text, place.format)
            else:
                place.writer.write_words(child.text, place.format)


def _write_label(item: Element, counter: _Counter, place: _HtmlContext) -> None:
    number = _number(item, "value", counter.next)
    counter.next = number + counter.step
    number_format = next((_NUMBER_FORMATS[word] for word in place.list_style.split() if word in _NUMBER_FORMATS), "")
    if number_format and not place.format.omission:
        place.writer.write_label(numeral(number, number_format) + ".")


def _skip_spanned_cells(place: _HtmlContext) -> None:
    while place.grid.spans.get(place.grid.column, -1) >= place.grid.row:
        place.writer.end_cell(place.depth or 1)
        place.grid.column += 1


def _end_cell(cell: Element, place: _HtmlContext) -> None:
    rows = _number(cell, "rowspan", 1)
    for _ in range(max(1, min(_number(cell, "colspan", 1), _MAX_COLUMNS))):
        place.writer.end_cell(place.depth or 1)
        if rows > 1 and place.grid.column < _MAX_COLUMNS:
            place.grid.spans[place.grid.column] = place.grid.row + rows - 1
        place.grid.column += 1


def _control_value(control: Element) -> str:
    if control.tag == "select":
        options = control.select("option")
        chosen = [option for option in options if "selected" in option.attrs]
        if "multiple" not in control.attrs:
            chosen = chosen[-1:] or (options[:1] if _number(control, "size", 1) <= 1 else [])
        # An option without a value is a prompt, such as "Choose one".
        return ", ".join(
            (option.attr("label") or option.text).strip() for option in chosen if option.attr("value") != ""
        )
    kind = (control.attr("type") or "").lower()
    if kind in ("checkbox", "radio"):
        return TICKED if "checked" in control.attrs else UNTICKED
    is_shown = kind not in ("hidden", "password", "submit", "reset", "button", "image", "file")
    return (control.attr("value") or "") + GAP if is_shown else ""


def html_text(html: str) -> ParsedText:
    html = _SELF_CLOSED.sub(lambda tag: f"<{tag[1]}{tag[2][:-1]}></{tag[1]}>", _BARE_SIGN.sub("&lt;", clean(html)))
    if not re.search("<table", html, re.IGNORECASE):  # Or a fragment's cells would run together.
        html = re.sub(r"(?=<t[rdh]\b)", "<table>", html, count=1, flags=re.IGNORECASE)
    document = turbohtml.parse(html, positions=False)
    cascade = Cascade(document, html.count("<"))
    # A style sheet that is not in the file may give any element a background.
    page = None if document.select_one("link[rel~=stylesheet i]") else WHITE
    place = _HtmlContext(Writer(), Format(size=12, color=BLACK, background=page), _Counter(), _Grid())
    visits = [_visit(root, place, cascade) for root in document.children if isinstance(root, Element)]
    while visits:
        if child := next(visits[-1], None):
            visits.append(child)
            if len(visits) > MAX_DEPTH:
                raise UserError(f"The HTML's tags are nested more than {MAX_DEPTH} deep. Send it as a PDF.")
        else:
            visits.pop()
    lines = (line.rstrip(" ").replace(" \t", "\t") for line in place.writer.text().split("\n"))
    return finished("\n".join(filter(str.strip, lines)), place.writer.not_read)
