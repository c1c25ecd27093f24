"""The trigger phrases that negate, hedge or date a mention, read from the files in `languages/`."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.resources import files
from itertools import product

from chartsift.text.ocr_confusions import lookalikes

TOKEN = re.compile(r"[가-힣]|\d+(?:[.,]\d+)+|[^\W_가-힣]+(?:['’][a-zA-Z]{1,2}\b)?|(?<!\w)-+|-+(?!\w)|[^\w\s-]")
"""A Hangul syllable, a number, a word or a punctuation mark. A hyphen between two words is not a token."""
MAX_SCOPE = 60
"""The longest scope, in tokens. It keeps the time for one mention constant."""

_MARKS = str.maketrans("’[]{}–—−：，？。（）=", "'()()---:,?.():")
# Saved models hold tokens in this form.
_MISREAD = {ord(other): letter for letter in "ois" for other in lookalikes(letter)}
_MIN_MISSPACED = 6
_CHOICE = re.compile(r"\(([^()]*)\)")


@dataclass(frozen=True)
class Trigger:
    category: str
    """The assertion: positive, negative, uncertain, past or relative. Or a terminator of other scopes.

    `stop` ends all scopes. `clause` and `verb` end negation and uncertainty, and `presupposition` does so up to the
    next comma. A `pseudo` trigger only hides the shorter triggers inside it.
    """
    side: str = ""
    """Where it stands: `before` the mention, `after` it, or `both`. `either` is before, unless it ends its clause.
    An `adjective` is after, unless it starts its phrase, and a `sign` stands where the sentence's first sign does. An
    `answer` stands alone after a colon, and an `opening` counts only as the first word of a statement."""
    scope: int = MAX_SCOPE
    """How many tokens may lie between it and the mention."""
    is_weak: bool = False
    """An outer negation overrides it, as in "nothing to suggest"."""
    is_hypothetical: bool = False
    """It names a risk, a test or a precaution, and says nothing of what the patient has."""


@dataclass
class _TrieNode:
    children: dict[str, "_TrieNode"] = field(default_factory=dict)
    triggers: list[Trigger] = field(default_factory=list)


@dataclass(frozen=True)
class TriggerLexicon:
    root: _TrieNode
    words: frozenset[str]
    """Those of all its phrases."""
    fillers: frozenset[str]
    unfinished: frozenset[str]
    abbreviations: frozenset[str]

    def find(self, words: Sequence[str]) -> list[tuple[int, int, list[Trigger]]]:
        """The longest matches from left to right: first token, end token, and the possible triggers."""
        found: list[tuple[int, int, list[Trigger]]] = []
        covered = 0
        for first, word in enumerate(words):
            node = self.root.children.get(word)
            if node is None:
                continue
            end, triggers = first + 1, node.triggers
            for position in range(first + 1, min(len(words), first + MAX_SCOPE)):
                if words[position] in node.children:
                    node = node.children[words[position]]
                    if node.triggers:
                        end, triggers = position + 1, node.triggers
                elif words[position] not in self.fillers:
                    break
            if triggers and end > covered:
                if first < covered and found[-1][2][0].side == "after" and triggers[0].side == "before":
                    found.pop()  # "was negative" gives way to "negative for".
                found.append((first, end, triggers))
                covered = end
        return found


@lru_cache(maxsize=50_000)
def normalise_token(token: str) -> str:
    """Lower case, with one form for all numbers. In longer words, characters that OCR confuses are merged."""
    word = token.lower().translate(_MARKS)
    if word[0] == "-":
        return "-"
    if word[0].isdigit() and not any(map(str.isalpha, word)):
        return "zero" if word == "0" else "9"
    return word.translate(_MISREAD) if len(word) > 3 else word


def normalised_tokens(text: str) -> list[str]:
    return [normalise_token(token) for token in TOKEN.findall(text)]


def expand_choices(pattern: str) -> set[str]:
    """Every phrase that a pattern such as "(no|without) (any|) sign" stands for."""
    choice = _CHOICE.search(pattern)
    if not choice:
        return {pattern}
    before, after = pattern[: choice.start()], pattern[choice.end() :]
    return set().union(*(expand_choices(before + option + after) for option in choice[1].split("|")))


@cache
def lexicon(table: str = "triggers") -> TriggerLexicon:
    """`table` is "triggers" or "changes"."""
    root, words = _TrieNode(), set[str]()
    lists: dict[str, set[str]] = {"fillers": set(), "unfinished": set(), "abbreviations": set()}
    for file in sorted((files(__package__) / "languages").iterdir(), key=lambda file: file.name):
        language = tomllib.loads(file.read_text(encoding="utf-8"))
        for name, known in lists.items():
            known.update(normalised_tokens(language[name]))
        choices = {name: f"({options})" for name, options in language["words"].items()}
        for group in language[table]:
            patterns = group.pop("phrases")
            trigger = Trigger(**group)
            for phrase in set().union(*(expand_choices(pattern.format_map(choices)) for pattern in patterns)):
                node = root
                for word in normalised_tokens(phrase):
                    words.add(word)
                    node = node.children.get(word) or node.children.setdefault(word, _TrieNode())
                node.triggers.append(trigger)
    _add_misspaced(root)
    return TriggerLexicon(root, frozenset(words), **{name: frozenset(known) for name, known in lists.items()})


def _add_misspaced(root: _TrieNode) -> None:
    """Let a phrase begin with a space or an apostrophe lost or added: "negativefor", "didnt", "with out"."""
    for word, node in [(word, node) for word, node in root.children.items() if word.isascii()]:
        for second, grandchild in list(node.children.items()):
            if len(word + second) >= _MIN_MISSPACED and (word + second).isalpha():
                root.children.setdefault(normalise_token(word + second), grandchild)
        if "'" in word:
            root.children.setdefault(word.replace("'", ""), node)
    for word, node in list(root.children.items()):
        if len(word) >= _MIN_MISSPACED and any(one.category in ("negative", "uncertain") for one in node.triggers):
            for cut in range(2, len(word) - 1):
                # Only words of four letters or more have their l and i merged.
                for head, tail in product(*({part, part.replace("i", "l")} for part in (word[:cut], word[cut:]))):
                    root.children.setdefault(head, _TrieNode()).children.setdefault(tail, node)
