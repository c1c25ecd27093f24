"""The text of an RTF document: headers, body, notes and footers."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from chartsift.errors import UserError
from chartsift.parsers.formatting.equations import STRUCTURES, equation_text
from chartsift.parsers.formatting.fields import FieldCode
from chartsift.parsers.formatting.lists import ListLevel, next_label, without_bullet
from chartsift.parsers.formatting.runs import PLAIN, TICKED, UNTICKED, WHITE, Color, Format, NotRead, Writer, finished
from chartsift.parsers.parsed_text import ParsedText
from chartsift.parsers.rtf import header
from chartsift.parsers.rtf.formatting import FORMATTING_WORDS, TABLE_WORDS, Formatting, RtfTable, Shading
from chartsift.parsers.rtf.header import RtfFont
from chartsift.parsers.rtf.syntax import Tokens, numbers

MAX_DEPTH = 256
_TWIPS_PER_POINT = 20
_DEFAULT_NUMBERS = {"up": 6, "dn": 6, "fs": 24}
_NOT_SET_BY_USER = 25
_NO_FONT = RtfFont()
_CHARACTERS = {
    "tab": "\t",
    "emdash": "—",
    "endash": "–",
    "bullet": "•",
    "emspace": " ",
    "enspace": " ",
    "qmspace": " ",
    "lquote": "‘",
    "rquote": "’",
    "ldblquote": "“",
    "rdblquote": "”",
    "~": "\xa0",
    "_": "-",
    "\t": "\t",
}
_ENCODINGS = {"mac": "mac_roman", "pc": "cp437", "pca": "cp850"}
_PARAGRAPH_ENDS = ("par", "sect", "\n", "\r")
# Bullets and field settings are not content, so they give no warnings.
_UNNOTED_FLOWS = ("label", "setting")
_MARGINS = [f"{margin}{pages}" for margin in ("header", "footer") for pages in ("", "f", "l", "r")]
# Groups with nothing to show, or with a second copy for older programs. Any other that starts with \* is skipped too.
_SKIPPED = (
    *("info", "stylesheet", "revtbl", "filetbl", "nonshppict", "shprslt", "nonesttables", "mmathPict", "mctrlPr", "xe"),
    *("tc", "txe", "rxe", "bkmkstart", "bkmkend", "pn", "pnseclvl", "atnid", "atnauthor", "objdata", "objclass"),
    *("ftnsep", "ftnsepc", "ftncn", "aftnsep", "aftnsepc", "aftncn", "template", "generator"),
)
_ENTERED = ("shpinst", "shppict", "do", "formfield", "nesttableprops", "ud", "moMath", "moMathPara")
_EQUATION_PARTS = ("e", "num", "den", "sub", "sup", "deg", "lim", "fName", "begChr", "endChr", "sepChr", "chr", "pos")


@dataclass
class _FieldGroup:
    """`format` is that of the instruction. `settings` and `choices` are a form field's."""

    instruction: list[str] = field(default_factory=list)
    format: Format = PLAIN
    is_done: bool = False
    settings: dict[str, int] = field(default_factory=dict)
    choices: list[str] = field(default_factory=list)

    def value(self) -> str | None:
        result = self.settings.get("ffres", _NOT_SET_BY_USER)
        result = self.settings.get("ffdefres", 0) if result == _NOT_SET_BY_USER else result
        if self.settings.get("fftype") == 1:
            return TICKED if result else UNTICKED
        return self.choices[result] if 0 <= result < len(self.choices) else None


@dataclass
class _Group:
    """The state that an inner group inherits. `flow` names the kind of text that `writer` collects."""

    writer: Writer
    flow: str = "body"
    formatting: Formatting = field(default_factory=Formatting)
    page: Color | None = WHITE
    fallback_length: int = 1
    in_field: _FieldGroup | None = None
    equation: list[tuple[str, str]] | None = None
    on_close: Callable[[], object] | None = None


