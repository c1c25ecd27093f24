"""A Word run's format, from the document's defaults, the table, paragraph and character styles, and its own."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from xml.etree.ElementTree import Element

from chartsift.parsers.archives import is_on, setting
from chartsift.parsers.formatting.runs import BLACK, SUBSCRIPT, SUPERSCRIPT, WHITE, Color, Format, hex_color
from chartsift.text.typography import is_symbol_font

Properties = dict[str, Element]

_HIGHLIGHTS = {
    "black": "000000",
    "white": "FFFFFF",
    "lightGray": "C0C0C0",
    "darkGray": "808080",
    "red": "FF0000",
    "green": "00FF00",
    "blue": "0000FF",
    "darkRed": "800000",
    "darkGreen": "008000",
    "cyan": "00FFFF",
    "magenta": "FF00FF",
    "yellow": "FFFF00",
    "darkBlue": "000080",
    "darkCyan": "008080",
    "darkMagenta": "800080",
    "darkYellow": "808000",
}
_SCRIPTS = {"superscript": SUPERSCRIPT, "subscript": SUBSCRIPT}
_FONT_SLOTS = ("ascii", "hAnsi", "eastAsia", "cs")
# The bits of tblLook's value. Newer files also write each as an attribute.
_TABLE_OPTIONS = {"firstRow": 32, "lastRow": 64, "firstColumn": 128, "lastColumn": 256, "noHBand": 512, "noVBand": 1024}
_USUAL_TABLE_OPTIONS = "04A0"


@dataclass(frozen=True, eq=False)
class Style:
    """Its properties include what the style inherits. A table style `has_shading` if any of its cells has.

    `regions` has a table style's run properties for the header row, the last column and so on.
    """

    run: Properties = field(default_factory=dict)
    paragraph: Properties = field(default_factory=dict)
    has_shading: bool = False
    table: Properties = field(default_factory=dict)
    regions: dict[str, Properties] = field(default_factory=dict)


def run_properties(*sources: Element | None) -> Properties:
    """The children of `rPr` elements by name. Each font slot is a property, since each is inherited on its own."""
    found = {child.tag: child for source in sources if source is not None for child in source}
    if (fonts := found.get("rFonts")) is not None:
        found |= {slot: fonts for slot in _FONT_SLOTS if slot in fonts.attrib or f"{slot}Theme" in fonts.attrib}
    return found


def paragraph_properties(source: Element | None) -> Properties:
    return {} if source is None else {child.tag: child for child in (*source, *source.findall("numPr/*"))}


def shaded(shading: Element | None, below: Color | None) -> Color | None:
    """The colour behind text that has this shading. None if it is a pattern, or not stated."""
    if shading is None or (pattern := shading.get("val", "clear")) == "nil":
        return below
    if pattern == "solid":
        return hex_color(shading.get("color", ""))
    if pattern != "clear":
        return None
    return hex_color(shading.get("fill", "")) or (None if "themeFill" in shading.attrib else below)


def _points(measure: str, default: float) -> float:
    if measure.endswith("pt"):
        return float(measure.removesuffix("pt"))
    return int(measure) / 2 if measure.lstrip("-").isdecimal() else default


def _font(properties: Properties, slot: str) -> str:
    fonts = properties.get(slot)
    return "" if fonts is None or f"{slot}Theme" in fonts.attrib else fonts.get(slot, "")


def font_for(character: str, fonts: tuple[str, ...]) -> str:
    """Which of a run's fonts shows the character."""
    if "\uf000" <= character <= "\uf0ff":
        return next(filter(is_symbol_font, fonts[1:] + fonts[:1]), "")
    return fonts[0] if character.isascii() else fonts[1]


