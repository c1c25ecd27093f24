from datetime import timedelta

import pytest
from django.utils import timezone

from chartsift.accounts.models import AuditEvent
from chartsift.jobs.models import Job

API = "/api/v1/projects/study/jobs/"
PAGE = "/p/study/jobs/"


def add(member, **fields):
    return Job.objects.create(**{"project": member.project, "kind": "reading", "cluster": "read", **fields})


def states():
    return list(Job.objects.order_by("id").values_list("state", flat=True))


def test_progress_and_time_left_cover_a_whole_group(manager, outsider, api_as, pages_as):
    began = timezone.now() - timedelta(minutes=30)
    add(manager, group="upload:1", state="done", done=20, total=20, started_at=began)
    add(manager, group="upload:1", state="running", done=10, total=20, started_at=timezone.now())
    add(manager, group="upload:1", total=20)
    add(manager, group="upload:2", state="done")
    add(outsider, group="upload:1", total=500)
    (batch,) = api_as(manager).get(f"{API}progress/").json()
    assert (batch["done"], batch["total"], batch["running"], batch["waiting"]) == (30, 60, 1, 1)
    assert batch["seconds_left"] == pytest.approx(1800, abs=60)
    part = pages_as(manager).get(PAGE, headers={"HX-Request": "true", "HX-Target": "in-progress"}).text
    assert "30 of 60" in part
    assert "No worker is running for read, learn, train jobs" in part
    assert "<h1>" not in part


def test_the_page_shows_why_a_job_failed_and_retries_it(manager, pages_as):
    job = add(manager, state="failed", error="<b>.pdf is locked.")
    add(manager, state="failed")
    client = pages_as(manager)
    assert "&lt;b&gt;.pdf is locked." in client.get(PAGE).text
    assert "1 job will run again" in client.post(f"{PAGE}retry/", {"id": job.pk}, follow=True).text
    assert states() == ["waiting", "failed"]


def test_cancelling_is_audited_and_stays_within_the_batch_and_project(manager, outsider, pages_as):
    add(manager), add(manager, group="upload:1"), add(manager, kind="learning"), add(outsider)
    pages_as(manager).post(f"{PAGE}cancel/", {"kind": "reading", "group": ""})
    assert states() == ["cancelled", "waiting", "waiting", "waiting"]
    assert AuditEvent.objects.get(action="jobs.cancelled").details["count"] == 1


def test_the_api_lists_cancels_and_retries(manager, outsider, api_as):
    mine, theirs, api = add(manager), add(outsider), api_as(manager)
    assert api.post(f"{API}cancel/", {"id": theirs.pk}).json() == {"count": 0}
    assert api.get(f"{API}{theirs.pk}/").status_code == 404
    assert api.post(f"{API}cancel/", {"id": mine.pk}).json() == {"count": 1}
    assert [job["id"] for job in api.get(API, {"state": "cancelled"}).json()["results"]] == [mine.pk]
    assert api.post(f"{API}retry/", {"state": "cancelled"}).json() == {"count": 1}
    assert api.get(f"{API}{mine.pk}/").json()["state"] == "waiting"


@pytest.mark.parametrize("choice", [{}, {"job": 1}, {"id": "x"}, {"id": 10**30}, {"kind": "\0"}, [1]])
def test_a_bad_choice_cancels_nothing(manager, api_as, choice):
    add(manager)
    assert api_as(manager).post(f"{API}cancel/", choice).status_code == 400
    assert states() == ["waiting"]


@pytest.mark.parametrize("who", ["reviewer", "outsider"])
def test_only_a_manager_sees_or_changes_jobs(manager, api_as, pages_as, request, who):
    job, other = add(manager), request.getfixturevalue(who)
    for client, base in [(api_as(other), API), (pages_as(other), PAGE)]:
        assert client.get(base).status_code == 404
        assert client.post(f"{base}cancel/", {"id": job.pk}).status_code == 404
    assert states() == ["waiting"]
