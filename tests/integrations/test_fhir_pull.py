"""Pulls from a stand-in for a FHIR server, on loopback. A second server must be left alone."""

import json
from base64 import b64encode
from urllib.parse import parse_qs, unquote

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from chartsift.apps.documents.models import Document, Patient, Upload
from chartsift.apps.erasure import actions
from chartsift.apps.integrations.fhir_client import FhirClient, SignInError, SigningKey, SmartCredentials
from chartsift.apps.integrations.inbound import feeds
from chartsift.apps.integrations.inbound.pull import BulkPull, SearchPull
from chartsift.apps.integrations.models import Alert, Connection
from chartsift.errors import UserError
from chartsift.jobs.worker import drain
from testing.receivers import http_receiver
from testing.synthetic.messages import cda
from tests.documents.sample_files import current_texts
from tests.erasure.traces import traces_of

PERSON = {"resourceType": "Patient", "id": "p", "identifier": [{"value": "7"}], "name": [{"text": "Ann Alder"}]}
ABOUT = {"status": "final", "subject": {"reference": "Patient/p"}}
RESULT = '{"resourceType": "Observation", "id": "o", "code": {"text": "K"}, "valueQuantity": {"value": 4.10}}'
PANEL = {"resourceType": "DiagnosticReport", "id": "r", "result": [{"reference": "Observation/o"}], **ABOUT}


def note(number, url):
    content = [{"attachment": {"url": url}}]
    return {"resourceType": "DocumentReference", "id": number, "content": content, **ABOUT}


def ok(body, **headers):
    return (
        200,
        {"Content-Type": "application/fhir+json", **headers},
        (body if isinstance(body, str) else json.dumps(body)).encode(),
    )


def page(*resources, following=None):
    links = [{"relation": "next", "url": following}] if following else []
    return ok({"resourceType": "Bundle", "link": links, "entry": [{"resource": one} for one in resources]})


@pytest.fixture
def other():
    with http_receiver() as other:
        yield other


@pytest.fixture
def server():
    """`answers` has those for each path. They are given in turn, and the last one again and again."""

    def respond(request):
        answers = server.answers.get(request.path.partition("?")[0].removeprefix("/fhir/"), [(404, {}, b"")])
        return answers.pop(0) if len(answers) > 1 else answers[0]

    with http_receiver(respond) as server:
        server.base, server.waits = f"http://{server.host}/fhir/", []
        server.answers = {"Patient/p": [ok(PERSON)], "Observation/o": [ok(RESULT)]}
        server.asked = lambda path: [unquote(one.path) for one in server.requests if f"/fhir/{path}" in one.path]
        yield server


@pytest.fixture
def pull(manager, server):
    """Each call is a new process's run."""

    def pull(*searches, **bulk):
        client = FhirClient(server.base, "secret", wait=server.waits.append)
        address = server.base + "$export" * (not searches)
        connection = feeds.register(manager, Connection.Kind.FHIR_PULL, address, username=None, silence=0)
        (
            SearchPull(connection, client, searches) if searches else BulkPull(connection, client, client.wait, **bulk)
        ).run()
        drain()

    return pull


def test_a_search_pages_waits_resumes_and_then_takes_only_changes(server, pull):
    first = page(PANEL, following=f"{server.base}second?page=2")
    server.answers["DiagnosticReport"] = [(429, {"Retry-After": "7"}, b""), first, page()]
    server.answers["second"] = [(503, {}, b"")]
    with pytest.raises(UserError, match="503"):
        pull("DiagnosticReport")
    assert (server.waits, Alert.objects.get().kind) == ([7, 1, 2, 4, 8, 16], "failed")
    later = {"resourceType": "DiagnosticReport", "id": "s", "conclusion": "Clear.", **ABOUT}
    own = later | {"id": "t", "meta": {"tag": [{"system": "urn:chartsift", "code": "delivered"}]}}
    server.answers["second"] = [page(later, own)]
    pull("DiagnosticReport")
    assert sorted(current_texts()) == ["Clear.", "K: 4.10"]
    assert set(Document.objects.values_list("patient__record_number", "patient__name")) == {("7", "Ann Alder")}
    pull("DiagnosticReport")
    assert ["_lastUpdated=ge2" in asked for asked in server.asked("DiagnosticReport?")] == [False, False, True]
    assert (Upload.objects.count(), Connection.objects.get().is_failing) == (2, False)


