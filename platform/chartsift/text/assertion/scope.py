"""What a cue means where it stands in its sentence, and which way it points."""

from typing import NamedTuple

from chartsift.text.assertion.triggers import Trigger, lexicon

ANSWER_MARKS = frozenset({":", "-", "?", "("})

_CLOSERS = frozenset({",", ")", "(", "and", "but", "in", "on", "at", "by", "as", "-", "있", "없"})
_LINKS = frozenset({"is", "are", "was", "were", ":"})
_BEFORE_ADJECTIVE = frozenset({"", ",", "(", "-", "a", "an", "and", "but", "had", "has", "the", "with"})


class TriggerMatch(NamedTuple):
    first: int
    end: int
    cue: Trigger
    ahead: bool
    """It speaks of what follows it."""
    behind: bool


def find_triggers(sentence: list[str], offset: int) -> list[TriggerMatch]:
    """Positions count from `offset`."""
    padded = ["", *sentence, ""]
    return [
        TriggerMatch(first + offset, end + offset, *_point(cues, padded[first], padded[end + 1]))
        for first, end, cues in lexicon().find(sentence)
    ]


def _point(cues: list[Trigger], previous: str, following: str) -> tuple[Trigger, bool, bool]:
    closes = not following or following in _CLOSERS
    # "is not present", but "did not present with".
    looks_back = closes or (previous in _LINKS and following != "to")
    sides = {cue.side: cue for cue in cues}
    if "answer" in sides and closes and previous in ANSWER_MARKS:
        return sides["answer"], False, True
    sides.pop("answer", None)
    cue = sides.get("after" if looks_back else "before") or next(iter(sides.values()), Trigger("nothing"))
    if not previous and cue.side != "both":
        return cue, True, False  # "Not seen: effusion, edema" and "Resolved pneumonia" have nothing behind them.
    leads = not closes and previous in _BEFORE_ADJECTIVE
    ahead, behind = {
        "before": (True, False),
        "after": (False, True),
        "both": (True, True),
        "either": (not closes, looks_back),
        "adjective": (leads, not leads),
    }.get(cue.side, (False, False))
    return cue, ahead, behind
