"""The phrases that negate, hedge or date a mention, read from the files in `triggers/`."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.resources import files

TOKEN = re.compile(r"[가-힣]|\d+(?:[.,]\d+)+|[^\W_가-힣]+(?:['’][a-zA-Z]{1,2}\b)?|(?<!\w)-+|-+(?!\w)|[^\w\s-]")
"""A Hangul syllable, a number, a word or a mark. A hyphen between two words only parts them."""
MAX_SCOPE = 60
"""No cue reaches further, in tokens, so that judging one mention takes constant time."""

_MARKS = str.maketrans("’[]{}–—−：，？。（）=", "'()()---:,?.():")
_MISREAD = str.maketrans("01l5", "oiis")
_CHOICE = re.compile(r"\(([^()]*)\)")


@dataclass(frozen=True)
class Trigger:
    meaning: str
    """What it says of a mention: positive, negative, uncertain, past or relative. Or how it bounds other cues:
    a `stop` ends them all, a `clause` or a `verb` ends a negation or a doubt, and a `shield` does so up to the next
    comma. `nothing` only hides the shorter phrases inside it."""
    side: str = ""
    """Where it stands: `before` the mention, `after` it, or `both`. `either` is before, unless it ends its clause.
    An `adjective` is after, unless it starts its phrase. An `answer` stands alone after a colon."""
    reach: int = MAX_SCOPE
    """How many tokens may lie between it and the mention."""
    yields: bool = False
    """A negation further out overrules it, as in "nothing to suggest"."""


@dataclass
class _Branch:
    onward: dict[str, "_Branch"] = field(default_factory=dict)
    cues: list[Trigger] = field(default_factory=list)


@dataclass(frozen=True)
class TriggerLexicon:
    root: _Branch
    fillers: frozenset[str]
    unfinished: frozenset[str]
    abbreviations: frozenset[str]

    def find(self, words: Sequence[str]) -> list[tuple[int, int, list[Trigger]]]:
        """The longest phrases from left to right: first token, token after the last, and what each may mean."""
        found: list[tuple[int, int, list[Trigger]]] = []
        covered = 0
        for first, word in enumerate(words):
            branch = self.root.onward.get(word)
            if branch is None:
                continue
            end, cues = first + 1, branch.cues
            for position in range(first + 1, min(len(words), first + MAX_SCOPE)):
                if words[position] in branch.onward:
                    branch = branch.onward[words[position]]
                    if branch.cues:
                        end, cues = position + 1, branch.cues
                elif words[position] not in self.fillers:
                    break
            if cues and end > covered:
                if first < covered and found[-1][2][0].side == "after" and cues[0].side == "before":
                    found.pop()  # "was negative" gives way to "negative for".
                found.append((first, end, cues))
                covered = end
        return found


@lru_cache(maxsize=50_000)
def normalise_token(token: str) -> str:
    """One spelling for a token in any case, and for a longer word with OCR's usual slips."""
    word = token.lower().translate(_MARKS)
    if word[0] == "-":
        return "-"
    if word[0].isdigit() and not any(map(str.isalpha, word)):
        return "zero" if word == "0" else "9"
    return word.translate(_MISREAD) if len(word) > 3 else word


def normalised_tokens(text: str) -> list[str]:
    return [normalise_token(token) for token in TOKEN.findall(text)]


def _spell_out(pattern: str) -> set[str]:
    choice = _CHOICE.search(pattern)
    if not choice:
        return {pattern}
    before, after = pattern[: choice.start()], pattern[choice.end() :]
    return set().union(*(_spell_out(before + option + after) for option in choice[1].split("|")))


@cache
def lexicon() -> TriggerLexicon:
    root = _Branch()
    lists: dict[str, set[str]] = {"fillers": set(), "unfinished": set(), "abbreviations": set()}
    for file in sorted((files(__package__) / "languages").iterdir(), key=lambda file: file.name):
        language = tomllib.loads(file.read_text(encoding="utf-8"))
        for name, known in lists.items():
            known.update(normalised_tokens(language[name]))
        choices = {name: f"({options})" for name, options in language["words"].items()}
        for group in language["cues"]:
            patterns = group.pop("phrases")
            cue = Trigger(**group)
            for phrase in set().union(*(_spell_out(pattern.format_map(choices)) for pattern in patterns)):
                branch = root
                for word in normalised_tokens(phrase):
                    branch = branch.onward.get(word) or branch.onward.setdefault(word, _Branch())
                branch.cues.append(cue)
    return TriggerLexicon(root, **{name: frozenset(known) for name, known in lists.items()})
