"""The text of a Word document: headers, body, notes and footers."""

import re
from collections import Counter
from itertools import groupby
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from chartsift.errors import UserError
from chartsift.parsers.archives import is_on, open_office, setting
from chartsift.parsers.docx.chunks import chunk_text
from chartsift.parsers.docx.lists import Lists
from chartsift.parsers.docx.package import Budget, Package
from chartsift.parsers.docx.styles import DocxStyles, Style, cell_styles, font_for, paragraph_properties, shaded
from chartsift.parsers.formatting.equations import STRUCTURES, equation_text
from chartsift.parsers.formatting.fields import FieldCode
from chartsift.parsers.formatting.lists import numeral
from chartsift.parsers.formatting.runs import (
    GAP,
    PLAIN,
    TICKED,
    UNTICKED,
    WHITE,
    Format,
    NotRead,
    Writer,
    finished,
    hex_color,
)
from chartsift.parsers.html.css import points
from chartsift.parsers.parsed_text import ParsedText
from chartsift.text.typography import is_symbol_font, symbol_text

BODY = re.compile(r"word/document\d*\.xml")
MAX_NESTED_FILES = 3
_MAX_NESTED_FIELDS = 100
_MAX_COLUMNS = 63
_EMUS_PER_POINT = 12_700
_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTE_FORMATS = {"footnote": "decimal", "endnote": "lowerRoman"}
_MARGIN = re.compile("header|footer")
_OBJECTS = {"object", "OLEObject", "control", "chart", "relIds", "contentPart"}


class _DocxContext(NamedTuple):
    """What an element inherits from those around it. `depth` counts tables."""

    writer: Writer
    part: str
    format: Format = PLAIN
    fonts: tuple[str, ...] = ("", "")
    table_style: Style = Style()
    paragraph_style: Style = Style()
    depth: int = 0

    def formatted(self, **changes: Any) -> "_DocxContext":
        return self._replace(format=self.format._replace(**changes))

    def shaded(self, shading: Element | None) -> "_DocxContext":
        return self.formatted(background=shaded(shading, self.format.background))