class DocxStyles:
    def __init__(self, root: Element) -> None:
        self._elements = {style.get("styleId", ""): style for style in root.findall("style")}
        self._default_ids = {
            style.get("type"): name for name, style in self._elements.items() if style.get("default") in ("1", "true")
        }
        self._defaults = run_properties(root.find("docDefaults/rPrDefault/rPr"))
        self.get = cache(self._resolved)
        self._run_formats: dict[Hashable, tuple[Format, tuple[str, ...]]] = {}

    def _resolved(self, kind: str, name: str) -> Style:
        """The style of that name, or else the default one of its kind."""
        name = name if name in self._elements else self._default_ids.get(kind, "")
        chain: dict[str, Element] = {}
        while name in self._elements and name not in chain and len(chain) < 50:
            chain[name] = self._elements[name]
            name = setting(chain[name], "basedOn")
        run: Properties = {}
        paragraph: Properties = {}
        table: Properties = {}
        regions: dict[str, Properties] = {}
        for element in reversed(chain.values()):
            run |= run_properties(element.find("rPr"))
            paragraph |= paragraph_properties(element.find("pPr"))
            for region in element.iterfind("tblStylePr"):
                regions.setdefault(region.get("type", ""), {}).update(run_properties(region.find("rPr")))
            table |= {child.tag: child for child in element.iterfind("tblPr/*")}
        shadings = (shading for element in chain.values() for shading in element.iter("shd"))
        return Style(run, paragraph, any(shaded(shading, WHITE) != WHITE for shading in shadings), table, regions)

    def run_format(
        self, sources: list[Element], styles: tuple[Style, ...], around: Format
    ) -> tuple[Format, tuple[str, ...]]:
        """A run's format, and its fonts for `font_for`, from its `rPr` and the styles of its table and paragraph."""
        key = styles, around, *[(child.tag, *child.items()) for source in sources for child in source]
        if not (found := self._run_formats.get(key)):
            found = self._run_formats[key] = self._run_format(run_properties(*sources), styles, around)
        return found

    def _run_format(self, own: Properties, styles: tuple[Style, ...], around: Format) -> tuple[Format, tuple[str, ...]]:
        layers = [style.run for style in (*styles, self.get("character", setting(own.get("rStyle"))))]
        merged = dict(self._defaults)
        for layer in (*layers, own):
            merged |= layer
        if not merged:
            return around, ("", "")

        def is_toggled(name: str) -> bool:
            # Each kind of style that sets such a property reverses it. The run's own setting is final.
            if name not in merged or name in own or is_on(self._defaults.get(name)):
                return is_on(merged.get(name))
            return sum(is_on(layer.get(name)) for layer in layers) % 2 == 1

        color = hex_color(setting(merged.get("color")))
        background = shaded(merged.get("shd"), around.background)
        if (highlight := setting(merged.get("highlight"))) not in ("", "none"):
            # Automatic text turns white on dark shading, but stays black under a highlight.
            color = color or (BLACK if background == WHITE else None)
            background = hex_color(_HIGHLIGHTS.get(highlight, ""))
        style = around._replace(
            size=_points(setting(merged.get("sz")), 0) or around.size,
            shift=_SCRIPTS.get(setting(merged.get("vertAlign"))) or _points(setting(merged.get("position")), 0),
            color=color,
            background=background,
            is_hidden=around.is_hidden or is_toggled("vanish"),
            is_struck=around.is_struck or is_toggled("strike") or is_on(merged.get("dstrike")),
            is_deleted=around.is_deleted or "del" in own or "moveFrom" in own,
        )
        fonts = [_font(merged, slot) for slot in _FONT_SLOTS]
        if "hAnsi" not in merged:
            fonts[1] = fonts[0]
        return style, tuple(fonts)


def cell_styles(table: Element, style: Style) -> dict[Element, Style]:
    """The table's style with what it sets for each cell's header row, band or column. Empty if it sets nothing."""
    if not any(style.regions.values()):
        return {}
    properties = style.table | {child.tag: child for child in table.iterfind("tblPr/*")}
    look = properties.get("tblLook")
    bits = int(setting(look) or ("0" if look is not None else _USUAL_TABLE_OPTIONS), 16)
    options = {
        name
        for name, bit in _TABLE_OPTIONS.items()
        if (setting(look, name=name) or str(bits // bit % 2)) in ("1", "true", "on")
    }
    row_band = 0 if "noHBand" in options else int(setting(properties.get("tblStyleRowBandSize")) or 0)
    column_band = 0 if "noVBand" in options else int(setting(properties.get("tblStyleColBandSize")) or 0)
    styles = {}
    rows = list(_parts(table, "tr"))
    for row_number, row in enumerate(rows):
        down = _region(row_number, len(rows), "firstRow" in options, "lastRow" in options, row_band)
        cells = list(_parts(row, "tc"))
        for number, cell in enumerate(cells):
            across = _region(number, len(cells), "firstColumn" in options, "lastColumn" in options, column_band)
            corner = {"first": "n", "last": "s"}.get(down, "") + {"first": "w", "last": "e"}.get(across, "")
            run = dict(style.run)
            # Each overrides those before it.
            for name in ("wholeTable", f"{down}Horz", f"{across}Vert", f"{across}Col", f"{down}Row", f"{corner}Cell"):
                run |= style.regions.get(name, {})
            styles[cell] = replace(style, run=run)
    return styles


def _parts(parent: Element, tag: str) -> Iterator[Element]:
    """Rows or cells, which a content control may wrap."""
    for child in parent:
        yield from [child] if child.tag == tag else _parts(child, tag)


def _region(number: int, count: int, has_first: bool, has_last: bool, band_size: int) -> str:
    if has_first and number == 0:
        return "first"
    if has_last and number == count - 1:
        return "last"
    return f"band{(number - has_first) // band_size % 2 + 1}" if band_size else ""
