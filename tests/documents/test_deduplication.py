import datetime as dt
import json
import threading
from base64 import b64encode

import pytest
from django.db import connection

from chartsift.apps.annotation.models import Subject
from chartsift.apps.documents.importing import import_job
from chartsift.apps.documents.models import Document, Patient
from chartsift.jobs import worker
from testing.factories import add_question, answer, facts_of
from tests.documents.sample_files import current_texts, oru, outcome, pdf, table

HEADER = ("report_id", "mrn", "date", "text")


def fhir(text, *, id="1", status="final", patient="77", **more):
    subject = {"identifier": {"value": patient}}
    report = {"resourceType": "DiagnosticReport", "id": id, "status": status, "subject": subject, "conclusion": text}
    return json.dumps(report | more) + "\n"


def numbered(kind, *texts):
    """The same reports in each kind of file that can hold many."""
    if kind == "hl7":
        return "feed.hl7", "".join(oru(text, order=f"A{n}") for n, text in enumerate(texts))
    if kind == "fhir":
        return "feed.ndjson", "".join(fhir(text, id=str(n)) for n, text in enumerate(texts))
    if kind == "table":
        return "reports.csv", table(HEADER, *((f"R{n}", "007", "2025-03-04", text) for n, text in enumerate(texts)))
    return "texts.csv", table(("text",), *((text,) for text in texts))


@pytest.mark.parametrize("kind", ["hl7", "fhir", "table", "table without ids"])
def test_a_file_sent_twice_or_grown_adds_only_what_is_new(send, kind):
    assert outcome(send(*numbered(kind, "Clear lungs.", "Small effusion."))) == {"added": 2}
    assert outcome(send(*numbered(kind, "Clear lungs.", "Small effusion."))) == {"skipped": 2}
    assert outcome(send(*numbered(kind, "Clear lungs.", "Small effusion.", "New nodule."))) == {
        "added": 1,
        "skipped": 2,
    }
    assert Document.objects.count() == Subject.objects.count() == 3


def test_a_scan_or_a_text_is_known_under_another_name_and_encoding(send):
    scan = pdf("Synthetic referral letter for a routine visit.")
    assert [outcome(send(name, scan)) for name in ("a.pdf", "b.pdf")] == [{"added": 1}, {"skipped": 1}]
    assert outcome(send("a.txt", "Café report\nline two\nline three")) == {"added": 1}
    assert outcome(send("b.txt", "Café report\r\nline two\r\nline three\r\n".encode("utf-16"))) == {"skipped": 1}


@pytest.mark.parametrize(
    ("header", "one", "other"),
    [
        (("mrn",), ("1",), ("2",)),
        (("mrn",), ("012",), ("12",)),
        (("report_id", "mrn"), ("1", "A"), ("1", "B")),
        (("report_id",), ("1",), ("2",)),
        (("patient name",), ("Alex Test",), ("Sam Test",)),
        (("mrn", "date"), ("1", "2025-01-01"), ("1", "2025-01-02")),
    ],
)
def test_identical_reports_of_two_patients_or_days_stay_two(send, header, one, other):
    content = table((*header, "text"), (*one, "Normal study."), (*other, "Normal study."))
    assert send("normal.csv", content).added == 2
    assert outcome(send("normal.csv", content)) == {"skipped": 2}


def test_one_scan_sent_to_two_charts_is_in_both(send, project):
    patients = [Patient.objects.create(project=project, record_number=number) for number in "12"]
    for patient in [*patients, patients[0], None]:
        send("consent.pdf", pdf("Synthetic consent form, signed."), patient=patient)
    assert [document.patient for document in Document.objects.order_by("pk")] == patients


@pytest.mark.parametrize(("born", "is_same"), [("19700102", True), ("19700103", False), ("", False)])
def test_a_message_sent_from_a_chart_joins_it_if_number_name_and_birth_date_agree(send, project, born, is_same):
    born_on = dt.date(1970, 1, 2)
    chart = Patient.objects.create(project=project, record_number="00012345", name="Alex Test", birth_date=born_on)
    assert send("first.hl7", oru("Mass.", born=born), patient=chart).problems.exists() != is_same
    send("feed.hl7", oru("Mass.", born=born) + oru("Cyst.", order="A2", born=born))
    assert [document.patient == chart for document in Document.objects.all()] == [is_same] * 2


@pytest.mark.parametrize("kind", ["hl7", "fhir", "table"])
def test_a_correction_supersedes_reopens_and_is_never_undone(send, project, manager, kind):
    add_question(project, "result", "normal", "abnormal")
    original, corrected = numbered(kind, "No nodule."), numbered(kind, "One nodule.")
    send(*original)
    old = Document.objects.get()
    answer(manager, old, result="normal")

    assert outcome(send(*corrected)) == {"superseded": 1}
    for again in (original, corrected, original):
        assert outcome(send(*again)) == {"skipped": 1}

    new = Document.objects.current().get()
    assert "One nodule." in current_texts()[0]
    assert list(new.supersedes.all()) == [old]
    assert facts_of(old) == {}
    assert {state for state, _ in facts_of(new).values()} <= {"suggested"}
    assert [s.state for s in Subject.objects.order_by("pk")] == ["superseded", "waiting"]


