"""Splitting, joining and rotating what is on file already."""

import io
from datetime import date

import pypdfium2
import pytest
from django.core.files.base import ContentFile
from django.http import Http404
from PIL import Image

from chartsift.apps.annotation.labelling import queue
from chartsift.apps.annotation.models import Answer, Fact, Subject
from chartsift.apps.annotation.review.suggestion_reliance import reliance_by_person
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.datasets.definitions import DatasetDefinition
from chartsift.apps.datasets.snapshot import rows_after
from chartsift.apps.datasets.versions import create_dataset
from chartsift.apps.documents.importing.filing import file_documents
from chartsift.apps.documents.importing.incoming_documents import from_record
from chartsift.apps.documents.models import Document, Reading, Upload
from chartsift.apps.documents.text import ReadingSpan
from chartsift.apps.mailroom import intake, plans
from chartsift.apps.mailroom.daily_counts import daily_count
from chartsift.errors import UserError
from chartsift.jobs.worker import drain
from chartsift.parsers.record import Record
from chartsift.parsers.report_versions import ReportVersion
from testing.factories import add_document, add_question, add_suggestion, answer, facts_of, set_labelling, subject_of
from tests.mailroom.fax_factories import COVER, SECOND_PAGE, add_fax, file, part, report

API = "/api/v1/projects/study/"


def marked(document, page, words):
    reading = document.pages.get(number=page).reading
    start = reading.text.index(words)
    return InputValue(words, spans=(ReadingSpan(reading.pk, start, start + len(words)),))


def words_behind(document, key):
    [span] = Fact.objects.get(document=document, question__key=key).spans
    return Reading.objects.get(pk=span["reading"], page__document=document).text[span["start"] : span["end"]]


def test_a_split_keeps_page_answers_and_asks_the_documents_questions_again(project, manager, people, api_as):
    urgency = add_question(project, "urgency", "calm", "urgent")
    add_question(project, "any_urgency", level="patient", rollup_of=urgency, rollup="any", takes_many=True)
    add_question(project, "organ", kind="text", level="page")
    whole = add_fax(project, report("ada"), report("bo", "xray"), is_mail=False, patient=people["ada"])
    answer(manager, whole, type="lab", urgency="urgent")
    answer(manager, whole, page=2, organ=marked(whole, 2, "lungs"))
    dataset = create_dataset(
        manager, name="Before", definition=DatasetDefinition(questions=["urgency"], is_identified=True)
    )
    drain()

    fax = intake.open_as_fax(manager, [whole.pk])
    first, second = file(manager, fax, part([1], people["ada"]), part([2], people["bo"]))
    assert words_behind(second, "organ") == "lungs"
    assert [subject_of(second, page).state for page in (None, 1)] == ["waiting", "complete"]
    assert not Fact.objects.filter(question__key__in=["urgency", "any_urgency"]).exists()
    assert Answer.objects.filter(subject=subject_of(whole), standing="current").count() == 2
    assert queue.take(manager, document_id=second.pk, page=1).state == "done"
    drain()
    found = api_as(manager).get(f"{API}documents/", {"q": "effusion"}).json()["results"]
    assert [one["id"] for one in found] == [second.pk]
    [frozen] = rows_after(dataset, -(2**62), with_text=True)
    assert (frozen.document_id, len(frozen.joined.pages)) == (whole.pk, 2)

    [joined] = file(manager, fax, part([1, 2], people["ada"], keeps_strangers=True))
    assert words_behind(joined, "organ") == "lungs"
    assert set(joined.supersedes.all()) == {first, second}
    assert daily_count(manager) == []


def test_a_page_of_the_evaluation_sample_stays_in_it_and_nobody_is_asked_for_a_second_opinion_on_themselves(
    project, manager, join, people
):
    set_labelling(project, overlap_share=1)
    add_question(project, "organ", kind="text", level="page")
    whole = add_fax(project, "Clear lungs.", "A normal heart.", is_mail=False, is_audit=True)
    answer(manager, whole, page=2, organ="heart")
    _, second = file(manager, intake.open_as_fax(manager, [whole.pk]), part([1], None), part([2], None))
    page = subject_of(second, 1)
    assert (second.is_audit, page.is_audit, page.open_slots) == (False, True, 1)
    assert page.answers.get().is_independent
    assert queue.take(manager, document_id=second.pk, page=1).state == "done"
    answer(join("second", "manager"), second, page=1, organ="heart")
    assert facts_of(second) == {"organ": ("agreed", ["heart"])}


def test_rotating_moves_no_span_and_the_boxes_follow_the_ink(project, manager, people):
    add_question(project, "organ", kind="text")
    whole = add_fax(project, "Clear lungs.", is_mail=False, patient=people["ada"])
    page, ink, saved = whole.pages.get(), Image.new("1", (850, 1100), 1), io.BytesIO()
    ink.paste(0, (255, 110, 400, 143))  # the second word's box
    ink.save(saved, "PNG")
    page.image.save("page.png", ContentFile(saved.getvalue()))
    answer(manager, whole, type="xray", organ=marked(whole, 1, "lungs"))

    [turned] = file(manager, intake.open_as_fax(manager, [whole.pk]), part([1], people["ada"]), turns={1: 1})
    assert words_behind(turned, "organ") == "lungs"
    assert facts_of(turned)["type"] == ("one_person", ["xray"])
    page = turned.pages.get()
    image = Image.open(page.image).convert("L")
    assert image.size == (page.width, page.height) == (1100, 850)
    box = [share * side for share, side in zip(page.reading.words[1][2:6], image.size * 2, strict=True)]
    assert image.point(lambda grey: 255 - grey).getbbox() == pytest.approx(box, abs=1)


