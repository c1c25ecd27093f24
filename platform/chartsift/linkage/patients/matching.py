"""Proposes a document's patient. Candidates are scored against each other and against "not registered"."""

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


def find_patient(texts: Sequence[str], model: LinkageModel) -> PatientProposal:
    document = model.read(texts[:MAX_PAGES])
    found = _propose(document, model)
    if found.chosen and not found.chosen.learned and any(document.learned):
        without_learning = best_match(texts, LinkageModel(model.lookup))
        if not without_learning or without_learning.id != found.chosen.id:
            found = replace(found, chosen=replace(found.chosen, learned=_BY_LABELS))
    return found


def best_match(texts: Sequence[str], model: LinkageModel) -> PatientMatch | None:
    """As `find_patient`, but faster, since it gives no reason."""
    return _propose(model.read(texts[:MAX_PAGES]), model).chosen


def names_another_patient(text: str, patient_id: int, model: LinkageModel) -> bool:
    """Whether the page names someone else, registered or not."""
    page = model.read([text])
    if chosen := _propose(page, model).chosen:
        return chosen.id != patient_id
    scores = page.scores(model.lookup.rows_of(patient_id)) if page.names_someone else []
    if not scores or not all(map(_is_ruled_out, scores)):
        return False
    return all(score.birth.weight < 0 for score in scores) or not model.is_other_name(page, patient_id)


def _propose(document: PatientEvidence, model: LinkageModel) -> PatientProposal:
    """Aliases are tried only if the registered details give no match, so they never override one."""
    weakest_first = sorted(document.scores(document.candidates()), key=lambda score: score.weight)
    by_id = {score.person.id: score for score in weakest_first}  # A merged patient has several rows.
    scores = sorted(by_id.values(), key=lambda score: (-score.weight, score.person.id))
    found = _decide(scores, document)
    if found.chosen or found.reason == _SEVERAL_NAMED or not (aliases := model.find_aliases(document, scores)):
        return found
    first, *others = matches = [_alias_match(one) for one in aliases]
    others += [match for match in found.runners_up if match.id not in {one.id for one in matches}]
    if aliases[0].is_sure:
        return PatientProposal(first, tuple(others), first.learned)
    return PatientProposal(None, (first, *others), "Not sure. Earlier faxes point to the first of these")


def _decide(scores: Sequence[PatientScore], document: PatientEvidence) -> PatientProposal:
    total = math.exp(document.unregistered_weight) + sum(math.exp(score.weight) for score in scores)
    likely = [score for score in scores[:5] if score.weight > document.unregistered_weight - 4 or score.number.exact]
    matches = [_match(score, math.exp(score.weight) / total) for score in likely if _agreeing(score)]
    if not matches:
        reason = "The patient is not registered" if document.names_someone else "No patient is named"
        return PatientProposal(None, (), reason)
    best = scores[0]
    if any(_is_also_named(score, best, document.unregistered_weight) for score in scores[1:]):
        return PatientProposal(None, tuple(matches), _SEVERAL_NAMED)
    if matches[0].confidence < MIN_CONFIDENCE:
        is_close = len(scores) > 1 and scores[1].weight > document.unregistered_weight
        reason = "Several patients fit" if is_close else f"Not sure. {_reason(best)}"
        return PatientProposal(None, tuple(matches), reason)
    if doubt := reason_to_doubt(best, document):
        return PatientProposal(None, tuple(matches), f"Not sure. {doubt}")
    return PatientProposal(matches[0], tuple(matches[1:]), _reason(best))


def _is_ruled_out(score: PatientScore) -> bool:
    """A matching birth date outweighs an unrelated name, which may be OCR noise, but not a twin's name."""
    if score.number.exact:
        return score.name.weight < 0 and score.birth.weight < 0
    has_another_name = score.name.weight == RELATIVE_NAME or (score.name.weight < 0 and not score.birth.exact)
    return has_another_name or score.birth.weight < 0


def _agreeing(score: PatientScore) -> dict[str, PageSpan]:
    return {field: one.place for field, one in score.fields.items() if one.weight > 0 and one.place}


def _match(score: PatientScore, confidence: float) -> PatientMatch:
    agreeing = _agreeing(score)
    return PatientMatch(score.person.id, min(0.999, confidence), tuple(agreeing), tuple(agreeing.values()))


def _alias_match(one: AliasMatch) -> PatientMatch:
    agreeing = {field: place for field, place in _agreeing(one.score).items() if one.score.fields[field].exact}
    agreeing[one.by] = one.place
    confidence, patient_id = MIN_CONFIDENCE if one.is_sure else _OFFERED, one.score.person.id
    return PatientMatch(patient_id, confidence, tuple(agreeing), tuple(agreeing.values()), _FILED_BEFORE[one.by])


def _reason(score: PatientScore) -> str:
    groups: dict[str, list[str]] = {"Same": [], "Nearly the same": [], "Another": []}
    for field, field_score in score.fields.items():
        if field_score.weight:
            how = "Another" if field_score.weight < 0 else "Same" if field_score.exact else "Nearly the same"
            groups[how].append(field)
    return ". ".join(f"{how} {', '.join(fields)}" for how, fields in groups.items() if fields)


def _is_also_named(score: PatientScore, best: PatientScore, unregistered_weight: float) -> bool:
    """Whether another patient is named as well, in another place."""
    own, shared = _agreeing(score), set(_agreeing(best).values())
    if score.has_number and score.has_birth and shared.isdisjoint(own.values()) and not best.has_number:
        return True
    apart = [field for field, place in own.items() if place not in shared and score.fields[field].exact]
    return "name" in apart and len(apart) > 1 and score.weight > unregistered_weight + 8
