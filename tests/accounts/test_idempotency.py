from django.core.files.uploadedfile import SimpleUploadedFile

from chartsift.accounts.models import IdempotencyRecord, Invitation, Project, RequestCount
from chartsift.apps.documents.models import Upload

API = "/api/v1/projects/study"
KEY = {"Idempotency-Key": "one"}


def test_a_retried_write_happens_once_and_gets_the_same_reply(manager, outsider, api_as):
    client = api_as(manager)
    first, second = (client.post("/api/v1/projects/", {"name": "New"}, headers=KEY) for _ in range(2))
    assert (second.status_code, second.json()) == (201, first.json())
    assert client.post("/api/v1/projects/", {"name": "Other"}, headers=KEY).status_code == 409
    assert api_as(outsider).post("/api/v1/projects/", {"name": "New"}, headers=KEY).json() != first.json()
    assert Project.objects.filter(name="New").count() == 2


def test_a_retried_upload_is_known_by_its_content(manager, api_as):
    def send(content):
        file = SimpleUploadedFile("report.txt", content)
        return api_as(manager).post(f"{API}/uploads/", {"file": file}, format="multipart", headers=KEY).status_code

    assert [send(b"first"), send(b"first"), send(b"other")] == [201, 201, 409]
    assert Upload.objects.get().file.read() == b"first"


def test_a_refused_write_can_be_tried_again_and_a_link_is_not_kept(manager, api_as):
    def invite(role):
        return api_as(manager).post(f"{API}/invitations/", {"roles": [role]}, headers=KEY).status_code

    assert [invite("king"), invite("clerk"), invite("clerk")] == [400, 201, 409]
    assert (Invitation.objects.count(), IdempotencyRecord.objects.get().reply) == (1, "")


def test_a_former_member_gets_no_replay(manager, clinician, api_as):
    client = api_as(clinician)
    client.post(f"{API}/patients/", {"record_number": "1"}, headers=KEY)
    api_as(manager).delete(f"{API}/members/{clinician.pk}/")
    assert client.post(f"{API}/patients/", {"record_number": "1"}, headers=KEY).status_code == 404


def test_too_many_requests_are_told_when_to_come_back(manager, clerk, api_as, settings, monkeypatch):
    settings.API_REQUESTS_A_MINUTE = 2
    monkeypatch.setattr("chartsift.accounts.rate_limit.WINDOW_SECONDS", 10**9)
    client = api_as(manager)
    *_, last = (client.get(f"{API}/") for _ in range(3))
    assert (last.status_code, last.json()["error"]["code"], "Retry-After" in last) == (429, "too_fast", True)
    assert api_as(clerk).get(f"{API}/").status_code == 200


def test_what_other_processes_counted_counts_too_and_is_soon_forgotten(manager, api_as, settings, monkeypatch):
    monkeypatch.setattr("chartsift.accounts.rate_limit.WINDOW_SECONDS", 10**10)
    RequestCount.objects.create(caller="address 192.0.2.1", minute=-1, count=1)
    client = api_as(manager)
    assert client.get(f"{API}/").status_code == 200
    assert RequestCount.objects.update(count=settings.API_REQUESTS_A_MINUTE) == 1
    assert client.get(f"{API}/").status_code == 429


def test_a_token_can_revoke_itself(manager, api_as):
    client = api_as(manager)
    [token] = client.get("/api/v1/tokens/").json()["results"]
    assert client.delete(f"/api/v1/tokens/{token['id']}/").status_code == 204
    assert client.get("/api/v1/tokens/").status_code == 401
