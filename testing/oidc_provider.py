"""A small OpenID provider on loopback. It signs in whoever `claims` describes, and checks what a real one checks."""

import base64
import hashlib
import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

CLIENT, SECRET = "chartsift", "the client's secret"


class OidcProvider(BaseHTTPRequestHandler):
    def do_GET(self):
        url, issuer = urlsplit(self.path), self.server.issuer
        if url.path == "/authorize":
            asked, code = dict(parse_qsl(url.query)), secrets.token_hex()
            self.server.asked[code] = asked
            back = urlencode({"code": code, "state": asked["state"]})
            self.reply(302, {}, Location=f"{asked['redirect_uri']}?{back}")
        elif url.path == "/.well-known/openid-configuration":
            ends = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "jwks_uri": "/keys"}
            self.reply(200, {"issuer": issuer, **{name: issuer + path for name, path in ends.items()}})
        else:
            self.reply(404, {})

    def do_POST(self):
        sent = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked = self.server.asked.pop(sent["code"], {})
        proof = base64.urlsafe_b64encode(hashlib.sha256(sent["code_verifier"].encode()).digest()).decode().rstrip("=")
        if (sent["client_id"], sent["client_secret"], proof) != (CLIENT, SECRET, asked.get("code_challenge")):
            return self.reply(400, {"error": "invalid_grant"})
        claims = {"iss": self.server.issuer, "aud": CLIENT, "exp": time.time() + 60, **self.server.claims}
        return self.reply(200, {"access_token": "unused", "id_token": jwt.encode(claims, self.server.key, "ES256")})

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def running_provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), OidcProvider) as server:
        server.issuer, server.asked, server.claims = f"http://127.0.0.1:{server.server_port}", {}, {}
        server.key = ec.generate_private_key(ec.SECP256R1())
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
