"""A sign-off does not outlive what was signed, even where an import keeps the document."""

import io

import pytest

from chartsift.apps.charts.triage import sign_offs
from chartsift.apps.charts.triage.inbox import open_inbox
from chartsift.apps.charts.triage.rows import load_tray_pages
from chartsift.apps.documents.importing.uploads import map_columns, receive
from chartsift.apps.documents.models import Document
from chartsift.errors import ConflictError
from chartsift.jobs.worker import drain
from tests.documents.test_report_versions import prose

TABLE = "report_id,mrn,other_mrn,title,other_title,text,other_text\nA1,1,2,Chest,Thorax,Clear.,Pneumonia.\n"


def imported(manager, name, content):
    upload = receive(manager, io.BytesIO(content.encode()), name=name, mapping={})
    drain()
    upload.refresh_from_db()
    return upload


def warnings_in_inbox(member):
    return [row.doubts for tray in load_tray_pages(member, open_inbox(member)) for row in tray.rows]


@pytest.mark.parametrize(
    ("column", "expected"),
    [("text", ["Corrected"]), ("mrn", ["Moved to another patient"]), ("title", [])],
)
def test_mapping_a_table_again_reopens_what_it_changes(manager, clinician, column, expected):
    roles = {"source_id": "report_id", "record_number": "mrn", "title": "title", "text": ["text"]}
    upload = receive(manager, io.BytesIO(TABLE.encode()), name="reports.csv", mapping=roles)
    drain()
    document = Document.objects.get()
    shown = sign_offs.state_shown(document, False)
    sign_offs.sign_off(clinician, document.pk, shown=shown)
    upload.refresh_from_db()
    other = {"text": {"text": ["other_text"]}, "mrn": {"record_number": "other_mrn"}, "title": {"title": "other_title"}}
    map_columns(manager, upload, roles | other[column])
    drain()
    assert Document.objects.get() == document
    assert warnings_in_inbox(clinician) == [[f"{change} after it was signed off"] for change in expected]
    if expected:
        with pytest.raises(ConflictError):
            sign_offs.sign_off(clinician, document.pk, shown=shown)
    sign_offs.sign_off(clinician, document.pk)
    assert warnings_in_inbox(clinician) == []


@pytest.mark.parametrize(("status", "expected"), [("C", [["Corrected after it was signed off"]]), ("F", [])])
def test_the_same_text_returns_if_its_sender_marks_it_corrected(manager, clinician, status, expected):
    imported(manager, "first.hl7", prose("Clear.", "P"))
    sign_offs.sign_off(clinician, Document.objects.get().pk)
    imported(manager, "second.hl7", prose("Clear.", status))
    assert Document.objects.get().status != Document.Status.PRELIMINARY
    assert warnings_in_inbox(clinician) == expected
