"""A recursive-descent parser for queries, written by hand so that each syntax error has its own message."""

import re

from chartsift.apps.search.query.syntax import (
    OFFSET,
    WORD_MODES,
    And,
    Braces,
    Condition,
    Node,
    Not,
    Or,
    QueryError,
    QuerySpan,
    Range,
    TextTerm,
    all_of,
    leaves,
)
from chartsift.text.quantities import is_unit

MAX_QUERY_LENGTH = 2000
MAX_CONDITIONS = 60
MAX_DEPTH = 16

_END = r'(?=[\s(){}"“”„]|$)'
_SPACE = re.compile(r"\s*")
_AND = re.compile(rf"(?:and|&&){_END}", re.IGNORECASE)
_OR = re.compile(rf"(?:or|\|\|?){_END}", re.IGNORECASE)
_NOT = re.compile(rf"NOT{_END}|[-–−](?=\S)")
_NAME = re.compile(r"(?P<name>(?=[\w.-]*?[^\W\d])\w[\w.-]*)\s*(?P<operator>!=|<=|>=|:(?:<=|>=|<|>)?|[=<>≤≥])\s*")
_QUOTED = re.compile(r'["“”„]((?:\\.|[^"“”„\\])*)["“”]', re.DOTALL)
_WORD = re.compile(r'[^\s(){}"“”„]+')
_VALUE = re.compile(r'(?:(?!\.\.)[^\s(){}"“”„,])+')
_COMPARED = re.compile(r'[^\s(){}"“”„]+')
_UNIT = re.compile(r" +([^\s(){},.:]+)(?=[\s(){},]|\.\.|$)")
_AMOUNT = re.compile(r"[-+]?[\d.,]*\d")
_COMMA = re.compile(r", *")
_DOTS = re.compile(r"\.\.")
_SPACED_DOTS = re.compile(r" +\.\.(?!\.) *")
_FIELD = re.compile(r"[^\W\d][\w.]*")
_OFFSET = re.compile(OFFSET, re.IGNORECASE)
_ABOUT_DATES = re.compile("date|index|born|received", re.IGNORECASE)
_QUOTES = ('"', "“", "”", "„")
_CLOSERS = {"(": ")", "{": "}"}


def parse(query: str) -> Node:
    """Raises `QueryError`. `missing:a` is read as `-has:a`, and `a!=b` as `has:a -a:b`."""
    if len(query) > MAX_QUERY_LENGTH:
        problem = f"A search may have {MAX_QUERY_LENGTH:,} characters. To search many patients, paste a list instead."
        raise QueryError(problem, (MAX_QUERY_LENGTH, len(query)))
    if unstorable := re.search("[\0\ud800-\udfff]", query):
        raise QueryError("The search holds a character that is not text.", unstorable.span())
    if not query.strip():
        return And()
    parser = _QueryParser(query)
    tree = parser.alternatives(0)
    if parser.position < len(query):
        raise parser.error("This bracket closes nothing.")
    if surplus := list(leaves(tree))[MAX_CONDITIONS:]:
        problem = f"A search may have {MAX_CONDITIONS} conditions. Join one field's values with commas, as in a:x,y."
        raise QueryError(problem, surplus[0][0].at)
    return tree


