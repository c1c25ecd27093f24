"""What only a real browser can show: the content security policy, the provider's redirects, and an idle screen."""

import re

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from chartsift.accounts import invitations
from chartsift.apps.annotation.models import Assignment
from chartsift.apps.documents.models import Upload
from testing.factories import add_document, add_question
from tests.accounts.auth_helpers import PASSWORD, totp_code
from tests.browser_helpers import accessibility_violations, add_scan, sign_in

pytestmark = pytest.mark.django_db(transaction=True)
INJECTED = """() => new Promise((done) => {
    const refused = new Set();
    const note = (event) => refused.add(event.effectiveDirective).size == 4 && done(window.ran);
    addEventListener("securitypolicyviolation", note);
    document.body.insertAdjacentHTML("beforeend", "<img src=data: onerror='window.ran=1'><style>a{}</style>");
    document.body.insertAdjacentHTML("beforeend", "<p id=injected style='position: fixed'>");
    document.body.append(Object.assign(document.createElement("script"), { text: "window.ran = 1" }));
})"""


def test_the_policy_stops_injected_scripts_and_styles_and_nothing_of_our_own(project, manager, visit, live_server):
    add_question(project, "site", kind="text")
    add_scan(document := add_document(project))
    tab = visit(manager, "people/")
    assert tab.evaluate(INJECTED) is None
    expect(tab.locator("#injected")).to_have_css("position", "static")
    tab.goto("about:blank")
    assert len(visit.errors) >= 4  # So any other test would fail on one.
    visit.errors.clear()
    for path, last_to_load in (
        ("/p/study/label/", ".scan-sheet img"),
        (f"/p/study/documents/{document.pk}/", ".scan-sheet img"),
        ("/p/study/documents/", "[role=search]"),
        ("/api/docs/", ".opblock"),
    ):
        tab.goto(live_server.url + path)
        expect(tab.locator(last_to_load).first).to_be_attached()


def test_no_template_holds_a_style_that_the_policy_would_refuse(settings):
    templates = list((settings.PACKAGE / "templates").resolve().rglob("*.html"))
    assert templates
    assert [path.name for path in templates if re.search(r"\bstyle=|<style", path.read_text())] == []


def test_joining_through_the_provider_with_a_required_app(provider, manager, visit, live_server, settings):
    tab = visit(manager, "people/")
    tab.context.clear_cookies()
    provider.claims = {"sub": "7", "preferred_username": "bo"}
    settings.REQUIRE_TOTP = "everyone"
    tab.goto(live_server.url + invitations.invite(manager, roles=["clinician"])[1])
    tab.get_by_role("button", name="Join with single sign-on").click()
    tab.get_by_label("Code", exact=True).fill(totp_code(tab.locator("#key").inner_text()))
    assert tab.locator("img[alt^=QR]").evaluate("image => image.naturalWidth")
    assert not accessibility_violations(tab)
    tab.get_by_role("button", name="Turn on").click()
    tab.get_by_role("link", name="Continue").click()
    expect(tab).to_have_url(re.compile("/p/study/documents/"))


def test_an_unattended_screen_stops_showing_records_and_loses_no_work(
    project, manager, visit, pages_as, live_server, settings
):
    add_question(project, "site", kind="text")
    add_document(project, "Mr Okonkwo has a cough.")
    bench = visit(manager, "label/")
    bench.get_by_role("textbox", name="Site").fill("left lobe")
    expect(bench.locator("#saving")).to_have_text("Draft saved")
    settings.IDLE_SECONDS, form = 6, bench.context.new_page()
    sign_in(bench.context, pages_as(manager), live_server.url)
    bench.reload()
    form.goto(f"{live_server.url}/p/study/settings/")
    form.get_by_label("Description").fill("Half a sentence")

    expect(form.get_by_role("heading", name="You are signed out")).to_be_visible()
    expect(form.get_by_label("Description")).to_be_hidden()
    expect(bench).to_have_url(re.compile("/sign-in/"))
    assert "Okonkwo" not in bench.content()
    assert "left lobe" in str(Assignment.objects.get().draft)

    settings.IDLE_SECONDS = 900
    manager.user.set_password(PASSWORD)
    manager.user.save()
    bench.get_by_label("Username").fill("manager")
    bench.get_by_label("Password").fill(PASSWORD)
    bench.get_by_role("button", name="Sign in").click()
    form.get_by_role("button", name="Save").click()
    expect(form.get_by_text("Saved.")).to_be_visible()
    project.refresh_from_db()
    assert project.description == "Half a sentence"


def test_files_that_are_being_sent_all_arrive_behind_the_cover(manager, visit):
    tab, held, dialogs = visit(manager, "uploads/"), [], []
    tab.on("dialog", lambda dialog: (dialogs.append(dialog), dialog.dismiss()))
    tab.route("**/api/v1/projects/study/uploads/", lambda route: held.append(route))

    def next_request():
        while not held:
            tab.wait_for_timeout(50)
        return held.pop(0)

    files = [{"name": f"{number}.txt", "mimeType": "text/plain", "buffer": b"Cough"} for number in range(6)]
    tab.locator("#files").set_input_files(files)
    early = [next_request() for _ in range(3)]
    for route in early[:2]:
        route.continue_()
    expect(tab.get_by_role("heading", name="Sent 2 of 6")).to_be_visible()
    early[2].abort()
    expect(tab.get_by_role("heading", name="Sent 3 of 6")).to_be_visible()
    Session.objects.all().delete()
    for _ in range(3):
        tab.evaluate("document.body.dispatchEvent(new Event('sent'))")
        expect(tab.get_by_role("heading", name="You are signed out")).to_be_visible()
        next_request().continue_()
    expect(tab.locator("#sending h2")).to_have_text("Not sent")
    assert (Upload.objects.count(), dialogs) == (5, [])
    with tab.expect_response("**/session/"):
        tab.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    tab.wait_for_timeout(300)
    assert "2.txt" in tab.locator("#sending li").text_content()
    expect(tab.locator("#sending")).to_be_hidden()


def test_typing_keeps_a_session_alive(manager, visit, settings):
    settings.IDLE_SECONDS = 60
    tab = visit(manager, "settings/")
    tab.clock.install()
    tab.reload()
    tab.clock.fast_forward(16_000)
    with tab.expect_request(lambda request: request.method == "POST" and request.url.endswith("/session/")):
        tab.keyboard.press("Shift")
