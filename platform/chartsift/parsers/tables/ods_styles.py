"""The styles of an OpenDocument spreadsheet, as fonts and Excel's number format codes."""

from functools import cache
from xml.etree.ElementTree import Element

from chartsift.parsers.tables.number_formats import MAX_CODE_LENGTH
from chartsift.parsers.tables.workbooks import CellFont

TABLE, TEXT, OFFICE, _STYLE, _NUMBER, _SVG, _FO = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("table", "text", "office", "style", "datastyle", "svg-compatible", "xsl-fo-compatible")
)
_NUMBER_STYLES = (f"{_NUMBER}number-style", f"{_NUMBER}percentage-style", f"{_NUMBER}currency-style")
# The sections that Excel's formats have without saying so.
_USUAL_CONDITIONS = ([">=0"], [">0", "<0"], [">0", "<0", "=0"])


class OdsStyles:
    def __init__(self) -> None:
        self.by_name: dict[str, Element] = {}
        self.families: dict[str, str] = {}
        self.of_cell = cache(self._of_cell)

    def add(self, styles: Element) -> None:
        for style in styles:
            name = style.get(f"{_STYLE}name", "")
            if style.tag == f"{_STYLE}font-face":
                self.families[name] = style.get(f"{_SVG}font-family", name)
            elif name:
                self.by_name[name] = style

    def hides_sheet(self, name: str) -> bool:
        return any(one.get(f"{TABLE}display") == "false" for one in self.by_name.get(name, ()))

    def font(self, name: str, inherited: CellFont) -> CellFont:
        if (style := self.by_name.get(name)) is None:
            return inherited
        font = self.font(style.get(f"{_STYLE}parent-style-name", ""), inherited)
        if (stated := style.find(f"{_STYLE}text-properties")) is None:
            return font
        if family := stated.get(f"{_STYLE}font-name") or stated.get(f"{_FO}font-family"):
            font = font._replace(name=self.families.get(family, family).strip("'"))
        if lines := {stated.get(f"{_STYLE}text-line-through-{part}") for part in ("style", "type")} - {None}:
            font = font._replace(is_struck="none" not in lines)
        if height := stated.get(f"{_STYLE}text-position"):
            position = "subscript" if height.startswith(("sub", "-")) else "superscript"
            font = font._replace(position="" if height.startswith("0%") else position)
        return font

    def _of_cell(self, name: str) -> tuple[CellFont, str]:
        return self.font(name, CellFont()), self._number_format(name)

    def _number_format(self, name: str) -> str:
        if (style := self.by_name.get(name)) is None:
            return ""
        if style.tag == f"{_STYLE}style":
            inner = style.get(f"{_STYLE}data-style-name") or style.get(f"{_STYLE}parent-style-name", "")
            return self._number_format(inner)
        maps = style.findall(f"{_STYLE}map")
        conditions = [one.attrib[f"{_STYLE}condition"].removeprefix("value()").replace("!=", "<>") for one in maps]
        sections = [_section(self.by_name[one.attrib[f"{_STYLE}apply-style-name"]]) for one in maps]
        if conditions not in _USUAL_CONDITIONS:
            sections = [f"[{condition}]{section}" for condition, section in zip(conditions, sections, strict=True)]
        return ";".join([*sections, _section(style)] if style.tag in _NUMBER_STYLES else sections)


def _section(style: Element) -> str:
    code = ""
    for part in style:
        name = part.tag.removeprefix(_NUMBER)
        if name in ("text", "currency-symbol"):
            code += _literal(part, has_percent=style.tag == f"{_NUMBER}percentage-style")
        elif name == "number":
            code += _digits(part)
        elif name == "scientific-number":
            code += "General"
        elif name == "fraction":
            places = len(part.get(f"{_NUMBER}max-denominator-value", "")) or _count(part, "min-denominator-digits")
            code += "# ?/" if f"{_NUMBER}min-integer-digits" in part.attrib else "?/"
            code += part.get(f"{_NUMBER}denominator-value", "?" * max(places, 1))
    return code


def _literal(part: Element, *, has_percent: bool = False) -> str:
    code = "".join(f"\\{char}" for char in part.text or "")
    return code.replace("\\%", "%") if has_percent else code


def _count(part: Element, name: str) -> int:
    return min(int(part.get(_NUMBER + name, 0)), MAX_CODE_LENGTH)


def _digits(number: Element) -> str:
    places = ["0"] * _count(number, "min-integer-digits")  # From the right.
    for text in number.iterfind(f"{_NUMBER}embedded-text"):
        position = _count(text, "position")
        places += ["#"] * (position + 1 - len(places))
        places[position] += _literal(text)
    has_least = f"{_NUMBER}min-decimal-places" in number.attrib
    decimals = "0" * _count(number, "min-decimal-places" if has_least else "decimal-places")
    thousands = len(str(int(float(number.get(f"{_NUMBER}display-factor", 1))))) // 3
    return ("".join(reversed(places)) or "#") + (decimals and f".{decimals}") + "," * thousands
