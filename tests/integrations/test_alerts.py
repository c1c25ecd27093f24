import re
import ssl
import subprocess
from datetime import timedelta
from importlib import import_module

import pytest
from aiosmtpd.smtp import AuthResult
from django.db.models import F

from chartsift.accounts.models import User
from chartsift.apps.annotation.blinding import is_exposed
from chartsift.apps.annotation.questions.relabelling import send_back
from chartsift.apps.annotation.review import adjudication
from chartsift.apps.charts.triage import sign_offs
from chartsift.apps.charts.triage.rules import save_rule
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.documents.patients import move_document
from chartsift.apps.integrations import periodic
from chartsift.apps.integrations.alerts import actions, emails, urgent
from chartsift.apps.integrations.models import Alert, Connection, OutboxEvent, UrgentDocument
from chartsift.apps.integrations.relay import relay
from chartsift.apps.search.index.indexing import queue_documents
from chartsift.backups.restore import pause_outbound
from chartsift.configuration import configuration_errors
from chartsift.jobs.models import Job
from chartsift.jobs.queue import enqueue
from chartsift.jobs.signals import worker_woke
from chartsift.jobs.worker import drain
from chartsift.outages import OutageError
from chartsift.sql import execute
from testing.factories import add_document, add_question, add_suggestion, answer_next, subject_of
from testing.receivers import free_port, mail_server

API = "/api/v1/projects/study"


@pytest.fixture
def mailbox(monkeypatch):
    with mail_server() as mailbox:
        for name, value in mailbox.settings.items():
            monkeypatch.setenv(name, value)
        yield mailbox


@pytest.fixture
def rule(manager):
    actions.save_preferences(manager, email="", kinds=["failed"])
    return save_rule(manager, name="Collapsed lung", query="pneumothorax", action="urgent", overdue_hours=4)


def give_addresses(*members):
    for member in members:
        User.objects.filter(pk=member.user_id).update(email=f"{member.user.username}@example.org")


def settle():
    drain()
    relay()
    drain()


def sweep():
    enqueue(urgent.SWEEP, project_id=None)
    drain()


def new_alerts():
    found = sorted(Alert.objects.filter(is_read=False).values_list("member__user__username", "kind"))
    Alert.objects.update(is_read=True)
    return found


def pass_time(**length):
    Document.objects.update(received_at=F("received_at") - timedelta(**length))
    UrgentDocument.objects.update(alerted_at=F("alerted_at") - timedelta(**length))
    urgent.follow_up()


def test_an_urgent_document_is_mailed_as_a_link_without_patient_data(
    project, patient, rule, clinician, annotator, mailbox, pages_as, monkeypatch
):
    give_addresses(clinician, annotator)
    document = add_document(project, "Linnet Alder has a pneumothorax.", title="Chest film", patient=patient)
    add_document(project, "All is well.")
    drain()
    monkeypatch.setattr(periodic, "_next_runs", {})
    worker_woke.send(None, cluster="read")
    drain()
    [message] = mailbox.messages
    assert (message["To"], message["Subject"]) == ("clinician@example.org", "ChartSift: An urgent document has arrived")
    assert not re.search("Linnet|Alder|Chest|pneumothorax|Collapsed", message.as_string())
    browser = pages_as(clinician)
    listed = browser.get("/p/study/alerts/").text
    assert all(shown in listed for shown in ("Chest film", "Linnet Alder", "1 new", "e-mailed"))
    link = re.search(r"http://localhost:8000(\S+)", message.get_content())[1]
    assert pages_as(annotator).get(link).status_code == 404
    assert browser.get(link).url == f"/p/study/documents/{document.pk}/"
    sweep()
    assert new_alerts() == []


def test_an_unsigned_document_is_escalated_and_overdue_once_and_a_signed_one_never(
    project, rule, manager, clinician, api_as
):
    assert api_as(manager).put(f"{API}/settings/escalation/", {"username": "nobody", "minutes": 30}).status_code == 400
    assert api_as(manager).put(f"{API}/settings/escalation/", {"username": "Manager", "minutes": 30}).status_code == 200
    signed, unsigned = (add_document(project, "A pneumothorax.") for _ in range(2))
    settle()
    assert new_alerts() == [("clinician", "urgent")] * 2
    sign_offs.sign_off(clinician, signed.pk)
    expected = [(29, []), (2, [("manager", "escalated")]), (200, []), (10, [("clinician", "overdue")]), (600, [])]
    for minutes, alerts in expected:
        pass_time(minutes=minutes)
        assert new_alerts() == alerts
    assert set(Alert.objects.exclude(kind="urgent").values_list("document", flat=True)) == {unsigned.pk}


