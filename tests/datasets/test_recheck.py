"""Frozen datasets never change, but their managers learn what a new version would remove."""

from importlib import import_module

import pytest
from django.apps import apps

from chartsift.apps.datasets import table
from chartsift.apps.datasets.deidentification import number_fields
from chartsift.apps.datasets.models import Dataset, RedactedRow
from chartsift.jobs.models import Job
from testing.factories import add_document, add_question, answer, set_labelling
from tests.datasets import helpers
from tests.datasets.helpers import add_patient


def suspects(found):
    return [mark["words"] for row in found["examples"] for mark in row["_marks"] if mark["kind"] == "suspect"]


@pytest.mark.parametrize("replacement", ["labels", "surrogates"])
@pytest.mark.usefixtures("without_tagger")
def test_a_recheck_finds_only_what_the_project_has_since_learned(freeze, project, monkeypatch, replacement):
    patient = add_patient(project)
    add_document(project, "Marisol Quintero came on 2024-03-25 with Ivo Brandt. Name: none.", patient=patient)
    add_document(project, "Marisol Quintero is well.", patient=patient)
    api, url = freeze.api, freeze(columns=["text"], replacement=replacement)
    released = freeze.file(url)
    monkeypatch.setattr(table, "REDACTION_BATCH_ROWS", 1)
    monkeypatch.setattr(table, "SLICE_SECONDS", 0)

    def recheck():
        assert api.post(f"{url}recheck/").data["state"] == "waiting"
        helpers.drain()
        return api.get(f"{url}recheck/").data

    assert recheck()["summary"]["rows"] == 0
    add_patient(project, "2", "Ivo Brandt")
    found = recheck()
    assert (found["summary"]["rows"], found["summary"]["columns"], suspects(found)) == (
        1,
        {"text": 1},
        ["Ivo", "Brandt"],
    )
    assert freeze.file(url) == released
    api.post(f"{url}withdraw/")
    assert (Dataset.objects.get().recheck, RedactedRow.objects.count()) == (None, 0)


def test_an_upgrade_rechecks_earlier_datasets_for_managers_alone(
    freeze, project, manager, researcher, pages_as, api_as
):
    set_labelling(project, overlap_share=0)
    add_question(project, "dxage", kind="number")
    for age in ("94", "50"):
        answer(manager, add_document(project), dxage=age)
    with pytest.MonkeyPatch.context() as earlier_release:
        earlier_release.setattr(number_fields, "_role", lambda form, question: "")
        url, draft = freeze(), freeze.start("Draft", columns=["text"])
        freeze("Identified", is_identified=True)
    freeze.api.put(f"{url}release/", {"researchers": ["researcher"]})

    import_module("chartsift.apps.datasets.migrations.0002_redaction_review").recheck_earlier_datasets(apps, None)
    assert Job.objects.filter(kind="dataset.recheck").count() == 1
    helpers.drain()
    assert freeze.api.get(url).data["recheck"]["columns"] == {"dxage": 1}
    warning = "1 row would now be redacted further"
    assert [warning in pages_as(one).get("/p/study/datasets/").text for one in (manager, researcher)] == [True, False]
    assert api_as(researcher).get(url).data["recheck"] is None

    assert freeze.api.get(draft).data["needs_redaction"]
    freeze.redact_again(draft)
    freeze.approve(draft)
    assert {row["dxage"] for row in freeze.rows(draft)} == {50, 90}


@pytest.mark.usefixtures("without_tagger")
def test_a_phrase_marked_in_one_dataset_is_looked_for_in_those_already_released(freeze, project, researcher):
    add_document(project, "The zither maker.")
    released = freeze(columns=["text"])
    freeze.api.put(f"{released}release/", {"researchers": ["researcher"]})
    draft = freeze.start("Another", columns=["text"])
    helpers.drain()
    freeze.redact_again(draft, ["zither"])
    freeze.approve(draft)
    helpers.drain()
    assert suspects(freeze.api.get(f"{released}recheck/").data) == ["zither"]