class _Reader:
    def __init__(self, rtf: str, *, is_bytes: bool) -> None:
        self.tokens = Tokens(rtf)
        self.is_bytes = is_bytes
        self.not_read: set[str] = set()
        self.body = Writer(self.not_read)
        self.group = _Group(self.body)
        self.outer: list[_Group] = []
        self.encoding = "cp1252"
        self.default_font = 0
        self.fonts: dict[int, RtfFont] = {}
        self.colors: dict[int, Color] = {}
        self.lists: dict[int, dict[int, ListLevel]] = {}
        self.list_overrides: dict[int, dict[str, int]] = {}
        self.list_counts: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self.has_label = False
        self.shown_margins = {"": True, "r": True, "f": "\\titlepg" in rtf, "l": "\\facingp" in rtf}
        self.flows: defaultdict[str, list[str]] = defaultdict(list)
        self.note_count = 0
        self.table = RtfTable()
        self.changes: dict[tuple[Formatting, str, int], Formatting] = {}
        self.is_next_group_skipped = False
        self.pending = bytearray()
        self.to_skip = 0

    def text(self) -> ParsedText:
        is_optional = False
        for word, number, hexadecimal, symbol, brace, text in self.tokens:
            if self.to_skip and not brace:
                # These stand in for a Unicode character in older programs.
                skipped = min(self.to_skip, len(text) or len(hexadecimal) // 4 or 1)
                self.to_skip -= skipped
                word, symbol, text, hexadecimal = "", "", text[skipped:], hexadecimal[4 * skipped :]
            if hexadecimal:
                self.pending += bytes.fromhex(hexadecimal.replace("\\'", ""))
            elif text and (self.is_bytes or text.isascii()):
                self.pending += text.encode("latin-1")
            elif symbol in ("\\", "{", "}"):
                self.pending += symbol.encode()  # It may be the second byte of an Asian character.
            else:
                self._write_pending()
                if text:
                    self._write(text)
                elif brace == "{":
                    self._open()
                elif brace:
                    self._close()
                elif action := _ACTIONS.get(word or symbol):
                    action(self, word or symbol, int(number) if number else _DEFAULT_NUMBERS.get(word, 1))
                elif is_optional:
                    self.tokens.rest_of_group()
            is_optional = symbol == "*"
        self._write_pending()
        if self.outer:
            self.not_read.add(NotRead.CUT_SHORT)
        while self.outer:
            self._close()
        return finished(self._joined_flows(), self.not_read)

    def _joined_flows(self) -> str:
        before, after = (
            "".join(text.strip("\n") + "\n" for text in dict.fromkeys(texts) if text.strip())
            for texts in (self.flows["header"], self.flows["footnote"] + self.flows["footer"])
        )
        body = self.body.text()
        text = before + (body.rstrip("\n") + "\n\n" + after if after else body)
        # RTF writes a character beyond U+FFFF as two surrogates.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _open(self) -> None:
        if len(self.outer) >= MAX_DEPTH:
            raise UserError(
                f"The RTF's groups are nested more than {MAX_DEPTH} deep. Open it in Word, and save it again."
            )
        self.to_skip = 0
        self.outer.append(self.group)
        self.group = _Group(**vars(self.group))
        self.group.on_close = None
        if self.is_next_group_skipped:
            self.is_next_group_skipped = False
            self.tokens.rest_of_group()

    def _close(self) -> None:
        self.to_skip = 0
        if self.outer:
            closed, self.group = self.group, self.outer.pop()
            if closed.on_close:
                closed.on_close()

    def _capture(self, use: Callable[[str], object], flow: str = "part") -> None:
        """Collects the rest of the group's text apart, and hands it over once the group has closed."""
        writer = self.group.writer = Writer(None if flow in _UNNOTED_FLOWS else self.not_read)
        self.group.on_close = lambda: use(writer.text())
        self.group.flow = flow

    @property
    def _font(self) -> RtfFont:
        number = self.group.formatting.font
        return self.fonts.get(self.default_font if number is None else number, _NO_FONT)

    def _format(self) -> Format:
        formatting = self.group.formatting
        cell: Shading = False if not formatting.depth else self.table.shading if formatting.depth == 1 else None
        return formatting.format(self._font.name, self.group.page, cell)

    def _write_pending(self) -> None:
        if self.pending:
            text = self.pending.decode(self._font.encoding or self.encoding, "replace")
            self.pending.clear()
            if self._font.is_unknown and text.strip() and self.group.flow not in _UNNOTED_FLOWS:
                self.not_read.add(NotRead.SYMBOLS)
            self._write(text)

    def _write(self, text: str, *, is_unicode: bool = False) -> None:
        style = self._format()
        if self.group.flow == "setting":
            if self.group.in_field and text.strip():
                self.group.in_field.format = style
            style = PLAIN
        needs_label = self.group.formatting.list_number and not self.has_label
        if needs_label and self.group.flow == "body" and not style.is_removed:
            self.body.write_label(self._next_label())
        self.group.writer.write(text, style._replace(font="") if is_unicode else style)

    def _next_label(self) -> str:
        self.has_label = True
        override = self.list_overrides.get(self.group.formatting.list_number, {})
        list_id = override.get("listid", 0)
        if (start := override.pop("levelstartat", None)) is not None:
            self.list_counts[list_id] = {0: start - 1}
        return next_label(self.lists.get(list_id, {}), self.list_counts[list_id], self.group.formatting.list_level)

    def character(self, word: str, number: int) -> None:
        if word == "u":
            self._write(chr(number % 0x10000), is_unicode=not 0xF000 <= number % 0x10000 <= 0xF0FF)
            self.to_skip = self.group.fallback_length
        else:
            self._write(_CHARACTERS[word], is_unicode=True)

    def end_line(self, word: str, _: int) -> None:
        group = self.group
        if word not in _PARAGRAPH_ENDS:
            group.writer.write("\n", Format(is_hidden=group.formatting.is_removed))
            return
        if not group.formatting.is_removed:
            group.writer.end_paragraph(group.formatting.depth)
        elif not group.formatting.is_deleted:
            group.writer.end_block(group.formatting.depth)
        if group.flow == "body":
            self.has_label = False
        if not group.formatting.depth:
            self.table.end()

    def document(self, word: str, number: int) -> None:
        match word:
            case "ansicpg":
                self.encoding = header.encoding_of_page(number) or self.encoding
            case "uc":
                self.group.fallback_length = max(0, number)
            case "deff":
                self.default_font = number
            case "fonttbl":
                self.fonts |= header.font_table(self.tokens.rest_of_group())
            case "colortbl":
                self.colors = header.color_table(self.tokens.rest_of_group())
                self.changes.clear()
            case "listtable":
                self.lists = header.list_table(self.tokens.rest_of_group())
            case "listoverridetable":
                self.list_overrides = header.list_overrides(self.tokens.rest_of_group())
            case "background":
                if not re.search(r"fillColor\}\s*\{\\sv 16777215", self.tokens.rest_of_group()):
                    self._forget_page_color()
            case "shpfblwtxt":
                if number and self.group.flow == "body":
                    self._forget_page_color()
            case _:
                self.encoding = _ENCODINGS[word]

    def _forget_page_color(self) -> None:
        for group in self.outer:
            group.page = None

    def set_formatting(self, word: str, number: int) -> None:
        # A file repeats the same few changes in every paragraph.
        if (change := (self.group.formatting, word, number)) not in self.changes:
            self.changes[change] = self.group.formatting.after(word, number, self.colors)
        self.group.formatting = self.changes[change]

    def describe_row(self, word: str, number: int) -> None:
        if self.group.formatting.depth < 2:
            self.table.describe(word, number, self.colors)

    def end_cell(self, word: str, _: int) -> None:
        self.has_label = False
        for _ in range(self.table.end_cell() if word == "cell" else 1):
            self.group.writer.end_cell(1 if word == "cell" else max(2, self.group.formatting.depth))

    def end_row(self, word: str, _: int) -> None:
        self.group.writer.end_row(1 if word == "row" else max(2, self.group.formatting.depth))
        if word == "row":
            self.table.end_row()

    def skip(self, word: str, _: int) -> None:
        content = self.tokens.rest_of_group()
        if word == "annotation":
            self.not_read.add(NotRead.COMMENTS)
        elif word == "pict":
            self._picture(content)

    def _picture(self, rtf: str) -> None:
        if not self.group.formatting.is_removed and self.group.flow not in ("object", "header", "footer"):
            self.group.writer.picture(*_picture_size(rtf))

    def embedded(self, word: str, _: int) -> None:
        if word == "object" and self.group.flow not in ("header", "footer"):
            self.group.flow = "object"
            if not self.group.formatting.is_removed:
                self.not_read.add(NotRead.OBJECTS)
        elif word == "upr":
            self.is_next_group_skipped = True  # The group holds its text twice, first without Unicode.
        elif word == "sp":
            self._shape_property()

    def _shape_property(self) -> None:
        start = self.tokens.position
        if self.tokens.rtf[start : start + 40].lstrip().startswith("{\\sn gtextUNICODE"):  # A watermark.
            self._capture(lambda text: self.group.writer.add_text_box(text.removeprefix("gtextUNICODE")))
        elif picture := self.tokens.rest_of_group().partition("\\pict")[2]:
            self._picture(picture)

    def flow(self, word: str, _: int) -> None:
        """A header, footer, note or text box."""
        group = self.group
        kind = word[:6] if word in _MARGINS else word
        is_box = word in ("shptxt", "dptxbxtext")
        is_shown = self.shown_margins[word[6:]] if word in _MARGINS else not group.formatting.is_removed
        keep = group.writer.add_text_box if is_box else self.flows[kind].append
        self._capture(keep if is_shown else self._note_hidden, kind)
        group.formatting = Formatting()
        group.page = None if is_box else group.page

    def _note_hidden(self, text: str) -> None:
        if text.strip():
            self.not_read.add(NotRead.HIDDEN)

    def note_mark(self, _word: str, _number: int) -> None:
        self.note_count += self.group.flow != "footnote" and not self.group.formatting.is_removed
        # In brackets, a mark cannot be taken for an exponent.
        self.group.writer.write(f"[{self.note_count}]", self._format()._replace(shift=0, font=""))

    def label(self, _word: str, _number: int) -> None:
        def write(text: str) -> None:
            self.has_label = True
            self.group.writer.write_label(without_bullet(text))

        self._capture(write, "label")

    def field_part(self, word: str, number: int) -> None:
        if word == "field":
            opened = self.group.in_field = _FieldGroup()
            self.group.on_close = lambda: self._write_field(opened)
            return
        in_field = self.group.in_field or _FieldGroup()
        if word in ("fldinst", "ffl"):
            self._capture((in_field.choices if word == "ffl" else in_field.instruction).append, "setting")
        elif word != "fldrslt":
            in_field.settings[word] = number
        elif self._write_field(in_field):
            self.tokens.rest_of_group()

    def _write_field(self, group: _FieldGroup) -> bool:
        was_done, group.is_done = group.is_done, True
        return not was_done and FieldCode(group.instruction, group.value()).write(self.group.writer, group.format)

    def equation_part(self, word: str, _: int) -> None:
        name, around = word[1:], self.group.equation
        if name in STRUCTURES:
            parts: list[tuple[str, str]] = []
            self.group.equation = parts
            if name == "mr" and around is not None:
                self.group.on_close = lambda: around.append((name, equation_text(name, parts)))
            else:
                self.group.on_close = lambda: self._write(equation_text(name, parts), is_unicode=True)
        elif around is not None:
            self._capture(lambda text: around.append((name, text)))


def _picture_size(rtf: str) -> tuple[float | None, float | None]:
    settings = numbers(rtf[:8192])
    width, height = (
        settings.get(size, 0) * settings.get(scale, 100) / 100 / _TWIPS_PER_POINT or None
        for size, scale in (("picwgoal", "picscalex"), ("pichgoal", "picscaley"))
    )
    return width, height


_ACTIONS: dict[str, Callable[[_Reader, str, int], None]] = {
    word: action
    for action, words in (
        (_Reader.character, ("u", *_CHARACTERS)),
        (_Reader.end_line, ("line", "page", "column", *_PARAGRAPH_ENDS)),
        (_Reader.document, ("ansicpg", "deff", "fonttbl", "colortbl", "listtable", "listoverridetable", *_ENCODINGS)),
        (_Reader.document, ("uc", "background", "shpfblwtxt")),
        (_Reader.set_formatting, FORMATTING_WORDS),
        (_Reader.describe_row, TABLE_WORDS),
        (_Reader.end_cell, ("cell", "nestcell")),
        (_Reader.end_row, ("row", "nestrow")),
        (_Reader.skip, ("pict", "annotation", *_SKIPPED)),
        (_Reader.embedded, ("object", "upr", "sp", *_ENTERED)),
        (_Reader.flow, ("footnote", "shptxt", "dptxbxtext", *_MARGINS)),
        (_Reader.note_mark, ("chftn",)),
        (_Reader.label, ("listtext", "pntext")),
        (_Reader.field_part, ("field", "fldinst", "fldrslt", "ffl", "fftype", "ffres", "ffdefres")),
        (_Reader.equation_part, [f"m{name}" for name in (*STRUCTURES, *_EQUATION_PARTS)]),
    )
    for word in words
}


def rtf_text(rtf: str | bytes) -> ParsedText:
    """Pass a file as bytes: each font names its own encoding, and pictures may be binary."""
    if isinstance(rtf, bytes) and b"\\bin" not in rtf:
        with suppress(UnicodeDecodeError):
            rtf = rtf.decode("utf-8-sig")  # Many programs write UTF-8, although RTF does not allow it.
    source = rtf.decode("latin-1").removeprefix("ï»¿") if isinstance(rtf, bytes) else rtf
    source = source.lstrip().rstrip("\0\x1a \t\r\n")
    if not source.endswith("}"):
        raise UserError("The RTF is cut short. Copy or save it again.")
    return _Reader(source, is_bytes=isinstance(rtf, bytes)).text()
