"""The single transaction that deletes a patient's rows. It lists their files, which are deleted after the commit."""

from collections import Counter
from datetime import timedelta
from typing import Any

import pgtrigger
from django.apps import apps
from django.db import transaction
from django.db.models import Count, Model, Q
from django.db.models.functions import Now
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Member, Project
from chartsift.apps.annotation.form import changing_form
from chartsift.apps.annotation.models import Answer, Subject, Term
from chartsift.apps.annotation.vocabularies import learned_terms
from chartsift.apps.annotation.vocabularies.lookup import term_key
from chartsift.apps.datasets.models import Dataset, DatasetFile
from chartsift.apps.datasets.versions import erase_from_datasets
from chartsift.apps.documents.importing import progress
from chartsift.apps.documents.importing.filing import lock_project
from chartsift.apps.documents.models import Document, Page, Patient, Reading, Upload
from chartsift.apps.documents.patient_details import with_merged_patients
from chartsift.apps.erasure import faxes, free_text, reimports, rewritten_files, uploads
from chartsift.apps.erasure.models import Erasure
from chartsift.apps.erasure.scope import ErasureScope, ids_of
from chartsift.apps.erasure.table_rules import CASCADE, rules_for
from chartsift.apps.integrations.models import EventType
from chartsift.apps.integrations.webhooks.messages import publish
from chartsift.apps.mailroom.models import Delivery, MailSettings
from chartsift.apps.mailroom.schedule import enqueue_delivery
from chartsift.apps.models.erasure import erase_from_models
from chartsift.apps.models.models import TrainingFile, Version
from chartsift.errors import UserError
from chartsift.jobs.models import Job, State

JOB_DELAY = timedelta(seconds=10)
UNFILED_FAX = (
    "A fax that names this patient waits in the mail room. File it first, so that no other patient loses a page."
)


@transaction.atomic
def remove(erasure: Erasure, member: Member, made: rewritten_files.RewrittenFiles, made_for: list[Any]) -> str:
    """Returns "" when done. Otherwise it returns what it must wait for, and has removed nothing."""
    project_id = erasure.project_id
    lock_project(project_id)  # Nothing is filed, moved or merged from here on.
    if with_merged_patients(erasure.patient_ids[0]) != erasure.patient_ids or not _is_unmerged(erasure.patient_ids[0]):
        raise UserError("The patient has been merged or unmerged since. Nothing was erased. Ask for it again.")
    scope = ErasureScope(member, erasure.patient_ids)
    if cause := obstacle(scope):
        raise UserError(cause)
    if scope.unsent_corrections().exists():
        enqueue_delivery(project_id)
        return "a correction or withdrawal to go to the record system"
    holders = Upload.objects.filter(pk__in=(upload_ids := scope.upload_ids(erasure.found_in)))
    if unmapped := holders.filter(state=Upload.State.MAPPING).first():
        raise UserError(
            f"Upload {unmapped.pk} is a table that holds this patient, and waits for its columns to be mapped. "
            "Import it or cancel it, and then try again."
        )
    if holders.active().filter(is_opened=False).exists():
        return "an import that holds the patient"
    if made_for != rewrite_inputs(scope) or holders.exclude(file__in=["", *made]).exists():
        return "changed files to be rewritten"
    if not _delete_jobs(scope):
        return "a worker that is reading the patient's pages"

    Project.objects.select_for_update(no_key=True).get(pk=project_id)  # Blocks new datasets.
    with changing_form(project_id) as settings:  # Blocks new subjects.
        certain, likely, possible = scope.certain_identifiers, scope.likely_identifiers, scope.possible_identifiers
        faxes.keep_others_pages(scope, made)
        erasure.files = _files_to_check(scope, upload_ids) + _files_of_unfinished_erasures(project_id)
        sent = holders.exclude(file="").values_list("sha256", flat=True)
        digests = {*sent, *reimports.report_digests(scope.documents)}
        erasure.file_hashes = sorted(uploads.fingerprint(member.project, digest) for digest in digests)
        erasure.number_hashes = reimports.hashes_of(member.project, scope.keys)
        titles = set(scope.documents.values_list("title", flat=True))
        datasets = erase_from_datasets(member, erasure.patient_ids, list(scope.document_ids))
        counts = Counter(models=erase_from_models(project_id, scope.subject_ids))
        counts["datasets"] = sum(dataset.state != Dataset.State.SPREADSHEET for dataset in datasets)
        if Delivery.objects.filter(document__in=scope.document_ids, sent_at=None).exclude(stage=None).exists():
            enqueue_delivery(project_id)  # That job also clears away what was staged in the outbound folder.
        counts.update(_remove_records(scope))
        rewritten = rewritten_files.replace_files(holders, made, certain)
        counts.update(uploads.clear(upload_ids, possible, titles, rewritten))
        counts.update(rewritten_files.counts_of(made))
        counts["edited"] = free_text.clean_typed_text(project_id, certain, likely)
        settings.refresh_from_db()
    free_text.drop_replies(project_id)
    free_text.drop_messages(project_id)

    erasure.counts, erasure.removed_at, erasure.waits_for = dict(counts), timezone.now(), ""
    erasure.save()
    gone = {"patients": erasure.patient_ids, "documents": sorted(scope.document_ids), "uploads": sorted(upload_ids)}
    publish(project_id, EventType.ERASED, "patients", erasure.patient_ids)
    audit.record(member, "patient.erased", erasure, **gone, datasets=[dataset.pk for dataset in datasets])
    return ""


