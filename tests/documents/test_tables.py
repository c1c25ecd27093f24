"""Tables, ZIPs and feeds, from the file to its documents."""

import base64
import datetime as dt
import json
import uuid

import pytest

from chartsift.apps.documents.importing import feeds, import_job, upload_status, uploads
from chartsift.apps.documents.models import Document, Patient, Upload
from chartsift.errors import ConflictError, UserError
from chartsift.jobs import worker
from chartsift.jobs.worker import drain
from chartsift.parsers.hl7.reader import read_hl7
from tests.documents.sample_files import current_texts, oru, outcome, pdf, table, zipped

SCANS = {"a.pdf": pdf("Synthetic echo report, first."), "b.pdf": pdf("Synthetic referral letter, second.")}


def patients_by_text():
    documents = Document.objects.current().order_by("pk")
    return sorted(
        zip(
            (t.split()[1] for t in current_texts()),
            (d.patient and d.patient.record_number for d in documents),
            strict=True,
        )
    )


@pytest.mark.parametrize(
    ("encoding", "separator", "name"),
    [("utf-8", ",", "a.csv"), ("utf-8-sig", ";", "a.csv"), ("utf-16", "\t", "a.txt"), ("cp1252", ",", "a.csv")],
)
def test_values_arrive_as_written(send, encoding, separator, name):
    texts = ["NA", "None", "null", "007", 'Résumé: a "quoted", déjà vu \\N text;\nin two lines']
    rows = [(f"0001234{n}", "NA", text) for n, text in enumerate(texts)]
    send(name, table(("mrn", "ward", "text"), *rows, separator=separator).encode(encoding))
    assert current_texts() == texts
    assert [(d.patient.record_number, d.metadata) for d in Document.objects.order_by("pk")] == [
        (row[0], {"ward": "NA"}) for row in rows
    ]


def test_a_bad_row_is_reported_by_its_line_and_loses_no_other(send):
    rows = [
        ("1", "2025-01-01", "With a \0 inside."),
        ("2", "2025-13-45", "A wrong date."),
        ("3", "2025-01-01", ""),
        ("4" * 5000, "2025-01-01", "A record number that no index could hold."),
        ("5", "2025-01-01", "The last one."),
    ]
    upload = send("a.csv", table(("mrn", "date", "text"), *rows))
    assert (upload.state, outcome(upload)) == ("done", {"added": 2, "failed": 3})
    assert [problem.line for problem in upload.problems.order_by("pk")] == [3, 4, 5]
    assert current_texts()[1] == "The last one."


def test_a_file_that_breaks_off_keeps_what_came_before(send, monkeypatch):
    def broken(path, encoding):
        yield from read_hl7(path)
        raise UserError("The rest is cut short.")

    monkeypatch.setattr(feeds, "read_hl7", broken)
    upload = send("feed.hl7", oru("Before the break."))
    assert (upload.state, upload.error, current_texts()) == ("failed", "The rest is cut short.", ["Before the break."])


def test_a_table_waits_for_its_mapping_and_asks_the_order_of_dates(send, manager, api_as):
    upload = send("a.csv", table(("date", "text"), ("03/04/2025", "One."), ("05/04/2025", "Two.")), mapping=None)
    client, url = api_as(manager), f"/api/v1/projects/study/uploads/{upload.pk}/"
    preview = client.get(f"{url}preview/").json()
    assert (upload.state, Document.objects.count()) == ("mapping", 0)
    assert (preview["mapping"]["text"], preview["date_orders"]) == (["text"], {"date": None})
    assert client.put(f"{url}mapping/", {"mapping": preview["mapping"]}).status_code == 400

    mapping = {"date_orders": {"date": "day_first"}}
    assert client.post(f"{url}preview/", {"mapping": mapping}).json()["records"][0]["clinical_date"] == "2025-04-03"
    assert client.put(f"{url}mapping/", {"mapping": mapping}).status_code == 200
    assert client.put(f"{url}mapping/", {"mapping": mapping}).status_code == 409
    drain()
    assert [d.clinical_date for d in Document.objects.order_by("pk")] == [dt.date(2025, 4, 3), dt.date(2025, 4, 5)]


def test_one_late_row_decides_the_order_for_the_whole_column(send):
    rows = [("03/04/2025", f"Report {n}.") for n in range(300)] + [("03/25/2025", "Last.")]
    send("a.csv", table(("date", "text"), *rows))
    assert set(Document.objects.values_list("clinical_date__month", flat=True)) == {3}


