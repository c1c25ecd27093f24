import io
from datetime import date, timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.db.models import F

from chartsift.apps.annotation.labelling import queue
from chartsift.apps.charts.triage.rules import save_rule
from chartsift.apps.datasets.definitions import DatasetDefinition
from chartsift.apps.datasets.versions import create_dataset
from chartsift.apps.documents.importing.uploads import receive
from chartsift.apps.documents.models import Document, Page, Upload
from chartsift.apps.documents.patients import move_document
from chartsift.apps.documents.text import texts_of
from chartsift.apps.mailroom import notices
from chartsift.apps.mailroom.daily_counts import daily_count
from chartsift.apps.mailroom.duplicate_matching import similar_faxes
from chartsift.apps.mailroom.models import Fax
from chartsift.apps.mailroom.settings import change_settings
from chartsift.errors import ConflictError, UserError
from chartsift.jobs import queue as jobs
from chartsift.jobs.models import Job
from chartsift.jobs.worker import drain
from testing.factories import add_document, answer
from testing.synthetic.filed_faxes import ON_FILE
from tests.documents.sample_files import outcome, pdf, table
from tests.mailroom.fax_factories import COVER, SECOND_PAGE, add_fax, file, part, report

MAIL = "/api/v1/projects/study/mail/"


def test_the_setting_decides_which_scans_enter_unless_the_sender_does(manager, clerk, clinician, people):
    def enters(member, **options):
        return receive(member, io.BytesIO(b"x"), name="a.pdf", **options).is_mail

    assert [enters(clerk), enters(clinician), enters(clinician, mail=True)] == [False, False, True]
    change_settings(manager, intake="clerks")
    assert [enters(clerk), enters(manager), enters(clerk, mail=False)] == [True, False, False]
    change_settings(manager, intake="all")
    assert [enters(clinician), enters(clinician, patient=people["ada"])] == [True, False]
    with pytest.raises(UserError, match="not to both"):
        enters(clinician, patient=people["ada"], mail=True)


def test_an_uploaded_fax_is_proposed_filed_counted_and_never_imported_twice(clerk, manager, people, api_as):
    api, content = api_as(clerk), pdf(COVER, report("ada"), report("bo", "xray", day=9))

    def upload(name, content):
        sent = {"file": SimpleUploadedFile(name, content), "mail": "true"}
        assert api.post("/api/v1/projects/study/uploads/", sent, format="multipart").status_code == 201
        drain()

    upload("fax.pdf", content)
    upload("cut-short.pdf", b"%PDF-1.7\n")
    [day] = api.get(f"{MAIL}count/").json()
    assert (day["received"], day["waiting"], day["unopened_files"]) == (3, 3, 1)
    address = f"{MAIL}faxes/{api.post(f'{MAIL}next/').json()['id']}/"
    fax = api.get(address).json()
    assert fax["plan"] == {
        "parts": [{"pages": [2]}, {"pages": [3]}],
        "aside": [{"page": 1, "reason": "cover"}],
        "turns": [],
    }
    proposed = [{name: one[name] for name in ("pages", "patient", "date")} for one in fax["proposals"]]
    assert proposed == [part([2], people["ada"], date="2025-03-04"), part([3], people["bo"], date="2025-03-09")]
    filed = api.post(f"{address}file/", {"version": fax["version"], "plan": {**fax["plan"], "parts": proposed}}).json()

    upload("again.pdf", content)
    current = Document.objects.current().order_by("pk").values_list("pk", "patient", "clinical_date")
    first, second = filed["documents"]
    assert list(current) == [(first, people["ada"].pk, date(2025, 3, 4)), (second, people["bo"].pk, date(2025, 3, 9))]
    assert api.post(f"{MAIL}next/").status_code == 204
    [day] = daily_count(clerk)
    assert (day.received, day.filed, day.set_aside, day.waiting, day.unaccounted) == (3, 2, 1, 0, 0)

    # A page that failed is read again from its own place in the file, not from its place in the part.
    Page.objects.filter(document=second).update(reading=None, image="", trouble="failed", error="It crashed.")
    assert api_as(manager).post("/api/v1/projects/study/read-again/", {"document": second}).json() == {"pages": 1}
    drain()
    assert "Dunlin Birch" in texts_of([second])[second].text


def test_the_count_shows_a_page_that_has_gone_missing(project, clerk, people):
    add_fax(project, "One", "Two").sheets.get(number=2).delete()
    assert daily_count(clerk)[0].unaccounted == 1


def test_a_waiting_fax_is_shown_to_clinicians_and_given_to_no_annotator_or_dataset(
    project, manager, clerk, clinician, annotator, people, pages_as
):
    save_rule(manager, name="Routine", query="haemoglobin", action="fold")
    fax = add_fax(project, report("ada"), report("bo"))
    inbox = pages_as(clinician).get("/p/study/inbox/").text
    assert "Waiting in the mail room" in inbox
    assert "Folded away" not in inbox
    assert "is waiting in the mail" in pages_as(clinician).get(f"/p/study/documents/{fax.document_id}/").text
    with pytest.raises(ConflictError, match="File it there"):
        move_document(clinician, fax.document_id, record_number=people["ada"].record_number)
    assert queue.next_assignment(annotator) is None
    other = add_document(project)
    dataset = create_dataset(manager, name="All", definition=DatasetDefinition(questions=["type"], is_identified=True))
    drain()
    assert list(dataset.rows.values_list("document_id", flat=True)) == [other.pk]
    answer(manager, other, type="lab")
    documents = file(clerk, fax, part([1], people["ada"]), part([2], people["bo"]))
    assert queue.next_assignment(annotator).subject.document in documents


