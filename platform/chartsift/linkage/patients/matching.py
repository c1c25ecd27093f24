"""Whose document it is. The candidates compete with each other, and with someone who is not in the register."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from chartsift.linkage.page_text.identifiers import MAX_PAGES, PageSpan
from chartsift.linkage.patients.aliases import NAME, NUMBER, AliasMatch, LinkageModel
from chartsift.linkage.patients.match_checks import reason_to_doubt
from chartsift.linkage.patients.scoring import RELATIVE_NAME, PatientEvidence, PatientScore

MIN_CONFIDENCE = 0.98
_OFFERED = 0.5
_SEVERAL_NAMED = "More than one patient is named"
_BY_LABELS = "Its labels were learned from earlier faxes"
_FILED_BEFORE = {NAME: "This name was filed under them before", NUMBER: "This number was filed under them before"}


@dataclass(frozen=True)
class PatientMatch:
    id: int
    confidence: float
    agrees: tuple[str, ...]
    evidence: tuple[PageSpan, ...]
    learned: str = ""
    """What earlier filings added, if anything."""


@dataclass(frozen=True)
class PatientProposal:
    chosen: PatientMatch | None
    runners_up: tuple[PatientMatch, ...]
    reason: str


def find_patient(texts: Sequence[str], taught: LinkageModel) -> PatientProposal:
    pages = taught.read(texts[:MAX_PAGES])
    found = _propose(pages, taught)
    if found.chosen and not found.chosen.learned and any(pages.taught):
        untaught = best_match(texts, LinkageModel(taught.register))
        if not untaught or untaught.id != found.chosen.id:
            found = replace(found, chosen=replace(found.chosen, learned=_BY_LABELS))
    return found


def best_match(texts: Sequence[str], taught: LinkageModel) -> PatientMatch | None:
    """Quicker, where nobody is told why."""
    return _propose(taught.read(texts[:MAX_PAGES]), taught).chosen


def names_another_patient(text: str, patient_id: int, taught: LinkageModel) -> bool:
    """Whether the page names someone else, who need not be in the register."""
    page = taught.read([text])
    if chosen := _propose(page, taught).chosen:
        return chosen.id != patient_id
    cases = page.cases(taught.register.rows_of(patient_id)) if page.names_someone else []
    if not cases or not all(map(_is_ruled_out, cases)):
        return False
    return all(case.birth.weight < 0 for case in cases) or not taught.is_other_name(page, patient_id)


def _propose(pages: PatientEvidence, taught: LinkageModel) -> PatientProposal:
    """Earlier faxes are asked only where the register leaves it open, so they never overrule it."""
    by_id = {case.person.id: case for case in sorted(pages.cases(pages.candidates()), key=lambda case: case.weight)}
    cases = sorted(by_id.values(), key=lambda case: (-case.weight, case.person.id))
    found = _compete(cases, pages)
    if found.chosen or found.reason == _SEVERAL_NAMED or not (recalled := taught.recall(pages, cases)):
        return found
    first, *others = matches = [_recalled_match(one) for one in recalled]
    others += [match for match in found.runners_up if match.id not in {one.id for one in matches}]
    if recalled[0].is_sure:
        return PatientProposal(first, tuple(others), first.learned)
    return PatientProposal(None, (first, *others), "Not sure. Earlier faxes point to the first of these")


def _compete(cases: Sequence[PatientScore], pages: PatientEvidence) -> PatientProposal:
    total = math.exp(pages.stranger) + sum(math.exp(case.weight) for case in cases)
    likely = [case for case in cases[:5] if case.weight > pages.stranger - 4 or case.number.exact]
    matches = [_match(case, math.exp(case.weight) / total) for case in likely if _agreeing(case)]
    if not matches:
        reason = "The patient is not in the register" if pages.names_someone else "No patient is named"
        return PatientProposal(None, (), reason)
    best = cases[0]
    if any(_stands_apart(case, best, pages.stranger) for case in cases[1:]):
        return PatientProposal(None, tuple(matches), _SEVERAL_NAMED)
    if matches[0].confidence < MIN_CONFIDENCE:
        is_close = len(cases) > 1 and cases[1].weight > pages.stranger
        return PatientProposal(
            None, tuple(matches), "Several patients fit" if is_close else f"Not sure. {_reason(best)}"
        )
    if doubt := reason_to_doubt(best, pages):
        return PatientProposal(None, tuple(matches), f"Not sure. {doubt}")
    return PatientProposal(matches[0], tuple(matches[1:]), _reason(best))


def _is_ruled_out(case: PatientScore) -> bool:
    """A birth date does not outweigh a twin's name. It does outweigh one that is unlike, as OCR's nonsense is."""
    if case.number.exact:
        return case.name.weight < 0 and case.birth.weight < 0
    return case.birth.weight < 0 or case.name.weight == RELATIVE_NAME or (case.name.weight < 0 and not case.birth.exact)


def _agreeing(case: PatientScore) -> dict[str, PageSpan]:
    return {field: one.place for field, one in case.findings.items() if one.weight > 0 and one.place}


def _match(case: PatientScore, confidence: float) -> PatientMatch:
    agreeing = _agreeing(case)
    return PatientMatch(case.person.id, min(0.999, confidence), tuple(agreeing), tuple(agreeing.values()))


def _recalled_match(one: AliasMatch) -> PatientMatch:
    agreeing = {field: place for field, place in _agreeing(one.case).items() if one.case.findings[field].exact}
    agreeing[one.by] = one.place
    chance = MIN_CONFIDENCE if one.is_sure else _OFFERED
    return PatientMatch(one.case.person.id, chance, tuple(agreeing), tuple(agreeing.values()), _FILED_BEFORE[one.by])


def _reason(case: PatientScore) -> str:
    groups: dict[str, list[str]] = {"Same": [], "Nearly the same": [], "Another": []}
    for field, finding in case.findings.items():
        if finding.weight:
            groups["Another" if finding.weight < 0 else "Same" if finding.exact else "Nearly the same"].append(field)
    return ". ".join(f"{how} {', '.join(fields)}" for how, fields in groups.items() if fields)


def _stands_apart(case: PatientScore, best: PatientScore, stranger: float) -> bool:
    """Whether another patient is named as well, in another place."""
    own, shared = _agreeing(case), set(_agreeing(best).values())
    if case.has_number and case.has_birth and shared.isdisjoint(own.values()) and not best.has_number:
        return True
    apart = [field for field, place in own.items() if place not in shared and case.findings[field].exact]
    return "name" in apart and len(apart) > 1 and case.weight > stranger + 8
