import pytest
from django.db import DatabaseError, connection, transaction

from chartsift.accounts import audit
from chartsift.accounts.models import AuditEvent
from chartsift.apps.datasets.definitions import DatasetDefinition
from chartsift.apps.datasets.versions import create_dataset, release
from chartsift.apps.documents import patients
from chartsift.jobs.worker import drain
from testing.factories import add_document
from tests.datasets.helpers import add_patient

API = "/api/v1/projects/study"


@pytest.fixture
def two(project):
    """Two patients, with a document each."""
    people = add_patient(project, "1", "Ada Okonkwo"), add_patient(project, "2", "Bo Quintero")
    found = [add_document(project, text, patient=one) for text, one in zip(("cough", "rash"), people, strict=True)]
    drain()
    return *people, *found


@pytest.fixture
def looks(join, api_as):
    """`looks("ann", path)` makes a new clinician, who asks the API for this."""

    def looks(username, path):
        assert api_as(join(username, "clinician")).get(f"{API}/{path}").status_code == 200

    return looks


@pytest.fixture
def seen_by(manager, api_as):
    api = api_as(manager)
    return lambda one: {row["username"] for row in api.get(f"{API}/patients/{one.pk}/seen-by/").json()} - {"manager"}


@pytest.mark.parametrize("change", ["UPDATE {} SET action = 'x'", "DELETE FROM {}", "TRUNCATE {}"])
def test_the_database_refuses_to_alter_the_trail(manager, change):
    audit.record(manager, "project.changed")
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL pgtrigger.ignore = '{}'")  # as outside the tests
        with pytest.raises(DatabaseError, match=r"[Cc]annot"), transaction.atomic():
            cursor.execute(change.format(AuditEvent._meta.db_table))
    assert AuditEvent.objects.get().action == "project.changed"


def test_each_way_to_see_a_patient_counts_for_them_alone(two, looks, seen_by, manager, pages_as, api_as):
    ada, bo, hers, _ = two
    looks("reader", f"documents/{hers.pk}/pages/")
    looks("searcher", "documents/?q=cough name:Okonkwo")
    looks("charter", f"patients/{ada.pk}/")
    looks("finder", "patients/?find=Okonkwo")
    looks("typist", "search/completions/?q=patient:1")
    looks("everyone", "documents/")
    assert seen_by(ada) == {"reader", "searcher", "charter", "finder", "typist", "everyone"}
    assert seen_by(bo) == {"everyone"}
    events = api_as(manager).get(f"{API}/patients/{ada.pk}/audit/?person=searcher").json()["results"]
    assert [(event["action"], event["details"]["fields"]) for event in events] == [("search.run", ["name", "text"])]
    assert "chart.viewed" in pages_as(manager).get(f"/p/study/patients/{ada.pk}/seen-by/").text
    assert not any(word in str(list(AuditEvent.objects.values())) for word in ("cough", "Okonkwo"))


def test_a_moved_document_counts_for_its_former_patient_only_until_then(two, looks, seen_by, manager):
    ada, bo, hers, _ = two
    looks("before", f"documents/{hers.pk}/")
    looks("charter", f"patients/{ada.pk}/")
    patients.move_document(manager, hers.pk, record_number="2")
    looks("after", f"documents/{hers.pk}/")
    assert seen_by(ada) == {"before", "charter"}
    assert seen_by(bo) == {"before", "charter", "after"}


def test_it_follows_a_merge_and_its_undoing(two, looks, seen_by, manager):
    ada, bo, *_ = two
    looks("before", "patients/?find=Quintero")
    patients.merge_patients(manager, ada.pk, record_number="2")
    looks("during", f"patients/{ada.pk}/")
    assert seen_by(ada) == seen_by(bo) == {"before", "during"}
    patients.undo_merge(manager, ada.pk, bo.pk)
    looks("after", f"patients/{ada.pk}/")
    assert (seen_by(ada), seen_by(bo)) == ({"during", "after"}, {"before", "during"})


def test_whoever_saw_a_whole_fax_saw_each_patient_in_it(project, two, looks, seen_by):
    ada, bo, hers, his = two
    fax = add_document(project, "cough", "rash")
    looks("sorter", f"documents/{fax.pk}/")
    fax.superseded_by.add(hers, his)
    looks("reader", f"documents/{his.pk}/")
    assert (seen_by(ada), seen_by(bo)) == ({"sorter"}, {"sorter", "reader"})


@pytest.mark.parametrize("unit", ["document", "patient"])
def test_a_dataset_counts_for_those_in_it(two, seen_by, manager, researcher, api_as, unit):
    ada, bo, *_ = two
    dataset = create_dataset(
        manager, name="Coughs", definition=DatasetDefinition(unit=unit, columns=["sex"]), query="cough"
    )
    drain()
    release(manager, dataset.pk, ["researcher"])
    assert api_as(researcher).get(f"{API}/datasets/{dataset.pk}/rows/").status_code == 200
    assert (seen_by(ada), seen_by(bo)) == ({"researcher"}, set())


def test_a_list_that_refreshes_itself_adds_a_row_only_when_it_changes(manager):
    for ids in ([2, 1], [1, 2], [], [1, 2, 3]):
        audit.record_shown(manager, "inbox.viewed", documents=ids)
    assert [event.details["documents"] for event in AuditEvent.objects.order_by("pk")] == [[1, 2], [1, 2, 3]]
