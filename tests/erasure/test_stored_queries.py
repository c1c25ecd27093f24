"""An erasure takes its patient out of searches and added redactions, and changes nothing else in silence."""

from importlib import import_module

import pytest
from django.db import connection

from chartsift.apps.charts.models import TriageRule
from chartsift.apps.datasets import versions
from chartsift.apps.datasets.definitions import DatasetDefinition
from chartsift.apps.datasets.models import Dataset
from chartsift.apps.erasure import actions
from chartsift.apps.search.models import SavedSearch
from chartsift.jobs.worker import drain
from testing.factories import add_document
from tests.datasets.conftest import freeze as freeze
from tests.datasets.helpers import API, add_patient
from tests.erasure.traces import traces_of

NAME, NUMBER = "Zoë Quillfeather", "770319"
CLEANED = {
    "knee  AND age>60": "knee  AND age>60",
    f"knee mrn:{NUMBER},2": "knee mrn:erased,2",
    f"knee -patient:{NUMBER}": "knee -patient:erased",
    f'"{NAME}" OR hip': "patient:erased OR hip",
    "(hip OR Zoe) Quillfeather": "(hip OR patient:erased) patient:erased",
    "name:zoe name:quillfeather": "patient:erased patient:erased",
    'name:"Quillfeather, Zoe",Brandt': "name:Brandt OR patient:erased",
    f"pages<{NUMBER} -id:{NUMBER}": f"pages<{NUMBER} -id:{NUMBER}",
}


@pytest.fixture
def erase(project, manager):
    patient = add_patient(project, NUMBER, NAME)
    add_document(project, "The knee is sore.", patient=patient)

    def erase():
        drain()
        actions.erase(manager, patient.pk, record_number=NUMBER)
        drain()

    return erase


@pytest.fixture
def other(project):
    return add_patient(project, "2", "Ivo Brandt")


def test_a_search_loses_only_the_terms_that_name_the_patient(project, manager, other, erase):
    for number, query in enumerate(CLEANED):
        SavedSearch.objects.create(project=project, owner=manager.user, name=f"s{number}", query=query)
    erase()
    expected = [(f"s{number}", query) for number, query in enumerate(CLEANED.values())]
    assert list(SavedSearch.objects.order_by("pk").values_list("name", "query")) == expected


def test_a_rule_that_now_finds_more_says_so(project, other, erase):
    add_document(project, f"Sister of {NAME}.", patient=other)
    TriageRule.objects.create(project=project, name="Routine", query=f'-"{NAME}"', action="fold")
    erase()
    assert TriageRule.objects.values_list("name", "query").get() == (
        "Routine (widened by an erasure)",
        "-patient:erased",
    )


def test_the_next_version_is_the_same_cohort_with_the_same_redactions(project, manager, other, erase, freeze, pages_as):
    add_document(project, "The knee was seen with zoe quill feather, a zither maker.", patient=other)
    add_document(project, "The hip is well.", patient=other)
    first = freeze.start(query=f"knee OR patient:{NUMBER}", columns=["text"])
    drain()
    freeze.api.put(f"{first}phrases/", {"phrases": [NAME, "zither maker"]})
    erase()

    found = freeze.api.get(first).data
    assert (found["state"], found["query"], found["phrases"]) == (
        "withdrawn",
        "knee OR patient:erased",
        ["zither maker"],
    )
    assert traces_of(f"quillfeather|{NUMBER}") == set()
    page = pages_as(manager).get(f"/p/study/datasets/{found['id']}/").text
    assert all(words in page for words in ("a patient in it was erased", "Only that part changed", "still apply"))
    [row] = freeze.rows(freeze(query=found["query"], columns=["text"]))
    assert row["text"] == "The knee was seen with [REDACTED], a [REDACTED]."
    copy = versions.create_dataset(
        manager, name="Renamed", definition=DatasetDefinition(), copy_of=Dataset.objects.get(pk=found["id"])
    )
    assert (copy.phrases, len(copy.erased_phrases)) == (["zither maker"], 1)


def test_a_cohort_that_left_out_mentions_is_widened_only_on_purpose(project, other, erase, freeze):
    add_document(project, f"The knee of the sister of {NAME}.", patient=other)
    add_document(project, "The knee is well.", patient=other)
    first = freeze(query=f'knee -"{NAME}"')
    erase()
    query = freeze.api.get(first).data["query"]
    refused = freeze.api.post(f"{API}datasets/", {"name": "Cohort", "query": query})
    assert "finds more than it did for Cohort, version 1" in refused.data["error"]["message"]
    assert len(freeze.rows(freeze(query=query, accepts_wider_search=True))) == 2


def test_a_search_that_an_earlier_release_cleared_is_not_taken_for_everything(other, erase, freeze):
    freeze("Cleared", query="knee"), freeze("Whole")
    Dataset.objects.update(query="")
    with connection.cursor() as cursor:
        migration = import_module("chartsift.apps.search.migrations.0007_dataset_erasures")
        cursor.execute(migration.NOTE_CLEARED.replace("search_dataset", "datasets_dataset"))
    statuses = [freeze.api.post(f"{API}datasets/", {"name": name}).status_code for name in ("Cleared", "Whole")]
    assert statuses == [400, 201]


def test_datasets_whose_names_become_alike_keep_their_own_versions(project, manager, erase):
    histories = {"Like erased": [2], f"Like {NAME}": [1, 2, 3], f"like {NUMBER}": [4]}
    for name, numbers in histories.items():
        for number in numbers:
            Dataset.objects.create(project=project, name=name, version=number, choices={}, created_by=manager.user)
    erase()
    found = [sorted(one.versions().values_list("version", flat=True)) for one in Dataset.objects.order_by("pk")]
    assert found == [[2], [1, 2, 3], [1, 2, 3], [1, 2, 3], [4]]
    assert traces_of(f"quillfeather|{NUMBER}") == set()