class _QueryParser:
    def __init__(self, text: str) -> None:
        self.text, self.position = text, 0

    def alternatives(self, depth: int) -> Node:
        parts = [self.conjunction(depth)]
        while self.take(_OR):
            parts.append(self.conjunction(depth))
        return parts[0] if len(parts) == 1 else Or(tuple(parts))

    def conjunction(self, depth: int) -> Node:
        start, terms = self.position, [self.term(depth)]
        while self.next_character() not in ("", ")", "}") and not _OR.match(self.text, self.position):
            self.take(_AND)
            terms.append(self.term(depth))
        if not (parts := [term for term in terms if term]):
            raise self.error("There is no letter or digit to search for.", start)
        return all_of(parts)

    def term(self, depth: int) -> Node | None:
        """None for punctuation that stands alone, as in H & E."""
        first, start = self.next_character(), self.position
        if depth > MAX_DEPTH:
            raise self.error(f"Brackets and negations may be nested {MAX_DEPTH} deep.")
        if first in ("", ")", "}") or self.take(_AND) or self.take(_OR):
            raise self.error("A word or a condition is missing here.", start)
        if self.take(_NOT):
            part = self.term(depth + 1)
            return part and Not(part)
        if first in _CLOSERS:
            self.position += 1
            inside = self.alternatives(depth + 1)
            self.close(start)
            return Braces(inside) if first == "{" else inside
        if named := self.take(_NAME):
            return self.condition(named["name"], named["operator"].lstrip(":=") or ":", start)
        text = self.string(_WORD)
        if self.text[start : self.position].casefold() == "not":
            raise self.error("Write NOT in capitals to leave something out, or put the phrase in quotes.", start)
        if first in "<>≤≥=" and not any(map(str.isalpha, text)):
            raise self.error("A comparison needs a field before it, as in age>=65.", start)
        at, is_quoted = (start, self.position), first in _QUOTES
        return TextTerm(text, at=at, is_quoted=is_quoted) if any(map(str.isalnum, text)) else None

    def condition(self, name: str, operator: str, start: int) -> Node:
        if operator[0] in "<>≤≥":
            end = self.amount(_COMPARED, name, start)
            limit = Range(*((end, "") if operator[0] in ">≥" else ("", end)), is_strict=operator in "<>")
            return Condition(name, (limit,), (start, self.position))
        values, keyword = self.values(name, start), name.casefold()
        at = (start, self.position)
        if keyword in (*WORD_MODES, "has", "missing"):
            is_quoted = any(mark in self.text[start : self.position] for mark in _QUOTES)
            return _keyword(keyword, values, operator, at, is_quoted)
        condition = Condition(name, () if "*" in values else values, at)
        return And((Condition(name, (), at), Not(condition))) if operator == "!=" else condition

    def values(self, name: str, start: int) -> tuple[str | Range, ...]:
        """`a,b` or `(a OR b)`."""
        opening = self.position
        is_bracketed = self.text.startswith("(", opening)
        self.position += is_bracketed
        values = []
        while True:
            if is_bracketed:
                self.next_character()
            values.append(self.value(name, start))
            if not (self.take(_COMMA) or (is_bracketed and self.next_character() and self.take(_OR))):
                break
        if is_bracketed:
            if self.next_character() not in ("", ")", "}"):
                raise self.error("Put OR or a comma between the values, or put a value with spaces in quotes.")
            self.close(opening)
        return tuple(values)

    def value(self, name: str, start: int) -> str | Range:
        low = "" if _DOTS.match(self.text, self.position) else self.amount(_VALUE, name, start)
        if not (self.take(_DOTS) or self.take(_SPACED_DOTS)):
            return low
        has_high = _VALUE.match(self.text, self.position) or _QUOTED.match(self.text, self.position)
        return Range(low, self.amount(_VALUE, name, start) if has_high or not low else "")

    def amount(self, bare: re.Pattern[str], name: str, start: int) -> str:
        """A value, with the unit that may follow a number after a space."""
        is_absent = _AND.match(self.text, self.position) or _OR.match(self.text, self.position)
        if not is_absent and (relative := self.relative_date(bare, name)):
            return relative
        text = "" if is_absent else self.string(bare)
        if not text.strip():
            raise self.error(f"“{name}” needs a value. To search for these words, put them in quotes.", start)
        unit = _UNIT.match(self.text, self.position)
        if unit and _AMOUNT.fullmatch(text) and all(map(is_unit, unit[1].split("/"))):
            self.position = unit.end()
            return f"{text} {unit[1]}"
        return text

    def relative_date(self, bare: re.Pattern[str], name: str) -> str:
        """`index + 30 days` is one value. Its last words would otherwise be searched for in the text."""
        field, whole = _FIELD.match(self.text, self.position), bare.match(self.text, self.position)
        offset = field and ".." not in field[0] and _OFFSET.match(self.text, field.end())
        if not (field and offset and whole and whole.end() < offset.end() and _ABOUT_DATES.search(name + field[0])):
            return ""
        self.position = offset.end()
        return field[0] + "".join(offset[0].split())

    def string(self, bare: re.Pattern[str]) -> str:
        if found := self.take(_QUOTED):
            return re.sub(r"\\(.)", r"\1", found[1], flags=re.DOTALL)
        if self.text.startswith(_QUOTES, self.position):
            raise self.error("This quotation mark is never closed.")
        return found[0] if (found := self.take(bare)) else ""

    def close(self, opening: int) -> None:
        if self.next_character() != _CLOSERS[self.text[opening]]:
            raise QueryError("This bracket is never closed.", (opening, opening + 1))
        self.position += 1

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
        return found

    def next_character(self) -> str:
        self.take(_SPACE)
        return self.text[self.position : self.position + 1]

    def error(self, problem: str, start: int | None = None) -> QueryError:
        start = self.position if start is None else start
        return QueryError(problem, (start, max(self.position, start + 1)))


def _keyword(keyword: str, values: tuple[str | Range, ...], operator: str, at: QuerySpan, is_quoted: bool) -> Node:
    parts: list[Node] = []
    for value in values:
        if isinstance(value, Range) or operator != ":" or not any(map(str.isalnum, value)):
            raise QueryError(f"Write {keyword}: before a {'word' if keyword in WORD_MODES else 'field'}.", at)
        if keyword in WORD_MODES:
            parts.append(TextTerm(value, keyword, at, is_quoted))
        elif not re.fullmatch(r"\w[\w.-]*", value):
            raise QueryError(f"“{value}” is not the name of a field.", at)
        else:
            parts.append(Condition(value, (), at) if keyword == "has" else Not(Condition(value, (), at)))
    return parts[0] if len(parts) == 1 else Or(tuple(parts))
