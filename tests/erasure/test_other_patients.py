"""Other patients in the same table or fax lose nothing."""

from unittest.mock import Mock

from django.db import connection

from chartsift.apps.documents.importing import uploads
from chartsift.apps.documents.models import Page, Patient, Upload
from chartsift.apps.erasure import actions, deletion
from chartsift.apps.erasure.models import Erasure
from chartsift.apps.mailroom import daily_counts, intake, plans
from chartsift.apps.mailroom.models import Fax
from chartsift.errors import UserError
from chartsift.jobs.worker import drain
from tests.documents.sample_files import current_texts, table
from tests.erasure.test_erasure import now, slice_of
from tests.erasure.traces import traces_of
from tests.mailroom import fax_factories

HEADER = ("mrn", "name", "date", "kin", "text")
ADA, BO = ("17", "Ada Quill", "2025-01-01", "xyzqkin", "xyzq"), ("18", "Bo Birch", "2025-01-02", "Aunt", "Two\nlines")
CY = ("19", "Cy Cedar", "someday", "Uncle", "Never imported")


def order(manager, number):
    return actions.erase(manager, Patient.objects.get(record_number=number).pk, record_number=number)


def test_a_table_keeps_the_rows_that_failed_and_the_columns_that_were_ignored(manager, send):
    unnumbered = [(number, "", "someday", "", "xyzq") for number in ("", "NULL", "1.7E+1")]
    cut_off = ("and the xyzq", "", "someday", "", "goes on")
    nobodys = ("NULL", "", "someday", "", "Follows another's")
    rows = unnumbered[0], unnumbered[1], CY, nobodys, BO, unnumbered[2]
    upload = send("all.csv", table(HEADER, ADA, cut_off, *rows), mapping={"ignored": ["kin"]})
    assert upload.failed == 6
    order(manager, "17")
    drain()
    upload.refresh_from_db()
    assert traces_of("xyzq|quill") == set()
    assert upload.file.read().decode().splitlines() == table(HEADER, CY, nobodys, BO).splitlines()
    assert Erasure.objects.get().counts["doubtful_parts"] == 1

    uploads.map_columns(manager, upload, {"ignored": ["kin"], "metadata": ["date"]})
    drain()
    assert "Never imported" in current_texts()


def test_two_erasures_of_one_table_bring_neither_back(manager, send, monkeypatch):
    send("all.csv", table(HEADER, ADA, BO, CY))
    with monkeypatch.context() as patch:
        patch.setattr(deletion, "_delete_jobs", Mock(side_effect=UserError("Not yet.")))
        stopped = slice_of(order(manager, "18"))
    order(manager, "17")
    drain()
    assert (now(stopped).state, traces_of("xyzq")) == ("stopped", set())
    actions.retry(manager, stopped.pk)
    drain()
    assert Upload.objects.get(name="all (rest).csv").file.read().decode().splitlines() == table(HEADER, CY).splitlines()


def test_a_fax_keeps_the_pages_set_aside_that_are_not_theirs(manager, project, pages_as):
    people = fax_factories.add_patients(project)
    ada, bo = people["ada"], people["bo"]
    theirs = fax_factories.report("ada"), "xyzq, with no name on it"
    fax = fax_factories.add_fax(
        project,
        fax_factories.COVER,
        *theirs,
        fax_factories.report("bo"),
        fax_factories.SECOND_PAGE,
        fax_factories.report("cy"),
        "xyzq",
    )
    aside = {1: "cover", 3: "other", 5: "other", 6: "other", 7: "repeat"}
    fax_factories.file(manager, fax, fax_factories.part([2], ada), fax_factories.part([4], bo), aside=aside)
    assert "pages 3, 7" in pages_as(manager).get(f"/p/study/patients/{ada.pk}/erase/").text
    order(manager, ada.record_number)
    drain()
    connection.check_constraints()
    assert traces_of(f"xyzq|avocet|{ada.record_number}") == set()
    (day,) = daily_counts.daily_count(manager)
    assert (day.received, day.filed, day.set_aside) == (4, 1, 3)

    fax.refresh_from_db()
    assert pages_as(manager).get(f"/p/study/documents/{fax.document_id}/").status_code == 200
    refiled = fax_factories.file(
        manager, fax, fax_factories.part([4, 5], bo), fax_factories.part([6], people["cy"]), aside={1: "cover"}
    )
    assert [document.page_count for document in refiled] == [2, 1]
    assert all(page.image.read() for page in Page.objects.all())
    order(manager, bo.record_number)
    drain()
    assert (traces_of("dunlin|remaining values"), current_texts()) == (set(), [fax_factories.report("cy")])


def test_a_waiting_fax_that_was_joined_to_theirs_still_waits(manager, project):
    people = fax_factories.add_patients(project)
    first = fax_factories.add_fax(project, fax_factories.report("ada"))
    (document,) = fax_factories.file(manager, first, fax_factories.part([1], people["ada"]))
    intake.open_as_fax(
        manager, [document.pk, fax_factories.add_fax(project, fax_factories.report("bo", "xray")).document_id]
    )
    order(manager, people["ada"].record_number)
    drain()
    assert (Fax.objects.get().state, Fax.objects.get().sheets.count(), traces_of("avocet")) == ("waiting", 1, set())


def test_a_page_that_names_them_stays_in_anothers_document(manager, project):
    people = fax_factories.add_patients(project)
    fax = fax_factories.add_fax(project, fax_factories.report("bo"), fax_factories.report("ada"))
    fax_factories.file(manager, fax, fax_factories.part([1, 2], people["bo"], keeps_strangers=True))
    order(manager, people["ada"].record_number)
    drain()
    assert [part["pages"] for part in plans.plan_of(fax, plans.sheets_of(fax))["parts"]] == [[1, 2]]