def test_only_the_servers_own_attachments_and_pages_are_fetched(server, other, pull):
    away = f"http://{other.host}/fhir/Binary/1"
    links = [
        "Binary/1",
        f"{server.base}files/2",
        away,
        "moved",
        f"http://{server.host}@{other.host}/",
        f"//{other.host}/",
    ]
    binary = {"resourceType": "Binary", "contentType": "text/plain", "data": b64encode(b"Well.").decode()}
    server.answers |= {
        "DocumentReference": [page(*(note(f"n{n}", url) for n, url in enumerate(links)), following=away)],
        "Binary/1": [ok(binary)],
        "files/2": [(200, {"Content-Type": "application/xml"}, cda("Stable.").encode())],
        "moved": [(302, {"Location": away}, b"")],
    }
    with pytest.raises(UserError, match="another server"):
        pull("DocumentReference")
    drain()
    assert (sorted(current_texts()), Upload.objects.get().failed) == (["Assessment:\nStable.", "Well."], 4)
    assert other.requests == []


def test_a_bulk_export_resumes_at_its_next_file_and_keeps_the_token_to_its_server(server, other, pull):
    other.respond = lambda request: ok(PANEL)
    files = {"DiagnosticReport": f"http://{other.host}/1", "Patient": "Patient/p", "Observation": "Observation/o"}
    output = [{"type": kind, "url": url} for kind, url in (files | {"Specimen": "empty"}).items()]
    server.answers |= {
        "$export": [(202, {"Content-Location": f"{server.base}status"}, b"")],
        "status": [
            (202, {"Retry-After": "30"}, b""),
            ok({"transactionTime": "2025-03-05T00:00:00Z", "output": output}),
        ],
        "empty": [ok("")],
    }
    with pytest.raises(UserError, match="another server"):
        pull()
    assert (server.waits, other.requests) == ([30], [])
    pull(file_servers=[f"http://{other.host}"])
    assert (current_texts(), Document.objects.get().patient.name) == (["K: 4.10"], "Ann Alder")
    assert (len(server.asked("Patient/p")), "Authorization" in other.requests[0].headers) == (1, False)
    pull(file_servers=[f"http://{other.host}"])
    assert [asked.endswith("_since=2025-03-05T00:00:00Z") for asked in server.asked("$export")] == [False, True]


@pytest.mark.parametrize("searches", [["DiagnosticReport"], []], ids=["search", "bulk"])
def test_a_pull_does_not_restore_an_erased_patient_but_takes_their_new_report(
    server, pull, manager, settings, tmp_path, searches
):
    def serve(report):
        server.answers |= {"DiagnosticReport": [page(report)], "reports": [ok(report)]}
        pull(*searches)

    settings.MEDIA_ROOT = tmp_path
    files = {"DiagnosticReport": "reports", "Patient": "Patient/p", "Observation": "Observation/o"}
    output = [{"type": kind, "url": url} for kind, url in files.items()]
    server.answers |= {
        "$export": [(202, {"Content-Location": f"{server.base}status"}, b"")],
        "status": [ok({"transactionTime": "2025-03-05T00:00:00Z", "output": output})],
        "Observation/o": [ok(json.loads(RESULT) | ABOUT | {"code": {"text": "xyzq"}})],
    }
    serve(old := PANEL | {"issued": "2025-03-04T00:00:00Z"})
    actions.erase(manager, Patient.objects.get().pk, record_number="7")
    drain()
    serve(old | {"meta": {"lastUpdated": "2999-01-01T00:00:00Z"}})
    assert (traces_of("xyzq|alder"), Document.objects.count()) == (set(), 0)
    assert Connection.objects.get().errors[0]["text"] == feeds.ERASED
    serve({"resourceType": "DiagnosticReport", "id": "s", "conclusion": "New.", "issued": "2999-01-01", **ABOUT})
    assert current_texts() == ["New."]


@pytest.mark.parametrize("algorithm", ["RS384", "ES384"])
def test_smart_signs_in_again_when_its_token_is_refused(server, other, algorithm):
    private = rsa.generate_private_key(65537, 2048) if algorithm == "RS384" else ec.generate_private_key(ec.SECP384R1())
    key, token_url = SigningKey(private), f"{server.base}token"
    server.answers |= {
        ".well-known/smart-configuration": [
            ok({"token_endpoint": url}) for url in (f"http://{other.host}/", token_url)
        ],
        "token": [ok({"access_token": token, "expires_in": 300}) for token in ("first", "second")],
        "Patient/p": [(401, {}, b""), ok(PERSON)],
    }
    client = FhirClient(server.base, SmartCredentials("chartsift", key, "system/Patient.read"))
    with pytest.raises(SignInError, match="of its own"):
        client.get("Patient/p")
    assert client.get("Patient/p") == client.get("Patient/p") == PERSON
    tokens = [one.headers["Authorization"] for one in server.requests if "Patient" in one.path]
    assert (tokens, other.requests) == (["Bearer first", "Bearer second", "Bearer second"], [])
    signed = [parse_qs(one.body.decode())["client_assertion"][0] for one in server.requests if one.body]
    claims = [
        jwt.decode(one, jwt.PyJWK(key.jwk), [algorithm], audience=token_url, issuer="chartsift") for one in signed
    ]
    assert len({one["jti"] for one in claims}) == 2
