"""Uploads through the pages and the API, and who may see what."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from chartsift.accounts.models import AuditEvent
from chartsift.apps.documents.models import Document, Patient, ReadingSettings, Upload
from chartsift.jobs.worker import drain
from testing.factories import add_question, facts_of
from tests.documents.sample_files import current_texts, table, zipped

API, PAGES = "/api/v1/projects/study/", "/p/study/"


def post(client, content, name="report.txt", **more):
    file = SimpleUploadedFile("upload", content.encode())
    return client.post(f"{API}uploads/", {"file": file, "name": name, **more}, format="multipart")


def test_a_file_sent_to_the_api_becomes_a_ready_document(api_as, manager):
    client = api_as(manager)
    sent = post(client, table(("body",), ("One.",)), "..\\day/../a.csv", mapping=json.dumps({"text": "body"})).json()
    drain()
    upload = client.get(f"{API}uploads/{sent['id']}/").json()
    assert (sent["state"], upload["state"], upload["name"]) == ("waiting", "done", "day/a.csv")
    assert [one["state"] for one in client.get(f"{API}uploads/{sent['id']}/documents/").json()["results"]] == ["ready"]
    assert AuditEvent.objects.get(action="upload.received").target_id == sent["id"]


def test_only_those_who_browse_send_to_a_chart_of_this_project(api_as, project, clinician, clerk, outsider):
    ours, theirs = (Patient.objects.create(project=p, record_number="1") for p in (project, outsider.project))
    assert post(api_as(clinician), "One.", patient=theirs.pk).status_code == 400
    assert post(api_as(clerk), "One.", patient=ours.pk).status_code == 400
    assert post(api_as(clinician), "One.", patient=ours.pk).status_code == 201
    drain()
    assert Document.objects.get().patient == ours


def test_people_see_their_own_uploads_and_a_manager_all(send, api_as, pages_as, manager, clerk, clinician, annotator):
    upload = send("secret.csv", table(("text",), ("One.",)), member=clinician)
    listed = [len(api_as(m).get(f"{API}uploads/").json()["results"]) for m in (manager, clinician, clerk)]
    assert listed == [1, 1, 0]
    assert b"secret" not in pages_as(clerk).get(f"{PAGES}uploads/").content
    for member in (clerk, annotator):
        api, pages = api_as(member), pages_as(member)
        for part in ("", "problems/", "troubled-pages/", "documents/", "preview/", "file/"):
            assert api.get(f"{API}uploads/{upload.pk}/{part}").status_code == 404
        for part in ("cancel/", "retry/", "preview/"):
            assert api.post(f"{API}uploads/{upload.pk}/{part}").status_code == 404
        assert api.put(f"{API}uploads/{upload.pk}/mapping/", {"mapping": {}}).status_code == 404
        for part in ("", "columns/", "file/"):
            assert pages.get(f"{PAGES}uploads/{upload.pk}/{part}").status_code == 404
    assert post(api_as(annotator), "One.").status_code == 404


def test_only_a_manager_downloads_an_upload_and_only_browsers_a_pdf(send, pages_as, manager, clerk, clinician):
    upload = send("page.html", "<script>alert(1)</script> A report.", member=clerk)
    file, pdf = f"{PAGES}uploads/{upload.pk}/file/", f"{PAGES}documents/{upload.documents.get().pk}/pdf/"
    assert [pages_as(clerk).get(url).status_code for url in (file, pdf)] == [404, 404]
    assert pages_as(clinician).get(pdf).getvalue().startswith(b"%PDF")
    response = pages_as(manager).get(file)
    assert response.getvalue() == b"<script>alert(1)</script> A report."
    assert response["Content-Disposition"].startswith("attachment")
    assert AuditEvent.objects.filter(action="upload.downloaded").count() == 1


def test_a_clerk_is_told_the_same_whether_or_not_a_report_is_on_file(send, api_as, clerk):
    header = ("report_id", "mrn", "text")
    send("theirs.csv", table(header, ("R1", "1", "Known."), ("R2", "1", "Known too.")))
    guesses = [("R1", "1", "Known."), ("R2", "1", "Changed."), ("R3", "1", "Unknown.")]
    sent = [send("guess.csv", table(header, row), member=clerk) for row in guesses]
    client = api_as(clerk)
    told = [client.get(f"{API}uploads/{upload.pk}/").json()["counts"] for upload in sent]
    assert told[0] == told[1] == told[2]
    assert {client.get(f"{API}uploads/{upload.pk}/documents/").status_code for upload in sent} == {404}


@pytest.mark.parametrize("show", ["", "active", "attention", "nonsense"])
def test_the_list_shows_what_failed_as_text(send, pages_as, manager, show, django_assert_max_num_queries):
    for number in range(6):
        send(f"<b>{number}.pdf", b"")
    send("busy.txt", "One.", wait=False)
    client = pages_as(manager)
    with django_assert_max_num_queries(12):
        page = client.get(f"{PAGES}uploads/", {"show": show}).content.decode()
    assert ("&lt;b&gt;1.pdf" in page, "The file is empty." in page) == (show != "active",) * 2
    assert ("busy.txt" in page) == (show != "attention")


def test_an_upload_lists_its_problems_files_and_documents(send, pages_as, manager):
    upload = send("day.zip", zipped({"t.csv": table(("mrn", "text"), ("1", "First report."), ("2", "")), "e.pdf": b""}))
    for show, expected in (("problems", "Line 3"), ("files", "The file is empty."), ("documents", "First report.")):
        assert expected in pages_as(manager).get(f"{PAGES}uploads/{upload.pk}/", {"show": show}).content.decode()


def test_cancelling_everything_spares_other_people(send, pages_as, manager, clerk):
    for member in (manager, manager, clerk):
        send("a.zip", zipped({"a.txt": f"From {member.user.username}."}), member=member, wait=False)
    pages_as(manager).post(f"{PAGES}uploads/cancel/")
    drain()
    assert current_texts() == ["From clerk."]
    assert Upload.objects.filter(state="cancelled").count() == 2


def test_the_mapping_page_proposes_asks_and_imports(send, pages_as, manager, project):
    add_question(project, "type", "echo")
    upload = send("a.csv", table(("text", "date", "Type"), ("One.", "03/04/2025", "bill")), mapping=None)
    client, url = pages_as(manager), f"{PAGES}uploads/{upload.pk}/columns/"
    page = client.get(url).content.decode()
    assert 'value="label:type" selected' in page
    assert "Which comes first?" in page
    form = {"role-0": "text", "role-1": "clinical_date", "role-2": "label:type", "add_options": "on", "import": ""}
    assert client.post(url, form).status_code == 200
    form["order-1"] = "month_first"
    assert b"have the same role" in client.post(url, form | {"role-2": "clinical_date"}).content
    assert client.post(url, form).status_code == 302
    drain()
    document = Document.objects.get()
    assert (document.clinical_date.month, facts_of(document)["type"][1]) == (3, ["bill"])


def test_the_settings_page_saves(pages_as, manager):
    client, url = pages_as(manager), f"{PAGES}settings/reading/"
    client.post(
        url, {"profile": "fast", "languages": ["eng", "kor"], "headings": "Gross\r\n\r\n", "day_first": "False"}
    )
    settings = ReadingSettings.objects.get()
    assert (settings.languages, settings.headings, settings.day_first) == (["eng", "kor"], ["Gross"], False)
    assert client.get(url).content.count(b" checked") == 4
