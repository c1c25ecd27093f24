import logging
import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone
from rest_framework.test import APIClient

from chartsift.accounts import invitations, tokens
from chartsift.accounts.models import Invitation, Member, Token, User
from chartsift.web.logs import PrivateFormatter

API = "/api/v1/projects/study"
PASSWORD = "quiet harbour lantern"


def sign_up(path, username, password=PASSWORD):
    return Client().post(path, {"username": username, "password": password, "again": password})


def bearer(secret):
    return APIClient(headers={"Authorization": f"Bearer {secret}"})


def test_the_first_account_link_works_once_and_only_the_newest(db):
    old, path = invitations.first_account_path(), invitations.first_account_path()
    assert sign_up(old, "early").status_code == 400
    assert sign_up(path, "first").status_code == 302
    assert sign_up(path, "second").status_code == 400
    assert list(User.objects.values_list("username", "is_superuser")) == [("first", True)]
    assert invitations.first_account_path() is None


def test_an_invitation_gives_its_roles_to_one_person(manager, pages_as):
    page = pages_as(manager).post("/p/study/people/", {"roles": ["annotator", "clerk"]}).content.decode()
    path = re.search(r"/join/[\w-]+/", page)[0]
    assert b"too short" in sign_up(path, "newcomer", "short").content
    assert b"is taken" in sign_up(path, "MANAGER").content
    assert sign_up(path, "newcomer").url == "/p/study/"
    assert Member.objects.get(user__username="newcomer").roles == ["annotator", "clerk"]
    assert sign_up(path, "another").status_code == 400
    assert Client().login(username="Newcomer", password=PASSWORD)


def test_a_script_can_join_and_use_its_token(manager, api_as):
    link = api_as(manager).post(f"{API}/invitations/", {"roles": ["researcher"]}).json()["link"]
    joined = APIClient().post("/api/v1/join/", {"link": link, "username": "script", "password": PASSWORD})
    client = bearer(joined.json()["token"])
    assert client.get(f"{API}/").json()["roles"] == ["researcher"]
    assert client.post("/api/v1/projects/", {"name": "Mine"}).status_code == 400


def test_an_expired_link_and_a_former_managers_link_do_not_work(manager, join, api_as):
    leaver = join("leaver", "manager")
    _, theirs = invitations.invite(leaver, roles=["manager"])
    api_as(manager).delete(f"{API}/members/{leaver.pk}/")
    invitation, expired = invitations.invite(manager, roles=["clerk"])
    Invitation.objects.filter(pk=invitation.pk).update(expires_at=timezone.now() - timedelta(seconds=1))
    assert [sign_up(path, "someone").status_code for path in (theirs, expired)] == [400, 400]


def test_a_removed_member_loses_access_at_once_and_rejoins_without_old_roles(manager, clinician, api_as, pages_as):
    theirs, browser = api_as(clinician), pages_as(clinician)
    assert api_as(manager).delete(f"{API}/members/{clinician.pk}/").status_code == 204
    assert (theirs.get(f"{API}/").status_code, browser.get("/p/study/").status_code) == (404, 404)
    browser.post(invitations.invite(manager, roles=["researcher"])[1])
    assert browser.get(f"{API}/").json()["roles"] == ["researcher"]


def test_a_project_keeps_a_manager(manager, api_as):
    client, url = api_as(manager), f"{API}/members/{manager.pk}/"
    assert [client.put(url, {"roles": ["clerk"]}).status_code, client.delete(url).status_code] == [400, 400]
    assert client.get(f"{API}/").json()["roles"] == ["manager"]


def test_a_manager_cannot_reach_into_another_project(manager, outsider, api_as):
    assert api_as(outsider).delete(f"/api/v1/projects/other/members/{manager.pk}/").status_code == 404
    assert [p["slug"] for p in api_as(outsider).get("/api/v1/projects/").json()["results"]] == ["other"]


def test_projects_of_one_name_or_of_no_latin_letter_get_their_own_address(manager, api_as):
    created = [api_as(manager).post("/api/v1/projects/", {"name": name}).json() for name in ("Study", "폐렴")]
    assert [project["slug"] for project in created] == ["study-2", "project"]


def test_a_token_is_stored_hashed_and_keeps_to_its_scope(manager, outsider):
    Member.objects.create(project=outsider.project, user=manager.user, roles=["manager"])
    secret = tokens.create_token(manager.user, name="notebook", project="study", is_read_only=True)
    client = bearer(secret)
    assert secret not in str(Token.objects.values())
    assert client.get(f"{API}/").status_code == 200
    assert client.get("/api/v1/projects/other/").status_code == 404
    assert client.post(f"{API}/invitations/", {"roles": ["manager"]}).status_code == 403


@pytest.mark.parametrize("column", ["expires_at", "revoked_at"])
def test_an_expired_or_revoked_token_is_refused(manager, api_as, column):
    client = api_as(manager)
    Token.objects.update(**{column: timezone.now()})
    assert client.get(f"{API}/").json()["error"]["code"] == "not_signed_in"


def test_role_changes_are_audited(manager, clerk, api_as, pages_as):
    client = api_as(manager)
    client.put(f"{API}/members/{clerk.pk}/", {"roles": ["clinician"]})
    [event] = client.get(f"{API}/audit/?action=member").json()["results"]
    assert (event["username"], event["details"]) == ("manager", {"roles": ["clinician"]})
    assert b"member.roles_changed" in pages_as(manager).get("/p/study/audit/").content


def test_pages_are_not_cached_and_run_no_inline_script(manager, pages_as):
    response = pages_as(manager).get("/p/study/people/")
    assert "no-store" in response["Cache-Control"]
    assert "default-src 'none'" in response["Content-Security-Policy"]


def test_a_log_holds_neither_an_errors_text_nor_a_link():
    quoted = " ".join(["record", "00012345"])
    with pytest.raises(ValueError, match=quoted) as raised:
        raise ValueError(quoted)
    record = logging.LogRecord("django", 40, "", 0, "Failed: /join/s3cret/", (), (raised.type, raised.value, raised.tb))
    line = PrivateFormatter().format(record)
    assert "ValueError" in line
    assert "00012345" not in line
    assert "s3cret" not in line