def test_a_signed_document_that_moves_to_another_patient_is_urgent_again(project, patient, rule, manager, clinician):
    document = add_document(project, "A pneumothorax.")
    settle()
    sign_offs.sign_off(clinician, document.pk)
    move_document(manager, document.pk, record_number="007")
    settle()
    assert new_alerts() == [("clinician", "urgent")] * 2


def test_a_models_value_raises_an_alert_and_seeing_it_ends_blindness(project, manager, pages_as):
    question = add_question(project, "grade", "low", "high")
    document = add_document(project, is_audit=True)
    save_rule(manager, name="High", query="grade:high", action="urgent")
    relay()
    add_suggestion(document, question, "high")
    relay()
    assert Alert.objects.get().document == document
    assert not is_exposed(manager.user_id, subject_of(document).pk)
    pages_as(manager).get("/p/study/alerts/")
    assert is_exposed(manager.user_id, subject_of(document).pk)


def test_a_rule_against_a_word_waits_for_the_index_and_a_new_rule_is_swept(project, manager):
    rule = save_rule(manager, name="Not normal", query="-normal", action="urgent")
    add_document(project, "A normal film.")
    relay()
    settle()
    assert new_alerts() == []
    save_rule(manager, rule.pk, query="film")
    for _ in range(2):
        urgent.enqueue_sweep()
        drain()
    assert (new_alerts(), Job.objects.filter(kind=urgent.SWEEP).count()) == ([("manager", "urgent")], 1)


def test_people_choose_their_patients_but_no_document_reaches_nobody(project, patient, rule, join, api_as):
    for name in ("ada", "bo"):
        member = join(name, "clinician")
        assert api_as(member).patch(f"{API}/alerts/preferences/", {"only_my_patients": True}).status_code == 200
    sign_offs.follow(member, patient.pk, True)
    add_document(project, "A pneumothorax.", patient=patient)
    settle()
    assert new_alerts() == [("bo", "urgent")]
    add_document(project, "A pneumothorax.", patient=Patient.objects.create(project=project, record_number="8"))
    settle()
    assert new_alerts() == [("ada", "urgent"), ("bo", "urgent")]


def test_comments_and_returned_work_alert_only_those_who_may_read_them(
    project, patient, manager, reviewer, annotator, join, pages_as
):
    question, subject = add_question(project, "grade", "low", "high"), subject_of(add_document(project))
    join("blind", "annotator")
    answer_next(annotator, grade="low")
    adjudication.comment(manager, subject.pk, text="Is it high, @blind and @Reviewer. Or ask me@manager")
    opened = {one: pages_as(one.member).get(f"/p/study/alerts/{one.pk}/", follow=True) for one in Alert.objects.all()}
    assert {(one.member, one.kind, page.status_code) for one, page in opened.items()} == {
        (annotator, "mention", 200),
        (reviewer, "mention", 200),
    }
    send_back(manager, question, [subject.pk])
    assert new_alerts() == [("annotator", "returned")]
    answer_next(annotator, grade="low")
    adjudication.return_to_annotator(reviewer, subject.pk, username="annotator", note="Look again.")
    assert new_alerts() == [("annotator", "returned")]


def test_alerts_outlast_a_dead_mail_server_and_go_as_one_message(project, rule, manager, clinician, monkeypatch):
    give_addresses(manager, clinician)
    monkeypatch.setenv("CHARTSIFT_SMTP_URL", f"127.0.0.1:{(port := free_port())}")
    monkeypatch.setenv("CHARTSIFT_SMTP_FROM", "alerts@example.org")
    for _ in range(12):
        add_document(project, "A pneumothorax.")
    for _ in range(2):
        with pytest.raises(OutageError, match="Nothing listens"):
            settle()
    connection = Connection.objects.get()
    assert (connection.is_failing, emails.backlog(connection)) == (True, 12)
    assert Alert.objects.filter(member=manager, kind="failed").count() == 1
    with mail_server(port) as mailbox:
        drain()
    [message] = mailbox.messages
    assert message["Subject"].endswith("and 11 more")
    assert not Connection.objects.get().is_failing


