"""Which of a patient's identifiers in an HL7 message or a FHIR resource are record numbers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from chartsift.text.dates import NO_VALUE


class Rank(IntEnum):
    """The best comes first."""

    RECORD_NUMBER = 0
    INTERNAL = 1  # The institution's own, or of no stated type.
    NATIONAL = 2  # Or a region's, or an exchange's.
    INSURANCE = 3  # A family may share one, so it never joins two messages' patients.


# Codes are from HL7 table 0203.
_TYPES = {
    **dict.fromkeys(("MR", "MRN"), Rank.RECORD_NUMBER),
    **dict.fromkeys(("", "PI", "PT", "MRT", "LR", "U"), Rank.INTERNAL),
    **dict.fromkeys(("MA", "MB", "MC", "MCD", "MCN", "MCR", "SN", "NIIP", "WC", "GI", "GN"), Rank.INSURANCE),
}
_NEVER_TYPES = {"SS", "SSN", "SB", "TAX", "DL", "PPN", "AN", "ANON", "VN", "BA", "ACSN", "FILL", "PLAC"}
_PLACEHOLDERS = NO_VALUE | {"unk", "pending"}
_NEVER = re.compile(
    r"\b(?:us)?ss[an]\b|social.?security|passport|driver|account|visit|encounter|\b2\.16\.840\.1\.113883\.4\.(?:1$|3\.|330\.)",
    re.IGNORECASE,
)
_BY_NAME = (
    (Rank.RECORD_NUMBER, re.compile(r"\bmrn?\b|medical.?record|hospital.?number", re.IGNORECASE)),
    (Rank.INSURANCE, re.compile(r"insur|medica(?:re|id)|member|subscriber|\b(?:cms|mbi)\b", re.IGNORECASE)),
    (Rank.NATIONAL, re.compile(r"exchange|enterprise|national|\b(?:hie|e?mpi|nhs)\b", re.IGNORECASE)),
)


@dataclass(frozen=True, slots=True)
class Identifier:
    """`authorities` are names of the one authority that assigned it, such as its namespace and its OID."""

    value: str
    authorities: tuple[str, ...]
    rank: Rank = Rank.RECORD_NUMBER

    @property
    def authority(self) -> str:
        return self.authorities[0] if self.authorities else ""


def identifier(value: str, authorities: Iterable[str], type_code: str, type_text: str = "") -> Identifier | None:
    """None for a social security number, or any other that must not be a patient's key."""
    names = tuple(dict.fromkeys(filter(None, authorities)))
    code, described = type_code.upper(), [type_text, *names]
    rank = _TYPES.get(code, Rank.NATIONAL)
    is_placeholder = value.casefold() in _PLACEHOLDERS or not value.strip("0- ")
    if is_placeholder or code in _NEVER_TYPES or (rank != Rank.RECORD_NUMBER and any(map(_NEVER.search, described))):
        return None
    if not code:
        if re.fullmatch(r"\d{3}-\d\d-\d{4}", value) and not _BY_NAME[0][1].search(" ".join(described)):
            return None
        rank = next((rank for text in described for rank, words in _BY_NAME if words.search(text)), rank)
    return Identifier(value, names, rank)


def best_first(found: Iterable[Identifier | None], sender: str = "") -> tuple[Identifier, ...]:
    """In an order that does not depend on the message's. Among equals, the sender's own number comes first."""
    sender = sender.casefold()

    def place(one: Identifier) -> tuple[int, bool, str]:
        is_senders = any(sender.startswith(name.casefold()) for name in one.authorities)
        return one.rank, not is_senders, one.authority

    return tuple(sorted(dict.fromkeys(filter(None, found)), key=place))
