"""The versions of a report in its sender's order, which is not the order in which they arrive."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from chartsift.parsers import observations
from chartsift.parsers.observations import CORRECTED, FINAL, PRELIMINARY, UNCHANGED, Measurement, Observation

WITHDRAWN, SUPERSEDED = "withdrawn", "superseded"
ENDED = (WITHDRAWN, SUPERSEDED)
STATUS_ONLY = "#status"  # The part of a message that changes a report's status, and has no content.
_RANKS = {PRELIMINARY: 0, "": 1, FINAL: 1, CORRECTED: 2, SUPERSEDED: 3, WITHDRAWN: 3}
_TIME = re.compile(r"(\d{8}(?:\d\d){0,3})(?:\.(\d+))?(Z|[+-]\d{4})?")
_DEFAULTS = [(name, Observation._field_defaults.get(name)) for name in Observation._fields]


@dataclass(frozen=True, slots=True)
class ReportVersion:
    """One part of one message's report: its text, or a file that it embeds.

    `digest` is a hash of what the sender wrote, by which a resend is known. `times` has whichever of `updated`,
    `number`, `issued`, `sent` and `fragment` the sender gave, as digits that sort.
    """

    status: str = ""
    digest: str = ""
    times: dict[str, str] = field(default_factory=dict)
    reissues: int = 0  # How often its report was issued anew after a withdrawal, where no time tells.
    part: str = ""
    parts: tuple[str, ...] = ("",)
    is_whole: bool = False  # It supersedes earlier parts and observations that it lacks.
    is_snapshot: bool = False  # It lists every observation, as FHIR does and HL7 need not.
    is_continued: bool = False
    is_continuation: bool = False
    observations: tuple[Observation, ...] = ()
    control_id: str = ""  # MSH-10

    def to_json(self) -> dict[str, Any]:
        written = [
            {name: value for (name, usual), value in zip(_DEFAULTS, one, strict=True) if value != usual}
            for one in self.observations
        ]
        return {one.name: getattr(self, one.name) for one in fields(self)} | {"observations": written}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        stored = tuple(
            Observation(**one | {"measurements": tuple(Measurement(*part) for part in one.get("measurements", ()))})
            for one in data["observations"]
        )
        return replace(cls(**data), parts=tuple(data["parts"]), observations=stored)

    @property
    def issued_at(self) -> dt.datetime | None:
        stated = next(filter(None, map(self.times.get, ("issued", "updated", "sent"))), "")
        return _parse_time(stated, "Z") if stated else None

    def ends(self, earlier: "ReportVersion") -> bool:
        """Whether this version supersedes the earlier one."""
        if self.status in ENDED or self.part == earlier.part:
            return True
        if self.part == STATUS_ONLY:
            return False
        is_overtaken = earlier.status == PRELIMINARY and self.status != PRELIMINARY
        return earlier.part not in self.parts and (self.is_whole or is_overtaken)


def _parse_time(digits: str, zone: str) -> dt.datetime:
    return dt.datetime.fromisoformat(f"{digits[:8]}T{digits[8:14]:0<6}{zone}")


def sortable_time(written: str, zone: str = "") -> str:
    """An HL7, FHIR or DICOM time in UTC, with as many digits as were given. `zone` is for one that has none."""
    digits = written if written.isdigit() else re.sub(r"^(\d{4})-(\d\d)-|[T:]", r"\1\2", written)
    if not (found := _TIME.fullmatch(digits)):
        return ""
    try:
        time = _parse_time(found[1], found[3] or zone or "Z")
        time = time.astimezone(dt.UTC) if len(found[1]) > 8 else time
    except (ValueError, OverflowError):
        return ""
    return f"{time.year:04}{time:%m%d%H%M%S}"[: len(found[1])] + (found[2] or "")


def compare(one: ReportVersion, other: ReportVersion) -> int:
    """Positive if `one` is the later version, and 0 if the order is unknown.

    A message may wait in a queue, so the time at which it was sent counts for less than its status.
    """
    by_status = one.reissues - other.reissues or _RANKS[one.status] - _RANKS[other.status]
    if WITHDRAWN in (one.status, other.status):
        return compare_times(one, other) or by_status
    stated = compare_times(one, other, ("updated", "number", "issued"))
    return stated or by_status or compare_times(one, other, ("sent", "fragment"))


def compare_times(
    one: ReportVersion, other: ReportVersion, names: Sequence[str] = ("updated", "number", "issued", "sent")
) -> int:
    """By the first time that both have and that differs, to the precision that they share."""
    for name in names:
        a, b = one.times.get(name, ""), other.times.get(name, "")
        if not (a.startswith(b) or b.startswith(a)):
            return 1 if a > b else -1
    return 0


@dataclass(frozen=True, slots=True)
class MergedReport:
    """The result of merging a report's messages, up to one of them."""

    observations: Sequence[Observation] = ()
    status: str = ""
    warnings: tuple[str, ...] = ()
    is_continued: bool = False

    def after(self, version: ReportVersion) -> "MergedReport":
        known, sent = self.observations, version.observations
        warnings: tuple[str, ...] = ()
        if not sent:
            return replace(self, observations=()) if version.ends(ReportVersion(self.status)) else self
        if version.is_continuation:
            found = [*known, *sent]
            warnings = self.warnings if self.is_continued else ("An earlier part of the message is missing.",)
        elif version.is_snapshot or not known:
            found = observations.filled_in(known, sent)
        else:
            found, warnings = observations.updated(known, sent, version.status)
        return MergedReport(found, version.status, warnings, version.is_continued)

    @property
    def text(self) -> str:
        return observations.as_text(self.observations, self.status)

    @property
    def doubts(self) -> tuple[str, ...]:
        """What a reader should be warned of."""
        doubts = self.warnings
        if self.is_continued:
            doubts += ("The report continues in a message that has not arrived.",)
        if any(one.status == UNCHANGED for one in self.observations):
            doubts += ("Some of its observations were not sent with it.",)
        return doubts
