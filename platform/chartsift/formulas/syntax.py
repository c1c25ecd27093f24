"""Parses a formula into a tree. Nothing in it is ever run as Python."""

import re
from dataclasses import dataclass, replace

from chartsift.errors import UserError
from chartsift.text.quantities import MAX_DIGITS, is_unit

MAX_LENGTH = 8000
MAX_DEPTH = 60
COMPARISONS = ("=", "!=", "<", "<=", ">", ">=")
PRECEDENCE = {"or": 1, "and": 2, **dict.fromkeys((*COMPARISONS, "in", "contains"), 4), "+": 5, "-": 5, "*": 6, "/": 6}
PREFIXES = {"not": 3, "-": 7}
KEYWORDS = ("if", "then", "else", "where", "and", "or", "not", "in", "contains")
_SPELLINGS = {"==": "=", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">=", "×": "*", "−": "-", "–": "-"}
_TOKEN = re.compile(
    r"""(?P<space>\s+|\#.*)
      | (?P<number>[0-9]+(?:\.[0-9]+)?|\.[0-9]+)
      | (?P<word>[^\W\d]\w*|%)
      | \[(?P<name>[^\]\n]+)\]
      | (?P<text>"[^"\n]*"|'[^'\n]*'|[“„][^“”\n]*[“”]|‘[^’\n]*’)
      | (?P<sign><=|>=|!=|<>|==|[-+*/(),<>=≠≤≥×−–])
      | (?P<other>.)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Node:
    """A token, or a part of the tree.

    Its type is `number`, `text`, `name`, `call`, `where`, `table` or an operator. A table's parts are each row's
    condition and result, and then the `else` result if it has one.
    """

    type: str
    start: int
    end: int
    text: str = ""
    unit: str = ""
    parts: tuple["Node", ...] = ()
    depth: int = 1


def error_at(source: str, node: Node, problem: str) -> UserError:
    line = source.count("\n", 0, node.start) + 1
    return UserError(f"Line {line}: {problem}" if "\n" in source else problem)


def parse(source: str) -> Node:
    if len(source) > MAX_LENGTH:
        raise UserError(f"A formula may have {MAX_LENGTH:,} characters at most.")
    parser = _Parser(source)
    parser.take("=")  # as in a spreadsheet
    tree = parser.formula()
    parser.expect("end", "an operator, or the end of the formula")
    return tree


def _token(source: str, match: re.Match[str]) -> Node:
    group = match.lastgroup or ""
    token = Node(group, *match.span(), match[group])
    match group:
        case "word":
            return replace(token, type=token.text.lower() if token.text.lower() in KEYWORDS else "name")
        case "sign":
            return replace(token, type=_SPELLINGS.get(token.text, token.text))
        case "text":
            return replace(token, text=token.text[1:-1])
        case "number" if len(token.text) > MAX_DIGITS:
            raise error_at(source, token, f"A number may have {MAX_DIGITS} digits at most.")
        case "other" if token.text in "\"'“‘[":
            raise error_at(source, token, f"The {token.text} is not closed.")
        case "other":
            raise error_at(source, token, f"“{token.text}” has no meaning in a formula.")
    return token


class _Parser:
    """Recursive descent, with precedence climbing for the operators."""

    def __init__(self, source: str) -> None:
        self.source, self.at, self.nesting = source, 0, 0
        self.tokens = [_token(source, match) for match in _TOKEN.finditer(source) if match.lastgroup != "space"]
        self.tokens.append(Node("end", len(source), len(source)))

    @property
    def next(self) -> Node:
        return self.tokens[self.at]

    def take(self, *types: str) -> Node | None:
        if self.next.type not in types:
            return None
        self.at += 1
        return self.tokens[self.at - 1]

    def expect(self, type: str, wanted: str = "") -> Node:
        if token := self.take(type):
            return token
        written = self.source[self.next.start : self.next.end]
        found = f"“{written[:40]}” is there" if written else "the formula ends"
        problem = f"It needs {wanted or f'“{type}”'}, but {found}."
        if written == ",":
            problem += " Write a decimal with a point, and a condition as: if … then … else …"
        raise error_at(self.source, self.next, problem)

    def node(self, type: str, first: Node, *parts: Node) -> Node:
        depth = 1 + max(part.depth for part in parts)
        self.check_depth(depth)
        return Node(type, first.start, self.tokens[self.at - 1].end, first.text, parts=parts, depth=depth)

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise error_at(self.source, self.next, f"It nests over {MAX_DEPTH} deep. Split it into several questions.")

    def formula(self) -> Node:
        first, parts = self.next, []
        while self.take("if"):
            parts.append(self.expression())
            self.expect("then")
            parts.append(self.expression())
            if self.take("else") and self.next.type != "if":
                parts.append(self.expression())
                break
        return self.node("table", first, *parts) if parts else self.expression()

    def expression(self, above: int = 0) -> Node:
        self.nesting += 1
        self.check_depth(self.nesting)
        prefix = self.take(*PREFIXES)
        left = self.node(prefix.type, prefix, self.expression(PREFIXES[prefix.type])) if prefix else self.operand()
        while PRECEDENCE.get(operator := self.next.type, 0) > above:
            self.take(operator)
            right = self.arguments() if operator == "in" else [self.expression(PRECEDENCE[operator])]
            left = self.node(operator, left, left, *right)
            if operator in COMPARISONS and self.next.type in COMPARISONS:
                raise error_at(self.source, self.next, "Join two comparisons with “and”, as in x > 1 and x <= 5.")
        self.nesting -= 1
        return left

    def operand(self) -> Node:
        if self.take("("):
            inner = self.formula()
            self.expect(")")
            return inner
        if self.next.type == "if":
            raise error_at(self.source, self.next, "Put an inner “if” in parentheses.")
        if token := self.take("number"):
            unit = self.take("name") if is_unit(self.next.text) else None
            return replace(token, unit=unit.text, end=unit.end) if unit else token
        token = self.take("text") or self.expect("name", "a question's key, a number, or an option in quotes")
        while token.type == "name" and (word := self.take("name")):  # a name of several words
            token = replace(token, text=f"{token.text} {word.text}", end=word.end)
        return self.node("call", token, *self.arguments()) if (token.type, self.next.type) == ("name", "(") else token

    def arguments(self) -> list[Node]:
        self.expect("(")
        arguments: list[Node] = []
        while not arguments or self.take(","):
            value = self.expression()
            arguments.append(self.node("where", value, value, self.expression()) if self.take("where") else value)
        self.expect(")")
        return arguments
