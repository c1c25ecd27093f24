"""The words of an HTML report, as a browser shows them. Nothing in it is run or fetched."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import turbohtml
from turbohtml import Element

from chartsift.errors import UserError
from chartsift.parsers.decoding import clean
from chartsift.parsers.formatting.equations import equation_text
from chartsift.parsers.formatting.lists import numeral
from chartsift.parsers.formatting.runs import BLACK, GAP, TICKED, UNTICKED, WHITE, Format, NotRead, Writer, finished
from chartsift.parsers.html.css import Cascade, Properties, cascaded, generated_text, is_invisible, points, text_format
from chartsift.parsers.parsed_text import ParsedText

# The parser flattens what lies deeper than 512, which would separate text from its formatting.
MAX_DEPTH = 500
_MAX_COLUMNS = 100
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "dialog", "div", "dl"),
    *("dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr"),
    *("legend", "main", "menu", "nav", "p", "section", "summary", "text"),
}
# A browser's default styles.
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
    *("head", "title", "script", "style", "template", "datalist"),
    *("annotation", "annotation-xml", "desc", "mphantom"),
}
_PRESENTATIONAL = {*_STYLE_ATTRIBUTES, "hidden", "type", "open"}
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
_SPECIAL = {"br", "input", "select", "img", "msqrt", *_OBJECTS, *_EQUATIONS}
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


class _ComputedStyle(NamedTuple):
    """An element's children inherit the first four fields. `is_apart` means that spaces separate it from neighbours."""

    format: Format
    white_space: str = "normal"
    list_style: str = "disc"
    is_flex: bool = False
    display: str = "block"
    is_block: bool = True
    is_apart: bool = False


class _HtmlContext(NamedTuple):
    """What an element inherits from its ancestors. `depth` counts tables."""

    writer: Writer
    style: _ComputedStyle
    counter: _Counter
    grid: _Grid
    depth: int = 0


# Nesting may exceed Python's recursion limit, so each visit yields its children's visits for a loop to run.
_Visit = Iterator["_Visit"]


def _number(element: Element, name: str, default: int) -> int:
    found = (written := element.attr(name)) and re.match(r"\s*-?\d{1,9}", written)
    return int(found[0]) if found else default


@lru_cache(maxsize=4096)
def _computed_style(
    tag: str, attributes: tuple[tuple[str, str], ...], blocks: tuple[str, ...], parent: _ComputedStyle
) -> _ComputedStyle | None:
    """None if the element is invisible. Cached, because a document repeats a few styles many times."""
    properties = dict(_DEFAULTS.get(tag, ()))
    for name, value in attributes:
        if name in _STYLE_ATTRIBUTES:
            properties[_STYLE_ATTRIBUTES[name]] = value.strip().lower()
        elif name == "hidden":
            properties["display"] = "none"
        elif name == "type" and value in _LIST_TYPES:
            properties["list-style-type"] = _LIST_TYPES[value]
    if tag == "dialog" and "open" not in dict(attributes):
        properties["display"] = "none"
    properties |= cascaded(blocks)
    if is_invisible(properties):
        return None
    display = properties.get("display", "inline")
    own = text_format(properties, parent.format, is_inline=display.startswith("inline"))
    return _ComputedStyle(
        own._replace(is_deleted=True) if tag == "del" else own,
        properties.get("white-space", parent.white_space),
        properties.get("list-style-type", parent.list_style),
        is_flex=display.endswith(("flex", "grid")),
        display=display,
        is_block=not display.startswith(("inline", "table-")) and display != "contents",
        is_apart=display.startswith("inline-") or properties.get("position") == "absolute" or parent.is_flex,
    )


def _visit(element: Element, context: _HtmlContext, cascade: Cascade) -> _Visit:
    tag = element.tag
    if tag in _NOT_CONTENT:
        return
    writer, parent, counter, grid, depth = context
    attributes = tuple([(name, element.attr(name) or "") for name in element.attrs if name in _PRESENTATIONAL])
    if not (style := _computed_style(tag, attributes, cascade.blocks(element), parent)):
        if element.text.strip():
            writer.not_read.add(NotRead.HIDDEN)
        return
    display = style.display
    gap_format = style.format._replace(is_deleted=parent.format.is_deleted) if tag == "del" else style.format
    if style.is_block:
        writer.start_block(depth)
    elif style.is_apart:
        writer.write(GAP, gap_format)
    if tag in ("ol", "ul", "menu"):
        counter = _counter(element)
    is_table = display == "table"
    inner = _HtmlContext(writer, style, counter, _Grid() if is_table else grid, depth + is_table)
    if display == "list-item":
        _write_label(element, context.counter, inner)
    elif display == "table-cell":
        _skip_spanned_cells(context)

    if cascade.has_pseudo_elements:
        _write_generated(element, cascade.properties(element, "before"), inner)
    yield from (_special_content if tag in _SPECIAL else _children)(element, inner, cascade)
    if cascade.has_pseudo_elements:
        _write_generated(element, cascade.properties(element, "after"), inner)

    if display == "table-cell":
        _end_cell(element, context)
    elif display == "table-row":
        writer.end_row(depth or 1)
        grid.row, grid.column = grid.row + 1, 0
    elif is_table:
        writer.end_row(inner.depth)
    if style.is_block:
        writer.end_block(depth - (tag == "caption"))
    elif style.is_apart and tag != "input":  # A tick box stays directly before its label.
        writer.write(GAP, gap_format)