def obstacle(scope: ErasureScope) -> str:
    """What a person must do before the erasure can run, or ""."""
    if scope.unfiled_faxes().exists():
        return UNFILED_FAX
    if failed := scope.unsent_corrections().filter(state=Delivery.State.FAILED).first():
        return (
            f"Delivery {failed.pk}, a {failed.kind}, has not reached the record system, which may keep a wrongly filed "
            f"document. {failed.error} Send it from the mail room's deliveries first."
        )
    if MailSettings.of(scope.member.project_id).is_held and scope.unsent_corrections().exists():
        return "A correction for the record system is held, since this is a restored copy. Resume deliveries first."
    return ""


def rewrite_inputs(scope: ErasureScope) -> list[Any]:
    """If a document is moved or a fax refiled, the rewritten files are out of date."""
    return [sorted(scope.document_ids), faxes.pages_that_stay(scope)]


def _is_unmerged(patient_id: int) -> bool:
    return Patient.objects.filter(pk=patient_id, merged_into=None).exists()


def _delete_jobs(scope: ErasureScope) -> bool:
    """Delete their documents' jobs. If one is running, delay the others instead and return False."""
    jobs = Job.objects.filter(project=scope.member.project_id, payload__document__in=list(scope.document_ids))
    idle = ids_of(jobs.filter(worker="").select_for_update(skip_locked=True))
    if jobs.exclude(pk__in=idle).exists():
        Job.objects.filter(pk__in=idle, state=State.WAITING).update(run_after=Now() + JOB_DELAY)
        return False
    Job.objects.filter(pk__in=idle).delete()
    return True


def _files_to_check(scope: ErasureScope, upload_ids: set[int]) -> list[str]:
    """Files to delete if unreferenced. Models and datasets delete their own after the commit, but not if killed."""
    project_id = scope.member.project_id
    naming: list[tuple[Any, str]] = [
        (scope.documents, "file"),
        (Page.objects.filter(pk__in=scope.page_ids), "image"),
        (Upload.objects.filter(pk__in=upload_ids), "file"),
        (DatasetFile.objects.filter(dataset__project=project_id), "file"),
        (Version.objects.filter(model__question__project=project_id), "file"),
        (TrainingFile.objects.filter(training__model__question__project=project_id), "file"),
    ]
    return sorted({name for rows, column in naming for name in rows.values_list(column, flat=True)} - {""})


def _files_of_unfinished_erasures(project_id: int) -> list[str]:
    """Files that another, stopped erasure has rewritten still hold this patient."""
    jobs = Job.objects.filter(project=project_id, group__startswith="erasure:").exclude(state=State.DONE)
    noted = jobs.values_list("payload__rests", flat=True)
    return [file["stored"] for made in noted if made for file in made.values() if file]


def _remove_records(scope: ErasureScope) -> Counter[str]:
    going: dict[type[Model], set[int]] = {
        Subject: scope.subject_ids,
        Page: scope.page_ids,
        Document: scope.document_ids,
        Patient: set(scope.patient_ids),
    }
    for locked in (Document, Subject, Patient):
        # Wait for transactions that are writing to these rows. Later ones find them deleted.
        ids_of(locked._default_manager.filter(pk__in=going[locked]).order_by("pk").select_for_update())
    answers, pages = Answer.objects.filter(subject__in=scope.subject_ids), Page.objects.filter(pk__in=scope.page_ids)
    counts = Counter(documents=len(scope.document_ids), pages=len(scope.page_ids), answers=answers.count())
    taught = list(answers.exclude(question__vocabulary=None).values_list("question__vocabulary", "values"))
    unread = list(pages.filter(reading=None, error="").values_list("document__upload").annotate(Count("pk")))

    with pgtrigger.ignore("annotation.Answer:answers_are_kept"):
        for model in apps.get_models(include_auto_created=True):
            if CASCADE in rules_for(model._meta.label):
                pointing = Q(pk__in=[])
                for field in model._meta.concrete_fields:
                    if field.related_model in going:
                        pointing |= Q(**{f"{field.name}__in": going[field.related_model]})
                model._default_manager.filter(pointing).delete()
    pages.update(reading=None)
    Reading.objects.filter(page__in=scope.page_ids).only("pk").delete()
    Patient.objects.filter(pk__in=scope.patient_ids).update(merged_into=None)
    for model, ids in going.items():
        model._default_manager.filter(pk__in=ids).delete()

    _remove_learned_terms(taught)
    for upload_id, count in unread:
        if upload := Upload.objects.filter(pk=upload_id or 0).first():
            progress.count(upload, pages=-count)  # Otherwise the upload would wait for those pages forever.
            progress.finish_if_complete(upload)
    return counts


def _remove_learned_terms(taught: list[tuple[Any, Any]]) -> None:
    """A term that was learned from answers stays only while another patient's answer gives it."""
    for vocabulary_id in sorted({pk for pk, _ in taught}):
        learned_terms.recount(vocabulary_id)
        keys = {term_key(value.get("text", "")) for pk, values in taught if pk == vocabulary_id for value in values}
        Term.objects.filter(vocabulary=vocabulary_id, is_learned=True, accepted=0, names__key__in=keys).delete()
