"""Labels that come in a table."""

import pytest

from chartsift.apps.annotation.models import Answer
from chartsift.apps.annotation.questions.consistency import FINDING_KEYS
from chartsift.apps.documents.importing import uploads
from chartsift.apps.documents.models import Document, LabelledRow
from chartsift.apps.documents.signals import documents_ready
from chartsift.errors import UserError
from chartsift.jobs.worker import drain
from testing.factories import add_question, facts_of
from tests.documents.sample_files import outcome, pdf, table, zipped

LABELS = {"labels": {"kind": "type"}}


@pytest.fixture(autouse=True)
def question(project):
    return add_question(project, "type", "echo", "letter")


def values():
    """What people have said. A model may suggest the rest."""
    facts = [
        facts_of(document).get("type", ("suggested", [])) for document in Document.objects.current().order_by("pk")
    ]
    return [[] if state == "suggested" else said for state, said in facts]


def test_labels_become_facts_once_and_an_unknown_one_is_reported_by_row(send):
    content = table(("text", "kind"), ("One.", "ECHO "), ("Two.", "Bill"), ("Three.", ""))
    upload = send("a.csv", content, mapping=LABELS)
    assert outcome(upload) == {"added": 3, "labels": 1, "warnings": 1}
    assert str(upload.problems.get()) == "Line 3: The label for “type” was left out: “Bill” is not one of its options."
    assert values() == [["echo"], [], []]
    assert not Document.objects.exclude(metadata={}).exists()
    assert "labels" not in outcome(send("again.csv", content, mapping=LABELS))


def test_unknown_labels_become_options_when_asked(send, manager, question):
    upload = send(
        "a.csv", table(("text", "kind"), ("One.", "Bill"), ("Two.", "bill"), ("Three.", "HER2+")), mapping=LABELS
    )
    uploads.map_columns(manager, upload, LABELS | {"add_options": True})
    drain()
    assert outcome(upload) == {"skipped": 3, "labels": 3}
    assert values() == [["bill"], ["bill"], ["her2_plus"]]
    assert question.options.count() == 4


def test_each_rater_is_a_source(send):
    rows = [("R1", "One.", "ann", "echo"), ("R1", "One.", "bo", "letter")]
    send("a.csv", table(("report_id", "text", "who", "kind"), *rows), mapping=LABELS | {"rater": "who"})
    assert sorted(Answer.objects.values_list("source__name", "source__type")) == [("ann", "rater"), ("bo", "rater")]
    assert Document.objects.count() == 1


def test_many_values_and_fields_are_read_as_a_person_would_type_them(send, project):
    add_question(project, "organs", "lung", "liver", takes_many=True)
    add_question(project, "size", kind="number", unit="mm")
    mapping = {"labels": {"organs": "organs", "size": "size"}}
    send("a.csv", table(("text", "organs", "size"), ("One.", "lung; Liver", "1.5 cm")), mapping=mapping)
    found = facts_of(Document.objects.get())
    assert (found["organs"][1], found["size"][1]) == (["lung", "liver"], ["15"])


def test_the_labels_of_a_scan_wait_until_it_is_read_whatever_the_order_of_the_apps(send, monkeypatch):
    monkeypatch.setattr(documents_ready, "receivers", documents_ready.receivers[::-1])
    files = {"labels.csv": table(("file", "kind"), ("a.pdf", "letter")), "a.pdf": pdf("Synthetic referral letter.")}
    assert send("day.zip", zipped(files), mapping=LABELS).labels == 1
    assert values() == [["letter"]]
    assert not LabelledRow.objects.exists()


def test_an_old_file_does_not_label_the_correction(send):
    old = table(("report_id", "text", "kind"), ("R1", "Old.", "echo"))
    send("old.csv", old, mapping=LABELS)
    send("new.csv", table(("report_id", "text"), ("R1", "New.")))
    send("old.csv", old, mapping=LABELS)
    assert values() == [[]]


def test_only_a_manager_imports_labels(send, clerk, clinician, manager):
    content = table(("text", "kind"), ("One.", "echo"))
    for member in (clerk, clinician):
        with pytest.raises(UserError, match="Only a manager"):
            send("a.csv", content, member=member, mapping=LABELS)
        upload = send("a.csv", content, member=member, mapping=None)
        with pytest.raises(UserError, match="Only a manager"):
            uploads.map_columns(member, upload, LABELS)
    uploads.map_columns(manager, upload, LABELS)
    drain()
    assert values() == [["echo"]]


def test_an_unknown_question_stops_the_table_before_any_row(send):
    upload = send("a.csv", table(("text", "kind"), ("One.", "echo")), mapping={"labels": {"kind": "tpye"}})
    assert (upload.state, Document.objects.count()) == ("mapping", 0)
    assert "“tpye”" in upload.error


@pytest.mark.parametrize(
    "cells",
    [("Yes", "NO"), ("1.0", "0"), ("TRUE", "false"), ("Y", "n"), ("Checked", "Unchecked"), ("pos", "Neg"), ("+", "-")],
)
def test_yes_and_no_in_any_spelling_are_a_findings_values(send, project, cells):
    add_question(project, "cough", *FINDING_KEYS, kind="finding")
    add_question(project, "smoker", "yes", "no")
    rows = [(f"Report {n}.", cell, cell) for n, cell in enumerate(cells)]
    mapping = {"labels": {"a": "cough", "b": "smoker"}, "add_options": True}
    assert outcome(send("a.csv", table(("text", "a", "b"), *rows), mapping=mapping)) == {"added": 2, "labels": 4}
    found = [facts_of(document) for document in Document.objects.order_by("pk")]
    assert [(one["cough"][1], one["smoker"][1]) for one in found] == [(["positive"], ["yes"]), (["negative"], ["no"])]


def test_a_code_whose_meaning_is_unknown_is_not_taken_for_yes(send, project):
    add_question(project, "cough", *FINDING_KEYS, kind="finding")
    add_question(project, "grade", "0", "1", "2")
    rows = [("One.", "1", "1.0"), ("Two.", "2", "yes"), ("Three.", "-", "")]
    upload = send("a.csv", table(("text", "a", "b"), *rows), mapping={"labels": {"a": "cough", "b": "grade"}})
    assert outcome(upload) == {"added": 3, "labels": 1, "warnings": 4}
    assert facts_of(Document.objects.earliest("pk"))["grade"][1] == ["1"]
