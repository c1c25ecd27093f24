import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.db import connection
from django.db.models import F
from django.test import Client
from rest_framework.test import APIClient

from chartsift.accounts import invitations
from chartsift.accounts.models import AuditEvent, Member, User
from chartsift.cli import main
from tests.accounts.auth_helpers import PASSWORD, audit_actions, is_signed_in, set_up_totp, sign_in, totp_code


def enter(browser, code):
    return browser.post("/sign-in/code/", {"code": code})


@pytest.mark.parametrize(
    ("wanted", "given"),
    [("/p/study/%3Fq=1", "/p/study/?q=1"), ("//example.org/", "/"), ("https://example.org/", "/"), ("account", "/")],
)
def test_signing_in_redirects_only_within_the_site(ann, wanted, given):
    assert sign_in("ANN-LI", path=f"/sign-in/?next={wanted}")[1].url == given


def test_wrong_passwords_lock_one_account_from_every_address_and_spelling_for_a_while(ann, manager, settings):
    settings.PROXIES = 1
    manager.user.set_password(PASSWORD)
    manager.user.save()
    for number, name in enumerate(["ann-li", "ANN-LI", "Ann-Li ", "ann-lı", "ａnn-li"]):
        sign_in(name, "wrong", x_forwarded_for=f"198.51.100.99, 192.0.2.{number}")
    browser, reply = sign_in()
    assert (reply.status_code, is_signed_in(browser)) == (429, False)
    assert is_signed_in(sign_in("manager", x_forwarded_for="192.0.2.4")[0])
    assert audit_actions()[:6] == [*["user.sign_in_failed"] * 5, "user.locked_out"]
    assert AuditEvent.objects.get(action="user.locked_out", target_id=ann.pk).details == {"address": "192.0.2.4"}
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=16))
    assert is_signed_in(sign_in()[0])


def test_an_unknown_name_looks_like_a_known_one_and_is_stored_nowhere(ann):
    def replies(name):
        return [sign_in(name, "wrong", "/sign-in/?next=/%3Fq=Okonkwo")[1].status_code for _ in range(6)]

    assert replies("misplaced-password") == replies("ann-li") == [200, 200, 200, 200, 429, 429]
    stored = str([*AccessAttempt.objects.values(), *AuditEvent.objects.values()])
    assert "misplaced" not in stored
    assert "Okonkwo" not in stored


def test_tries_sent_at_once_get_no_extra_guesses(transactional_db, ann):
    def guess(_):
        sign_in(password="wrong")
        connection.close()

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(guess, range(10)))
    assert audit_actions().count("user.sign_in_failed") == 5


def test_an_administrator_sees_and_lifts_a_lock(ann, administrator, api_as, pages_as):
    for _ in range(5):
        sign_in(password="wrong")
    api = api_as(administrator)
    assert [one["username"] for one in api.get("/api/v1/accounts/").json()["results"] if one["is_locked"]] == ["ann-li"]
    page = pages_as(administrator).post(f"/accounts/{ann.pk}/", {"change": "unlock"}, follow=True)
    assert "ann-li can try to sign in again" in page.text
    assert is_signed_in(sign_in()[0])
    events = api.get("/api/v1/accounts/events/?person=ann-li").json()["results"]
    assert [(one["action"], one["username"], one["account"]) for one in events[-3:]] == [
        ("user.locked_out", None, "ann-li"),
        ("user.unlocked", "root", "ann-li"),
        ("user.signed_in", "ann-li", "ann-li"),
    ]


def test_a_disabled_account_loses_its_session_and_tokens(ann, clinician, api_as, capsys):
    (browser, _), script = sign_in(), api_as(clinician)
    assert main(["account", "disable", "Ann-Li"]) == 0
    assert not is_signed_in(browser)
    assert not is_signed_in(sign_in()[0])
    assert main(["account", "enable", "ann-li"]) == 0
    assert is_signed_in(sign_in()[0])
    assert script.get("/api/v1/projects/").status_code == 401
    assert main(["account", "unlock", "nobody"]) == 1
    assert "No account is called 'nobody'" in capsys.readouterr().err


def test_nothing_from_before_lets_a_disabled_manager_back_in(manager, pages_as, client):
    browser, link = pages_as(manager), invitations.invite(manager, roles=["manager"])[1]
    assert main(["account", "disable", "manager"]) == 0
    assert "has been used or has expired" in client.get(link).text
    assert main(["account", "enable", "manager"]) == 0
    assert not is_signed_in(browser)


def test_the_operator_alone_resets_a_forgotten_password_and_the_app_is_still_needed(ann, administrator, api_as, capsys):
    browser, _ = sign_in()
    set_up_totp(browser)
    assert api_as(administrator).post(f"/api/v1/accounts/{ann.pk}/", {"change": "reset-password"}).status_code == 400
    assert main(["account", "reset-password", "ann-li"]) == 0
    assert (audit_actions()[-1], is_signed_in(browser)) == ("user.password_reset", False)
    assert "is wrong" in sign_in()[1].text
    assert sign_in(password=capsys.readouterr().out.split()[-1])[1].url == "/sign-in/code/"


def test_a_new_password_needs_the_old_and_ends_other_sessions(ann):
    (here, _), (there, _) = sign_in(), sign_in()
    new = {"new_password1": "another long phrase", "new_password2": "another long phrase"}
    assert "is wrong" in here.post("/account/password/", {"old_password": "guess", **new}).text
    here.post("/account/password/", {"old_password": PASSWORD, **new})
    assert (is_signed_in(here), is_signed_in(there)) == (True, False)
    here.post("/sign-out/")
    assert audit_actions()[-3:] == ["user.sign_in_failed", "user.password_changed", "user.signed_out"]


