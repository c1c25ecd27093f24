"""The MLLP listener on loopback, with the client and the parser of the `hl7` package."""

import datetime as dt
import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from itertools import pairwise

import hl7
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from django.db import OperationalError
from hl7.client import MLLPClient
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.apps.documents.models import Document, Patient, Upload
from chartsift.apps.erasure import actions
from chartsift.apps.erasure.reimports import on_file_again
from chartsift.apps.integrations.inbound import feeds, hl7_messages, listener
from chartsift.apps.integrations.models import Alert, Connection, ReceivedMessage
from chartsift.cli import build_parser, main
from chartsift.cli.commands import listen
from chartsift.jobs import queue
from chartsift.jobs.models import Job
from chartsift.jobs.worker import drain
from chartsift.parsers.hl7 import mllp
from testing.server import wait_for
from testing.synthetic.messages import ANN, adt, mdm, message, oru
from tests.documents.sample_files import current_texts
from tests.erasure.traces import traces_of


@pytest.fixture
def receiver(manager):
    connection = feeds.register(manager, Connection.Kind.HL7, "127.0.0.1:2575", username=None, silence=60)
    return hl7_messages.Receiver(connection)


def answer_to(receiver, sent):
    acknowledgement = hl7.parse(receiver.receive(sent if isinstance(sent, bytes) else sent.encode()).decode())
    return acknowledgement["MSA.F1"], acknowledgement["MSA.F2"]


def test_messages_are_filed_in_order_and_a_resend_once(receiver):
    names = [ANN.replace("Alder", name) for name in ("Alder", "Birch", "Müller")]
    sent = [*(adt("A08", name) for name in names), mdm("T02", "Well."), oru("Clear.", control="9")]
    for one in (b"\xef\xbb\xbf" + sent[0].encode(), *sent, sent[1], sent[3].replace("20250310", "20250311")):
        assert answer_to(receiver, one.rstrip())[0] == "AA"
    assert answer_to(receiver, sent[-1].replace("2.5.1", "2.5.1|||AL")) == ("CA", "9")
    drain()
    assert (Patient.objects.get().name, Document.objects.count(), Upload.objects.count()) == ("Ann Müller", 2, 1)
    assert (Connection.objects.get().messages, hl7_messages.backlog(receiver.connection)) == (7, 0)


def test_a_value_that_is_changed_back_is_no_resend(receiver):
    for day, (name, text) in enumerate([("Alder", "Left."), ("Birch", "Right."), ("Alder", "Left.")], 20250310):
        for one in (adt("A08", ANN.replace("Alder", name), sent=day), oru(text, sent=day), mdm("T08", text, sent=day)):
            receiver.receive(one.encode())
        drain()
    assert (Patient.objects.get().name, current_texts()) == ("Ann Alder", ["Left.", "Left."])


def test_a_bad_message_is_refused_with_its_reason_and_many_alert_the_managers(receiver):
    refused = [
        (message("SIU^S12"), "AR", "Only ORU"),
        (oru("Clear.", mode="T"), "AR", "training message"),
        (adt("A40"), "AE", "earlier record number"),
        (mdm("T01"), "AE", "holds no text"),
        ("Hello", "AE", "no MSH"),
    ]
    for sent, code, reason in refused * 2:
        assert not Alert.objects.exists()
        answer = hl7.parse(receiver.receive(sent.encode()).decode())
        assert (answer["MSA.F1"], reason in answer["MSA.F3"], reason in answer["ERR.F8"]) == (code, True, True)
    assert (Alert.objects.get().kind, len(Connection.objects.get().errors)) == ("failed", 5)
    assert not hl7_messages.backlog(receiver.connection)


def test_messages_outlast_a_cancelled_job_and_their_connection_cannot_be_removed(receiver, manager, api_as):
    receiver.receive(oru("Clear.").encode())
    address = f"/api/v1/projects/study/connections/{receiver.connection.pk}/"
    assert api_as(manager).delete(address).status_code == 409
    assert "not running" in api_as(manager).post(f"{address}test/").text
    queue.cancel(Job.objects.all())
    ReceivedMessage.objects.update(received_at=dt.datetime(2025, 3, 10, tzinfo=dt.UTC))
    hl7_messages.delete_old()
    hl7_messages.enqueue_overdue()
    drain()
    assert Document.objects.count() == 1


