"""What the project's identifiers, the default tagger, surrogates and the tagger's cache do to a dataset's text."""

import datetime as dt
import re

import pytest

from chartsift.accounts.models import User
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.datasets import table
from chartsift.apps.datasets.models import RedactionCache
from chartsift.apps.documents.text import ReadingSpan
from chartsift.deid.redactor import Redactor
from chartsift.jobs import worker
from testing.factories import add_document, add_question, answer, set_labelling
from tests.datasets import helpers
from tests.datasets.helpers import add_patient, rows_in_order


@pytest.fixture
def tagged(monkeypatch):
    """The texts that went to the tagger."""
    seen, tag = [], Redactor.tag
    monkeypatch.setattr(Redactor, "tag", lambda self, texts: seen.extend(texts) or tag(self, texts))
    return seen


def test_what_the_project_knows_of_others_is_removed_everywhere(freeze, project, manager, outsider):
    add_patient(project, "0552918@North", "Mary White", attributes={"Street address": "12 larch hollow, Springfield"})
    add_patient(project, "2", "Tom Graves")
    add_patient(outsider.project, "3", "Olive Branch")
    User.objects.filter(pk=manager.user_id).update(first_name="Ines", last_name="Duarte")
    header = {"ordered_by": "Piet Veenstra", "facility": "Quarry Hill Labs", "Organism name": "Escherichia coli"}
    add_document(project, source_id="771204/CBC@Lab", metadata=header)
    clinical = "White cells are raised. Graves disease. Escherichia coli. An olive branch."
    others = "WHITE, Mary; tom graves; 0552918; 12 larch hollow; Ines Duarte; Veenstra, Piet; Quarry Hill Labs; 771204"
    document = add_document(project, clinical, others, patient=add_patient(project))
    [row] = rows_in_order(freeze, freeze(columns=["text"]), [document])
    kept, removed = row["text"].split("\n\f\n")
    assert kept == clinical
    assert re.sub(r"\[[A-Z]+\]|[; ]", "", removed) == ""


def test_the_default_model_redacts_text_and_fields(freeze, project, manager):
    add_question(project, "referrer", kind="text")
    text = "She is ninety-four. Referred by Dr. Okafor on March 5th, 2021. Surgeon: Dyson. A nodule of 12 mm."
    document = add_document(project, text, patient=add_patient(project), title="quinterom_wound2.png")
    answer(manager, document, referrer="Okafor")
    url = freeze(questions=["referrer"], columns=["text", "title"])
    [row] = freeze.rows(url)
    assert re.findall("(?i)ninety|okafor|march|2021|dyson|quintero", f"{row['text']} {row['title']}") == []
    assert (row["referrer"], row["text"][-18:]) == ("[NAME]", "A nodule of 12 mm.")
    assert "turned off" not in " ".join(freeze.sheet(url)["de_identification"])
    # The text identifies the value even when it is not released.
    without_text = freeze("Fields", questions=["referrer"])
    assert (freeze.rows(without_text)[0]["referrer"], freeze.sheet(without_text)["replaced"]) == ("[NAME]", {"name": 1})


def test_surrogates_are_consistent_within_a_patient_and_spans_follow(freeze, project, manager):
    set_labelling(project, overlap_share=0)
    add_question(project, "size", kind="number", unit="mm")
    add_question(project, "who", kind="text")
    add_question(project, "seen", kind="date")
    text, day = "Marisol Quintero, MRN 00417733, was seen on 2024-03-25 with a 12 mm nodule.", dt.date(2024, 3, 25)
    patient, namesake = add_patient(project), add_patient(project, "2")
    documents = [add_document(project, text, patient=one, clinical_date=day) for one in (patient, patient, namesake)]

    def marked(value):
        return InputValue(value, spans=(ReadingSpan(reading, text.index(value), text.index(value) + len(value)),))

    reading = documents[0].pages.get().reading_id
    answer(manager, documents[0], size=marked("12"), who=marked("Marisol Quintero"), seen=marked("2024-03-25"))
    url = freeze(questions=["size", "who", "seen"], columns=["date", "text"], replacement="surrogates")
    first, second, third = rows_in_order(freeze, url, documents)
    assert re.fullmatch(rf"\w+ \w+, MRN \d{{8}}, was seen on {first['date']} with a 12 mm nodule\.", first["text"])
    assert not re.search("Marisol|Quintero|00417733|2024-03-25", first["text"])
    assert first["text"] == second["text"] != third["text"]
    assert [first["text"][span["start"] : span["end"]] for span in first["spans"]] == [
        first["who"],
        str(first["seen"]),
        "12",
    ]


@pytest.mark.usefixtures("without_tagger")
def test_a_new_version_tags_only_what_changed(freeze, project, tagged, monkeypatch):
    documents = [add_document(project, f"Report {n} names Ivo Brandt.") for n in range(3)]
    freeze(columns=["text"])
    tagged.clear()
    page = documents[0].pages.get()
    page.reading = page.readings.create(text="Read again.", method="careful")
    page.save()
    add_document(project, "New.", patient=add_patient(project, name="Ivo Brandt"))
    assert "Brandt" not in str(freeze.rows(freeze(columns=["text"])))
    assert sorted(tagged) == ["New.", "Read again."]

    tagged.clear()
    monkeypatch.setattr(Redactor, "version", "another")
    freeze(columns=["text"])
    assert len(tagged) == RedactionCache.objects.count() == 4


@pytest.mark.usefixtures("without_tagger")
def test_an_interrupted_redaction_resumes_to_the_same_draft(freeze, project, tagged, monkeypatch):
    for n in range(5):
        add_document(project, f"Report {n} by Zxqvor{'abcde'[n]} and Plughwick.")
    helpers.drain()
    monkeypatch.setattr(table, "REDACTION_BATCH_ROWS", 2)
    monkeypatch.setattr(table, "SLICE_SECONDS", 0)
    url = freeze.start(columns=["text"])
    worker.run_job(worker.claim("test", ["read"]))
    assert (freeze.api.get(url).data["progress"]["done"], len(tagged)) == (2, 2)
    for action in ("cancel", "retry"):
        freeze.api.post(f"{helpers.API}jobs/{action}/", {"kind": "dataset.freeze"})
    helpers.drain()
    assert len(tagged) == 5
    assert freeze.api.get(f"{url}rare-words/").data["results"][0]["rows"] == 5

    monkeypatch.setattr(table, "SLICE_SECONDS", 30)
    assert freeze.api.get(freeze("Whole", columns=["text"])).data["checksum"] == freeze.api.get(url).data["checksum"]