class _Document:
    def __init__(self, package: Package, nesting: int) -> None:
        self.package = package
        self.nesting = nesting
        self.not_read: set[str] = set()
        self.main = next(filter(BODY.fullmatch, package.names), "")
        self.body = package.xml(self.main)
        self.styles = DocxStyles(self._related("styles"))
        self.lists = Lists(self._related("numbering"))
        self.cell_styles: dict[Element, Style] = {}
        self.note_counts: Counter[str] = Counter()
        self.note_formats = {
            kind: setting(self.body, f".//{kind}Pr/numFmt") or usual for kind, usual in _NOTE_FORMATS.items()
        }
        # A note whose reference is left out has the mark None.
        self.note_marks: dict[tuple[str, str | None], str | None] = {}
        self.note_mark = ""
        self.is_paragraph_continued = False
        # For each open field: the field while its instruction is read, then whether its stored result is skipped.
        self.fields: list[FieldCode | bool] = []

    def _related(self, kind: str) -> Element:
        return self.package.xml(self.package.targets(self.main).get(kind, f"word/{kind}.xml"))

    def text(self) -> ParsedText:
        body = self._flow(self.body, self.main)
        headers, notes = self._margins("header"), [self._notes("footnote"), self._notes("endnote")]
        texts = [*headers, body, *notes, *self._margins("footer")]
        return finished("\n\n".join(dict.fromkeys(text for text in texts if text.strip())), self.not_read)

    def _flow(self, root: Element, part: str, *, is_hidden: bool = False) -> str:
        # White text may lie on a picture or a shape.
        has_backdrop = root.find(".//anchor[@behindDoc='1']") is not None or any(
            "z-index:-" in shape.get("style", "") for shape in root.iterfind(".//pict/*")
        )
        page = hex_color(setting(self.body, "background", "color")) or WHITE
        style = Format(background=None if has_backdrop else page, is_hidden=is_hidden)
        context = _DocxContext(Writer(self.not_read), part, style)
        self.fields.clear()
        self._children(root, context)
        return context.writer.text().strip("\n")

    def _margins(self, kind: str) -> list[str]:
        """Headers or footers. Word keeps those for first and even pages even while they are switched off."""
        is_shown = {
            "first": any(map(is_on, self.body.iter("titlePg"))),
            "even": is_on(self._related("settings").find("evenAndOddHeaders")),
        }
        targets = self.package.targets(self.main)
        parts = {name: True for name in self.package.names if re.fullmatch(rf"word/{kind}\d*\.xml", name)}
        references = self.body.iter(f"{kind}Reference")
        links = [(link.get("id"), is_shown.get(link.get("type", ""), True)) for link in references]
        parts |= {targets[link]: shown for link, shown in sorted(links, key=lambda link: link[1]) if link in targets}
        return [self._flow(self.package.xml(name), name, is_hidden=not shown) for name, shown in parts.items()]

    def _notes(self, kind: str) -> str:
        texts = []
        for note in self._related(f"{kind}s"):
            mark = self.note_marks.get((kind, note.get("id")), "")
            self.note_mark = mark or ""
            texts.append(self._flow(note, f"word/{kind}s.xml", is_hidden=mark is None))
        return "\n".join(filter(str.strip, texts))

    def _children(self, element: Element, context: _DocxContext) -> None:
        for child in element:
            self._element(child, context)

    def _text_of(self, element: Element, context: _DocxContext) -> str:
        writer = Writer(self.not_read)
        self._children(element, context._replace(writer=writer))
        return writer.text()

    def _run_format(self, own: list[Element], context: _DocxContext) -> tuple[Format, tuple[str, ...]]:
        return self.styles.run_format(own, (context.table_style, context.paragraph_style), context.format)

    def _element(self, element: Element, context: _DocxContext) -> None:
        match tag := element.tag:
            case "r":
                style, fonts = self._run_format(element.findall("rPr"), context)
                self._children(element, context._replace(format=style, fonts=fonts))
            case "t" | "delText" | "instrText":
                self._write(element.text or "", context, is_instruction=tag == "instrText")
            case _ if tag.endswith(("Pr", "PrEx")):
                pass  # The element that has these properties reads them.
            case "p":
                self._paragraph(element, context)
            case _ if tag in _MARKS:
                self._write(_MARKS[tag], context.formatted(shift=0))
            case "sym" | "symEx":
                font, code = element.get("font", ""), int(element.get("char", ""), 16)
                self._write(symbol_text(font, chr(code)), context._replace(fonts=("", "")))
            case "tbl":
                self._table(element, context)
            case "tr":
                self._row(element, context)
            case "tc":
                self._cell(element, context)
            case "del":
                self._children(element, context.formatted(is_deleted=True))
            case "moveFrom":
                self._children(element, context.formatted(is_deleted=True, is_ignored=True))
            case "sdt" if is_on(element.find("sdtPr/showingPlcHdr")) and element.find("sdtPr/checkbox") is None:
                self._children(element, context.formatted(is_ignored=True))
            case "fldChar":
                self._field_mark(element, context)
            case "fldSimple":
                style, _ = self._run_format(element.findall("r/rPr")[:1], context)
                if not FieldCode([element.get("instr", "")]).write(context.writer, style):
                    self._children(element, context)
            case "checkBox" | "ddList":
                self._write(_form_value(element), context)
            case "footnoteReference" | "endnoteReference":
                self._note_reference(element, context)
            case "footnoteRef" | "endnoteRef":
                self._write(self.note_mark, context.formatted(shift=0))
            case "commentReference":
                self.not_read.add(NotRead.COMMENTS)
            case "AlternateContent":
                # The alternatives hold the same content, for newer and older programs.
                for alternative in element[:1]:
                    self._children(alternative, context)
            case "drawing" | "pict" | "object":
                self._drawing(element, context)
            case "txbxContent":
                anchor = context.format
                style = Format(background=None, is_hidden=anchor.is_hidden, is_deleted=anchor.is_deleted)
                context.writer.add_text_box(self._text_of(element, _DocxContext(context.writer, context.part, style)))
            case "textpath" if not context.format.is_removed:  # A watermark, such as "Draft".
                context.writer.add_text_box(element.get("string", ""))
            case "altChunk":
                self._chunk(element, context)
            case "subDoc" | "contentPart":
                self.not_read.add(NotRead.OBJECTS)
            case "rt":
                context.writer.write(f"({self._text_of(element, context)})")
            case "phant" if setting(element, "phantPr/show") in ("0", "off", "false"):
                pass
            case _ if tag in STRUCTURES:
                self._equation(element, context)
            case "oMathPara":
                for equation in element.iterfind("oMath"):
                    context.writer.write(GAP)
                    self._children(equation, context)
            case _:
                self._children(element, context)

    def _equation(self, element: Element, context: _DocxContext) -> None:
        settings = [(child.tag, child.get("val", "")) for child in element.iterfind(f"{element.tag}Pr/*")]
        arguments = [(child.tag, self._argument(child, context)) for child in element]
        if any(text for _, text in arguments):
            context.writer.write(equation_text(element.tag, settings + arguments))

    def _argument(self, element: Element, context: _DocxContext) -> str:
        if element.tag == "mr":
            return equation_text("mr", [("e", self._text_of(cell, context)) for cell in element])
        return self._text_of(element, context)

    def _write(self, text: str, context: _DocxContext, *, is_instruction: bool = False) -> None:
        if not is_instruction and any(map(is_symbol_font, context.fonts)):
            spans = groupby(text, lambda character: font_for(character, context.fonts))
            text = "".join(symbol_text(font, "".join(span)) for font, span in spans)
        if self.fields and isinstance(self.fields[-1], FieldCode):
            self.fields[-1].instruction.append(text)
        elif not is_instruction and not any(self.fields):
            context.writer.write(text, context.format)

    def _paragraph(self, element: Element, context: _DocxContext) -> None:
        own = paragraph_properties(element.find("pPr"))
        style = self.styles.get("paragraph", setting(own.get("pStyle")))
        properties = style.paragraph | own
        if "shd" in properties:
            context = context.shaded(properties["shd"])
        context = context._replace(paragraph_style=style)
        mark, _ = self._run_format([own["rPr"]] if "rPr" in own else [], context)
        # A paragraph whose mark is deleted runs on into the next.
        has_text = mark.is_deleted and any(element.find(path) is not None for path in ("r/t", "ins/r/t"))
        if not self.is_paragraph_continued and (has_text or not mark.is_removed):
            label = self.lists.next_label(properties)
            context.writer.write_label("" if mark.is_struck or mark.is_ignored else label)
        self.is_paragraph_continued = mark.is_deleted and (has_text or self.is_paragraph_continued)
        self._children(element, context)
        if not mark.is_removed:
            context.writer.end_paragraph(context.depth)
        elif not mark.is_deleted:
            context.writer.end_block(context.depth)

    def _table(self, element: Element, context: _DocxContext) -> None:
        style = self.styles.get("table", setting(element, "tblPr/tblStyle"))
        background = shaded(element.find("tblPr/shd"), None if style.has_shading else context.format.background)
        self.cell_styles |= cell_styles(element, style)
        context.writer.start_block(context.depth)
        inner = context._replace(table_style=style, depth=context.depth + 1)
        self._children(element, inner.formatted(background=background))

    def _row(self, element: Element, context: _DocxContext) -> None:
        is_deleted, is_hidden = element.find("trPr/del") is not None, is_on(element.find("trPr/hidden"))
        if is_deleted or is_hidden:
            self._text_of(element, context.formatted(is_deleted=is_deleted, is_hidden=is_hidden))
            return
        for _ in range(min(int(setting(element, "trPr/gridBefore") or 0), _MAX_COLUMNS)):
            context.writer.end_cell(context.depth)
        self._children(element, context.shaded(element.find("tblPrEx/shd")))
        context.writer.end_row(context.depth)

    def _cell(self, element: Element, context: _DocxContext) -> None:
        context = context.shaded(element.find("tcPr/shd"))
        context = context._replace(table_style=self.cell_styles.pop(element, context.table_style))
        self._children(element, context if element.find("tcPr/cellDel") is None else context.formatted(is_deleted=True))
        for _ in range(min(int(setting(element, "tcPr/gridSpan") or 1), _MAX_COLUMNS)):
            context.writer.end_cell(context.depth)

    def _field_mark(self, element: Element, context: _DocxContext) -> None:
        kind = element.get("fldCharType")
        if kind == "begin":
            values = (_form_value(one) for one in element.iterfind("ffData/*") if one.tag in ("checkBox", "ddList"))
            if len(self.fields) > _MAX_NESTED_FIELDS:
                raise ValueError("Fields are opened and never closed.")
            self.fields.append(FieldCode(value=next(values, None)))
        elif self.fields:
            if isinstance(field := self.fields.pop(), FieldCode) and not any(self.fields):
                field = field.write(context.writer, context.format._replace(font=context.fonts[0]))
            if kind == "separate":
                self.fields.append(field is True)

    def _note_reference(self, element: Element, context: _DocxContext) -> None:
        kind = element.tag.removesuffix("Reference")
        mark = ""
        if not context.format.is_removed and element.get("customMarkFollows") not in ("1", "true", "on"):
            self.note_counts[kind] += 1
            # In brackets, a mark cannot be taken for an exponent.
            mark = f"[{numeral(self.note_counts[kind], self.note_formats[kind])}]"
        self.note_marks[kind, element.get("id")] = None if context.format.omission else mark
        context.writer.write(mark, context.format._replace(shift=0))

    def _drawing(self, element: Element, context: _DocxContext) -> None:
        shape_style = setting(element, "*[@style]", "style")
        if setting(element, "*/docPr", "hidden") in ("1", "true") or "visibility:hidden" in shape_style:
            context = context.formatted(is_hidden=True)
        if not (context.format.is_removed or context.format.is_ignored or _MARGIN.search(context.part)):
            kinds = {child.tag for child in element.iter()}
            if kinds & _OBJECTS:
                self.not_read.add(NotRead.OBJECTS)
            elif kinds & {"pic", "blip", "imagedata"}:
                context.writer.picture(*_size(element, shape_style))
        self._children(element, context)

    def _chunk(self, element: Element, context: _DocxContext) -> None:
        name = self.package.targets(context.part).get(element.get("id", ""), "")
        if (data := self.package.read(name)).startswith(b"PK\x03\x04"):
            with NamedTemporaryFile(prefix="chartsift-docx-") as copy:
                copy.write(data)
                copy.flush()
                found = _read(Path(copy.name), self.package.budget, self.nesting + 1)
        else:
            found = chunk_text(data, name)
        self.not_read.update(found.not_read)
        context.writer.write_block(found.text, context.depth, context.format)