def test_a_refused_address_holds_up_nobody_else(project, rule, join, mailbox):
    give_addresses(*(join(name, "clinician") for name in ("gone", "greylisted", "here")))
    mailbox.refusals |= {"gone@example.org": "550 Unknown", "greylisted@example.org": "450 Later"}
    add_document(project, "A pneumothorax.")
    settle()
    del mailbox.refusals["greylisted@example.org"]
    emails.enqueue_waiting()
    drain()
    assert [message["To"] for message in mailbox.messages] == ["here@example.org", "greylisted@example.org"]
    assert "message for gone, with code 550" in str(Connection.objects.get().errors)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
def test_the_test_button_signs_in_and_never_shows_the_password(manager, pages_as, monkeypatch, caplog):
    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == b"right-password", handled=False)

    give_addresses(manager)
    browser = pages_as(manager)
    with mail_server(authenticator=check, auth_required=True, auth_require_tls=False) as mailbox:
        for password, outcome in (("wrong-password", "refused CHARTSIFT_SMTP_USER"), ("right-password", "passed")):
            signing_in = {"CHARTSIFT_SMTP_USER": "me", "CHARTSIFT_SMTP_PASSWORD": password}
            for name, value in (mailbox.settings | signing_in).items():
                monkeypatch.setenv(name, value)
            connection = emails.connection_of(manager.project_id)
            page = browser.post(f"/p/study/settings/connections/{connection.pk}/", follow=True).text
            assert outcome in page
            assert password not in page + caplog.text
    assert len(mailbox.messages) == 1
    monkeypatch.setenv("CHARTSIFT_SMTP_URL", "smtp://me:right/pass@word@127.0.0.1")
    assert "pass@" not in " ".join(configuration_errors()) != ""


def test_mail_goes_over_starttls_wherever_it_is_offered_and_only_to_a_trusted_server(manager, monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mail -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    manager.user.email = "manager@example.org"
    with mail_server(tls_context=context, require_starttls=True) as mailbox:
        for name, value in mailbox.settings.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(emails.UserError, match="certificate is not trusted"):
            emails.send_test(manager)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        emails.send_test(manager)
    assert len(mailbox.messages) == 1


def test_a_restored_copy_sends_no_mail_until_a_manager_resumes_it(
    project, rule, manager, clinician, mailbox, api_as, monkeypatch
):
    give_addresses(clinician)
    with monkeypatch.context() as restoring:
        restoring.delenv("CHARTSIFT_SMTP_URL")
        pause_outbound()
    add_document(project, "A pneumothorax.")
    settle()
    assert mailbox.messages == []
    assert Alert.objects.get(kind="failed").member == manager
    [status] = api_as(manager).get(f"{API}/connections/").json()
    assert (status["health"], status["backlog"]) == ("paused", 1)
    api_as(manager).post(f"{API}/connections/{status['id']}/resume/")
    drain()
    assert [message["To"] for message in mailbox.messages] == ["clinician@example.org"]


def test_an_upgrade_alerts_nobody_of_what_was_urgent_already(project, rule, manager, clinician):
    actions.save_escalation(manager, username="manager", minutes=1)
    urgent_before, calm = add_document(project, "A pneumothorax."), add_document(project, "An effusion.")
    drain()
    execute(import_module("chartsift.apps.integrations.migrations.0005_earlier_urgent_documents").RECORD_AS_ALERTED)
    queue_documents(project.pk, [urgent_before.pk])  # An upgrade may index everything again.
    relay()
    sweep()
    pass_time(days=2)
    assert new_alerts() == []
    save_rule(manager, name="Fluid", query="effusion", action="urgent", overdue_hours=4)
    sweep()
    assert Alert.objects.get().document == calm


def test_mail_for_another_machine_is_not_sent_without_tls(manager, mailbox, monkeypatch):
    monkeypatch.setattr(emails, "LOOPBACK_HOSTS", ())
    manager.user.email = "manager@example.org"
    with pytest.raises(emails.UserError, match="lacks STARTTLS"):
        emails.send_test(manager)
    assert mailbox.messages == []


def test_with_nothing_configured_events_are_only_dropped(project, django_assert_max_num_queries):
    add_suggestion(add_document(project), add_question(project, "grade", "low"), "low")
    assert OutboxEvent.objects.exists()
    with django_assert_max_num_queries(5):
        relay()
    assert not OutboxEvent.objects.exists()
