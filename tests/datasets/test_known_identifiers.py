"""Identifiers that only a message's header or a question's name gives away. The tagger is off, to show just that."""

import io
import json
import re

import pytest

from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.datasets.headings import identifier_kind
from chartsift.apps.documents.importing.uploads import receive
from chartsift.apps.documents.models import Document
from chartsift.apps.documents.text import ReadingSpan
from chartsift.jobs.worker import drain
from testing.factories import add_document, add_question, answer, set_labelling
from tests.datasets import helpers
from tests.datasets.helpers import add_patient, rows_in_order

pytestmark = pytest.mark.usefixtures("without_tagger")
TEXT = "Ivo Brandt, Teodor Halvorsen, 4 Quarry Lane, 555 0142 77, Normal, Brandt. The scan is normal."
HL7 = (
    "MSH|^~\\&|LAB|NORTH|||20240305||ORU^R01|1|P|2.5\r"
    "PID|1||4417||Quintero^Marisol||19610409|F|||4 Quarry Lane^^Normal^IL||555-014277\r"
    "NK1|1|Brandt^Ivo\rPV1|1|O|||||7^Halvorsen^Teodor\r"
    f"OBR|1||A1|CT|||20240305\rOBX|1|TX|CT||{TEXT}||||||F\r"
)
PATIENT = {
    "resourceType": "Patient",
    "id": "p",
    "identifier": [{"value": "4417"}],
    "address": [{"line": ["4 Quarry Lane"], "city": "Normal"}],
    "telecom": [{"value": "555-014277"}],
    "contact": [{"name": {"given": ["Ivo"], "family": "Brandt"}}],
}
FHIR = {
    "resourceType": "DiagnosticReport",
    "id": "r",
    "status": "final",
    "contained": [PATIENT],
    "subject": {"reference": "#p"},
    "resultsInterpreter": [{"display": "Teodor Halvorsen"}],
    "conclusion": TEXT,
}


@pytest.fixture(autouse=True)
def _one_rater(project):
    set_labelling(project, overlap_share=0)


@pytest.mark.parametrize(("name", "content"), [("feed.hl7", HL7), ("feed.json", json.dumps(FHIR))])
def test_whoever_a_message_names_is_removed_from_it_and_from_other_documents(freeze, project, manager, name, content):
    receive(manager, io.BytesIO(content.encode()), name=name)
    helpers.drain()
    documents = [Document.objects.get(), add_document(project, TEXT)]
    own, other = (row["text"] for row in rows_in_order(freeze, freeze(columns=["text"]), documents))
    assert own.strip().endswith("[NAME], [NAME], [PLACE], [ID], [PLACE], [NAME]. The scan is normal.")
    assert re.match(r"\[NAME\], \[NAME\], \[PLACE\], .*Normal, Brandt", other)


def test_erasure_takes_a_patient_out_of_the_header_of_a_relatives_message(freeze, project, manager):
    receive(manager, io.BytesIO(HL7.encode()), name="feed.hl7")
    helpers.drain()
    relative = add_patient(project, "88123456", "Ivo Brandt")
    freeze.api.post(f"{helpers.API}patients/{relative.pk}/erasure/", {"record_number": "88123456"})
    drain()
    names = " ".join(Document.objects.get().header_identifiers["name"])
    assert ("Brandt" in names, "Halvorsen" in names) == (False, True)


@pytest.mark.parametrize(
    ("kind", "headings"),
    [
        ("name", "Surgeon; referring_doctor; Name of the pathologist; Mother's name; Patient name; signedBy"),
        ("place", "Home town; ZIP code; Address line 1; Place of birth; Referring hospital"),
        ("id", "Accession number; MRN"),
        ("", "Mother; Reason given by doctor; Days in hospital; Drug name; Provider type; Seen by nurse"),
    ],
)
def test_a_heading_says_which_identifier_its_values_are(kind, headings):
    assert {heading: identifier_kind(heading) for heading in headings.split("; ")} == dict.fromkeys(
        headings.split("; "), kind
    )


def test_the_answer_to_a_question_that_asks_for_an_identifier_goes_from_field_and_text(freeze, project, manager):
    values = {"surgeon": "Bell", "zip_code": "90210", "hospital": "Not recorded", "organism_id": "E. coli"}
    for key in values:
        add_question(project, key, kind="text")
    document = add_document(project, "Bell grew E. coli in 90210.")
    answer(manager, document, **values)
    other = add_document(project, "Not recorded.")
    [row, _] = rows_in_order(freeze, freeze(questions=list(values), with_answers=True), [document, other])
    assert [row[key] for key in values] == ["[NAME]", "[PLACE]", "[PLACE]", "E. coli"]
    assert not re.search("Bell|90210'", str(row))
    texts = rows_in_order(freeze, freeze("Only text", questions=[], columns=["text"]), [document, other])
    assert [row["text"] for row in texts] == ["[NAME] grew E. coli in [PLACE].", "Not recorded."]


def test_a_span_does_not_lead_from_a_capped_age_or_a_shifted_year_to_the_true_one(freeze, project, manager):
    text = "She (96), pulse 96, was diagnosed in 2019."
    document = add_document(project, text)
    reading = document.pages.get().reading_id
    for key in ("age", "year_of_diagnosis"):
        add_question(project, key, kind="number")
    age, year = InputValue("96", spans=(ReadingSpan(reading, 0, 8),)), ReadingSpan(reading, 24, 41)
    answer(manager, document, age=age, year_of_diagnosis=InputValue("2019", spans=(year,)))
    assert freeze.rows(freeze(columns=["text"]))[0]["text"] == "She ([AGE 90+]), pulse 96, was diagnosed in [DATE]."


def test_options_that_identify_are_released_only_by_choice_and_never_under_safe_harbor(freeze, project):
    add_question(project, "home_town", "greywater", "larch")
    add_question(project, "age_group", "under-90", "90-94", "95-or-more")
    add_question(project, "age_band", "under-90", "90-or-more")
    add_question(project, "nurse", "yes", "no")
    add_document(project)
    assert freeze.api.get(freeze()).data["recipe"]["questions"] == ["age_band", "nurse"]
    assert "over 89 in: home_town." in " ".join(freeze.sheet(freeze(questions=["home_town"]))["de_identification"])
    refused = freeze.api.post(f"{helpers.API}datasets/", {"name": "A", "questions": ["age_group"], "safe_harbor": True})
    assert "Safe Harbor forbids" in refused.data["error"]["message"]


def test_a_messages_sender_and_reader_go_but_a_department_stays(freeze, manager):
    message = (
        "MSH|^~\\&|LAB|QVMC||RADIOLOGY|20240305||ORU^R01|1|P|2.5\rPID|1||4417||Quintero^Marisol\r"
        f"OBR|1||A1|CT|||20240305{'|' * 25}31&Zielinska&Ilse\rOBX|1|TX|CT||RADIOLOGY, QVMC. Zielinska.||||||F\r"
    )
    receive(manager, io.BytesIO(message.encode()), name="feed.hl7")
    helpers.drain()
    assert "RADIOLOGY, [PLACE]. [NAME]." in freeze.rows(freeze(columns=["text"]))[0]["text"]


def test_a_date_that_was_entered_goes_from_its_document_in_any_spelling(freeze, project, manager):
    add_question(project, "surgery", kind="date")
    answer(manager, add_document(project, "Operated 3 14 2021, lot 3 15 2021."), surgery="2021-03-14")
    assert freeze.rows(freeze(columns=["text"]))[0]["text"].startswith("Operated [DATE], lot 3 15")
