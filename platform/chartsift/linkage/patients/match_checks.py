"""Checks that reject the best candidate, since a page's doctor or guarantor may be a registered patient too."""

from itertools import pairwise

from chartsift.linkage.page_text.captions import Caption, find_captions
from chartsift.linkage.page_text.identifiers import find_identifiers, name_parts, number_key
from chartsift.linkage.page_text.labels import NAME_KINDS, label_page
from chartsift.linkage.patients.scoring import PatientEvidence, PatientScore, are_consecutive

_MAX_NAME_WORDS = 4
_SAYS_PATIENT = ("patient", "name_part")


def reason_to_doubt(score: PatientScore, evidence: PatientEvidence) -> str:
    """Empty if there is none."""
    if may_be_payer(score, evidence):
        return "This may be whoever pays"
    if score.name.weight <= 0 and not (score.number.exact or score.birth.exact):
        return "No detail fits exactly"
    place = score.name.place if score.number.weight <= 0 and score.birth.weight <= 0 else None
    # A learned label that discounts a conflicting number or birth date must not turn a name alone into a match.
    if place and (any(evidence.learned) or _NamePage(score, evidence, *place[:2]).may_be_anothers()):
        return "Only the name fits, and the page may be about someone else"
    return ""


def may_be_payer(score: PatientScore, evidence: PatientEvidence) -> bool:
    """A form seldom gives the record number of whoever pays."""
    place = None if score.has_number else score.name.place
    return bool(place and _NamePage(score, evidence, *place[:2]).may_name_a_payer())


class _NamePage:
    """The page that has the candidate's name, at `start`."""

    def __init__(self, score: PatientScore, evidence: PatientEvidence, page: int, start: int) -> None:
        general = label_page(evidence.texts[page])
        self.form, self.captions = general.relabelled(evidence.learned[page]), find_captions(general)
        self.identity, self.lookup = find_identifiers(evidence.texts[page], evidence.learned[page]), evidence.lookup
        self.own, self.number = set(name_parts(score.person.name)), number_key(score.person.record_number)
        self.start, self.dated = start, {date.start for date in self.identity.dates}
        self.born_at = score.birth.place[1] if score.birth.place and score.birth.place[0] == page else None

    def may_name_a_payer(self) -> bool:
        """They fit by a name with an unknown label, or the birth date after it, and the page is about someone else."""
        pairs = (pair for pair in pairwise(self.captions) if pair[1].value_start == self.born_at)
        before, birth = next(pairs, (None, None))
        # A parent may have the child's very name.
        if before and not self._kind(before) and len(self._parts(before) & self.own) > 1:
            earlier = (self._parts(one) for one in self.captions if one.start < before.start)
            if len(self.own & set[str]().union(*earlier)) > 1:
                return True
        if self.form.kind_of(self.start) or not any(one.value_start == self.start for one in self.captions):
            return False
        if any(are_consecutive(number_key(one.value), self.number) for one in self.identity.numbers):
            return True
        if birth and birth.is_repeat and birth.start > self.start:
            return True
        rivals = (one for one in self.captions if one.value_start < self.start or self._kind(one) in _SAYS_PATIENT)
        return any(map(self._names_another, rivals))

    def may_be_anothers(self) -> bool:
        """Whether an unknown field may hold a birth date or number, or another name competes with theirs."""
        unknown = {one.value_start for one in self.captions if not self._kind(one)}
        coded = {one.value_start for one in self.captions if self._kind(one) == "code"}
        numbers = {one.start for one in self.identity.numbers if len(number_key(one.value)) == len(self.number)}
        if numbers & (unknown | coded) or self.dated & unknown:
            return True
        return self.form.kind_of(self.start) not in _SAYS_PATIENT and any(map(self._names_another, self.captions))

    def _kind(self, caption: Caption) -> str:
        return self.form.kind_of(caption.value_start)

    def _parts(self, caption: Caption) -> set[str]:
        return set(name_parts(self.form.text[caption.value_start : caption.value_end][:80]))

    def _names_another(self, caption: Caption) -> bool:
        kind, parts = self._kind(caption), self._parts(caption)
        if kind in NAME_KINDS:
            return bool(parts - self.own)
        is_name = len(parts) <= _MAX_NAME_WORDS and any(map(self.lookup.is_name, parts - self.own))
        is_date = caption.value_start in self.dated
        return is_name and kind != "staff" and not is_date