def test_a_fax_that_is_sent_twice_is_flagged_and_one_for_another_patient_is_not(project, people):
    first = add_fax(project, report("ada", of=2), SECOND_PAGE)
    other = add_fax(project, report("bo", of=2), SECOND_PAGE)
    again = add_fax(project, COVER, report("ada", of=2).replace("sodium", "sodiurn"), SECOND_PAGE)
    assert [fax.repeats for fax in (first, other, again)] == [None, None, first]


def test_repeats_are_looked_up_in_an_index_when_many_faxes_are_on_file(project, people):
    fax = add_fax(project, report("ada"))
    with connection.cursor() as cursor:
        cursor.execute(ON_FILE, [0, 20_000])
        cursor.execute("SELECT gin_clean_pending_list('fax_signatures'); ANALYZE mailroom_fax")
    plan = similar_faxes(fax).explain()
    assert "Index Scan on fax_signatures" in plan


def test_a_page_that_names_another_patient_on_file_starts_a_document_whatever_it_says(project, people):
    fax = add_fax(project, report("ada", of=2), f"{SECOND_PAGE}\nPatient: Dunlin Birch\nDate of birth: 22 Jul 1961")
    assert list(fax.sheets.order_by("number").values_list("guess", flat=True)) == ["starts", "starts"]


def test_a_fax_can_be_filed_though_its_proposals_never_came(project, clerk, people):
    fax = add_fax(project, report("ada"), None, wait=False)
    with pytest.raises(ConflictError, match="still being processed"):
        file(clerk, fax, part([1, 2], people["ada"]))
    jobs.cancel(Job.objects.filter(kind="mail.study"))
    [document] = file(clerk, fax, part([1, 2], people["ada"]))
    assert list(document.pages.order_by("number").values_list("trouble", flat=True)) == ["", "failed"]
    assert Fax.objects.get().state == "filed"


def test_no_table_or_chart_gives_a_patient_to_a_fax_that_waits(manager, people):
    def send(name, content, **options):
        upload = receive(manager, io.BytesIO(content), name=name, **options)
        drain()
        return upload

    content, number = pdf(report("ada"), report("bo")), people["ada"].record_number
    send("fax.pdf", content, mail=True)
    plain = table(("file", "mrn"), ("fax.pdf", number)).encode()
    fuller = table(("file", "mrn", "id", "date"), ("fax.pdf", number, "R-1", "2025-03-04")).encode()
    uploads = [send("index.csv", index, mapping={}) for index in (plain, fuller)]
    for upload in (*uploads, send("hers.pdf", content, patient=people["ada"])):
        assert outcome(upload) == {"failed": 1}
        assert "waits in the mail room" in (upload.error or upload.problems.get().cause)
    assert list(Document.objects.values_list("patient", "mail")) == [(None, "waiting")]


def test_a_fax_that_was_split_does_not_come_back_whole_under_one_patient(manager, people):
    def send(name, content, **options):
        upload = receive(manager, io.BytesIO(content), name=name, **options)
        drain()
        return upload

    content = pdf(report("ada"), report("bo"))
    send("fax.pdf", content, mail=True)
    parts = file(manager, Fax.objects.get(), part([1], people["ada"]), part([2], people["bo"]))
    index = table(("file", "mrn"), ("fax.pdf", people["ada"].record_number)).encode()
    for upload in (send("index.csv", index, mapping={}), send("hers.pdf", content, patient=people["ada"])):
        assert outcome(upload) == {"failed": 1}
        assert "sorted in the mail room" in (upload.error or upload.problems.get().cause)
    assert set(Document.objects.current()) == set(parts)


def test_every_file_for_the_mail_room_becomes_a_fax_or_a_notice_that_stays_until_dismissed(clerk, people, pages_as):
    files = {
        "letter.txt": report("ada").encode(),
        "again.txt": report("ada").encode(),
        "table.csv": table(("mrn", "text"), ("1", "A cough.")).encode(),
        "cut-short.pdf": b"%PDF-1.7\n",
    }
    for name, content in files.items():
        receive(clerk, io.BytesIO(content), name=name, mail=True)
        drain()
    fax, pages = Fax.objects.get(), pages_as(clerk)
    assert fax.proposals.get().details["patients"][0]["id"] == people["ada"].pk
    [document] = file(clerk, fax, part([1], people["ada"]))
    assert texts_of([document.pk])[document.pk].text == report("ada")
    receive(clerk, io.BytesIO(files["letter.txt"]), name="once-more.txt", mail=True)
    drain()
    assert list(Document.objects.current()) == [document]
    listed = pages.get("/p/study/mail/").text
    assert all(words in listed for words in ("is the same file", "is a table", "could not be opened"))
    Upload.objects.update(created_at=F("created_at") - timedelta(days=10))
    [failed] = notices.files_without_fax(clerk)
    assert "cut-short.pdf" not in pages.post("/p/study/mail/dismiss/", {"upload": failed.pk}, follow=True).text
    assert sum(day.unopened_files for day in daily_count(clerk)) == 1


def test_a_page_with_only_a_value_on_it_is_not_proposed_as_blank(project, people):
    fax = add_fax(project, report("ada"), "K 6.8", "40 mg", "- 4 -", "P. 5", "6/7")
    guesses = list(fax.sheets.order_by("number").values_list("guess", flat=True))
    assert [guess == "blank" for guess in guesses] == [False] * 3 + [True] * 3
