"""What a table's preview asks and warns of, before anything is imported."""

import datetime as dt
import io
from html.parser import HTMLParser

import openpyxl
import pytest

from chartsift.apps.annotation.models import Answer
from chartsift.apps.documents.importing import uploads
from chartsift.apps.documents.models import Document, Patient
from chartsift.jobs.worker import drain
from chartsift.parsers.tables import profile
from testing.factories import add_question
from tests.documents.sample_files import current_texts, outcome, table

HEADER = ("report_id", "mrn", "text")
REPEATED = table(
    HEADER, ("R1", "1", "First."), *((f"S{n}", "2", f"Other {n}.") for n in range(250)), ("R1", "1", "Last.")
)


def texts_of_first_patient():
    return [text for text in current_texts() if not text.startswith("Other")]


@pytest.mark.parametrize(
    ("answer", "texts"), [("join", ["First.\nLast."]), ("separate", ["First.", "Last."]), ("replace", ["Last."])]
)
def test_rows_that_share_an_id_wait_for_an_answer(send, manager, answer, texts):
    upload = send("a.csv", REPEATED)
    assert (upload.state, Document.objects.count()) == ("mapping", 0)
    assert "Line 253 repeats the report id “R1”" in upload.error
    uploads.map_columns(manager, upload, {"repeated_ids": answer})
    drain()
    assert texts_of_first_patient() == texts
    assert send("again.csv", REPEATED, mapping={"repeated_ids": answer}).added == 0
    assert texts_of_first_patient() == texts


def test_duplicates_other_patients_and_missing_ids_raise_no_question(send):
    rows = [("R1", "1", "One."), ("R1", "1", "One. "), ("R1", "2", "Two."), ("NULL", "1", "A."), ("NULL", "1", "B.")]
    assert outcome(send("a.csv", table(HEADER, *rows))) == {"added": 4, "skipped": 1}


def test_a_last_row_that_restores_the_first_text_is_current(send):
    send("a.csv", table(HEADER, *(("R1", "1", text) for text in "ABA")), mapping={"repeated_ids": "replace"})
    assert current_texts() == ["A"]


def test_a_joined_report_has_each_line_once_and_in_order_with_every_raters_label(send, project):
    add_question(project, "type", "echo", "letter")
    lines = [(10, "Right:"), (1, "Left:"), (2, "Clear."), (3, ""), (11, "Clear.")]
    rows = [("R1", "1", text, n, f"2025-03-{n:02}", who, "echo") for who in ("ann", "bo") for n, text in lines]
    mapping = {"repeated_ids": "join", "labels": {"kind": "type"}, "rater": "who"}
    upload = send("a.csv", table((*HEADER, "LINE", "date", "who", "kind"), *rows), mapping=mapping)
    assert (outcome(upload), current_texts()) == ({"added": 1, "labels": 2}, ["Left:\nClear.\n\nRight:\nClear."])
    assert Document.objects.get().clinical_date == dt.date(2025, 3, 1)
    assert Answer.objects.count() == 2


def test_two_peoples_rows_are_never_joined(send):
    rows = [("R1", "1", "One.", "1970-01-02"), ("R1", "1", "Two.", "1980-01-02")]
    assert outcome(send("a.csv", table((*HEADER, "dob"), *rows), mapping={"repeated_ids": "join"})) == {"failed": 2}


@pytest.mark.parametrize(("on_file", "sent"), [("{:06}", "{}"), ("{}", "{:06}")])
def test_the_preview_warns_of_numbers_that_differ_by_leading_zeros(send, manager, clerk, on_file, sent):
    send("people.csv", table(("mrn", "name"), *((on_file.format(n), "Al Test") for n in (41, 42, 123456))))
    rows = [(sent.format(n), "A report.") for n in (*range(100, 400), 41, 42, 123456, 410)]
    upload = send("a.csv", table(("mrn", "text"), *rows), member=clerk, mapping=None)
    [warning] = uploads.try_mapping(manager, upload).warnings
    assert warning.startswith("2 record numbers differ only by leading zeros")
    assert f"has {sent.format(41)} where {on_file.format(41)} is" in warning
    assert uploads.try_mapping(clerk, upload).warnings == []


def test_a_number_that_its_format_gave_a_prefix_adds_no_patient_unnoticed(send, manager):
    header, rows = ("mrn", "name", "report_id", "text"), [(41, "Al Test", 7, "One."), (42, "", 8, "Two.")]
    send("bare.csv", table(header, *rows))
    book = openpyxl.Workbook()
    for row in (header, *rows):
        book.active.append(row)
        book.active.cell(book.active.max_row, 1).number_format = '"MRN-"000000'
    book.save(saved := io.BytesIO())
    upload = send("formatted.xlsx", saved.getvalue(), mapping=None)
    assert "has MRN-000041 where 41 is on file" in uploads.try_mapping(manager, upload).warnings[0]
    uploads.map_columns(manager, upload, {})
    drain()
    assert sorted(Patient.objects.values_list("record_number", flat=True)) == ["41", "42", "MRN-000042"]
    assert current_texts().count("One.") == 1
    taken, added = upload.problems.order_by("line")
    assert ("was taken for" in taken.cause, "was added" in added.cause) == (True, True)


@pytest.mark.parametrize("mapping", [None, {}, {"text": "text"}])
def test_a_table_with_only_a_header_fails(send, mapping):
    upload = send("a.csv", "mrn,text\n,\n", mapping=mapping)
    assert (upload.state, upload.error) == ("failed", "The table has a header, but no rows under it.")


class Fields(HTMLParser):
    """What a browser would post."""

    def __init__(self, page):
        super().__init__()
        self.values = {}
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "select":
            self.select = attrs["name"]
        elif tag == "option" and ("selected" in attrs or self.select not in self.values):
            self.values[self.select] = attrs["value"]
        elif tag == "input" and (attrs.get("type") == "hidden" or "checked" in attrs):
            self.values.setdefault(attrs["name"], []).append(attrs.get("value", "on"))


@pytest.mark.parametrize("mapping", [{}, {"patient_name": ["First", "Last"]}])
def test_the_page_stores_what_it_previews(send, manager, pages_as, mapping):
    content = table(
        ("Chart #", "Last", "First", "Note"), ("0042", "Okafor", "Margaret", "Prefers a call, not a letter")
    )
    upload = send("people.csv", content.encode("utf-16"), mapping=None)
    upload.mapping = mapping
    upload.save()
    url = f"/p/study/uploads/{upload.pk}/columns/"
    page = pages_as(manager).get(url).text
    assert "0042 Margaret Okafor" in page
    assert "UTF-16" in page.partition(", as found")[0].rpartition(">")[2]
    pages_as(manager).post(url, Fields(page).values | {"import": ""})
    drain()
    assert list(Patient.objects.values_list("record_number", "name")) == [("0042", "Margaret Okafor")]
    assert not Document.objects.exists()


@pytest.mark.parametrize("most_cells", [6, 1000])
def test_a_workbook_gives_the_same_whether_or_not_its_rows_are_cached(send, monkeypatch, most_cells):
    monkeypatch.setattr(profile, "MOST_CACHED_CELLS", most_cells)
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in (HEADER, *((f"R{n % 4}", "1", text) for n, text in enumerate("ABCDE"))):
        book.active.append(row)
    book.save(content)
    send("a.xlsx", content.getvalue(), mapping={"repeated_ids": "join"})
    assert current_texts() == ["B", "C", "D", "A\nE"]
