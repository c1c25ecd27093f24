"""Mapping a table again, reading a file again, and sending a file again."""

import datetime as dt

import pytest

from chartsift.apps.documents.importing import reimport, uploads
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.documents.patients import move_document
from chartsift.errors import ConflictError
from chartsift.jobs.worker import drain
from testing.factories import add_question, answer, facts_of
from tests.documents.sample_files import current_texts, oru, outcome, pdf, scan, table, zipped

ROWS = [
    ("1", "A", "01/02/1970", "03/04/2025", "Normal study.", "East"),
    ("2", "B", "05/06/1980", "04/03/2025", "A cyst.", ""),
]
CONTENT = table(("accession", "mrn", "dob", "date", "text", "ward"), *ROWS)


def orders(order):
    return {"date_orders": {"dob": order, "date": order}}


@pytest.mark.parametrize("ids", [{}, {"ignored": ["accession"]}])
def test_mapping_again_corrects_dates_in_place(send, project, manager, ids):
    add_question(project, "result", "normal", "abnormal")
    upload = send("reports.csv", CONTENT, mapping=orders("month_first") | ids)
    answer(manager, first := Document.objects.earliest("pk"), result="normal")

    uploads.map_columns(manager, upload, orders("day_first") | ids)
    drain()
    assert outcome(upload) == {"updated": 2}
    filed = Document.objects.order_by("pk").values_list("clinical_date", "patient__birth_date")
    assert list(filed) == [(dt.date(2025, 4, 3), dt.date(1970, 2, 1)), (dt.date(2025, 3, 4), dt.date(1980, 6, 5))]
    assert "result" in facts_of(first)
    assert "Date: 2025-03-04 → 2025-04-03" in {change.summary for change in upload.changes.all()}
    for order in ("day_first", "month_first"):
        send("copy.csv", CONTENT, mapping=orders(order) | ids)
    assert Document.objects.count() == 2


def test_mapping_again_corrects_patients_and_drops_columns_but_not_a_persons_move(send, project, manager):
    wrong = {"text": "text", "record_number": "accession", "ignored": ["dob", "date"]}
    upload = send("reports.csv", CONTENT, mapping=wrong)
    Patient.objects.create(project=project, record_number="C")
    move_document(manager, Document.objects.latest("pk").pk, record_number="C")
    uploads.map_columns(
        manager, upload, wrong | {"record_number": "mrn", "ignored": ["dob", "date", "ward", "accession"]}
    )
    drain()
    assert list(Document.objects.order_by("pk").values_list("patient__record_number", "metadata")) == [
        ("A", {}),
        ("C", {}),
    ]


def test_mapping_a_patient_list_again_corrects_birth_dates(send, manager):
    content = table(("mrn", "name", "dob"), ("A", "Alex Test", "01/02/1970"))
    upload = send("patients.csv", content, mapping={"date_orders": {"dob": "month_first"}})
    uploads.map_columns(manager, upload, {"date_orders": {"dob": "day_first"}})
    drain()
    assert (outcome(upload), Patient.objects.get().birth_date) == ({"updated": 1}, dt.date(1970, 2, 1))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("note.txt", "Łukasz is well."),
        ("notes.csv", table(("mrn", "text"), ("1", "Łukasz is well."))),
        ("feed.hl7", oru("Łukasz is well.")),
        ("all.zip", "Łukasz is well."),
    ],
)
def test_another_encoding_is_previewed_and_then_applied(send, project, manager, pages_as, name, content):
    add_question(project, "result", "normal", "abnormal")
    data = content.encode("cp1250")
    upload = send(name, zipped({"note.txt": data}) if name == "all.zip" else data, mapping={"encoding": "cp1252"})
    answer(manager, document := Document.objects.get(), result="normal")
    client, address = pages_as(manager), f"/p/study/uploads/{upload.pk}/"
    assert name == "all.zip" or "read as Western European" in client.get(address).text

    client.post(f"{address}changes/", {"encoding": "cp1250"})
    with pytest.raises(ConflictError):
        reimport.apply(manager, upload)
    drain()
    assert "- £ukasz is well.\n+ Łukasz is well." in client.get(f"{address}changes/").text
    assert (current_texts(), outcome(upload)) == (["£ukasz is well."], {"added": 1})

    client.post(f"{address}changes/", {"apply": ""})
    drain()
    assert (current_texts(), outcome(upload), upload.state) == (["Łukasz is well."], {"updated": 1}, "done")
    assert (Document.objects.get(), document.pages.get().readings.count()) == (document, 2)
    assert "result" in facts_of(document)
    assert client.get("/p/study/documents/?q=Łukasz").context["page"].count.number == 1
    send(name, data if name != "all.zip" else zipped({"note.txt": data}), mapping={"encoding": "cp1252"})
    assert current_texts() == ["Łukasz is well."]


def test_a_pdfs_own_text_is_read_again_from_its_file(send, manager, api_as):
    upload = send("letter.pdf", pdf("A synthetic letter, as it reads today.", "A second page of it."))
    page = Document.objects.get().pages.get(number=1)
    page.reading = page.readings.create(text="As it once read.", method="pdf")
    page.save()
    api, address = api_as(manager), f"/api/v1/projects/study/uploads/{upload.pk}/"
    assert api.post(f"{address}reread/").json()["state"] == "previewing"
    drain()
    assert [one["summary"] for one in api.get(f"{address}changes/").json()["results"]] == ["The text of page 1"]
    assert api.post(f"{address}reread/apply/").status_code == 200
    drain()
    assert current_texts()[0].startswith("A synthetic letter, as it reads today.")
    assert api.get(address).json()["state"] == "done"


@pytest.mark.parametrize("wait", [True, False])
def test_a_truncated_image_fails_each_time(send, wait):
    broken = scan("A synthetic scan")[:-900]
    first, second = send("scan.png", broken, wait=wait), send("scan.png", broken)
    first.refresh_from_db()
    assert (first.state, second.state, second.error, outcome(second)) == (
        "failed",
        "failed",
        first.error,
        {"failed": 1},
    )


def test_what_was_not_read_is_named_on_the_upload_and_the_document_each_time(send, manager, pages_as):
    for _ in range(2):
        upload = send("letter.rtf", r"{\rtf1 There is {\strike no} effusion.}")
        [problem] = upload.problems.all()
        assert (problem.is_warning, "truck" in problem.cause) == (True, True)
    assert problem.cause in pages_as(manager).get(f"/p/study/documents/{Document.objects.get().pk}/").text


def test_a_scan_that_was_moved_is_not_doubled_or_passed_over_in_silence(send, project, manager):
    wrong, right = (Patient.objects.create(project=project, record_number=number) for number in "12")
    letter = pdf("A synthetic referral letter.")
    send("letter.pdf", letter, patient=wrong)
    move_document(manager, Document.objects.get().pk, record_number="2")
    assert outcome(send("letter.pdf", letter, patient=right)) == {"skipped": 1}
    assert "was moved to another patient" in send("letter.pdf", letter, patient=wrong).problems.get().cause
    Document.objects.update(patient=None)
    send("letter.pdf", letter, patient=wrong)
    assert Document.objects.get().patient == wrong