@pytest.mark.parametrize(
    "mapping", [[], {"txet": "a"}, {"text": 3}, {"sheet": 3}, {"ignored": ["\0"]}, {"title": "\ud800"}]
)
def test_a_malformed_mapping_is_refused(send, mapping):
    with pytest.raises(UserError):
        send("a.csv", "text\nOne.", mapping=mapping)
    assert not Upload.objects.exists()


def test_the_preview_warns_of_ids_that_would_supersede(send, manager, clerk):
    send("a.csv", table(("report_id", "text"), ("7", "One."), ("8", "Two.")))
    other = table(("report_id", "text"), ("7", "One."), ("8", "Another."))
    for member, count in ((manager, 1), (clerk, 0)):
        assert uploads.try_mapping(member, send("b.csv", other, member=member, mapping=None)).would_supersede == count


def test_an_import_resumes_after_any_batch_without_doubling_a_count(send, monkeypatch):
    monkeypatch.setattr(import_job, "BATCH_ITEMS", 3)
    monkeypatch.setattr(import_job, "MAX_RUN_SECONDS", -1)
    monkeypatch.setattr(import_job, "MIN_RUN_SECONDS", -100)
    upload = send(
        "a.csv", table(("mrn", "text"), *((n, f"Report {n}." if n % 5 else "") for n in range(10))), wait=False
    )
    assert drain() >= 4
    assert outcome(upload) == {"added": 8, "failed": 2}


def test_a_cancelled_import_keeps_its_rows_and_resumes(send, manager, monkeypatch):
    monkeypatch.setattr(import_job, "BATCH_ITEMS", 3)
    monkeypatch.setattr(import_job, "MAX_RUN_SECONDS", -1)
    monkeypatch.setattr(import_job, "MIN_RUN_SECONDS", -100)
    upload = send("a.csv", table(("text",), *((f"Report {n}.",) for n in range(10))), wait=False)
    worker.run_job(worker.claim("one", ["read"]))
    uploads.cancel(manager, upload)
    drain()
    assert (outcome(upload), upload.state) == ({"added": 3}, "cancelled")
    uploads.retry(manager, upload)
    drain()
    assert (outcome(upload), upload.state) == ({"added": 10}, "done")
    with pytest.raises(ConflictError):
        uploads.retry(manager, upload)


def test_a_table_of_patients_adds_fills_in_and_refuses_a_conflict(send):
    send("reports.csv", table(("mrn", "text"), ("001", "A report.")))
    header = ("mrn", "name", "dob", "insurer")
    rows = [("001", "Alex Test", "1970-01-02", "None"), ("002", "Sam Test", "1980-01-02", "Acme")]
    assert outcome(send("people.csv", table(header, *rows))) == {"added": 1, "updated": 1}
    again = send("people.csv", table(header, rows[0], ("002", "Sam Test", "1981-01-02", "Other")))
    assert outcome(again) == {"skipped": 1, "failed": 1}
    assert list(Patient.objects.order_by("pk").values_list("name", "birth_date__year", "attributes")) == [
        ("Alex Test", 1970, {"insurer": "None"}),
        ("Sam Test", 1980, {"insurer": "Acme"}),
    ]


INDEX = table(("file", "mrn"), ("scans/A.PDF", "1"), ("b", "2"), ("gone.pdf", "3"))
DESCRIBED = [("echo", "1"), ("referral", "2")]


@pytest.mark.parametrize("table_first", [True, False])
def test_a_table_in_a_zip_describes_its_scans(send, table_first):
    files = {f"scans/{name}": content for name, content in SCANS.items()}
    content = zipped({"index.csv": INDEX} | files if table_first else files | {"index.csv": INDEX})
    for _ in range(2):
        upload = send("day.zip", content)
        assert (upload.state, upload.failed) == ("done", 1)
        assert patients_by_text() == DESCRIBED
    assert outcome(upload) == {"skipped": 4, "failed": 1}


def test_a_table_waits_for_the_rest_of_its_folder(send):
    together = {"batch": uuid.uuid4(), "batch_size": 2, "wait": False}
    index = send("day/index.csv", INDEX, **together)
    worker.run_job(worker.claim("one", ["read"]))
    send("day/scans.zip", zipped({f"scans/{name}": content for name, content in SCANS.items()}), **together)
    drain()
    assert patients_by_text() == DESCRIBED
    assert "“gone.pdf” was not sent" in index.problems.get().cause


