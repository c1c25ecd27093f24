from pathlib import Path

from django.core.files.storage import default_storage
from django.db import transaction

from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Vocabulary
from chartsift.apps.annotation.subjects import CHUNK_SIZE, refresh_chunk
from chartsift.apps.annotation.vocabularies import editing, learned_terms
from chartsift.jobs.kinds import job_kind
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue

CHUNK_FACTS = 2500  # The next change of a question waits for a chunk, so a long form gets smaller ones.


@job_kind("annotation.refresh", cluster="read", label="Applying changed questions")
def refresh(job: Job) -> None:
    assert job.project_id
    size = min(CHUNK_SIZE, CHUNK_FACTS // max(len(form_of(job.project_id).live()), 1) + 1)
    reached = refresh_chunk(job.project_id, after=job.payload["after"], size=size)
    if reached is not None:
        job.checkpoint({"after": reached})
        job.report(done=job.done + size)
        raise Continue


@job_kind("vocabulary.recount", cluster="read", label="Updating a vocabulary from answers")
def recount_vocabulary(job: Job) -> None:
    learned_terms.recount(job.payload["vocabulary"])


@job_kind("vocabulary.follow_renames", cluster="read", label="Applying renamed terms")
@transaction.atomic
def follow_renames(job: Job) -> None:
    if vocabulary := Vocabulary.objects.filter(pk=job.payload["vocabulary"]).first():
        editing.terms_changed(vocabulary)


@job_kind("vocabulary.load", cluster="read", label="Loading a vocabulary")
def load_vocabulary(job: Job) -> None:
    stored, vocabulary = job.payload["file"], Vocabulary.objects.filter(pk=job.payload["vocabulary"]).first()
    if vocabulary and default_storage.exists(stored):
        with default_storage.open(stored) as file:
            editing.load_terms(vocabulary, file, "".join(["file", *Path(stored).suffixes]))
    default_storage.delete(stored)