def test_versions_within_one_file_end_on_the_last_however_often_it_is_sent(send):
    feed = oru("First.") + oru("Second.", status="C") + oru("First.", status="C")
    assert outcome(send("feed.hl7", feed)) == {"added": 1, "superseded": 2}
    assert outcome(send("feed.hl7", feed)) == {"skipped": 3}
    assert current_texts() == ["First."]


def test_a_correction_that_changed_no_word_does_not_undo_a_later_one_when_it_is_sent_again(send):
    for words, status in (("First.", "F"), ("First.", "C"), ("Second.", "C"), ("First.", "C")):
        send("feed.hl7", oru(words, status=status))
    assert current_texts() == ["Second."]


def test_an_original_that_arrives_after_its_correction_stays_history(send):
    send("late.hl7", oru("Right kidney.", status="C"))
    assert outcome(send("early.hl7", oru("Left kidney."))) == {"skipped": 1}
    assert current_texts() == ["Right kidney."]
    assert Document.objects.current().get().supersedes.count() == 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_replacement_with_an_id_of_its_own_supersedes_in_either_order(send, order):
    replaces = [{"code": "replaces", "target": {"reference": "DiagnosticReport/1"}}]
    for content in [fhir("Left."), fhir("Right.", id="2", relatesTo=replaces)][::order]:
        send("one.ndjson", content)
    (text,) = current_texts()
    assert "Right." in text


def test_only_a_correction_of_the_same_report_moves_it_to_another_patient(send):
    send("a.hl7", oru("Fracture."))
    unrelated = oru("Gallstones.", number="3", status="C", on="20240101")
    assert outcome(send("b.hl7", oru("Cyst.", number="2", on="20230101") + unrelated)) == {"added": 2}
    assert outcome(send("c.hl7", oru("Fracture.", number="4", status="C"))) == {"superseded": 1, "warnings": 1}
    assert outcome(send("a.hl7", oru("Fracture."))) == {"skipped": 1}
    assert sorted(d.patient.record_number[0] for d in Document.objects.current()) == ["2", "3", "4"]


def test_a_table_sent_again_with_more_columns_fills_gaps_and_doubles_nothing(send):
    plain = table(("report_id", "text"), ("1", "Normal study."))
    send("plain.csv", plain)
    fuller = table((*HEADER, "ward"), ("1", "007", "2025-03-04", "Normal study.", "East"))
    assert outcome(send("fuller.csv", fuller)) == {"updated": 1}
    assert outcome(send("plain.csv", plain)) == outcome(send("fuller.csv", fuller)) == {"skipped": 1}
    document = Document.objects.get()
    assert (document.patient.record_number, document.clinical_date) == ("007", dt.date(2025, 3, 4))
    assert document.metadata == {"ward": "East"}


@pytest.mark.parametrize("other", [{"name": "TEST^SAM"}, {"born": "19700201"}])
@pytest.mark.parametrize("together", [True, False])
def test_a_record_number_with_another_name_or_birth_date_is_not_merged(send, other, together):
    first, second = oru("Mine."), oru("Someone else's.", **other)
    upload = send("both.hl7", first + second) if together else send("a.hl7", first) and send("b.hl7", second)
    (problem,) = upload.problems.all()
    assert problem.is_warning
    assert "is on file with another" in problem.cause
    assert "ALEX" not in problem.cause.upper()
    mine, theirs = Document.objects.current().order_by("pk")
    assert (mine.patient.birth_date, theirs.patient) == (dt.date(1970, 1, 2), None)
    assert theirs.metadata["Stated record number"].startswith("00012345")


def test_a_document_follows_a_merged_patient(send, project):
    kept = Patient.objects.create(project=project, record_number="1")
    Patient.objects.create(project=project, record_number="2", merged_into=kept)
    send("a.csv", table(("mrn", "text"), ("2", "Normal study.")))
    assert Document.objects.get().patient == kept


def test_projects_share_nothing_and_each_draws_its_own_tenth(send, outsider):
    content = table(HEADER, *((n, n % 50, "2025-01-01", f"Synthetic report {n}.") for n in range(1000)))
    uploads = [send("a.csv", content), send("a.csv", content, member=outsider)]
    assert [outcome(upload) for upload in uploads] == [{"added": 1000}] * 2
    ours, theirs = ({d.source_id for d in upload.documents.filter(is_audit=True)} for upload in uploads)
    assert 70 < len(ours) < 130
    assert len(ours & theirs) < 40