def test_a_table_that_comes_alone_takes_no_namesake_and_nobody_elses_file(send, clerk):
    send("a.pdf", SCANS["a.pdf"])
    send("mine/b.pdf", SCANS["b.pdf"], member=clerk)
    for day in "12":
        send(f"{day}/c.pdf", pdf(f"Synthetic note of day {day}."))
    assert outcome(send("1.csv", table(("file", "mrn"), ("a.pdf", "1")))) == {"updated": 1}
    upload = send("2.csv", table(("file", "mrn"), ("a.pdf", "2"), ("b.pdf", "2"), ("c.pdf", "2"), ("3/c.pdf", "2")))
    causes = [problem.cause for problem in upload.problems.order_by("pk")]
    assert [
        word in cause for word, cause in zip(("another", "not sent", "Several", "not sent"), causes, strict=True)
    ] == [True] * 4
    assert not Document.objects.filter(patient__record_number="2").exists()


def test_a_zip_reports_each_bad_file_and_reads_the_rest(send):
    inner = zipped({"feed.hl7": oru("From a feed.")})
    files = {"ok.txt": "A report.", "broken.pdf": b"%PDF-1.4 no more", "../out.txt": "Outside.", "inner.zip": inner}
    upload = send("day.zip", zipped(files | {"t.csv": table(("text",), ("A row.",))}), mapping=None)
    assert (upload.state, outcome(upload)) == ("done", {"added": 2, "failed": 2})
    assert dict(upload.members.values_list("name", "state")) == {
        "day.zip/ok.txt": "done",
        "day.zip/broken.pdf": "failed",
        "day.zip/inner.zip/feed.hl7": "done",
        "day.zip/t.csv": "mapping",
    }


def test_a_fhir_export_finds_its_patients_and_reads_attachments(send):
    patient = {"resourceType": "Patient", "id": "p", "identifier": [{"value": "0042"}], "birthDate": "1970-01-02"}
    attachment = {"contentType": "application/pdf", "data": base64.b64encode(SCANS["a.pdf"]).decode()}
    report = {"resourceType": "DocumentReference", "id": "d", "subject": {"reference": "Patient/p"}}
    report["content"] = [{"attachment": attachment}]
    upload = send(
        "export.zip", zipped({"DocumentReference.ndjson": json.dumps(report), "Patient.ndjson": json.dumps(patient)})
    )
    assert outcome(upload) == {"added": 1}
    assert patients_by_text() == [("echo", "0042")]


def test_the_queries_of_an_import_do_not_grow_with_its_rows(send, django_assert_max_num_queries):
    content = table(("report_id", "mrn", "text"), *((f"R{n}", n, f"Report {n}.") for n in range(500)))
    upload = send("a.csv", content, wait=False)
    with django_assert_max_num_queries(70):
        worker.run_job(worker.claim("one", ["read"]))
    assert outcome(upload) == {"added": 500}


def test_a_table_shows_its_rows_and_time_left(send, manager, pages_as, monkeypatch):
    monkeypatch.setattr(import_job, "BATCH_ITEMS", 10)
    monkeypatch.setattr(import_job, "BATCH_SECONDS", 60)
    commit, seen = import_job._commit, []

    def watched(job, upload, *args, **options):
        commit(job, upload, *args, **options)
        (summary,) = upload_status.summaries(manager, [Upload.objects.get()])
        page = pages_as(manager).get(f"/p/{manager.project.slug}/uploads/").text
        seen.append((bool(summary.seconds_left), "10 rows ·" in page))

    monkeypatch.setattr(import_job, "_commit", watched)
    send("reports.csv", table(("mrn", "text"), *((n, f"Report {n}.") for n in range(20))))
    assert (seen[0], seen[-1]) == ((True, True), (False, False))


@pytest.mark.parametrize(
    ("text", "encoding"), [("胸部に異常なし。肺炎の疑い。", "shift_jis"), ("Größe üblich. Menü.", "cp850")]
)
def test_a_table_is_read_in_the_encoding_that_is_named(send, text, encoding):
    send("a.csv", f"mrn,text\n1,{text}\n".encode(encoding), mapping={"encoding": encoding})
    assert current_texts() == [text]
