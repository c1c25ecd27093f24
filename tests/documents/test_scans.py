"""Reading in the workers, and reading again."""

import pypdfium2
import pytest
from django.core.files.storage import default_storage

from chartsift.accounts.models import AuditEvent
from chartsift.apps.annotation.models import Fact, Subject
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.documents import ocr_jobs, signals
from chartsift.apps.documents.importing import uploads
from chartsift.apps.documents.models import Document, Page, Reading
from chartsift.apps.documents.text import ReadingSpan
from chartsift.jobs import worker
from chartsift.jobs.leases import recover_abandoned
from chartsift.jobs.models import Job
from chartsift.jobs.worker import drain
from chartsift.ocr.pages import FailedPage, ReadPage
from testing.factories import add_question, answer
from tests.documents.sample_files import current_texts, outcome, pdf, scan


class Killed(BaseException):
    pass


class Script:
    """Stands in for the reader. A file holds its number of pages, and `fates` says what happens to some."""

    def __init__(self):
        self.fates, self.read_pages = {}, []

    def count_pages(self, path):
        return int(path.read_bytes().split()[1])

    def read(self, path, numbers, options, images=True):
        for number in numbers:
            fate = self.fates.get(number, {})
            if isinstance(fate, BaseException):
                raise fate
            self.read_pages.append(number)
            page = {"image": b"%d" % number, "image_type": "image/png", "quality": 0.99, "method": options.profile}
            yield FailedPage(number, fate) if isinstance(fate, str) else ReadPage(number, f"P{number}", **page | fate)

    def read_stored_image(self, image, options):
        return next(self.read(None, [int(image)], options))


def bundle(pages, mark=""):
    return f"%PDF-1.4 {pages} {mark}"


@pytest.fixture
def script(monkeypatch):
    script = Script()
    monkeypatch.setattr(ocr_jobs, "OcrClient", lambda: script)
    ocr_jobs.ocr_client.cache_clear()
    yield script
    ocr_jobs.ocr_client.cache_clear()


@pytest.fixture
def heard():
    names = []

    def hear(signal, **_):
        names.append("ready" if signal is signals.documents_ready else "reread")

    for signal in (signals.documents_ready, signals.documents_reread):
        signal.connect(hear)
    yield names
    for signal in (signals.documents_ready, signals.documents_reread):
        signal.disconnect(hear)


def step():
    job = worker.claim("one", ["read"])
    assert worker.run_job(job) is None
    return job


def test_a_scan_is_read_read_again_and_downloaded_and_its_span_stays(send, project, manager, clinician, api_as):
    add_question(project, "organ", kind="text")
    upload = send("fax.png", scan("Synthetic report\nThe kidney is normal in size"))
    document, first = upload.documents.get(), Reading.objects.get()
    start = first.text.index("kidney")
    answer(manager, document, organ=InputValue("kidney", spans=(ReadingSpan(first.pk, start, start + 6),)))
    assert [start, start + 6] in [word[:2] for word in first.words]

    sent = api_as(manager).post("/api/v1/projects/study/read-again/", {"document": document.pk, "profile": "tesseract"})
    assert sent.json() == {"pages": 1}
    drain()
    assert (Reading.objects.count(), Page.objects.get().reading.method) == (2, "tesseract")
    (span,) = Fact.objects.get().spans
    assert Reading.objects.get(pk=span["reading"]).text[span["start"] : span["end"]] == "kidney"

    response = api_as(clinician).get(f"/api/v1/projects/study/documents/{document.pk}/pdf/")
    assert "kidney" in pypdfium2.PdfDocument(response.getvalue())[0].get_textpage().get_text_range()
    assert AuditEvent.objects.get(action="document.downloaded").target_id == document.pk


def test_a_bad_file_gets_its_own_error_and_harms_no_other(send):
    good = pdf("Synthetic report that can be read.")
    files = {
        "empty.pdf": b"",
        "cut.pdf": good[:200],
        "noise.bin": bytes(range(256)) * 9,
        "blank.txt": " \n",
        "ok.pdf": good,
    }
    sent = [send(name, content, wait=False) for name, content in files.items()]
    drain()
    assert [outcome(upload) for upload in sent] == [{"failed": 1}] * 4 + [{"added": 1}]
    assert len({upload.error for upload in sent}) == 5
    assert [upload.file.read() for upload in sent[:3]] == list(files.values())[:3]


def test_workers_need_only_the_store(send, settings, manager):
    settings.STORAGES = {**settings.STORAGES, "default": {"BACKEND": "django.core.files.storage.InMemoryStorage"}}
    send("a.pdf", pdf("Synthetic report, first page.", "Synthetic report, second page."))
    assert "second page" in current_texts()[0]
    assert [default_storage.exists(page.image.name) for page in Page.objects.all()] == [True, True]


