"""Fields of Word and RTF that store no result, so that what they show follows from their instruction."""

import re
from dataclasses import dataclass, field

from chartsift.parsers.formatting.equations import equation_text
from chartsift.parsers.formatting.runs import Format, NotRead, Writer
from chartsift.text.typography import UNKNOWN, is_symbol_font, subscript, superscript

_SYMBOL = re.compile(r"\s*SYMBOL\s+(?:0x([0-9a-f]{1,4})|(\d{1,5}))\b", re.IGNORECASE)
_SYMBOL_FONT = re.compile(r'\\f\s*(?:"([^"]*)"|(\w+))', re.IGNORECASE)
_EQUATION = re.compile(r"\s*EQ\s(.*)", re.IGNORECASE | re.DOTALL)
_BUTTON = re.compile(r"\s*MACROBUTTON\s++\S++\s++([☐☑☒✓])\s*$", re.IGNORECASE)
_SWITCH = re.compile(r"\\(f|r|s\s*+\\up|s\s*+\\do)[\s\d]*+\(([^()\\]*+)\)", re.IGNORECASE)


@dataclass
class FieldCode:
    """`value` is a form field's box or choice."""

    instruction: list[str] = field(default_factory=list)
    value: str | None = None

    def write(self, writer: Writer, style: Format) -> bool:
        """Writes what the field shows. Returns False if that is its stored result, which the caller then reads."""
        instruction = "".join(self.instruction)
        if self.value is not None:
            writer.write(self.value, style._replace(font=""))
        elif found := _SYMBOL.match(instruction):
            code = int(found[1], 16) if found[1] else int(found[2])
            font = (named[1] or named[2] or "") if (named := _SYMBOL_FONT.search(instruction)) else style.font
            is_ansi = code < 256 and not is_symbol_font(font)
            writer.write(bytes([code]).decode("cp1252", "replace") if is_ansi else chr(code), style._replace(font=font))
        elif found := _EQUATION.match(instruction):
            text = _SWITCH.sub(_switch_text, found[1]).strip()
            if "\\" in text:
                writer.not_read.add(NotRead.OBJECTS)
                return False
            writer.write(text, style._replace(font=""))
        elif instruction.strip().upper() == "FORMCHECKBOX":
            writer.write(UNKNOWN, style)  # Its state was not saved.
        elif found := _BUTTON.match(instruction):
            writer.write(found[1], style)  # Old forms make a check box of a button that shows a box.
        else:
            return False
        return True


def _switch_text(switch: re.Match[str]) -> str:
    # The separator is a semicolon where the comma is the decimal mark.
    first, _, last = switch[2].rpartition(";" if ";" in switch[2] else ",")
    match switch[1].lower()[-1]:
        case "f":
            return equation_text("f", [("num", first), ("den", last)])
        case "r":
            return equation_text("rad", [("deg", first), ("e", last)])
        case "p":
            return superscript(switch[2])
    return subscript(switch[2])
