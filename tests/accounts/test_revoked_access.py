"""Access that has ended stays ended, and a token does all that its scope allows."""

from datetime import timedelta
from importlib import import_module

import pytest
from django.db import connection
from django.utils import timezone

from chartsift.accounts import administration, invitations, projects, tokens
from chartsift.accounts.models import Member, Token, User
from chartsift.apps.datasets import versions
from chartsift.apps.datasets.models import Dataset
from tests.accounts.test_accounts import API, bearer


def invite_again(manager, member):
    invitations.accept(invitations.invite(manager, roles=["researcher"])[1].split("/")[2], member.user)


@pytest.mark.parametrize("is_before_upgrade", [False, True])
def test_a_new_invitation_revives_no_token(manager, researcher, outsider, is_before_upgrade):
    Member.objects.create(project=outsider.project, user=researcher.user, roles=["researcher"])
    scoped, wide = (bearer(tokens.create_token(researcher.user, name="t", project=slug)) for slug in ("study", ""))
    projects.remove_member(manager, researcher.pk)
    invite_again(manager, researcher)
    fresh = bearer(tokens.create_token(researcher.user, name="t"))
    if is_before_upgrade:
        Token.objects.update(revoked_at=None, excluded_projects=[])
        migration = import_module("chartsift.accounts.migrations.0004_token_excluded_projects")
        connection.cursor().execute(migration.APPLY_PAST_REMOVALS)
    assert [client.get(f"{API}/").status_code for client in (scoped, wide, fresh)] == [401, 404, 200]
    assert [one["slug"] for one in wide.get("/api/v1/projects/").data["results"]] == ["other"]
    assert wide.get("/api/v1/projects/other/").status_code == 200


@pytest.mark.parametrize(("roles", "keeps_it"), [(None, False), (["clerk"], False), (["clerk", "researcher"], True)])
def test_a_release_ends_with_the_role(project, manager, researcher, api_as, roles, keeps_it):
    dataset = Dataset.objects.create(project=project, name="D", version=1, choices={}, created_by=manager.user)
    dataset.readers.add(researcher.user)
    if roles:
        projects.set_roles(manager, researcher.pk, roles)
    else:
        projects.remove_member(manager, researcher.pk)
    invite_again(manager, researcher)
    assert len(api_as(researcher).get(f"{API}/datasets/").data["results"]) == keeps_it


@pytest.mark.parametrize("roles", [None, ["clerk"]])
def test_the_upgrade_ends_the_releases_of_those_who_lost_the_role(project, manager, researcher, roles):
    common = {"project": project, "choices": {}, "created_by": manager.user, "state": "frozen"}
    before, after = (Dataset.objects.create(name="D", version=version, **common) for version in (1, 2))

    def readable_after_upgrade():
        for dataset in (before, after):
            dataset.readers.add(researcher.user)
        statement = import_module("chartsift.apps.search.migrations.0007_dataset_erasures").END_RELEASES
        connection.cursor().execute(statement.replace("search_dataset", "datasets_dataset"))  # Renamed since.
        return set(Dataset.objects.filter(readers=researcher.user))

    versions.release(manager, before.pk, ["researcher"])
    projects.set_roles(manager, researcher.pk, ["clerk", "researcher"])
    assert readable_after_upgrade() == {before, after}
    if roles:
        projects.set_roles(manager, researcher.pk, roles)
    else:
        projects.remove_member(manager, researcher.pk)
    assert readable_after_upgrade() == set()
    invite_again(manager, researcher)
    versions.release(manager, after.pk, ["researcher"])
    assert readable_after_upgrade() == {after}


def test_a_token_does_not_outlive_single_sign_on(manager, researcher, api_as, pages_as):
    User.objects.filter(pk=researcher.user_id).update(sso_identity="https://login.example.org 1")
    theirs, local = api_as(researcher), api_as(manager)
    assert theirs.get(f"{API}/").status_code == 200
    Token.objects.update(created_at=timezone.now() - timedelta(days=8))
    assert "Sign in with a browser" in theirs.get(f"{API}/").data["error"]["message"]
    assert local.get(f"{API}/").status_code == 200
    pages_as(researcher)
    assert theirs.get(f"{API}/").status_code == 200
    administration.change_account(None, researcher.user_id, "disconnect-sso")
    assert theirs.get(f"{API}/").status_code == 401


def test_a_read_only_token_may_post_a_search_and_not_save_one(manager):
    client = bearer(tokens.create_token(manager.user, name="notebook", is_read_only=True))
    assert client.post(f"{API}/search/", {"q": "knee"}).status_code == 200
    assert client.post(f"{API}/search/saved/", {"name": "Knees", "query": "knee"}).status_code == 403
