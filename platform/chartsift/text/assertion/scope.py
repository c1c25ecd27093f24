"""Finds the triggers in a sentence, and the direction in which each applies."""

from typing import NamedTuple

from chartsift.text.assertion.triggers import Trigger, lexicon

ANSWER_MARKS = frozenset({":", "-", "?", "("})

_CLOSERS = frozenset({",", ")", "(", "and", "but", "in", "on", "at", "by", "as", "-", "있", "없"})
_LINKS = frozenset({"is", "are", "was", "were", ":"})
_BEFORE_ADJECTIVE = frozenset({"", ",", "(", "-", "a", "an", "and", "but", "had", "has", "the", "with"})


class TriggerMatch(NamedTuple):
    first: int
    end: int
    trigger: Trigger
    forward: bool
    """It applies to the words after it."""
    backward: bool


def find_triggers(sentence: list[str], offset: int) -> list[TriggerMatch]:
    """Positions count from `offset`."""
    padded = ["", *sentence, ""]
    return [
        TriggerMatch(first + offset, end + offset, *_resolve_direction(triggers, padded[first], padded[end + 1]))
        for first, end, triggers in lexicon().find(sentence)
    ]


def _resolve_direction(triggers: list[Trigger], previous: str, following: str) -> tuple[Trigger, bool, bool]:
    closes = not following or following in _CLOSERS
    # "is not present", but "did not present with".
    looks_back = closes or (previous in _LINKS and following != "to")
    sides = {trigger.side: trigger for trigger in triggers}
    if "answer" in sides and closes and previous in ANSWER_MARKS:
        return sides["answer"], False, True
    sides.pop("answer", None)
    trigger = sides.get("after" if looks_back else "before") or next(iter(sides.values()), Trigger("pseudo"))
    if not previous and trigger.side != "both":
        return trigger, True, False  # "Not seen: effusion, edema" and "Resolved pneumonia" have nothing behind them.
    leads = not closes and previous in _BEFORE_ADJECTIVE
    forward, backward = {
        "before": (True, False),
        "after": (False, True),
        "both": (True, True),
        "either": (not closes, looks_back),
        "adjective": (leads, not leads),
    }.get(trigger.side, (False, False))
    return trigger, forward, backward
