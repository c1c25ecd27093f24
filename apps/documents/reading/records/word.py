"""The text of a Word document: headers, body, notes and footers."""

import re
import zipfile
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from chartsift.apps.documents.reading.pages import Text
from chartsift.apps.documents.reading.records.archives import open_office
from chartsift.apps.documents.reading.records.markup import SUPERSCRIPT
from chartsift.errors import UserError

MAX_XML_BYTES = 64 * 2**20
BODY = re.compile(r"word/document\d*\.xml")
_PARTS = ("header", "document", "footnotes", "endnotes", "footer")
_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Deleted text, formatting, and the second copy of a text box that is kept for older programs.
_UNSEEN = {"del", "moveFrom", "pPr", "rPr", "Fallback"}
# Word stores these signs as positions in the Symbol and Wingdings fonts.
_SYMBOLS = {
    "Symbol": {0x6D: "µ", 0xA3: "≤", 0xB3: "≥", 0xB1: "±", 0xB0: "°", 0xB4: "×", 0x61: "α", 0x62: "β", 0xB7: "•"},
    "Wingdings": {0xFE: "☑", 0xFD: "☒", 0x78: "☒", 0xA8: "☐", 0x6F: "☐", 0xFC: "✓", 0xE0: "→"},
}


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _setting(element: Element | None, name: str = "val", default: str = "") -> str:
    settings = {} if element is None else element.attrib
    return next((value for key, value in settings.items() if key.endswith("}" + name)), default)


def _text(element: Element) -> str:
    match tag := _tag(element):
        case "t":
            return element.text or ""
        case "sym":
            return _SYMBOLS.get(_setting(element, "font"), {}).get(int(_setting(element, "char"), 16) & 0xFF, "\ufffd")
        case "checkBox":
            state = next((found for key in ("checked", "default") for found in element.iterfind("{*}" + key)), None)
            return "☐" if state is None or _setting(state) in ("0", "false") else "☒"
        case "ddList":
            entries = element.findall("{*}listEntry")
            return _setting(entries[int(_setting(element.find("{*}result"), default="0"))]) if entries else ""
    if tag in _UNSEEN:
        return ""
    text = _MARKS.get(tag, "") + "".join(map(_text, element))
    if tag == "r" and _setting(element.find("{*}rPr/{*}vertAlign")) == "superscript":
        return text.translate(SUPERSCRIPT)  # Or 10⁹ would read as 109.
    if tag == "tc":
        return text.removesuffix("\n") + "\t"
    return text.removesuffix("\t") + "\n" if tag in ("p", "tr") else text


def _parts(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    entries = sorted(archive.infolist(), key=lambda entry: (len(entry.filename), entry.filename))
    return [entry for part in _PARTS for entry in entries if re.fullmatch(rf"word/{part}\d*\.xml", entry.filename)]


def read_word(path: Path) -> Text:
    with open_office(path) as archive:
        parts = _parts(archive)
        if sum(part.file_size for part in parts) > MAX_XML_BYTES:
            raise UserError(f"The Word file's text takes more than {MAX_XML_BYTES // 2**20} MiB. Split it.")
        try:
            texts = [_text(fromstring(archive.read(part))).strip("\n") for part in parts]
        except (ParseError, ValueError, IndexError, RecursionError) as error:
            raise UserError("The Word file is damaged. Open it in Word, and save it again.") from error
    return Text("\n\n".join(dict.fromkeys(text for text in texts if text.strip())))
