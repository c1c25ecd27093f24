"""Equations on one line. Word and RTF name their parts as Office Math does, and MathML is mapped onto those names."""

import re

from chartsift.parsers.formatting.runs import GAP
from chartsift.text.typography import subscript, superscript

STRUCTURES = {
    *("f", "sSup", "sSub", "sSubSup", "sPre", "rad", "d", "nary", "func", "limLow", "limUpp"),
    *("acc", "bar", "m", "mr", "eqArr"),
}
_ONE_TERM = re.compile(r"[\w.]*|\([^()]*\)")


def _term(text: str) -> str:
    text = text.strip()
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def equation_text(kind: str, parts: list[tuple[str, str]]) -> str:
    """The text of one structure, such as the fraction "f", from the names and texts of its arguments and properties."""
    named = dict(parts)
    base, arguments = named.get("e", ""), [text for name, text in parts if name == "e"]
    scripts = subscript(named.get("sub", "")) + superscript(named.get("sup", ""))
    match kind:
        case "f":
            # The gaps keep 1½ from reading as 11/2.
            return f"{GAP}{_term(named.get('num', ''))}/{_term(named.get('den', ''))}{GAP}"
        case "sSup" | "sSub" | "sSubSup":
            return (_term(base) if "/" in base else base) + scripts
        case "sPre":
            return GAP + scripts + base
        case "rad":
            return f"{GAP}{superscript(named.get('deg', ''))}√{_term(base)}{GAP}"
        case "d":
            return named.get("begChr", "(") + named.get("sepChr", "|").join(arguments) + named.get("endChr", ")")
        case "nary":
            return f"{named.get('chr', '∫')}{scripts} {base}"
        case "func":
            return named.get("fName", "") + GAP + base
        case "limLow" | "limUpp":
            return f"{base}({named.get('lim', '')})"
        case "acc":
            return base + named.get("chr", "\u0302")
        case "bar":
            return base + ("\u0305" if named.get("pos") == "top" else "")
        case "m":
            return "; ".join(text for name, text in parts if name == "mr")
    return ("; " if kind == "eqArr" else ", ").join(arguments)
