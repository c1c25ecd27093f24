import pytest

from chartsift.apps.documents.models import Document, Patient
from chartsift.compiled_queries import MAX_PREPARED_IDS, among, compiled
from chartsift.sql import fetch_column
from testing.factories import add_document

AWKWARD = "50% of $1's %s \\"


def documents(ids, title, patient):
    found = Document.objects.filter(among("pk", ids), title=title, patient=patient).exclude(source_id=AWKWARD)
    return found.select_related("patient").order_by("pk")


@pytest.mark.parametrize("padding", [0, MAX_PREPARED_IDS])
def test_it_finds_what_the_queryset_finds(project, padding):
    ada = Patient.objects.create(project=project, record_number="1", attributes={"ward": 4})
    made = [
        add_document(project, title=title, patient=patient, source_id=source_id, metadata={"a": [1]})
        for title in (AWKWARD, "Other")
        for patient in (ada, None)
        for source_id in ("", AWKWARD)
    ]
    ids, find = [*(document.pk for document in made), *range(-padding, 0)], compiled(documents)

    def described(found):
        return [(one.pk, one.metadata, one.received_at, one.patient and one.patient.attributes) for one in found]

    for title, patient in [(AWKWARD, ada.pk), ("Other", None), ("Other", ada.pk), (AWKWARD, None)] * 3:
        expected = described(documents(ids, title, patient))
        assert len(expected) == 1
        assert described(find(ids, title, patient)) == expected
    assert find([], "Other", None) == find(ids, "Other", 10**30) == []


def test_it_is_planned_once_and_sends_no_value_as_sql(project):
    titles = compiled(lambda title: Document.objects.filter(title=title).values_list("title", flat=True))
    add_document(project, title=AWKWARD)
    assert [titles(AWKWARD), titles("Other")] == [[AWKWARD], []]
    statements = "SELECT statement FROM pg_prepared_statements WHERE statement LIKE '%%\"title\" = ($1)'"
    assert len(fetch_column(statements)) == 1