def _counter(element: Element) -> _Counter:
    if "reversed" not in element.attrs:
        return _Counter(_number(element, "start", 1))
    items = sum(isinstance(child, Element) and child.tag == "li" for child in element.children)
    return _Counter(_number(element, "start", items), -1)


def _write_generated(element: Element, properties: Properties, context: _HtmlContext) -> None:
    """The text of ::before or ::after. A browser shows none on a picture or a field to type in."""
    if "content" not in properties or element.tag in ("img", "input", "select", "br") or is_invisible(properties):
        return
    text, is_whole = generated_text(properties["content"], element)
    is_apart = properties.get("display", "inline") != "inline" or properties.get("position") == "absolute"
    gap = GAP if is_apart and text else ""
    context.writer.write_words(gap + text + gap, text_format(properties, context.style.format, is_inline=True))
    if not is_whole:
        context.writer.not_read.add(NotRead.GENERATED)


def _special_content(element: Element, context: _HtmlContext, cascade: Cascade) -> _Visit:
    tag, writer = element.tag, context.writer
    if tag == "br":
        writer.end_block(context.depth)
    elif tag in ("input", "select"):
        writer.write_words(_control_value(element), context.style.format)
    elif tag == "img":
        properties = cascade.properties(element)
        writer.picture(*(points(properties.get(side) or element.attr(side) or "") for side in ("width", "height")))
    elif tag in _OBJECTS:
        writer.not_read.add(NotRead.OBJECTS)
    elif tag in _EQUATIONS:
        kind, *names = _EQUATIONS[tag]
        parts = {name: Writer(writer.not_read) for name in names}
        children = (child for child in element.children if isinstance(child, Element))
        for part, child in zip(parts.values(), children, strict=False):
            yield _visit(child, context._replace(writer=part), cascade)
        writer.write(equation_text(kind, [(name, part.text().strip()) for name, part in parts.items()]))
    else:
        radicand = Writer(writer.not_read)
        yield from _children(element, context._replace(writer=radicand), cascade)
        writer.write(equation_text("rad", [("e", radicand.text())]))


def _children(element: Element, context: _HtmlContext, cascade: Cascade) -> _Visit:
    for child in element.children:
        if isinstance(child, Element):
            yield _visit(child, context, cascade)
        elif isinstance(child, turbohtml.Text):
            if context.style.white_space.startswith(("pre", "break")):
                context.writer.write(child.text, context.style.format)
            else:
                context.writer.write_words(child.text, context.style.format)


def _write_label(item: Element, counter: _Counter, context: _HtmlContext) -> None:
    number = _number(item, "value", counter.next)
    counter.next = number + counter.step
    number_format = next(filter(None, map(_NUMBER_FORMATS.get, context.style.list_style.split())), "")
    if number_format and not context.style.format.omission:
        context.writer.write_label(numeral(number, number_format) + ".")


def _skip_spanned_cells(context: _HtmlContext) -> None:
    while context.grid.spans.get(context.grid.column, -1) >= context.grid.row:
        context.writer.end_cell(context.depth or 1)
        context.grid.column += 1


def _end_cell(cell: Element, context: _HtmlContext) -> None:
    rows = _number(cell, "rowspan", 1)
    for _ in range(max(1, min(_number(cell, "colspan", 1), _MAX_COLUMNS))):
        context.writer.end_cell(context.depth or 1)
        if rows > 1 and context.grid.column < _MAX_COLUMNS:
            context.grid.spans[context.grid.column] = context.grid.row + rows - 1
        context.grid.column += 1


def _control_value(control: Element) -> str:
    if control.tag == "select":
        options = control.select("option")
        chosen = [option for option in options if "selected" in option.attrs]
        if "multiple" not in control.attrs:
            chosen = chosen[-1:] or (options[:1] if _number(control, "size", 1) <= 1 else [])
        # An option without a value is a prompt, such as "Choose one".
        values = (option for option in chosen if option.attr("value") != "")
        return ", ".join((option.attr("label") or option.text).strip() for option in values)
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
    context = _HtmlContext(Writer(), _ComputedStyle(Format(size=12, color=BLACK, background=page)), _Counter(), _Grid())
    visits = [_visit(root, context, cascade) for root in document.children if isinstance(root, Element)]
    while visits:
        if child := next(visits[-1], None):
            visits.append(child)
            if len(visits) > MAX_DEPTH:
                raise UserError(f"The HTML's tags are nested more than {MAX_DEPTH} deep. Send it as a PDF.")
        else:
            visits.pop()
    lines = (line.rstrip(" ").replace(" \t", "\t") for line in context.writer.text().split("\n"))
    return finished("\n".join(filter(str.strip, lines)), context.writer.not_read)
