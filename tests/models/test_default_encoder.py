"""The default pretrained networks, which other database tests turn off. They are downloaded if they are not cached."""

from io import BytesIO

import pytest
from django.core.files.storage import default_storage
from PIL import Image, ImageDraw

from chartsift.apps.documents.models import Patient
from chartsift.apps.erasure import actions
from chartsift.apps.models import erasure, versions
from chartsift.apps.models.items import subject_id_of
from chartsift.apps.models.online import model_cache
from chartsift.apps.models.reports import get_report
from chartsift.ml.classification.embedding_cache import cached_items
from testing.factories import add_document, add_question, set_labelling, subject_of
from tests.models.factories import label, run_jobs, suggested, suggestion

# Synthetic notes. None shares a word with an option's name.
NOTES = {
    "heart": ["Atrial fibrillation after myocardial infarction", "Angina, coronary stent placed", "Mitral murmur"],
    "brain": ["Seizures from a cerebral glioma", "Migraine with aura, memory loss", "Cortical dementia"],
}


@pytest.fixture(autouse=True)
def _default_networks(project, _quick_database_tests, monkeypatch):
    monkeypatch.delenv("CHARTSIFT_ENCODER")
    monkeypatch.delenv("CHARTSIFT_PAGE_NETWORK")
    set_labelling(project, overlap_share=0)


def add_notes(project, **columns):
    return {add_document(project, text, **columns): key for key, texts in NOTES.items() for text in texts}


def test_option_names_give_suggestions_before_any_answer(project, manager):
    organ, notes = add_question(project, "organ", *NOTES), add_notes(project)
    run_jobs()
    assert get_report(manager, "organ").notices == []
    assert {document: suggested(document, organ) for document in notes} == notes


def test_a_saved_version_uses_the_encoder_after_a_restart(project, manager):
    organ = add_question(project, "organ", "x", "y")
    label(organ, {document: "xy"[key == "brain"] for document, key in add_notes(project).items()})
    run_jobs()
    versions.pin(manager, "organ", 1)
    model_cache.evict(project.pk)
    unseen = [add_document(project, text) for text in ("Cardiac valve surgery", "Neurological epilepsy")]
    run_jobs()
    assert [suggested(document, organ) for document in unseen] == ["x", "y"]
    assert suggestion(unseen[0], organ).source.name == "organ, version 1"


def test_erasure_deletes_the_patients_embeddings(project, manager):
    patient = Patient.objects.create(project=project, record_number="770319")
    add_question(project, "organ", *NOTES)
    erased, kept = (subject_of(add_document(project, "Angina", patient=one)).pk for one in (patient, None))
    run_jobs()

    def embedded():
        return {subject_id_of(key) for key in cached_items(versions.cache_folder(project.pk)) if key[0].isdigit()}

    assert embedded() == {erased, kept}
    actions.erase(manager, patient.pk, record_number="770319")
    run_jobs()
    erasure.purge_worker_caches()
    assert embedded() == {kept}


def test_scans_with_the_same_text_are_told_apart_by_their_image(project, manager):
    def scan(shape, number):
        image, file = Image.new("L", (300, 400), 255), BytesIO()
        for top in range(20 + 3 * number, 380, 30):
            box = (20, top, 270 - 9 * number, top + (20 if shape == "rectangle" else 90))
            getattr(ImageDraw.Draw(image), shape)(box, outline=0, width=3)
        image.save(file, "PNG")
        document = add_document(project, "page")
        document.pages.update(image=default_storage.save("scan.png", file))
        return document

    layout = add_question(project, "layout", "rectangle", "ellipse")
    scans = [(scan(shape, number), shape) for number in range(4) for shape in ("rectangle", "ellipse")]
    label(layout, dict(scans[:4]))
    run_jobs()
    assert get_report(manager, "layout").notices == []
    assert [(document, suggested(document, layout)) for document, _ in scans[4:]] == scans[4:]
