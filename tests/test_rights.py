"""Walks every URL as everyone who should not get in."""

import re

import pytest
from django.core.management import call_command
from django.test import Client
from django.urls import URLResolver, get_resolver
from django.utils import timezone

from chartsift.accounts.roles import Role

OPEN_TO_ALL = {"sign-in/", "sign-out/", "join/<slug:secret>/", "api/v1/join/", "api/schema/", "api/docs/", "healthz"}
FOR_ANY_ACCOUNT = {"", "account/", "account/password/", "account/tokens/<int:token_id>/revoke/", "api/v1/projects/"}
FOR_ANY_ACCOUNT |= {"api/v1/tokens/", "api/v1/tokens/<int:token_id>/"}
SAMPLES = {"int": "1", "slug": "study", "str": "kind", "uuid": "00000000-0000-4000-8000-000000000000", "path": "file"}
METHODS = ("get", "post", "put", "patch", "delete")


def routes(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            view = getattr(pattern.callback, "view_class", pattern.callback)
            yield prefix + str(pattern.pattern), getattr(view, "rights", None)


def address(route):
    return "/" + re.sub(r"<(\w+):\w+>", lambda part: SAMPLES[part[1]], route)


def test_every_url_states_who_may_open_it():
    assert {route for route, rights in routes() if not rights} == OPEN_TO_ALL | FOR_ANY_ACCOUNT


def test_nobody_gets_in_without_signing_in(project):
    for route, _ in routes():
        for method in METHODS if route not in OPEN_TO_ALL else ():
            response = getattr(Client(), method)(address(route))
            assert response.status_code == 401 or response.url.startswith("/sign-in/"), (method, route)


@pytest.mark.parametrize("who", [*(role for role in Role.values if role != Role.MANAGER), "outsider", "removed"])
def test_what_a_person_may_not_see_answers_404(who, join, outsider, pages_as):
    member = outsider if who == "outsider" else join("visitor", Role.MANAGER if who == "removed" else who)
    if who == "removed":
        member.removed_at = timezone.now()
        member.save()
    browser = pages_as(member)
    closed = [route for route, rights in routes() if rights and (who == "outsider" or not member.may(*rights))]
    assert len(closed) > 20
    for route in closed:
        for method in METHODS if who == "outsider" else METHODS[:2]:
            assert getattr(browser, method)(address(route)).status_code == 404, (method, route)


def test_the_api_schema_is_valid_and_has_no_warning(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert "/api/v1/projects/{project}/queue/next/" in (tmp_path / "schema.yaml").read_text()