def _form_value(control: Element) -> str:
    if control.tag == "checkBox":
        state = control.find("checked")
        return TICKED if is_on(control.find("default") if state is None else state) else UNTICKED
    entries = control.findall("listEntry")
    return setting(entries[int(setting(control, "result") or setting(control, "default") or 0)]) if entries else ""


def _size(drawing: Element, shape_style: str) -> tuple[float | None, float | None]:
    if (extent := drawing.find("*/extent")) is not None:
        return int(extent.get("cx", 0)) / _EMUS_PER_POINT, int(extent.get("cy", 0)) / _EMUS_PER_POINT
    style = dict(re.findall(r"\b(width|height):([^;]*)", shape_style))
    return points(style.get("width", "")), points(style.get("height", ""))


def _read(path: Path, budget: Budget, nesting: int) -> ParsedText:
    if nesting > MAX_NESTED_FILES:
        raise UserError(f"Word files are nested more than {MAX_NESTED_FILES} deep. Open it in Word, and save it again.")
    with open_office(path) as archive:
        if not any(map(BODY.fullmatch, archive.namelist())):
            return ParsedText("", (NotRead.OBJECTS,))
        try:
            return _Document(Package(archive, budget), nesting).text()
        except (ParseError, ValueError, LookupError, OverflowError, RecursionError) as error:
            raise UserError("The Word file is damaged. Open it in Word, and save it again.") from error


def read_word(path: Path) -> ParsedText:
    return _read(path, Budget(), 1)
