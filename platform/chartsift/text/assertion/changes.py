"""Whether the text calls a finding new, unchanged, better, worse or resolved.

A trigger of change stands `before` or `after` its mention. An `adjective` does either: it is before ("new effusion")
unless its phrase ends with it ("effusion, new since May"). The nearest that reaches the mention decides.
"""

from collections.abc import Iterator, Sequence

from chartsift.text.assertion.scope import TriggerMatch
from chartsift.text.assertion.triggers import lexicon, normalised_tokens

RESOLVED = "resolved"
CHANGES = ("new", "worse", "unchanged", "better", RESOLVED)
"""The most pressing first."""
MAX_DISTANCE = 14  # tokens

_AFTER_PREDICATE = frozenset(
    normalised_tokens(
        ", ( ) - and but with without from since in on at to over by than when compared relative as now today slightly"
        " significantly somewhat markedly considerably substantially further following after measuring"
    )
)
_AUXILIARIES = frozenset(normalised_tokens("has have had"))
_WITH = frozenset(normalised_tokens("with without"))
_CONDITIONS = frozenset(normalised_tokens("if until unless ensure confirm document assess evaluate"))


def find_changes(sentence: list[str], offset: int) -> Iterator[TriggerMatch]:
    """Positions count from `offset`."""
    # "Follow up to ensure resolution of the pneumonia" reports none.
    for first, end, (trigger, *_) in lexicon("changes").find(sentence):
        if trigger.category in CHANGES and _CONDITIONS.isdisjoint(sentence[max(0, first - MAX_DISTANCE) : first]):
            ends_phrase = first > 0 and (end == len(sentence) or sentence[end] in _AFTER_PREDICATE)
            follows_verb = first > 0 and sentence[first - 1] in _AUXILIARIES
            leads = trigger.side == "before" or (trigger.side == "adjective" and not ends_phrase and not follows_verb)
            yield TriggerMatch(first + offset, end + offset, trigger, leads, not leads)


def nearest_change(
    words: list[str], first: int, end: int, changes: Sequence[TriggerMatch], others: Sequence[TriggerMatch]
) -> str:
    """`changes` and `others` are the triggers of change and of assertion in the mention's sentence."""
    reaching = []
    for change in changes:
        if change.forward and change.end <= first:
            gap = range(change.end, first)
        elif change.backward and change.first >= first and change.end > end:
            gap = range(end, change.first)
        else:
            continue
        parting = {other.trigger.category for other in others if other.first in gap}
        if len(gap) <= MAX_DISTANCE and _reaches(words[gap.start : gap.stop], parting, change.forward):
            reaching.append((len(gap), change.backward, change.trigger.category))
    return min(reaching)[-1] if reaching else ""


def _reaches(between: list[str], parting: set[str], leads: bool) -> bool:
    if "stop" in parting or ":" in between[:-1]:
        return False
    if leads:
        is_parted = parting.intersection(("clause", "verb", "negative", "uncertain")) or _WITH.intersection(between)
        return not is_parted and ("," not in between or "and" in between)
    # "The nodule, which is calcified, is stable", but not "there is a nodule, and the heart is stable".
    has_new_subject = "clause" in parting and "which" not in between and len(between) > 2
    commas = between[:-2].count(",")
    return not (has_new_subject or "negative" in parting or (commas == 1 and not {"and", "which"} & set(between)))
