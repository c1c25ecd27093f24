"""Reloading the page that a form led to repeats its POST, which must do nothing more."""

import re

import pytest

from chartsift.accounts.models import Invitation, Project, Token
from chartsift.apps.datasets.models import Dataset
from tests.accounts.auth_helpers import audit_actions, set_up_totp, sign_in

DATASET = {"name": "D", "unit": "document", "provenance": "people", "validation_percent": 10, "test_percent": 10}


def filled_in(browser, path, fields):
    token = re.search(r'name="idempotency_key" value="([\w-]+)', browser.get(path).text)[1]
    return {**fields, "idempotency_key": token}


@pytest.mark.parametrize(
    ("path", "fields", "model"),
    [
        ("/account/", {"name": "Notebook", "days": 30}, Token),
        ("/p/study/people/", {"roles": "clerk"}, Invitation),
        ("/", {"name": "Trial"}, Project),
        ("/p/study/datasets/new/", DATASET, Dataset),
    ],
)
def test_a_repeat_creates_nothing_and_a_new_form_does(manager, pages_as, path, fields, model):
    browser, before = pages_as(manager), model.objects.count()
    sent = filled_in(browser, path, fields)
    first, repeat = browser.post(path, sent), browser.post(path, sent)
    assert (model.objects.count(), repeat.url) == (before + 1, first.get("Location", path))
    assert "was sent already" in browser.get(repeat.url, follow=True).text
    browser.post(path, filled_in(browser, path, fields))
    assert model.objects.count() == before + 2


def test_reloading_new_recovery_codes_neither_replaces_them_nor_counts_as_a_wrong_code(ann):
    browser, path = sign_in()[0], "/account/authenticator/"
    sent = filled_in(browser, path, {"code": set_up_totp(browser)[1][0]})
    assert "Keep these recovery codes" in browser.post(path, sent).text
    before = audit_actions()
    assert "shown only once" in browser.post(path, sent, follow=True).text
    assert audit_actions() == before
