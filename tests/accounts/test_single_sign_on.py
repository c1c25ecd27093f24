import httpx
import pytest
from django.test import Client

from chartsift.accounts import invitations
from chartsift.accounts.models import Member, User
from chartsift.cli import main
from tests.accounts.auth_helpers import PASSWORD, audit_actions, is_signed_in, set_up_totp, sign_in, totp_code


def to_provider(browser, path="/sign-in/sso/", **form):
    """The address to which the provider sends the browser back."""
    return httpx.get(browser.post(path, form)["Refresh"].partition("url=")[2], trust_env=False).headers["Location"]


def arrive(browser=None, **form):
    browser = browser or Client()
    return browser, browser.get(to_provider(browser, **form), follow=True)


def invitation(manager):
    return invitations.invite(manager, roles=["annotator"])[1].split("/")[2]


@pytest.fixture
def connected(provider, ann):
    provider.claims = {"sub": "1001"}
    arrive(sign_in()[0], path="/account/sso/", password=PASSWORD)
    assert audit_actions()[-1] == "user.sso_connected"


def test_an_invited_person_joins_and_comes_back_under_any_name(provider, manager):
    provider.claims = {"sub": "1001", "preferred_username": "bo"}
    secret = invitation(manager)
    assert is_signed_in(arrive(invitation=secret)[0])
    assert Member.objects.get(user__username="bo").roles == ["annotator"]
    provider.claims = {"sub": "1001", "preferred_username": "renamed"}
    assert "<h1>bo</h1>" in arrive(next="/account/")[1].text
    provider.claims = {"sub": "1002"}
    assert "has been used" in arrive(invitation=secret)[1].text
    assert User.objects.count() == 2


def test_a_name_or_an_address_opens_nobodys_account(provider, ann, manager):
    provider.claims = {"sub": str(ann.pk), "preferred_username": "Ann-Li", "email": ann.email, "email_verified": True}
    browser, page = arrive()
    assert "You have no account here" in page.text
    assert (is_signed_in(browser), User.objects.count(), audit_actions()) == (False, 2, ["user.sign_in_failed"])
    browser, _ = arrive(invitation=invitation(manager))
    assert "<h1>Ann-Li-2</h1>" in browser.get("/account/").text
    assert browser.get("/p/study/patients/").status_code == 404


def test_disconnecting_ends_the_sessions_of_that_account_only(provider, connected, manager, pages_as):
    hers, other = arrive()[0], pages_as(manager)
    assert is_signed_in(hers)
    assert main(["account", "disconnect-sso", "ann-li"]) == 0
    assert (is_signed_in(hers), is_signed_in(other)) == (False, True)


def test_an_account_connects_with_its_password_and_keeps_its_second_step(provider, connected):
    browser, _ = arrive()
    assert browser.get("/p/study/patients/").status_code == 200
    secret, _ = set_up_totp(browser)
    browser, _ = arrive()
    assert not is_signed_in(browser)
    browser.post("/sign-in/code/", {"code": totp_code(secret, 1)})
    assert is_signed_in(browser)


def test_connecting_needs_the_password_and_an_identity_of_ones_own(provider, connected, manager):
    manager.user.set_password(PASSWORD)
    manager.user.save()
    browser, _ = sign_in("manager")
    assert "Refresh" not in browser.post("/account/sso/", {"password": "guess"})
    assert "belongs to another account" in arrive(browser, path="/account/sso/", password=PASSWORD)[1].text


@pytest.mark.parametrize("claim", [{"aud": "another program"}, {"iss": "https://example.org"}, {"exp": 1}])
def test_a_token_that_is_not_for_now_and_here_is_refused(provider, connected, claim):
    provider.claims |= claim
    browser, page = arrive()
    assert "did not work" in page.text
    assert not is_signed_in(browser)


def test_a_reply_works_once_and_only_in_the_browser_that_asked(provider, connected):
    browser, other = Client(), Client()
    back = to_provider(browser)
    assert [asked["max_age"] for asked in provider.asked.values()] == ["900"]
    other.get(back)
    browser.get(back)
    assert (is_signed_in(browser), is_signed_in(other)) == (True, False)
    browser.post("/sign-out/")
    browser.get(back)
    assert not is_signed_in(browser)


def test_the_same_id_from_a_new_provider_or_for_a_disabled_account_opens_nothing(provider, connected):
    identity = User.objects.get().sso_identity
    User.objects.update(sso_identity="https://former.example.org 1001")
    assert not is_signed_in(arrive()[0])
    User.objects.update(sso_identity=identity, is_active=False)
    assert "disabled" in arrive()[1].text


@pytest.mark.parametrize(("required", "gets_in"), [("passwords", True), ("everyone", False)])
def test_passwords_can_be_turned_off_and_the_second_step_left_to_the_provider(
    provider, connected, manager, settings, required, gets_in
):
    settings.HAS_PASSWORDS, settings.REQUIRE_TOTP = False, required
    assert sign_in()[1].status_code == 200
    Client().post(f"/join/{invitation(manager)}/", {"username": "new", "password": PASSWORD, "again": PASSWORD})
    assert not User.objects.filter(username="new")
    assert is_signed_in(arrive()[0]) == gets_in


def test_a_provider_that_is_away_gives_a_message(provider, db, settings):
    settings.SOCIALACCOUNT_PROVIDERS["openid_connect"]["APP"]["settings"]["server_url"] += "/gone"
    assert "chartsift doctor" in Client().post("/sign-in/sso/").text
