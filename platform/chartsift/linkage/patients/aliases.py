"""Knows a patient by another name, or by a sender's own number, from the faxes that were filed under them before.

Neither counts alone. Another name needs their birth date or record number beside it, and a number needs their name.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from chartsift.linkage.page_text.identifiers import PageSpan, find_identifiers, name_parts, number_key
from chartsift.linkage.patients.index import PatientLookup
from chartsift.linkage.patients.learned_labels import LearnedLabels
from chartsift.linkage.patients.match_checks import may_be_payer
from chartsift.linkage.patients.scoring import PatientEvidence, PatientScore
from chartsift.linkage.training_examples import MIN_FILINGS, FilingExample, consensus

NAME, NUMBER = "other name", "number at the sender"
_MOST_CANDIDATES = 30

FilingHistory = Callable[[Collection[int]], Iterable[FilingExample]]
"""The latest documents that are filed under these patients."""


class AliasMatch(NamedTuple):
    case: PatientScore
    by: str
    place: PageSpan
    is_sure: bool


class LinkageModel:
    """All that a project's filed documents say about finding patients."""

    def __init__(
        self, register: PatientLookup, latest: Iterable[FilingExample] = (), earlier: FilingHistory = lambda _: ()
    ) -> None:
        self.register, self.labels, self._earlier = register, LearnedLabels(latest, register), earlier
        self._filed: dict[int | None, list[FilingExample]] = {}
        self._read: dict[FilingExample, tuple[PatientEvidence, list[PatientScore]]] = {}

    def read(self, texts: Sequence[str]) -> PatientEvidence:
        return PatientEvidence(texts, self.register, self.labels.on(texts))

    def recall(self, pages: PatientEvidence, cases: Sequence[PatientScore]) -> list[AliasMatch]:
        """The candidates under whom the pages' name or number was filed before. At most one is sure."""
        cases = [case for case in cases if case.birth.weight >= 0]
        named = [case for case in cases if case.name.exact and case.name.weight > 0]
        by_number = self._by_number(pages, named[:_MOST_CANDIDATES]) if named else []
        # A name that fits someone as it stands is nobody else's other name.
        if by_number or any(map(_is_anchored, named)):
            return by_number
        return self._by_name(pages, [case for case in cases if _is_anchored(case)][:_MOST_CANDIDATES], named)

    def is_other_name(self, pages: PatientEvidence, patient_id: int) -> bool:
        name = _name_on(pages)
        return bool(name and consensus(self._votes([patient_id], lambda *filed: _bears(name[0], *filed))))

    def _by_number(self, pages: PatientEvidence, cases: Sequence[PatientScore]) -> list[AliasMatch]:
        if not (numbers := self.labels.senders_numbers(pages.texts[0])):
            return []
        found = [(number_key(one.value), (0, one.start, one.end)) for one in find_identifiers(pages.texts[0]).numbers]
        places, matched = {key: place for key, place in found if key in numbers}, list[str]()

        def has_number(filed: PatientEvidence, case: PatientScore) -> bool:
            own = find_identifiers(filed.texts[0]).numbers if case.name.exact else ()
            matched.extend(shared := sorted(numbers.keys() & {number_key(n.value) for n in own if n.role != "other"}))
            return bool(shared)

        # A family may have one number, and a child's report names the parent who pays.
        by_id = {case.person.id: case for case in reversed(cases) if not may_be_payer(case, pages)}
        if not (votes := list(self._votes(by_id, has_number))):
            return []
        return _recalled(votes, by_id, NUMBER, places[matched[0]], may_be_sure=all(map(numbers.get, matched)))

    def _by_name(
        self, pages: PatientEvidence, cases: Sequence[PatientScore], named: Sequence[PatientScore]
    ) -> list[AliasMatch]:
        if not cases or not (name := _name_on(pages)):
            return []
        by_id = {case.person.id: case for case in reversed(cases)}
        votes = list(self._votes(by_id, lambda *filed: _bears(name[0], *filed)))
        # "Baby Girl Kim" is either twin, and a baby's report may have the mother's number.
        is_clear = not any(_may_be_twin(by_id[pk], cases, pages) for _, pk in votes)
        is_clear &= not any(case.name.place == name[1] for case in named)
        return _recalled(votes, by_id, NAME, name[1], may_be_sure=is_clear)

    def _votes(
        self, patient_ids: Collection[int], fits: Callable[[PatientEvidence, PatientScore], bool]
    ) -> Iterator[tuple[None, int]]:
        """One for each fax that fits. A page that also gave two of the patient's details is no clerk's slip."""
        if unknown := [pk for pk in patient_ids if pk not in self._filed]:
            self._filed |= {pk: [] for pk in unknown}
            for lesson in self._earlier(unknown):
                self._filed[lesson.patient].append(lesson)
        for pk in patient_ids:
            by_fax: dict[int, int] = {}
            for lesson in self._filed[pk]:
                if lesson not in self._read:
                    filed = self.read([lesson.first_page])
                    self._read[lesson] = filed, filed.cases(self.register.rows_of(pk))
                filed, cases = self._read[lesson]
                for case in (case for case in cases if case.birth.weight >= 0 and fits(filed, case)):
                    is_proven = case.name.exact + case.has_number + case.has_birth > 1 and not may_be_payer(case, filed)
                    by_fax[lesson.fax] = max(by_fax.get(lesson.fax, 0), MIN_FILINGS if is_proven else 1)
            yield from [(None, pk)] * sum(by_fax.values())


def _recalled(
    votes: Sequence[tuple[None, int]], cases: Mapping[int, PatientScore], by: str, place: PageSpan, *, may_be_sure: bool
) -> list[AliasMatch]:
    sure = consensus(votes).get(None) if may_be_sure else None
    most_first = sorted(dict.fromkeys(votes), key=votes.count, reverse=True)
    return [AliasMatch(cases[pk], by, place, pk == sure) for _, pk in most_first]


def _is_anchored(case: PatientScore) -> bool:
    return case.has_birth or case.has_number


def _bears(name: str, filed: PatientEvidence, case: PatientScore) -> bool:
    found = _name_on(filed)
    return bool(found and found[0] == name) and _is_anchored(case) and not case.name.exact


def _name_on(pages: PatientEvidence) -> tuple[str, PageSpan] | None:
    """Whichever part comes first, and however it is spaced. No slip is forgiven, since twins' names are alike."""
    for page, name in pages.names:
        if name.role != "unknown" and len(name.parts) > 1:
            letters = "".join(name.parts)
            return min(letters[at:] + letters[:at] for at in range(len(letters))), (page, name.start, name.end)
    return None


def _may_be_twin(case: PatientScore, cases: Sequence[PatientScore], pages: PatientEvidence) -> bool:
    own, parts = case.person, set(name_parts(case.person.name))
    others = (one.person for one in cases if one.person.id != own.id and one.person.birth_date == own.birth_date)
    has_twin = any(parts.intersection(name_parts(other.name)) for other in others)
    return not case.has_number and (has_twin or number_key(own.record_number) in pages.family)
