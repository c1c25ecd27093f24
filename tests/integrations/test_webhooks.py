import json
import re
import subprocess
import sys
from datetime import timedelta

import pytest
import standardwebhooks
from django.db.models import F
from django.utils import timezone

from chartsift.accounts.models import AuditEvent, IdempotencyRecord
from chartsift.apps.erasure.actions import erase
from chartsift.apps.integrations.connection_views import list_connections
from chartsift.apps.integrations.models import Alert, Webhook, WebhookMessage
from chartsift.apps.integrations.relay import relay
from chartsift.apps.integrations.webhooks import editing, messages
from chartsift.apps.integrations.webhooks.sending import allowed_url
from chartsift.backups.restore import pause_outbound
from chartsift.errors import UserError
from chartsift.jobs.worker import drain
from testing.factories import add_document, add_question, add_suggestion, answer, subject_of
from testing.receivers import http_receiver

API = "/api/v1/projects/study"


@pytest.fixture
def receiver(monkeypatch):
    with http_receiver() as server:
        monkeypatch.setenv("CHARTSIFT_WEBHOOK_HOSTS", server.host)
        yield server


@pytest.fixture
def webhook(manager, receiver):
    return editing.create_webhook(manager, url=f"http://{receiver.host}/in", events=["document.ready"])


def settle():
    drain()
    relay()
    messages.enqueue_due()
    drain()


def pass_time(seconds):
    earlier = timedelta(seconds=seconds)
    WebhookMessage.objects.update(due_at=F("due_at") - earlier, created_at=F("created_at") - earlier)
    Webhook.objects.update(backoff_until=F("backoff_until") - earlier)
    settle()


def test_messages_pass_the_reference_verifier_and_hold_only_ids(project, patient, manager, outsider, receiver, api_as):
    api = api_as(manager)
    made = api.post(f"{API}/webhooks/", {"url": f"http://{receiver.host}/in?key=hush"}).json()
    question, document = add_question(project, "grade", "low"), add_document(project, patient=patient)
    add_document(outsider.project)
    add_suggestion(document, question, "low")
    relay()
    answer(manager, document, grade="low")
    subject_id = subject_of(document).pk
    relay()
    erase(manager, patient.pk, record_number="007")
    settle()
    assert api.post(f"{API}/connections/{made['id']}/test/").json() == {"result": "It answered 204."}
    events = [standardwebhooks.Webhook(made["secret"]).verify(one.body, one.headers) for one in receiver.requests]
    assert sorted((event["type"], *event["data"].values()) for event in events) == [
        ("document.ready", "study", [document.pk]),
        *[("facts.changed", "study", [subject_id])] * 2,
        ("patient.erased", "study", [patient.pk]),
        ("test", "study"),
    ]
    assert {one.path for one in receiver.requests} == {"/in?key=hush"}
    replaced = api.post(f"{API}/webhooks/{made['id']}/secret/").json()["secret"]
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(replaced).verify(receiver.requests[0].body, receiver.requests[0].headers)


def test_a_secret_is_shown_once(manager, receiver, pages_as, api_as):
    browser, api = pages_as(manager), api_as(manager)
    form = {"url": f"http://{receiver.host}/in?key=hush", "events": ["document.ready"]}
    secret = re.search(r"whsec_[\w+/=]+", browser.post("/p/study/settings/connections/webhooks/", form).text)[0]
    webhook = Webhook.objects.get(secret=secret)
    secret = api.post(f"{API}/webhooks/{webhook.pk}/secret/", headers={"Idempotency-Key": "1"}).json()["secret"]
    assert Webhook.objects.get().secret == secret
    pages = ("settings/connections/", f"settings/connections/webhooks/{webhook.pk}/", "audit/")
    shown = [browser.get(f"/p/study/{page}").text for page in pages]
    shown += [api.get(f"{API}/{address}/").text for address in ("webhooks", "connections")]
    shown += [str(list(model.objects.values())) for model in (AuditEvent, IdempotencyRecord)]
    assert not re.search("whsec_|hush", " ".join(shown))
    assert f"{receiver.host}/in" in shown[0]


