"""Finds the triggers in a sentence, and the direction in which each applies."""

from typing import NamedTuple

from chartsift.text.assertion.triggers import Trigger, lexicon

ANSWER_MARKS = frozenset({":", "-", "?", "("})

_CLOSERS = frozenset({",", ")", "(", "and", "but", "in", "on", "at", "by", "as", "-", "있", "없"})
_LINKS = frozenset({"is", "are", "was", "were", ":"})
_BEFORE_ITEM = frozenset({"", ":", ",", "and", "but", "with"})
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
    matches: list[TriggerMatch] = []
    signs_lead = False
    for first, end, triggers in lexicon().find(sentence):
        overlaps = matches and first + offset < matches[-1].end and matches[-1].trigger.category == "negative"
        if overlaps and triggers[0].category == "presupposition":
            continue  # In "negative for the mutation", "for" belongs to the negation.
        previous, following = padded[first], padded[end + 1]
        if triggers[0].side == "sign":
            # "(-) fever (+) cough", or "fever (-) cough (+)".
            signs_lead = signs_lead or (previous in _BEFORE_ITEM and following.isalpha())
            direction = triggers[0], signs_lead, not signs_lead
        else:
            direction = _resolve_direction(triggers, previous, following)
        matches.append(TriggerMatch(first + offset, end + offset, *direction))
    return matches


def _resolve_direction(triggers: list[Trigger], previous: str, following: str) -> tuple[Trigger, bool, bool]:
    closes = not following or following in _CLOSERS
    # "is not present", but "did not present with".
    looks_back = closes or (previous in _LINKS and following != "to")
    sides = {trigger.side: trigger for trigger in triggers}
    if "answer" in sides and closes and previous in ANSWER_MARKS:
        return sides["answer"], False, True
    sides.pop("answer", None)
    if "opening" in sides:
        opens = (previous in _LINKS or not previous) and following.isalpha() and not closes
        return (sides["opening"], True, False) if opens else (Trigger("pseudo"), False, False)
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
