"""Walks every URL as everyone, with real rows behind the ids. A new URL is walked without being listed here."""

import re
from contextlib import contextmanager

import pytest
from django.core.management import call_command
from django.db import transaction
from django.test import Client
from django.utils import timezone

from chartsift.accounts.models import AuditEvent, Member
from chartsift.accounts.roles import Role
from chartsift.apps.access_report.report import access_report
from testing.routes import METHODS, PART, routes
from tests.populated_project import join, populate

pytestmark = pytest.mark.django_db
OPEN_TO_ALL = r"sign-in/|sign-out/|session/|join/|api/v1/join/|api/schema/|api/docs/|healthz|metrics"
# Enough for a write to get past its form, and so as far as looking up its ids.
BODY = {"name": "New", "roles": ["clerk"], "comment": "Why?", "change": "unlock", "version": 1, "draft_version": 0}
BODY |= {"draft": {}, "answers": {}, "query": "cough", "action": "urgent", "question": "type", "checksum": "0"}
BODY |= {"record_number": "2", "is_check": False, "state": "held", "phrases": [], "researchers": [], "note": "Why?"}
BODY |= {"username": "study-manager"}
ASKED = "?list=held&level=1&true=scan&predicted=lab&first=1&second=1&a=1&b=1"


def routes_for(*audiences):
    return [route for route in routes() if route.audience in audiences]


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


@pytest.fixture(scope="module")
def projects(django_db_setup, django_db_blocker):
    with pytest.MonkeyPatch.context() as patch, django_db_blocker.unblock(), undone():
        for setting in ("CHARTSIFT_ENCODER", "CHARTSIFT_PAGE_NETWORK", "CHARTSIFT_REDACTION_MODEL"):
            patch.setenv(setting, "off")
        yield populate("study", "Okonkwo", with_model=True), populate("other", "Quintero", with_model=False)


@pytest.fixture(autouse=True)
def _sessions_in_memory(settings):
    """It saves a query in each of thousands of requests. Rights are still read from the database."""
    settings.SESSION_ENGINE = "django.contrib.sessions.backends.cache"


@pytest.fixture
def study(projects):
    return projects[0]


@pytest.fixture
def other(projects):
    return projects[1]


def browser_of(member):
    client = Client()
    client.force_login(member.user)
    return client


def ask(client, method, address):
    """The status and the body. What a write changes is undone."""
    as_json = {"content_type": "application/json"} if address.startswith("/api/") else {}
    if method == "get":
        response = client.get(address + ASKED)
    else:
        with undone():
            response = getattr(client, method)(address, BODY, **as_json)
    assert "no-store" in response["Cache-Control"], address
    return response.status_code, response.getvalue().decode(errors="replace")


def test_every_url_states_who_may_open_it():
    for route in routes():
        assert route.audience, f"{route.pattern} states no rule: see accounts/access.py"
        assert (route.audience == "member") == ("<slug:project>" in route.pattern), route.pattern
        assert route.audience != "member" or route.view.rights, route.pattern
        assert route.audience != "anyone" or re.match(OPEN_TO_ALL, route.pattern), route.pattern


def test_nobody_gets_in_without_signing_in(study, client):
    for route in routes_for("account", "administrator", "member"):
        for method in METHODS:
            response = getattr(client, method)(route.address(study.ids))
            assert response.status_code == 401 or response.url.startswith("/sign-in/"), (method, route.pattern)


def test_a_manager_finds_a_row_behind_every_address_and_none_behind_another_projects_id(study, other):
    browser, faults = browser_of(study.manager), []
    for route in routes_for("member", "account"):
        own_ids = [name for name in PART.findall(route.pattern) if name in study.ids]
        if not own_ids:
            continue
        own = {method: ask(browser, method, route.address(study.ids))[0] for method in route.methods}
        if set(own.values()) <= {404, 405}:
            faults.append(f"{route.pattern} finds nothing in tests/populated_project.py")
        for method, name in ((method, name) for method in own for name in own_ids if own[method] != 405):
            status, body = ask(browser, method, route.address({**study.ids, name: other.ids[name]}))
            is_refused_unread = method != "get" and status == own[method] == 400
            if other.telltale in body or not (status == 404 or is_refused_unread):
                faults.append(f"{method} {route.pattern} answers {status} for another project's {name}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("who", [*Role.values, "outsider", "removed"])
def test_what_a_person_may_not_see_answers_404(who, study, other):
    project = other.manager.project if who == "outsider" else study.manager.project
    member = join(project, "visitor", who if who in Role.values else "manager")
    if who == "removed":
        Member.objects.filter(pk=member.pk).update(removed_at=timezone.now())
    browser, is_member = browser_of(member), who in Role.values
    for route in routes_for("member", "administrator"):
        if is_member and route.audience == "member" and member.may(*route.view.rights):
            continue
        for method in METHODS if who == "outsider" else route.methods:
            assert ask(browser, method, route.address(study.ids))[0] == 404, (method, route.pattern)


@pytest.mark.parametrize("role", ["annotator", "clerk", "researcher"])
def test_whatever_right_a_view_states_these_roles_see_no_record_that_was_not_given_to_them(role, study):
    member = join(study.manager.project, "visitor", role)
    browser = browser_of(member)
    for route in routes_for("member"):
        if "get" in route.methods and member.may(*route.view.rights):
            status, body = ask(browser, "get", route.address(study.ids))
            assert status < 500
            assert study.telltale not in body, route.pattern


def test_whatever_shows_a_patient_is_in_their_trail_and_needs_no_inline_script(study, other):
    browser, unaudited, shown = browser_of(study.manager), [], 0
    for route in routes_for("member"):
        if "get" not in route.methods:
            continue
        with undone():
            before = AuditEvent.objects.latest("pk").pk
            _, body = ask(browser, "get", route.address(study.ids))
            new = AuditEvent.objects.filter(pk__gt=before)
            assert study.telltale not in str(list(new.values())), route.pattern
            if study.telltale in body:
                shown, ids = shown + 1, list(new.values_list("pk", flat=True))
                if not (ids and access_report(study.manager, study.ids["patient_id"]).events.filter(pk__in=ids)):
                    unaudited.append(route.pattern)
        assert other.telltale not in body, route.pattern
        if body.lstrip().startswith("<!doctype html>"):
            inline = r"<style|<script(?![^>]*(?: src=|application/json))|<[^>]* (?:on[a-z]+|hx-on[^=]*)="
            assert not re.search(inline, body), route.pattern
    assert shown > 20
    assert not unaudited, "These show a record and leave no audit row that names it:\n" + "\n".join(unaudited)


def test_the_api_schema_is_valid_and_has_no_warning(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert "/api/v1/projects/{project}/queue/next/" in (tmp_path / "schema.yaml").read_text()
