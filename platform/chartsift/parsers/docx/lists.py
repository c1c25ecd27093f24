"""Counts the items of a Word file's lists, whose labels are not stored with them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from xml.etree.ElementTree import Element

from chartsift.parsers.archives import is_on, setting
from chartsift.parsers.docx.styles import Properties
from chartsift.parsers.formatting.lists import LEVELS, ListLevel, next_label, without_bullet
from chartsift.text.typography import symbol_text


@dataclass(frozen=True)
class _List:
    """Lists with the same `definition` count on from each other, except at the first item of a level in `restarts`."""

    definition: str
    levels: dict[int, ListLevel]
    levels_by_style: dict[str, int]
    restarts: dict[int, int]


def _level(element: Element) -> ListLevel:
    number_format = setting(element, ".//numFmt")
    template = setting(element, "lvlText")
    if number_format == "custom":
        number_format = setting(element, ".//Fallback/numFmt")
    if number_format == "bullet":
        font = setting(element, "rPr/rFonts", "ascii") or setting(element, "rPr/rFonts", "hAnsi")
        template = without_bullet(symbol_text(font, template))
    return ListLevel(
        template="" if is_on(element.find("rPr/vanish")) else template,
        number_format=number_format,
        start=int(setting(element, "start") or (number_format not in ("", "decimal"))),
        restart_after=int(setting(element, "lvlRestart") or LEVELS),
        is_all_decimal=is_on(element.find("isLgl")),
    )


def _by_level(elements: list[Element]) -> dict[int, Element]:
    return {index: element for element in elements if (index := int(element.get("ilvl", 0))) in range(LEVELS)}


class Lists:
    def __init__(self, root: Element) -> None:
        self._instances = {element.get("numId"): element for element in root.findall("num")}
        self._definitions = {element.get("abstractNumId", ""): element for element in root.findall("abstractNum")}
        self._list_styles = {setting(element, "styleLink"): name for name, element in self._definitions.items()}
        self._counts: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self._list = cache(self._resolved)

    def _resolved(self, list_id: str) -> _List:
        instance = self._instances[list_id]
        name = setting(instance, "abstractNumId")
        if style := setting(self._definitions.get(name), "numStyleLink"):
            name = self._list_styles.get(style, name)
        elements = _by_level(self._definitions[name].findall("lvl")) if name in self._definitions else {}
        elements |= _by_level(instance.findall("lvlOverride/lvl"))
        overrides = _by_level(instance.findall("lvlOverride[startOverride]"))
        restarts = {index: int(setting(override, "startOverride")) for index, override in overrides.items()}
        levels = {index: _level(element) for index, element in elements.items()}
        levels |= {index: replace(levels[index], start=start) for index, start in restarts.items() if index in levels}
        return _List(name, levels, {setting(element, "pStyle"): index for index, element in elements.items()}, restarts)

    def next_label(self, paragraph: Properties) -> str:
        """Counts the paragraph if it is a list item, and gives its label."""
        if (list_id := setting(paragraph.get("numId"))) not in self._instances:
            return ""
        found = self._list(list_id)
        style = setting(paragraph.get("pStyle"))
        index = int(setting(paragraph.get("ilvl")) or (style and found.levels_by_style.get(style)) or 0)
        if found.restarts.pop(index, None) is not None:
            self._counts[found.definition].pop(index, None)
        return next_label(found.levels, self._counts[found.definition], index)