def test_bad_pages_surface_and_lose_no_other(send, script, heard, manager, api_as):
    script.fates = {2: "Damaged.", 3: {"quality": 0.3}, 6: {"quality": None, "is_blank": True}}
    upload = send("a.pdf", bundle(6))
    client, url = api_as(manager), f"/api/v1/projects/study/uploads/{upload.pk}/"
    counts = client.get(url).json()["counts"]
    assert (upload.state, upload.documents.get().state, heard) == ("done", "ready", ["ready"])
    assert [counts[name] for name in ("pages_read", "failed_pages", "poor_pages", "blank_pages")] == [6, 1, 1, 1]
    listed = client.get(f"{url}troubled-pages/").json()["results"]
    assert [(page["number"], page["trouble"]) for page in listed] == [(2, "failed"), (3, "poor"), (6, "blank")]

    script.fates, script.read_pages = {}, []
    assert uploads.read_again(manager, poor=True, profile="careful") == 2
    assert uploads.read_again(manager, poor=True) == 0
    drain()
    assert (script.read_pages, heard) == ([2, 3], ["ready", "reread"])
    counts = client.get(url).json()["counts"]
    assert [counts[name] for name in ("pages_read", "failed_pages", "poor_pages")] == [6, 0, 0]


def test_a_scan_with_no_readable_page_fails_stays_visible_and_can_be_retried(send, script, clerk):
    script.fates = {1: "Too slow."}
    upload = send("a.pdf", bundle(1), member=clerk)
    assert (upload.state, upload.error, upload.documents.get().state) == ("failed", "Too slow.", "unreadable")
    script.fates = {}
    uploads.retry(clerk, upload)
    drain()
    assert (outcome(upload), upload.state, upload.documents.get().state) == ({"added": 1}, "done", "ready")


def test_a_page_that_fails_the_second_time_keeps_its_text(send, script, manager):
    upload = send("a.pdf", bundle(1))
    script.fates = {1: "Too slow."}
    uploads.read_again(manager, upload=upload.pk)
    drain()
    assert current_texts() == ["P1"]
    assert "keeps its text" in upload.problems.get().cause


def test_after_a_kill_no_page_is_read_twice(send, script, heard):
    script.fates = {7: Killed()}
    upload = send("a.pdf", bundle(10), wait=False)
    with pytest.raises(Killed):
        drain()
    script.fates = {}
    recover_abandoned("read")
    drain()
    assert sorted(script.read_pages) == list(range(1, 11))
    assert (outcome(upload), upload.state, upload.pages_read, heard) == ({"added": 1}, "done", 10, ["ready"])


def test_a_page_that_always_breaks_its_job_holds_up_no_document(send, script):
    script.fates = {6: RuntimeError()}
    upload = send("a.pdf", bundle(9), wait=False)
    drain(raise_errors=False)
    assert (outcome(upload), upload.state, Subject.objects.count()) == ({"added": 1}, "done", 1)
    assert list(Page.objects.filter(reading=None).values_list("number", flat=True).order_by("number")) == [6, 7, 8]


@pytest.mark.parametrize("backlog", [[bundle(300)], [bundle(1, mark) for mark in range(30)]])
def test_a_single_upload_goes_ahead_of_a_backlog(send, script, clinician, backlog):
    for content in backlog:
        send("old.pdf", content, wait=False)
    while Job.objects.filter(state="waiting", priority__gt=0).exists():
        step()
    urgent = send("urgent.pdf", bundle(2, "urgent"), member=clinician, wait=False)
    step(), step()
    assert (outcome(urgent), urgent.state) == ({"added": 1}, "done")
    assert Job.objects.filter(state="waiting").count() > 20


@pytest.mark.parametrize("how", ["retry", "send it again"])
def test_a_cancelled_scan_goes_on_from_where_it_stopped(send, script, manager, how):
    upload = send("a.pdf", bundle(10), wait=False)
    step(), step()
    uploads.cancel(manager, upload)
    drain()
    assert (outcome(upload), upload.state, upload.pages_read) == ({"added": 1}, "cancelled", 4)
    assert Document.objects.get().state == "reading"
    uploads.retry(manager, upload) if how == "retry" else send("a.pdf", bundle(10))
    drain()
    assert (outcome(upload), upload.state, Document.objects.get().state) == ({"added": 1}, "done", "ready")
    assert script.read_pages == list(range(1, 11))


def test_the_project_settings_choose_the_profile(send, script, manager, api_as):
    client, url = api_as(manager), "/api/v1/projects/study/settings/reading/"
    changed = client.patch(url, {"profile": "careful", "headings": [" Gross  findings: ", "Gross findings"]}).json()
    expected = {"profile": "careful", "languages": ["eng"], "headings": ["Gross findings"], "day_first": None}
    assert changed.items() >= expected.items()
    for wrong in ({"languages": []}, {"languages": ["xx"]}, {"profile": "best"}, {"headings": ["x" * 101]}):
        assert client.patch(url, wrong).status_code == 400
    send("a.pdf", bundle(1))
    assert Reading.objects.get().method == "careful"
