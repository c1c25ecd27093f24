from django.utils.html import strip_tags

from chartsift.accounts import audit, projects
from chartsift.apps.datasets.models import Dataset
from chartsift.apps.documents.models import Patient
from testing.factories import add_question


def test_the_trail_names_people_and_settings_but_no_patient(project, manager, clerk, pages_as, api_as):
    dataset = Dataset.objects.create(project=project, name="Knees", version=2, choices={}, created_by=manager.user)
    patient = Patient.objects.create(project=project, record_number="770319", name="Zoë Quillfeather")
    audit.record(manager, "dataset.released", dataset, users=[clerk.user_id, manager.user_id])
    audit.record(manager, "patient.viewed", patient, question=add_question(project, "side", "left").pk, pages=1)
    projects.remove_member(manager, clerk.pk)
    page = pages_as(manager).get("/p/study/audit/").text
    for words in ("user clerk", "dataset Knees, version 2", "users: clerk, manager", "question: Side", "pages: 1"):
        assert words in strip_tags(page)
    assert f'href="/p/study/patients/{patient.pk}/"' in page
    assert "Quillfeather" not in page
    events = api_as(manager).get("/api/v1/projects/study/audit/").data["results"]
    assert [event["target_name"] for event in events] == ["Knees, version 2", "", "clerk"]
