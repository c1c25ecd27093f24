"""Expands the templates in templates/*.txt into text whose identifiers are labelled.

== rule                  starts a rule; each line below it is one alternative
== rule -> label         all that the rule produces gets this label
== rule (list)           the alternatives are separated by " | "
3* template              an alternative with three times the weight
{a|b|}                   one of the choices, which may be empty
<rule>, <rule:filter>    another rule or a word list; the filters are upper, lower, title, cap and slug
<1-31>, <01-12>          a number, padded as written; <0-20.1> has one decimal
<=AA-###>                A is a capital, a a letter, # a digit, N one from 2 to 9, X either, h hexadecimal
\\s \\n \\t \\| \\{ \\}        a space, a line break, a tab, and the characters themselves
"""

import re
import string
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from random import Random

from chartsift.text.folding import fold

Segment = tuple[str, str]
"""Some text and its label."""
Node = Callable[[Random], list[Segment]]

OTHER = "other"
TEMPLATES = Path(__file__).with_name("templates")

_HEADING = re.compile(r"== (\w+)(?: -> (\w+))?( \(list\))?")
_PART = re.compile(r"\\.|<=[^<>]+>|<[\w.:-]+>|[{|}]|[^\\<{|}]+|<")
_ESCAPES = {"s": " ", "n": "\n", "t": "\t"}
_CHARACTERS = {"A": string.ascii_uppercase, "a": string.ascii_lowercase, "#": string.digits, "N": "23456789"}
_CHARACTERS |= {"X": string.ascii_uppercase + string.digits * 2, "h": "0123456789abcdef"}
_FILTERS: dict[str, Callable[[str], str]] = {
    "upper": str.upper,
    "lower": str.lower,
    "title": string.capwords,
    "slug": lambda text: re.sub(r"\W", "", fold(text)),
}


class Grammar:
    def __init__(self, word_lists: Mapping[str, Sequence[str]], functions: Mapping[str, Node]) -> None:
        self.rules: dict[str, Node] = {name: _word(entries) for name, entries in word_lists.items()} | dict(functions)
        self._referenced: set[str] = set()
        for file in sorted(TEMPLATES.glob("*.txt")):
            for block in re.split(r"^(?===)", file.read_text(), flags=re.M)[1:]:
                self._add_rule(*filter(None, block.splitlines()))
        if missing := self._referenced - self.rules.keys():
            raise ValueError(f"No rule or word list is called {sorted(missing)}.")

    def _add_rule(self, heading: str, *lines: str) -> None:
        parts = _HEADING.fullmatch(heading)
        if not parts or parts[1] in self.rules:
            raise ValueError(f"This heading is malformed or repeated: {heading}")
        name, label, is_list = parts.groups()
        alternatives = []
        for line in " | ".join(lines).split(" | ") if is_list else lines:
            weight = re.match(r"(\d+)\* ", line)
            template = _PART.findall(line[weight.end() if weight else 0 :])[::-1]
            alternatives += [self._sequence(template)] * int(weight[1] if weight else 1)
            if template:
                raise ValueError(f"Unbalanced braces in: {line}")
        self.rules[name] = _labelled(_choice(alternatives), label) if label else _choice(alternatives)

    def _sequence(self, parts: list[str]) -> Node:
        """Consumes the reversed `parts` up to the end of a choice."""
        nodes = []
        while parts and parts[-1] not in ("|", "}"):
            if (part := parts.pop()) == "{":
                choices = [self._sequence(parts)]
                while parts.pop() == "|":
                    choices.append(self._sequence(parts))
                nodes.append(_choice(choices))
            elif part[0] == "<" and len(part) > 1:
                nodes.append(self._slot(part[1:-1]))
            else:
                nodes.append(_word([_ESCAPES.get(part[1], part[1]) if part[0] == "\\" else part]))
        return nodes[0] if len(nodes) == 1 else lambda random: [part for node in nodes for part in node(random)]

    def _slot(self, slot: str) -> Node:
        if slot[0] == "=":
            return lambda random: [("".join(random.choice(_CHARACTERS.get(one, one)) for one in slot[1:]), OTHER)]
        if number := re.fullmatch(r"(\d+)-(\d+)(?:\.(\d))?", slot):
            low, high, decimals = int(number[1]), int(number[2]), number[3]
            if decimals:
                return lambda random: [(f"{random.uniform(low, high):.{decimals}f}", OTHER)]
            return lambda random: [(str(random.randint(low, high)).zfill(len(number[1])), OTHER)]
        name, _, change = slot.partition(":")
        self._referenced.add(name)
        if change == "cap":
            return lambda random: capitalised(self.rules[name](random))
        if change:
            return lambda random: [(_FILTERS[change](text), label) for text, label in self.rules[name](random)]
        return lambda random: self.rules[name](random)


def capitalised(segments: list[Segment]) -> list[Segment]:
    return [(text[:1].upper() + text[1:], label) for text, label in segments[:1]] + segments[1:]


def _word(entries: Sequence[str]) -> Node:
    return lambda random: [(entries[int(random.random() * len(entries))], OTHER)]


def _choice(nodes: Sequence[Node]) -> Node:
    return lambda random: nodes[int(random.random() * len(nodes))](random)


def _labelled(node: Node, label: str) -> Node:
    return lambda random: [("".join(text for text, _ in node(random)), label)]
