"""Matches a patient by another name, or by a sender's own number, learned from faxes filed under them.

Neither counts alone: another name needs the birth date or record number too, and a number needs the name.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from chartsift.linkage.page_text.identifiers import PageSpan, find_identifiers, name_parts, number_key
from chartsift.linkage.patients.index import CandidateIndex
from chartsift.linkage.patients.learned_labels import LearnedLabels
from chartsift.linkage.patients.match_checks import may_be_payer
from chartsift.linkage.patients.scoring import PatientEvidence, PatientScore
from chartsift.linkage.training_examples import MIN_FILINGS, FilingExample, consensus

NAME, NUMBER = "other name", "number at the sender"
_MAX_CANDIDATES = 30

FilingHistory = Callable[[Collection[int]], Iterable[FilingExample]]
"""The latest documents that are filed under these patients."""


class AliasMatch(NamedTuple):
    score: PatientScore
    by: str
    place: PageSpan
    is_sure: bool


class LinkageModel:
    """A project's patients, with the labels and aliases that are learned from its filed documents."""

    def __init__(
        self, lookup: CandidateIndex, latest: Iterable[FilingExample] = (), earlier: FilingHistory = lambda _: ()
    ) -> None:
        self.lookup, self.labels, self._earlier = lookup, LearnedLabels(latest, lookup), earlier
        self._filed: dict[int | None, list[FilingExample]] = {}
        self._read: dict[FilingExample, tuple[PatientEvidence, list[PatientScore]]] = {}

    def read(self, texts: Sequence[str]) -> PatientEvidence:
        return PatientEvidence(texts, self.lookup, self.labels.on(texts))

    def find_aliases(self, evidence: PatientEvidence, scores: Sequence[PatientScore]) -> list[AliasMatch]:
        """The candidates under whom the pages' name or number was filed before. At most one is sure."""
        scores = [score for score in scores if score.birth.weight >= 0]
        named = [score for score in scores if score.name.exact and score.name.weight > 0]
        by_number = self._by_number(evidence, named[:_MAX_CANDIDATES]) if named else []
        # A name that matches a patient directly is not treated as another patient's alias.
        if by_number or any(map(_has_number_or_birth, named)):
            return by_number
        return self._by_name(evidence, list(filter(_has_number_or_birth, scores))[:_MAX_CANDIDATES], named)

    def is_other_name(self, evidence: PatientEvidence, patient_id: int) -> bool:
        name = _name_on(evidence)
        votes = self._votes([patient_id], lambda *filed: _has_name(name[0], *filed)) if name else ()
        return len(list(votes)) >= MIN_FILINGS

    def _by_number(self, evidence: PatientEvidence, scores: Sequence[PatientScore]) -> list[AliasMatch]:
        if not (numbers := self.labels.senders_numbers(evidence.texts[0])):
            return []
        mentions = find_identifiers(evidence.texts[0]).numbers
        places = {number_key(one.value): (0, one.start, one.end) for one in mentions}
        matched: list[str] = []

        def has_number(filed: PatientEvidence, score: PatientScore) -> bool:
            own = find_identifiers(filed.texts[0]).numbers if score.name.exact else ()
            matched.extend(shared := sorted(numbers.keys() & {number_key(n.value) for n in own if n.role != "other"}))
            return bool(shared)

        # A family may have one number, and a child's report names the parent who pays.
        by_id = {score.person.id: score for score in reversed(scores) if not may_be_payer(score, evidence)}
        if not (votes := list(self._votes(by_id, has_number))):
            return []
        return _alias_matches(votes, by_id, NUMBER, places[matched[0]], may_be_sure=all(map(numbers.get, matched)))

    def _by_name(
        self, evidence: PatientEvidence, scores: Sequence[PatientScore], named: Sequence[PatientScore]
    ) -> list[AliasMatch]:
        if not scores or not (name := _name_on(evidence)):
            return []
        by_id = {score.person.id: score for score in reversed(scores)}
        votes = list(self._votes(by_id, lambda *filed: _has_name(name[0], *filed)))
        # "Baby Girl Kim" is either twin, and a baby's report may have the mother's number.
        is_clear = not any(_may_be_twin(by_id[pk], scores, evidence) for pk in votes)
        is_clear &= not any(score.name.place == name[1] for score in named)
        return _alias_matches(votes, by_id, NAME, name[1], may_be_sure=is_clear)

    def _votes(
        self, patient_ids: Collection[int], fits: Callable[[PatientEvidence, PatientScore], bool]
    ) -> Iterator[int]:
        """A vote for each matching fax. A page with two of the patient's details is enough alone."""
        if unknown := [pk for pk in patient_ids if pk not in self._filed]:
            self._filed |= {pk: [] for pk in unknown}
            for example in self._earlier(unknown):
                self._filed[example.patient].append(example)
        for pk in patient_ids:
            by_fax: dict[int, int] = {}
            for example in self._filed[pk]:
                if example not in self._read:
                    filed = self.read([example.first_page])
                    self._read[example] = filed, filed.scores(self.lookup.rows_of(pk))
                filed, scores = self._read[example]
                for score in (score for score in scores if score.birth.weight >= 0 and fits(filed, score)):
                    details = score.name.exact + score.has_number + score.has_birth
                    is_proven = details > 1 and not may_be_payer(score, filed)
                    by_fax[example.fax] = max(by_fax.get(example.fax, 0), MIN_FILINGS if is_proven else 1)
            yield from [pk] * sum(by_fax.values())


def _alias_matches(
    votes: Sequence[int], scores: Mapping[int, PatientScore], by: str, place: PageSpan, *, may_be_sure: bool
) -> list[AliasMatch]:
    sure = consensus((by, pk) for pk in votes).get(by) if may_be_sure else None
    most_first = sorted(dict.fromkeys(votes), key=votes.count, reverse=True)
    return [AliasMatch(scores[pk], by, place, pk == sure) for pk in most_first]


def _has_number_or_birth(score: PatientScore) -> bool:
    return score.has_birth or score.has_number


def _has_name(name: str, filed: PatientEvidence, score: PatientScore) -> bool:
    found = _name_on(filed)
    return bool(found and found[0] == name) and _has_number_or_birth(score) and not score.name.exact


def _name_on(evidence: PatientEvidence) -> tuple[str, PageSpan] | None:
    """A key for the name that ignores word order and spacing. It allows no edits, since twins' names are alike."""
    for page, name in evidence.names:
        if name.role != "unknown" and len(name.parts) > 1:
            letters = "".join(name.parts)
            return min(letters[at:] + letters[:at] for at in range(len(letters))), (page, name.start, name.end)
    return None


def _may_be_twin(score: PatientScore, scores: Sequence[PatientScore], evidence: PatientEvidence) -> bool:
    own, parts = score.person, set(name_parts(score.person.name))
    others = (one.person for one in scores if one.person.id != own.id and one.person.birth_date == own.birth_date)
    has_twin = any(parts.intersection(name_parts(other.name)) for other in others)
    return not score.has_number and (has_twin or number_key(own.record_number) in evidence.family)
