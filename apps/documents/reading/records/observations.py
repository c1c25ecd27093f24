"""A report's observations: how they are written as text, and how a later message updates them."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

PRELIMINARY, FINAL, CORRECTED = "preliminary", "final", "corrected"
DELETED = "deleted"
UNCHANGED = "unchanged"  # Its value is that of an earlier message, and was not sent again.
LONGEST_SUBJECT = 80
_SUBJECT = re.compile("organism|isolate|culture|bacteri|specimen|site|source", re.IGNORECASE)
_ADDENDUM = re.compile(r"\baddend|\bsupplement", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Observation:
    """One result, or one line of prose. `value` includes its unit, reference range and flags."""

    code: str
    value: str
    kind: Literal["number", "coded", "prose", "note", "specimen"] = "prose"
    name: str = ""
    is_block: bool = False  # Its name is a heading above it.
    status: str = ""
    sub_id: str = ""
    set_id: str = ""
    parent: str = ""  # The sub-id of the result that its order follows from.
    organism: str = ""
    specimen: str = ""
    collected: str = ""  # The order's time.
    time: str = ""  # Its own time, or else the order's.
    notes: str = ""

    @property
    def is_result(self) -> bool:
        return self.kind not in ("note", "specimen")

    @property
    def is_addendum(self) -> bool:
        return bool(_ADDENDUM.search(f"{self.name} {self.value.lstrip()[:20]}"))


def is_addendum(observations: Sequence[Observation]) -> bool:
    """Whether a message only adds to its report, whatever its status says."""
    sections = _grouped((one for one in observations if one.is_result), _key)
    return bool(sections) and all(lines[0].is_addendum for lines in sections.values())


def as_text(observations: Sequence[Observation], report_status: str) -> str:
    """Empty if every result is deleted."""
    shown = [one for one in observations if one.status != DELETED]
    if len(shown) < len(observations) and not any(one.is_result for one in shown):
        return ""
    return "\n".join(_lines(shown, report_status)).lstrip("\n")


def _lines(shown: list[Observation], report_status: str) -> Iterator[str]:
    subjects, needs_dates = _subjects(shown), _needs_dates(shown)
    specimen = date = ""
    last: Hashable = None
    for one in shown:
        when = one.collected if one.kind == "prose" else one.time
        if needs_dates and when and when != date:
            date, last = when, None
            yield f"Date: {when}"
        if one.is_result and one.specimen != specimen:
            specimen, last = one.specimen, None
            yield specimen or "Specimen: not stated"
        subject = one.organism or subjects.get(one, "")
        name = f"{one.name} ({subject})" if one.name and subject else one.name or subject
        value = one.value or ("value not received" if one.status == UNCHANGED and name else "")
        if one.status == PRELIMINARY and report_status in (FINAL, CORRECTED) and value and not one.is_block:
            value += " (preliminary)"
        heading = (one.code, name) if one.kind == "prose" else object()
        if name and heading != last and value.strip():
            yield f"{name}:\n{value}" if one.is_block else f"{name}: {value}"
            last = heading
        elif value.strip() or heading == last or (not name and one.is_block):
            yield value
            last = heading
        if one.notes:
            yield one.notes


def _needs_dates(shown: list[Observation]) -> bool:
    values = [one for one in shown if one.kind in ("number", "coded") and one.time]
    days = {one.time[:10] for one in values}, {one.collected[:10] for one in shown if one.collected}
    repeats = _grouped(values, _key).values()
    return any(len(some) > 1 for some in days) or any(len({one.time for one in same}) > 1 for same in repeats)


def _subjects(shown: list[Observation]) -> dict[Observation, str]:
    """Results that share a sub-id (OBX-4) are about the organism or site that the first of them names."""
    numbered = (one for one in shown if one.sub_id and not one.parent)
    groups = _grouped(numbered, lambda one: one.sub_id.partition(".")[0])
    firsts = {first.code for first, *_ in groups.values()}
    subjects: dict[Observation, str] = {}
    for sub_id, (first, *others) in groups.items() if len(groups) > 1 else ():
        names_it = _SUBJECT.search(first.name) or (first.kind == "coded" and len(firsts) == 1)
        is_short = len(first.value) <= LONGEST_SUBJECT and "\n" not in first.value
        for one in (one for one in others if one.code != first.code):
            if names_it and is_short and first.kind != "number":
                subjects[one] = first.value
            elif one.kind != "prose":
                subjects[one] = subjects[first] = str(sub_id)
    return subjects


def filled_in(earlier: Sequence[Observation], sent: Sequence[Observation]) -> list[Observation]:
    """What was sent, with the earlier value of each result that is marked as unchanged."""
    known = _grouped((one for one in earlier if one.status not in (DELETED, UNCHANGED)), _key)
    found: list[Observation] = []
    for one in sent:
        if one.status != UNCHANGED or _key(one) not in known:
            found.append(one)
        elif same := known[_key(one)]:
            known[_key(one)] = []
            *rest, last = (replace(old, status=FINAL) for old in same)
            found += [*rest, replace(last, notes=one.notes or last.notes)]
    return found


def updated(
    earlier: Sequence[Observation], sent: Sequence[Observation], report_status: str
) -> tuple[list[Observation], tuple[str, ...]]:
    """The observations after an HL7 message, and what a reader should be warned of.

    OBX-11 describes one observation, so one that is not sent again stays. But a sender who repeats an unchanged
    result sends whole reports, and what such a message lacks is gone.
    """
    old, new = _grouped(earlier, _key), _grouped(filled_in(earlier, sent), _key)
    replaced = {id(one) for key in old.keys() & new.keys() for one in _replaced(old[key], new[key])}
    values = {(_key(one), one.time, one.value) for one in earlier if one.status != PRELIMINARY}
    results = [one for one in sent if one.is_result and one.status != DELETED]
    is_whole = any(one.value.strip() and (_key(one), one.time, one.value) in values for one in results)
    # A correction under another code does not say which text it corrects.
    is_rewritten = any(
        lines[0].kind == "prose" and key not in old and not lines[0].is_addendum and report_status == CORRECTED
        for key, lines in new.items()
    )
    parents = {one.parent for one in sent}

    def stays(one: Observation) -> bool:
        if not one.is_result or one.parent not in parents or is_addendum_only:
            return True
        if is_whole or not one.status or (is_rewritten and one.kind == "prose"):
            return False
        return one.status != PRELIMINARY or one.kind == "number" or (is_partial and one.kind == "coded")

    is_addendum_only = is_addendum(sent)
    is_partial = report_status == PRELIMINARY or not results or any(one.kind != "prose" for one in results)
    is_partial &= report_status == PRELIMINARY or bool(replaced)
    kept = [one for one in earlier if id(one) not in replaced and stays(one)]
    if not any(one.is_result for one in kept):
        kept = [one for one in kept if one.kind == "specimen"]
    stayed = set(map(id, kept))
    # Lines of prose that a shorter text replaces are no loss, but a numbered part that it lacks may be.
    numbers = {(_key(one), one.sub_id) for one in sent}
    lost = [
        one
        for one in earlier
        if one.is_result and one.value.strip() and one.status in (FINAL, CORRECTED) and id(one) not in stayed
        if id(one) not in replaced or (one.sub_id and (_key(one), one.sub_id) not in numbers)
    ]
    doubts = ["The earlier version has results that this one lacks."] if lost else []
    if report_status == CORRECTED and not is_addendum_only and any(one.kind == "prose" for one in kept):
        doubts.append("The correction holds only part of the report. The rest is from the earlier version.")
    if not replaced and not lost and any(one.status == DELETED for one in sent):
        doubts.append("The message deletes a result that the earlier version does not have.")
    if not kept:
        return filled_in(earlier, sent), tuple(doubts)
    return list(_in_place(earlier, stayed, replaced, new)), tuple(doubts)


def _replaced(old: list[Observation], new: list[Observation]) -> list[Observation]:
    """Of the earlier observations with one code, those that the new ones stand for."""
    is_serial = len({one.time for one in old}) > 1 or new[0].collected not in ("", *(one.collected for one in old))
    for detail in ("specimen", "time"):
        stated = {getattr(one, detail) for one in new}
        if same := [one for one in old if getattr(one, detail) in stated]:
            old = same
        elif detail == "time" and is_serial and {(one.kind, one.status) for one in old + new} == {("number", FINAL)}:
            return []  # Another measurement under the same order.
    lines = {one.sub_id or one.set_id for one in new}
    places = [one.sub_id or one.set_id for one in old]
    if new[0].kind == "prose" and places[0] not in lines and lines <= set(places) and not _starts_message(new[0]):
        return [one for one, place in zip(old, places, strict=True) if place in lines]
    return old


def _starts_message(one: Observation) -> bool:
    """Set ids name lines only if the sender kept them from the earlier message."""
    return not one.sub_id and one.status != CORRECTED


def _in_place(
    earlier: Sequence[Observation], stayed: set[int], replaced: set[int], new: dict[Hashable, list[Observation]]
) -> Iterator[Observation]:
    for old in earlier:
        if id(old) in stayed:
            yield old
        elif id(old) in replaced:
            for one in new.pop(_key(old), ()):
                yield replace(one, specimen=one.specimen or old.specimen)
    for rest in new.values():
        yield from rest


def _key(one: Observation) -> Hashable:
    """Prose is numbered by lines, and so is replaced as a whole."""
    return one.code, one.parent, "" if one.kind == "prose" or one.sub_id == "1" else one.sub_id


def _grouped(
    observations: Iterable[Observation], key: Callable[[Observation], Hashable]
) -> dict[Hashable, list[Observation]]:
    groups = defaultdict(list)
    for one in observations:
        groups[key(one)].append(one)
    return dict(groups)