def test_a_wrong_code_leaves_its_box_empty_for_the_next(ann):
    set_up_totp(sign_in()[0])
    page = enter(sign_in()[0], "mistyped").text
    assert ("is wrong" in page, "mistyped" in page, 'type="text" name="code"' in page) == (True, False, True)


def test_with_an_app_a_password_is_not_enough_and_a_code_works_once(ann):
    (first, _), (earlier, _) = sign_in(), sign_in()
    secret, _ = set_up_totp(first)
    assert (is_signed_in(first), is_signed_in(earlier)) == (True, False)
    browser, reply = sign_in(path="/sign-in/?next=/p/study/")
    assert (reply.url, is_signed_in(browser)) == ("/sign-in/code/", False)
    assert browser.get("/sign-in/set-up/").url == "/sign-in/"
    assert "is wrong" in enter(browser, totp_code(secret, 3)).text
    code = totp_code(secret, 1)
    assert enter(browser, f"{code[:3]} {code[3:]}").url == "/p/study/"
    assert is_signed_in(browser)
    assert "has been used" in enter(sign_in()[0], code).text


def test_setting_up_an_app_needs_the_password_and_a_code_needs_the_first_step(ann):
    browser, _ = sign_in()
    browser.get("/account/authenticator/")
    code = totp_code(browser.session["new_totp_secret"])
    assert "is wrong" in browser.post("/account/authenticator/", {"code": code, "password": "guess"}).text
    _, codes = set_up_totp(browser)
    stranger = Client()
    enter(stranger, codes[0])
    stranger.post("/sign-in/", {"username": "ann-li", "code": codes[0]})
    assert not is_signed_in(stranger)


def test_a_recovery_code_works_once_and_new_ones_replace_the_old(ann):
    _, codes = set_up_totp(sign_in()[0])
    assert len(set(codes)) == 10
    assert codes[0].replace("-", "") not in str(User.objects.values())
    (browser, _), (other, _) = sign_in(), sign_in()
    enter(browser, codes[0].upper())
    enter(other, codes[0])
    assert (is_signed_in(browser), is_signed_in(other)) == (True, False)
    assert "Keep these" in browser.post("/account/authenticator/", {"code": codes[1]}).text
    enter(other, codes[2])
    assert not is_signed_in(other)


def test_removing_the_app_needs_a_code(ann):
    browser, _ = sign_in()
    _, codes = set_up_totp(browser)
    browser.post("/account/authenticator/", {"code": "000000", "remove": ""})
    assert not is_signed_in(sign_in()[0])
    browser.post("/account/authenticator/", {"code": codes[0], "remove": ""})
    assert (is_signed_in(browser), is_signed_in(sign_in()[0])) == (True, True)


def test_wrong_codes_lock_the_account_though_the_password_is_typed_again(ann):
    secret, _ = set_up_totp(sign_in()[0])
    waiting, _ = sign_in()
    for _ in range(5):
        enter(sign_in()[0], "no code")
    assert enter(waiting, totp_code(secret, 1)).status_code == 429
    assert not is_signed_in(waiting)


def test_once_it_is_required_no_session_token_or_invitation_gets_round_it(ann, clinician, manager, api_as, settings):
    (earlier, _), script = sign_in(), api_as(clinician)
    _, path = invitations.invite(manager, roles=["clinician"])
    settings.REQUIRE_TOTP = "everyone"
    assert not is_signed_in(earlier)
    assert "authenticator app" in script.get("/api/v1/projects/").json()["error"]["message"]
    account = {"username": "newcomer", "password": PASSWORD}
    assert APIClient().post("/api/v1/join/", {"link": path, **account}).status_code == 400
    newcomer = Client()
    assert newcomer.post(path, {**account, "again": PASSWORD}).url == "/sign-in/set-up/"
    for browser in (newcomer, sign_in()[0]):
        assert not is_signed_in(browser)
        set_up_totp(browser, "/sign-in/set-up/")
        assert is_signed_in(browser)
    assert Member.objects.get(user__username="newcomer").roles == ["clinician"]
    assert script.get("/api/v1/projects/").status_code == 200


def test_an_administrator_resets_anothers_app_but_not_their_own(ann, administrator, api_as):
    browser, _ = sign_in()
    set_up_totp(browser)
    api, reset = api_as(administrator), {"change": "reset-totp"}
    assert api.post(f"/api/v1/accounts/{administrator.user_id}/", reset).status_code == 400
    assert api.post(f"/api/v1/accounts/{ann.pk}/", reset).json()["has_totp"] is False
    assert (is_signed_in(browser), is_signed_in(sign_in()[0])) == (False, True)


def test_polling_does_not_keep_a_session_alive_but_a_person_does(ann, monkeypatch):
    now = time.time()
    browsers = {name: sign_in()[0] for name in ("polls", "opens pages", "types")}
    for minutes in (10, 20):
        monkeypatch.setattr(time, "time", lambda minutes=minutes: now + minutes * 60)
        browsers["polls"].get("/p/study/uploads/", headers={"HX-Request": "true"})
        browsers["polls"].get("/p/study/uploads/", headers={"Sec-Fetch-Mode": "cors"})
        browsers["polls"].get("/api/v1/projects/study/inbox/")
        browsers["polls"].get("/session/")
        browsers["opens pages"].get("/p/study/uploads/")
        browsers["types"].post("/session/")
    assert [name for name, browser in browsers.items() if is_signed_in(browser)] == ["opens pages", "types"]
    assert audit_actions().count("user.timed_out") == 1
    assert "you were away" in browsers["polls"].get("/sign-in/").text
