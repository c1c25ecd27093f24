"""Proposes where to split a fax, and a patient, date and type for each part of its current plan."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone

from chartsift.apps.documents.bulk_writes import update_rows
from chartsift.apps.documents.models import Patient, Reading, ReadingSettings
from chartsift.apps.documents.text import PAGE_BREAK
from chartsift.apps.mailroom import page_labels, plans, schedule, training_examples
from chartsift.apps.mailroom.models import Fax, Proposal, Sheet
from chartsift.apps.mailroom.page_analysis import image_loader
from chartsift.apps.mailroom.proposal_models import TypeProposer, classify_pages, patient_index_of
from chartsift.apps.models.online.model_cache import TimeSlice
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.linkage.patients.aliases import LinkageModel
from chartsift.linkage.patients.matching import PatientMatch, best_match, find_patient, names_another_patient
from chartsift.linkage.service_date import DateProposal, find_service_date, learn_captions

PARTS_PROPOSED_FIRST = 25
"""A fax becomes available once this many parts have proposals. The rest follow while the clerk works."""
SLICE_SECONDS = 0.5
MIN_DATE_OCR_CONFIDENCE = 0.8
"""A date is filled in only if OCR is at least this confident of each of its words."""


def propose_splits(job: Job, fax: Fax) -> None:
    """Propose splits and rotations, unless a clerk has already opened the fax."""
    if _is_unopened(fax):
        proposer, sheets = PartProposer(fax), plans.sheets_of(fax)
        features = dict(fax.sheets.values_list("pk", "features"))
        turns = training_examples.rotation_model(fax)
        for sheet in sheets:
            sheet.features = features.get(sheet.pk)
            sheet.turn_guess = turns.propose(sheet.features or {}) if sheet.page.image else 0
        classify_pages(fax.project_id, sheets)
        proposer.split_between_patients(sheets)
        by_number = {sheet.number: sheet for sheet in sheets}
        parts = plans.plan_of(fax, sheets)["parts"][:PARTS_PROPOSED_FIRST]
        proposals = [proposer.propose([by_number[number] for number in part["pages"]], part) for part in parts]
        with transaction.atomic():
            job.report()
            current = Fax.objects.select_for_update(no_key=True).filter(pk=fax.pk).first()
            if current and current.version != fax.version:
                raise Continue
            if current and _is_unopened(current):
                update_rows(Sheet, ("guess", "confidence", "reason", "turn_guess", "named_patient_id"), sheets)
                fax.proposals.all().delete()
                Proposal.objects.bulk_create(proposals)
                Fax.objects.filter(pk=fax.pk).update(state=Fax.State.WAITING)
    schedule.enqueue_for_fax(schedule.PROPOSE, fax)


def propose_details(job: Job, fax: Fax) -> None:
    """Make proposals for the parts that have none, or that have not been checked against the chosen patient."""
    if fax.state == Fax.State.READING or (fax.state == Fax.State.FILED and not fax.held_by):
        return
    sheets = {sheet.number: sheet for sheet in plans.sheets_of(fax)}
    known = {tuple(proposal.pages): proposal for proposal in fax.proposals.all()}
    parts = plans.plan_of(fax, list(sheets.values()))["parts"]
    outdated = [(part, old) for part in parts if not _is_up_to_date(old := known.get(tuple(part["pages"])), part)]
    if not outdated:
        return
    proposer, time_slice = PartProposer(fax), TimeSlice(SLICE_SECONDS)
    made, replaced = [], []
    for part, old in outdated:
        made.append(proposer.propose([sheets[number] for number in part["pages"]], part, old))
        replaced += [old.pk] if old else []
        if time_slice.is_over:
            break
    with transaction.atomic():
        job.report()
        current = Fax.objects.select_for_update(no_key=True).filter(pk=fax.pk).first()
        # Joining two faxes gives their sheets other numbers.
        if current and dict(fax.sheets.values_list("number", "pk")) == {n: sheet.pk for n, sheet in sheets.items()}:
            proposed = [sheets[number] for proposal in made for number in proposal.pages]
            update_rows(Sheet, ("named_patient_id",), proposed)
            Proposal.objects.filter(pk__in=replaced).delete()
            Proposal.objects.bulk_create(made)
    if len(made) < len(outdated):
        raise Continue


def _is_unopened(fax: Fax) -> bool:
    return fax.state == Fax.State.READING or (fax.state == Fax.State.WAITING and not fax.holder_id)


def _is_up_to_date(proposal: Proposal | None, part: plans.PlanPart) -> bool:
    return proposal is not None and (not part.get("patient") or str(part["patient"]) in proposal.details["strangers"])


def _texts(sheets: Sequence[Sheet]) -> list[str]:
    read = dict(Reading.objects.filter(pk__in=[s.page.reading_id or 0 for s in sheets]).values_list("pk", "text"))
    return [read.get(sheet.page.reading_id or 0, "") for sheet in sheets]


def _unsure_if_poor_ocr(proposal: DateProposal, sheets: Sequence[Sheet]) -> DateProposal:
    """One misread digit can give another valid date, so a poorly read date is offered but not filled in."""
    if not (proposal.date and proposal.evidence):
        return proposal
    page, start, end = proposal.evidence
    words = Reading.objects.filter(pk=sheets[page].page.reading_id or 0).values_list("words", flat=True).first() or ()
    if all(word[-1] >= MIN_DATE_OCR_CONFIDENCE for word in words if word[0] < end and word[1] > start):
        return proposal
    return replace(proposal, date=None, reason="The date is hard to read", others=(proposal.date, *proposal.others))


class PartProposer:
    def __init__(self, fax: Fax) -> None:
        self.newest_patient = Patient.objects.order_by("pk").values_list("pk", flat=True).last() or 0
        self.fax, self.types, latest = fax, TypeProposer(fax.project_id), training_examples.latest_examples(fax)
        examples_of = partial(training_examples.examples_of_patients, fax)
        self.linkage = LinkageModel(patient_index_of(fax.project_id), latest, examples_of)
        self.day_first, self.captions = ReadingSettings.of(fax.project_id).day_first, learn_captions(latest)

    def split_between_patients(self, sheets: Sequence[Sheet]) -> None:
        """Start a new document wherever the named patient changes, however similar the pages are."""
        last = None
        for sheet, text in zip(sheets, _texts(sheets), strict=True):
            named = best_match([text], self.linkage)
            if named and sheet.guess == page_labels.CONTINUES and last not in (None, named.id):
                sheet.guess, sheet.reason = page_labels.STARTS, "Names another patient"
                sheet.confidence = round(float(named.confidence), 2)
            if named or sheet.guess in (page_labels.STARTS, page_labels.COVER):
                last = named.id if named else None
            sheet.named_patient_id = named.id if named else None

    def propose(self, sheets: Sequence[Sheet], part: plans.PlanPart, earlier: Proposal | None = None) -> Proposal:
        texts = _texts(sheets)
        found = earlier.details if earlier else self._details(sheets, texts)
        proposed = found["patients"][0]["id"] if found["is_sure"] else None
        for pk in filter(None, {proposed, part.get("patient")}):
            pages = zip(part["pages"], texts, strict=True)
            found["strangers"][str(pk)] = [n for n, text in pages if names_another_patient(text, pk, self.linkage)]
        return Proposal(fax=self.fax, pages=part["pages"], details=found)

    def _details(self, sheets: Sequence[Sheet], texts: list[str]) -> dict[str, Any]:
        def place(index: int, start: int, end: int) -> dict[str, int]:
            return {"page": sheets[index].number, "start": int(start), "end": int(end)}

        def described(match: PatientMatch) -> dict[str, Any]:
            evidence = [place(*where) for where in match.evidence]
            confidence = min(round(float(match.confidence), 2), 0.99)
            why = {"agrees": list(match.agrees), "evidence": evidence, "learned": match.learned}
            return {"id": match.id, "confidence": confidence, **why}

        matched = find_patient(texts, self.linkage)
        for sheet, text in zip(sheets, texts, strict=True):
            named = matched.chosen if len(sheets) == 1 else best_match([text], self.linkage)
            sheet.named_patient_id = named.id if named else None
        chosen = Patient.objects.filter(pk=matched.chosen.id if matched.chosen else 0)
        born = chosen.values_list("birth_date", flat=True).first()
        received = timezone.localdate(self.fax.received_at)
        date_proposal = find_service_date(
            texts, received=received, day_first=self.day_first, birth_date=born, learned=self.captions
        )
        date_proposal = _unsure_if_poor_ocr(date_proposal, sheets)
        image = next((sheet.page.image.name for sheet in sheets if sheet.page.image), None)
        return {
            "is_sure": bool(matched.chosen),
            "patients": [described(match) for match in filter(None, (matched.chosen, *matched.runners_up))],
            "newest_patient": self.newest_patient,
            "patient_reason": matched.reason,
            "names": [sheet.named_patient_id for sheet in sheets],
            "strangers": {},
            "date": date_proposal.date.isoformat() if date_proposal.date else None,
            "date_is_unclear": bool(date_proposal.choices),
            "dates": [day.isoformat() for day in dict.fromkeys((*date_proposal.choices, *date_proposal.others))],
            "date_reason": date_proposal.reason,
            "date_evidence": [place(*date_proposal.evidence)] if date_proposal.evidence else [],
            **self.types.propose(PAGE_BREAK.join(texts), image_loader(image)),
        }