@pytest.mark.django_db(transaction=True)
def test_imports_of_one_file_at_the_same_time_add_each_document_once(send, monkeypatch):
    monkeypatch.setattr(import_job, "BATCH_ITEMS", 20)
    rows = [(n % 250, n % 250 % 7, "2025-01-01", f"Synthetic report {n}.") for n in range(300)]
    uploads = [send("a.csv", table(HEADER, *rows), wait=False, mapping={"repeated_ids": "replace"}) for _ in range(3)]
    errors = []

    def work(job):
        errors.append(worker.run_job(job))
        connection.close()

    threads = [threading.Thread(target=work, args=[worker.claim(f"w{n}", ["read"])]) for n in range(3)]
    for act in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            act(thread)
    worker.drain()
    assert errors == [None] * 3
    assert [sum(outcome(u).get(name, 0) for u in uploads) for name in ("added", "superseded")] == [250, 50]
    assert set(current_texts()) == {f"Synthetic report {n}." for n in range(50, 300)}
    assert Patient.objects.count() == 7


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("kind", ["hl7", "cancelled", "embedded", "fhir"])
def test_a_withdrawal_ends_its_own_report_only_and_only_once(send, kind, together):
    original, notice, anew = oru("Mass."), oru("Mass.", status="W"), oru("Cyst.")
    if kind == "cancelled":
        notice = oru("", status="X")
    elif kind == "embedded":
        original = original.replace("TX|||Mass.", f"ED|||^^PDF^Base64^{b64encode(pdf('Synthetic mass.')).decode()}")
    elif kind == "fhir":
        original, notice, anew = fhir("Mass."), fhir("", status="entered-in-error"), fhir("Cyst.")
    send("other", fhir("Other.", patient="2") if kind == "fhir" else oru("Other.", number="2"))
    if not together:
        send("feed", original)
    counts = outcome(send("feed", original + notice))
    assert (counts["superseded"], counts["warnings"], current_texts()) == (1, 1, ["Other."])
    assert Subject.objects.exclude(state="superseded").count() == 1

    send("feed", anew)
    assert outcome(send("feed", original + notice + anew)) == {"skipped": 3, "warnings": 1}
    assert current_texts() == ["Other.", "Cyst."]


@pytest.mark.parametrize("nothing", ["NULL", "n/a", "#REF!"])
def test_a_placeholder_joins_no_patients_and_supersedes_no_report(send, nothing):
    rows = [(nothing, nothing, "2025-03-04", text) for text in ("No nodule.", "One nodule.")]
    mapping = {"text": "text", "source_id": "report_id", "record_number": "mrn", "clinical_date": "date"}
    assert outcome(send("reports.csv", table(HEADER, *rows), mapping=mapping)) == {"added": 2}
    assert not Patient.objects.exists()
    assert [one.metadata for one in Document.objects.current()] == [{"report_id": nothing, "mrn": nothing}] * 2


def message(form, words, status):
    """A report as text, as one attached PDF, or as both."""
    attached = f"ED|||^^PDF^Base64^{b64encode(pdf(f'Attached {words}')).decode()}"
    written = oru(words, status=status)
    if form == "both":
        return f"{written}OBX|2|{attached}\r"
    return written.replace(f"TX|||{words}", attached) if form == "attached" else written


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize(("old", "new"), [("text", "attached"), ("attached", "text"), ("both", "text")])
def test_a_correction_in_another_form_replaces_every_part(send, old, new, is_late):
    messages = [message(old, "mass.", "F"), message(new, "cyst.", "C")]
    for content in (messages[::-1] if is_late else messages) * 2:
        send("feed", content)
    assert current_texts() == ["cyst." if new == "text" else "Attached cyst."]
    assert Subject.objects.exclude(state="superseded").count() == 1


def test_a_correction_that_only_drops_an_attachment_ends_it_and_not_a_later_one(send):
    send("feed", message("both", "mass.", "F"))
    assert outcome(send("feed", message("text", "mass.", "C"))) == {"superseded": 1}
    assert current_texts() == ["mass."]
    send("feed", message("both", "mass.", "C"))
    send("feed", message("text", "mass.", "C"))
    assert current_texts() == ["mass.", "Attached mass."]


@pytest.mark.parametrize("new", ["text", "attached"])
def test_a_correction_that_names_another_patient_leaves_no_part_on_the_wrong_chart(send, new):
    send("feed", message("both", "mass.", "F"))
    send("feed", message(new, "mass.", "C").replace("00012345", "999"))
    assert [document.patient.record_number[:3] for document in Document.objects.current()] == ["999"]


def test_a_replacement_that_is_amended_ends_its_own_dropped_parts(send):
    def replacement(*texts):
        forms = [{"contentType": "application/pdf", "data": b64encode(pdf(text)).decode()} for text in texts]
        replaces = [{"code": "replaces", "target": {"reference": "DiagnosticReport/1"}}]
        return fhir("", id="2", relatesTo=replaces, presentedForm=forms)

    send("one.ndjson", replacement("A mass in the lung.", "A second sheet of it."))
    send("one.ndjson", replacement("A cyst in the lung."))
    assert current_texts() == ["A cyst in the lung."]
