"""The bucket store against an S3 server that knows no checksum trailers. boto3 sends those only over TLS."""

import base64
import hashlib
import ipaddress
import random
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from django.core.files.base import ContentFile

from chartsift.outages import OutageError
from chartsift.storage import storage_settings
from chartsift.storage.s3 import BucketStorage


class PlainS3(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, status, body=b""):
        self.server.header_names.update(name.lower() for name in self.headers)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"tag"')
        self.end_headers()
        self.wfile.write(body)

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def do_PUT(self):
        if "aws-chunked" in self.headers.get("Content-Encoding", ""):
            self.close_connection = True
            return self.reply(501, b"<Error><Code>NotImplemented</Code></Error>")
        body = self.server.in_transit(self.body())
        digests = {
            "Content-MD5": base64.b64encode(hashlib.md5(body).digest()).decode(),
            "X-Amz-Content-SHA256": hashlib.sha256(body).hexdigest(),
        }
        if self.headers.get(self.server.checks, "UNSIGNED-PAYLOAD") not in (
            "UNSIGNED-PAYLOAD",
            digests[self.server.checks],
        ):
            return self.reply(400, b"<Error><Code>InvalidDigest</Code></Error>")
        self.server.parts[int(parse_qs(urlsplit(self.path).query).get("partNumber", [1])[0])] = body
        return self.reply(200)

    def do_POST(self):
        self.body()
        self.reply(200, b"<Result><UploadId>1</UploadId></Result>")

    def do_GET(self):
        self.reply(200, b"".join(part for _, part in sorted(self.server.parts.items())))

    def do_DELETE(self):
        self.reply(204)

    def log_message(self, *_):
        pass


def write_certificate(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, loopback = datetime.now(UTC), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = builder.add_extension(x509.SubjectAlternativeName([loopback]), False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_certificate(pem := tmp_path / "server.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with ThreadingHTTPServer(("127.0.0.1", 0), PlainS3) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.parts, server.header_names, server.in_transit, server.checks = {}, set(), bytes, "Content-MD5"
        named = {"BUCKET": "records", "ENDPOINT": f"https://127.0.0.1:{server.server_port}", "CA": str(pem)}
        named |= {"ACCESS_KEY": "key", "SECRET_KEY": "secret"}
        server.store = BucketStorage(**storage_settings({f"CHARTSIFT_S3_{k}": v for k, v in named.items()})["OPTIONS"])
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
        server.store.connection.meta.client.close()


@pytest.mark.parametrize(("size", "parts"), [(0, 1), (1000, 1), (9 * 2**20, 2)])
def test_a_file_is_stored_byte_for_byte_without_checksum_extensions(server, size, parts):
    content = random.Random(0).randbytes(size)
    with server.store.open(server.store.save("scan", ContentFile(content))) as stored:
        assert stored.read() == content
    assert len(server.parts) == parts
    assert not [name for name in server.header_names if "checksum" in name or "trailer" in name]


@pytest.mark.parametrize(
    ("checks", "size"), [("Content-MD5", 1000), ("Content-MD5", 9 * 2**20), ("X-Amz-Content-SHA256", 1000)]
)
def test_a_file_damaged_on_its_way_is_not_stored(server, checks, size):
    server.checks, server.in_transit = checks, lambda body: b"!" + body[1:]
    with pytest.raises(OutageError):
        server.store.save("scan", ContentFile(bytes(size)))
    assert not server.parts
