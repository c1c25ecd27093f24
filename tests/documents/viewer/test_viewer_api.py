from io import BytesIO

import pytest
from django.core.files.base import ContentFile
from PIL import Image

from chartsift.accounts.models import AuditEvent
from chartsift.apps.documents.models import Grant, Reading
from testing.factories import add_document


def url(document, part):
    return f"/api/v1/projects/study/documents/{document.pk}/{part}"


def views():
    return AuditEvent.objects.filter(action="document.viewed").count()


@pytest.fixture
def scanned(project):
    document = add_document(project, "Left kidney", None)
    saved = BytesIO()
    Image.new("1", (1700, 2200), 1).save(saved, "PNG")
    document.pages.get(number=1).image.save("page.png", ContentFile(saved.getvalue()))
    return document


def parts_of(document):
    reading = document.pages.get(number=1).reading_id
    return ["outline/", "pages/", "pages/1/image/", "pages/1/thumbnail/", f"readings/{reading}/", "find/?q=left"]


def test_only_those_who_may_see_a_document_get_any_part(scanned, api_as, annotator, researcher, clerk, outsider):
    for member in (annotator, researcher, clerk, outsider):
        client = api_as(member)
        assert {client.get(url(scanned, part)).status_code for part in parts_of(scanned)} == {404}
    assert views() == 0

    Grant.objects.create(document=scanned, user=annotator.user)
    responses = [api_as(annotator).get(url(scanned, part)) for part in parts_of(scanned)]
    assert {(response.status_code, response["Cache-Control"]) for response in responses} == {(200, "private, no-store")}


def test_a_reading_is_reached_only_through_its_own_document(project, scanned, api_as, annotator):
    granted = add_document(project)
    Grant.objects.create(document=granted, user=annotator.user)
    assert api_as(annotator).get(url(granted, parts_of(scanned)[4])).status_code == 404


def test_each_opening_is_audited_once_and_no_read_escapes(scanned, api_as, clinician, manager):
    client = api_as(clinician)
    for part in parts_of(scanned):
        client.get(url(scanned, part))
    assert views() == 1
    client.get(url(scanned, "outline/"))
    assert views() == 2
    api_as(manager).get(url(scanned, "pages/"))
    assert views() == 3


def test_pages_say_what_is_wrong_with_them(scanned, api_as, clinician):
    page = scanned.pages.get(number=1)
    first = page.reading_id
    page.reading = Reading.objects.create(page=page, text="Lcft kldney", method="fast", quality=0.4)
    page.save()
    client = api_as(clinician)

    poor, failed = client.get(url(scanned, "pages/")).json()
    assert (poor["has_image"], poor["reading"]["text"], poor["reading"]["is_poor"]) == (True, "Lcft kldney", True)
    assert (failed["has_image"], failed["reading"], failed["error"]) == (False, None, "Damaged.")
    outline = client.get(url(scanned, "outline/")).json()
    assert [sorted(page["readings"]) for page in outline["pages"]] == [[first, page.reading_id], []]
    assert client.get(url(scanned, f"readings/{first}/")).json()["text"] == "Left kidney"
    assert client.get(url(scanned, "pages/2/image/")).status_code == 404
    assert client.get(url(scanned, "pages/?count=5000")).status_code == 400


def test_scans_and_thumbnails_are_images(scanned, api_as, clinician):
    client = api_as(clinician)
    assert client.get(url(scanned, "pages/1/image/"))["Content-Type"] == "image/png"
    assert Image.open(BytesIO(client.get(url(scanned, "pages/1/thumbnail/")).content)).size == (180, 233)


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("renal CELL", ["Renal\r\ncell"]),
        ("cell renal", ["Renal", "cell", "cell"]),
        ("caf\u00e9", ["cafe\u0301"]),
        ("CAFE", ["cafe\u0301"]),
        ("폐렴", ["폐렴"]),
        ("(2+", ["(2+"]),
        (".*", []),
    ],
)
def test_find_gives_spans_in_code_points(project, api_as, clinician, words, found):
    document = add_document(project, "🙂 Renal\r\ncell", "🙂🙂 cafe\u0301 폐렴 (2+) cell")
    spans = api_as(clinician).get(url(document, "find/"), {"q": words}).json()
    assert [Reading.objects.get(pk=span["reading"]).text[span["start"] : span["end"]] for span in spans] == found
