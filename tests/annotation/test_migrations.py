from importlib import import_module

from django.db import connection

from chartsift.apps.annotation.models import Fact, Subject, Term
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.annotation.vocabularies.editing import import_vocabulary, save_term
from chartsift.jobs.models import Job
from chartsift.jobs.worker import drain
from testing.factories import add_document, add_question, answer_next, facts_of, set_labelling


def upgrade():
    Job.objects.all().delete()
    migration = import_module("chartsift.apps.annotation.migrations.0005_replies_and_recomputed_facts")
    connection.cursor().execute(migration.QUEUE_JOBS)
    drain()


def test_reordered_rows_that_were_stored_as_disputed_come_to_agree(project, annotator, reviewer):
    set_labelling(project, overlap_share=1)
    add_question(project, "site", kind="text", group="Specimen")
    document = add_document(project)
    answer_next(annotator, site=[InputValue("kidney", 0), InputValue("liver", 1)])
    answer_next(reviewer, site=[InputValue("liver", 0), InputValue("kidney", 1)])
    Fact.objects.update(state="disputed")
    Subject.objects.update(state="disputed")
    upgrade()
    assert (facts_of(document), Subject.objects.get().state) == ({"site": ("agreed", ["kidney", "liver"])}, "complete")


def test_facts_follow_a_term_that_was_renamed_earlier(project, manager):
    vocabulary = import_vocabulary(manager, name="Organs")
    save_term(manager, vocabulary, name="Ren", code="K1")
    add_question(project, "organ", kind="code", vocabulary=vocabulary)
    add_document(project)
    answer_next(manager, organ="Ren")
    Term.objects.update(name="Kidney")
    upgrade()
    assert Fact.objects.get().text == "Kidney"