def test_an_erasure_waits_for_acknowledged_messages(receiver, manager, settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path
    receiver.receive(adt("A04").encode())
    drain()
    receiver.receive(oru("xyzq").encode())
    actions.erase(manager, Patient.objects.get().pk, record_number="7@North")
    drain()
    assert traces_of("xyzq|alder") == set()


def test_a_resend_does_not_restore_an_erased_patient_but_a_new_report_does(receiver, manager, settings, tmp_path):
    def send(**header):
        reports = oru("xyzq", **header), oru("xyzq, with no id", order="", **header), mdm("T02", "xyzq", **header)
        assert {answer_to(receiver, one)[0] for one in (adt("A04", **header), *reports)} == {"AA"}
        drain()

    settings.MEDIA_ROOT = tmp_path
    send()
    erasure = actions.erase(manager, Patient.objects.get().pk, record_number="7@North")
    drain()
    send(sent="20250311", control="2")
    assert (traces_of("xyzq|alder"), Connection.objects.get().errors[0]["text"]) == (set(), feeds.ERASED)
    receiver.receive(oru("xyzq", patient="8^^^North^MR||Birch^Bo").encode())
    receiver.receive(oru("New.", order="A2").encode())
    drain()
    erasure.refresh_from_db()
    assert sorted(current_texts()) == ["New.", "xyzq"]
    assert on_file_again(manager.project, [erasure]) == {erasure.pk: [Patient.objects.get(name="Ann Alder").pk]}


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.text("MSH|a\r", max_size=9), max_size=4), st.lists(st.integers(0, 50), max_size=6))
def test_frames_are_whole_however_the_bytes_arrive(texts, cuts):
    stream = b"\n".join(mllp.framed(text.encode()) for text in texts) + b"\x0bMSH|cut short"
    chunks = filter(None, (stream[start:end] for start, end in pairwise([0, *sorted(cuts), 999])))
    assert [frame.decode() for frame in mllp.frames(lambda _: next(chunks, b""))] == texts


@pytest.fixture
def serve(monkeypatch):
    """A listener with these options, whose receiver needs no database. Its `errors` are those it records."""

    class Receiver:
        connection, taken, errors = None, [], []

        def receive(self, sent):
            self.taken.append(sent)
            return mllp.acknowledgement(mllp.header_of(sent))

    def serve(*words):
        options = build_parser("listen").parse_args(["listen", "study", "--port=0", *map(str, words)])
        server = stack.enter_context(listen._socket(options))
        stack.callback(server.shutdown, socket.SHUT_RDWR)
        running = listener.Listener(receiver := Receiver(), listen._tls_context(options), listen._networks(options))

        def run():
            with suppress(OSError):
                running.serve(server)

        threading.Thread(target=run, daemon=True).start()
        return receiver, lambda: stack.enter_context(MLLPClient(*server.getsockname()))

    monkeypatch.setattr(listener.connections, "record_error", lambda _, text: Receiver.errors.append(text))
    monkeypatch.setattr(listener, "REPORT_SECONDS", 0)
    with ExitStack() as stack:
        yield serve


def is_acknowledged(client, sent=None):
    with suppress(OSError):
        return b"MSA|AA|1" in (client.send(sent) if sent else client.send_message(oru("Clear.")))
    return False


def certificate(path):
    """Self-signed, in one file with its key."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={path.stem}")
    now = dt.datetime.now(dt.UTC)
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, now - dt.timedelta(1), now + dt.timedelta(1))
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return path


def test_tls_takes_only_senders_with_a_trusted_certificate(serve, tmp_path):
    own, trusted, stranger = (certificate(tmp_path / f"{name}.pem") for name in ("own", "trusted", "stranger"))
    receiver, connect = serve("--certificate", own, "--client-ca", trusted)

    def secured(shown):
        context, client = ssl.create_default_context(cafile=own), connect()
        context.check_hostname = False
        if shown:
            context.load_cert_chain(shown)
        client.socket = context.wrap_socket(client.socket)
        return client

    assert [is_acknowledged(one) for one in (connect(), *map(secured, (None, stranger, trusted)))] == [0, 0, 0, 1]
    wait_for(lambda: len(receiver.errors) == 3, 5)
    assert (len(receiver.taken), all("TLS failed" in error for error in receiver.errors)) == (1, True)


def test_only_allowed_senders_and_only_frames_are_taken(serve):
    assert not is_acknowledged(serve("--allow", "127.0.0.2,127.1.0.0/16")[1]())
    receiver, connect = serve("--allow", "127.0.0.0/30")
    assert not is_acknowledged(connect(), b"POST / HTTP/1.1\r\n\r\n" + mllp.framed(oru("From a page.").encode()))
    assert is_acknowledged(connect())
    assert len(receiver.taken) == 1


def test_a_message_that_cannot_be_stored_gets_no_answer(serve, monkeypatch):
    def fail(sent):
        raise OperationalError

    receiver, connect = serve()
    receiver.receive = fail
    monkeypatch.setattr(listener, "OUTAGE_SECONDS", 0)
    assert connect().send_message(oru("Clear.")) == b""


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("listen a --port 0 --host 0.0.0.0", "Name the senders"),
        ("listen a --allow 0.0.0.0/0", "allow everyone"),
        ("listen a --client-ca a.pem", "--certificate"),
        ("pull a http://ehr.invalid/fhir", "https://"),
    ],
)
def test_unsafe_options_are_refused(capsys, words, cause):
    assert main(words.split()) == 1
    assert cause in capsys.readouterr().err
