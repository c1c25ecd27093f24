"""Conditional formatting: what a table style sets for its header row, banded rows, last column and so on."""

from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from chartsift.parsers.docx.package import setting
from chartsift.parsers.docx.styles import Style

# The bits of tblLook's value. Newer files also write each as an attribute.
_OPTIONS = {"firstRow": 32, "lastRow": 64, "firstColumn": 128, "lastColumn": 256, "noHBand": 512, "noVBand": 1024}
_USUAL_OPTIONS = "04A0"


def cell_styles(table: Element, style: Style) -> dict[Element, Style]:
    """The table's style as it applies to each cell. Empty if it is the same for all."""
    if not any(style.regions.values()):
        return {}
    properties = style.table | {child.tag: child for child in table.iterfind("tblPr/*")}
    look = properties.get("tblLook")
    bits = int(setting(look) or ("0" if look is not None else _USUAL_OPTIONS), 16)
    options = {
        name
        for name, bit in _OPTIONS.items()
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