@pytest.mark.parametrize(("turns", "box"), [({}, [0.1, 0.2, 0.3, 0.4]), ({1: 1}, [0.6, 0.1, 0.8, 0.3])])
def test_doubts_and_unread_ink_go_with_a_filed_page(project, clerk, people, turns, box):
    fax = add_fax(project, "Potassium 5.7")
    page = fax.document.pages.get()
    marks = {"doubtful": [[10, 13]], "unread_ink": [[0.1, 0.2, 0.3, 0.4]]}
    page.reading, page.has_unread_ink = page.readings.create(text="Potassium 5.7", **marks), True
    Image.new("1", (850, 1100), 1).save(saved := io.BytesIO(), "PNG")
    page.image.save("page.png", ContentFile(saved.getvalue()))
    copy = file(clerk, fax, part([1], people["ada"]), turns=turns)[0].pages.get()
    assert (copy.reading.doubtful, copy.reading.unread_ink, copy.has_unread_ink) == ([[10, 13]], [box], True)


def test_one_patients_document_opens_no_other_page_of_the_fax(project, clerk, clinician, annotator, people, api_as):
    fax = add_fax(project, COVER, report("ada"), report("bo"))
    hers, his = file(clerk, fax, part([2], people["ada"]), part([3], people["bo"], type="lab"), aside={1: "cover"})
    assert queue.next_assignment(annotator).subject.document == hers
    opened = [api_as(annotator).get(f"{API}documents/{one.pk}/pages/1/image/") for one in (hers, his, fax.document)]
    assert [response.status_code for response in opened] == [200, 404, 404]
    other = fax.document.pages.get(number=3).reading_id
    assert api_as(annotator).get(f"{API}documents/{hers.pk}/readings/{other}/").status_code == 404
    [sheet] = pypdfium2.PdfDocument(api_as(clinician).get(f"{API}documents/{hers.pk}/pdf/").getvalue())
    assert "Avocet" in sheet.get_textpage().get_text_bounded()
    assert (hers.file.name, hers.title, hers.received_at) == ("", f"Fax {fax.pk}, page 2", fax.received_at)


def test_a_page_that_was_set_aside_can_be_filed_after_all(project, clerk, people):
    fax = add_fax(project, report("ada", of=2), SECOND_PAGE)
    assert file(clerk, fax, aside={1: "repeat", 2: "repeat"}) == []
    assert (Document.objects.current().count(), daily_count(clerk)[0].set_aside) == (0, 2)
    assert file(clerk, fax, part([1, 2], people["ada"], date="2025-03-04"))[0].clinical_date == date(2025, 3, 4)
    assert (daily_count(clerk)[0].filed, daily_count(clerk)[0].set_aside) == (2, 0)


def test_a_transmission_that_was_cut_short_is_joined_to_the_rest_of_it(project, clerk, people):
    begun, rest = add_fax(project, report("ada", of=2), report("bo")), add_fax(project, SECOND_PAGE)
    half, other = file(clerk, begun, part([1], people["ada"]), part([2], people["bo"]))
    fax = intake.open_as_fax(clerk, [half.pk, rest.document_id])
    assert [sheet.page.document for sheet in plans.sheets_of(fax)] == [half, rest.document, other]
    joined, kept = file(clerk, fax, part([1, 2], people["ada"]), part([3], people["bo"]))
    assert [page.reading.text for page in joined.pages.order_by("number")] == [report("ada", of=2), SECOND_PAGE]
    assert kept == other
    [day] = daily_count(clerk)
    assert (day.faxes, day.received, day.filed) == (2, 3, 3)
    assert not Subject.objects.filter(level="page").exclude(state="superseded").exists()


def test_a_clerk_takes_in_only_scans_that_they_may_open(project, clerk, manager, people):
    with pytest.raises(Http404):
        intake.open_as_fax(clerk, [add_fax(project, "A scan.", is_mail=False).pk])
    with pytest.raises(UserError, match="Only a scan"):
        intake.open_as_fax(manager, [add_document(project).pk])


def test_a_copied_answer_counts_once(project, manager, people):
    question = add_question(project, "urgency", "calm", "urgent")
    whole = add_fax(project, "Clear lungs.", is_mail=False)
    add_suggestion(whole, question, "calm")
    answer(manager, whole, type="xray", urgency="calm")
    file(manager, intake.open_as_fax(manager, [whole.pk]), part([1], None), turns={1: 2})
    assert Answer.objects.filter(question=question).count() == 2
    assert [(row.shown, row.accepted) for row in reliance_by_person(manager, question)] == [(1, 1)]


def test_its_sender_can_still_correct_a_report_that_was_split(project, manager, people):
    ada = people["ada"]
    whole = add_fax(project, "Benign.", "Signed.", is_mail=False, patient=ada, source_id="S1")
    file(manager, intake.open_as_fax(manager, [whole.pk]), part([1], ada), part([2], ada))
    upload = Upload.objects.create(project=project, size=0, patient=ada)
    file_documents(upload, [from_record(Record(1, "S1", "Malignant.", version=ReportVersion("corrected", "1")))])
    assert Document.objects.current().get().pages.get().reading.text == "Malignant."