def test_a_message_is_retried_for_days_under_one_id_then_logged_as_failed_and_replayed(
    project, manager, webhook, receiver, api_as
):
    receiver.respond = lambda _: (500, {}, b"")
    add_document(project)
    settle()
    for number, seconds in enumerate(messages.RETRY_SECONDS, 1):
        assert len(receiver.requests) == number
        assert Alert.objects.filter(kind="failed").count() == (number >= 3)
        pass_time(seconds)
    api = api_as(manager)
    [logged] = api.get(f"{API}/webhooks/{webhook.pk}/messages/").json()["results"]
    assert (logged["state"], [one["result"] for one in logged["attempts"]]) == ("failed", ["It answered 500."] * 10)
    receiver.respond = lambda _: (200, {}, b"")
    for wanted in ({}, {"message": logged["id"]}):
        assert api.post(f"{API}/webhooks/{webhook.pk}/replay/", wanted).json() == {"queued": 1}
        drain()
    assert [one.headers["webhook-id"] for one in receiver.requests] == [logged["webhook_id"]] * 12
    [status] = api.get(f"{API}/connections/").json()
    assert (status["health"], status["backlog"], status["messages"]) == ("working", 0, 2)


def test_once_a_server_is_named_no_read_worker_waits_for_it(monkeypatch):
    monkeypatch.setenv("CHARTSIFT_WEBHOOK_HOSTS", "127.0.0.1:9")
    script = (
        "import django; django.setup(); from chartsift.jobs.kinds import KINDS;"
        "print(*(KINDS[kind].cluster for kind in ('webhooks.send', 'mail.send', 'alerts.email')))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["send", "send", "read"]


def test_retry_after_holds_every_message_and_gone_or_a_restore_pauses(project, manager, webhook, receiver):
    receiver.respond = lambda _: (429, {"Retry-After": "120"}, b"")
    for _ in range(2):
        add_document(project)
        settle()
    assert list_connections(manager)[0].health == "error"
    pass_time(100)
    assert len(receiver.requests) == 1
    receiver.respond = lambda _: (410, {}, b"")
    pass_time(30)
    assert (len(receiver.requests), Webhook.objects.get().is_paused, Alert.objects.count()) == (2, True, 1)
    receiver.respond = lambda _: (200, {}, b"")
    editing.change_webhook(manager, webhook.pk, events=webhook.events, is_paused=False)
    pause_outbound()
    pass_time(1000)
    assert len(receiver.requests) == 2
    editing.change_webhook(manager, webhook.pk, events=webhook.events, is_paused=False)
    drain()
    assert set(WebhookMessage.objects.values_list("state", flat=True)) == {"sent"}
    WebhookMessage.objects.update(created_at=timezone.now() - timedelta(days=31))
    messages.delete_old()
    assert not WebhookMessage.objects.exists()


def test_no_redirect_proxy_or_delisted_host_is_reached(webhook, receiver, monkeypatch):
    with http_receiver() as other:
        monkeypatch.setenv("http_proxy", f"http://{other.host}")
        receiver.respond = lambda _: (307, {"Location": f"http://{other.host}/"}, b"")
        with pytest.raises(UserError, match="Redirects are not followed"):
            editing.send_test(webhook.connection)
        monkeypatch.setenv("CHARTSIFT_WEBHOOK_HOSTS", other.host)
        with pytest.raises(UserError, match="has not listed"):
            editing.send_test(webhook.connection)
    assert (len(receiver.requests), other.requests) == (1, [])
    assert json.loads(receiver.requests[0].body)["type"] == "test"


def test_only_a_listed_scheme_host_and_port_is_allowed(monkeypatch):
    """This only parses addresses, and opens no socket."""
    monkeypatch.setenv("CHARTSIFT_WEBHOOK_HOSTS", "Hooks.test, http://plain.test:8080/ [::1]:9000")
    for url in ("https://hooks.test/a?b", "HTTPS://HOOKS.test:443", "http://plain.test:8080/", "http://[::1]:9000/"):
        assert allowed_url(url)
    refused = [
        "http://hooks.test/",
        "https://hooks.test:8443/",
        "https://hooks.test.other.test/",
        "https://sub.hooks.test/",
        "https://hooks.test@other.test/",
        "https://me:hush@hooks.test/",
        "https://other.test\\@hooks.test/",
        "ftp://hooks.test/",
        "https://other.test/#@hooks.test",
        "http://plain.test/",
        "http://localhost:9000/",
        "hooks.test",
        "https://hooks.test:x/",
        "https://hooks.test/é",
        "https://[hooks.test/",
    ]
    for url in (*refused, "https://hooks.test/a b", "https://hooks.test/\r\nHost: other.test", ""):
        with pytest.raises(UserError) as refusal:
            allowed_url(url)
        assert "hush" not in str(refusal.value)
