"""Checks of the TLS proxy and the OpenID provider."""

import ssl
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPException, HTTPSConnection
from typing import cast
from urllib.parse import urlsplit

from chartsift.cli.checks import CheckResult, ok, problem, warning
from chartsift.configuration import setting
from chartsift.errors import UserError

TIMEOUT_SECONDS = 5
MIN_CERTIFICATE_DAYS = 21
UNKNOWN_AUTHORITY = (18, 19, 20, 21)  # OpenSSL's codes


def tls() -> Iterator[CheckResult]:
    url = setting("CHARTSIFT_PUBLIC_URL")
    if not url.startswith("https:"):
        yield warning("Nothing is encrypted. Before others connect, add a proxy with TLS and set CHARTSIFT_PUBLIC_URL.")
        return
    try:
        with closing(HTTPSConnection(urlsplit(url).netloc, timeout=TIMEOUT_SECONDS)) as proxy:
            proxy.request("GET", "/session/")
            certificate = cast(dict[str, str], cast(ssl.SSLSocket, proxy.sock).getpeercert())
            reply = proxy.getresponse()
    except ssl.SSLCertVerificationError as error:
        if error.verify_code in UNKNOWN_AUTHORITY:
            yield warning("This machine does not know who signed the certificate. Name them in SSL_CERT_FILE.")
            return
        raise UserError(f"The certificate of {url} is refused ({error.verify_message}). Replace it.") from None
    except (OSError, HTTPException) as error:
        raise UserError(f"Cannot reach {url} ({error}). Start the proxy, or correct CHARTSIFT_PUBLIC_URL.") from None
    if reply.status == 301:
        yield problem("The proxy does not say that it has TLS. Have it send `X-Forwarded-Proto: https`.")
    elif reply.status != 200:
        yield problem(f"{url} answers {reply.status}. Have the proxy pass requests on, with their Host.")
    start, end = (ssl.cert_time_to_seconds(certificate[name]) for name in ("notBefore", "notAfter"))
    days = (end - time.time()) / 86_400
    # A short-lived certificate is renewed by the proxy, so it gets no warning.
    if days < min(MIN_CERTIFICATE_DAYS, (end - start) / 86_400 / 6):
        yield warning(f"The certificate ends in {days:.0f} days. Replace it.")
    else:
        yield ok(f"The certificate is valid until {certificate['notAfter']}.")


def single_sign_on() -> Iterator[CheckResult]:
    import requests

    if not (issuer := setting("CHARTSIFT_OIDC_ISSUER")):
        yield ok("Not in use.")
        return
    url = f"{issuer}/.well-known/openid-configuration"
    try:
        described = requests.get(url, timeout=TIMEOUT_SECONDS).json()
    except requests.exceptions.SSLError:
        raise UserError("The provider's certificate is refused. Name its authority in REQUESTS_CA_BUNDLE.") from None
    except requests.RequestException:
        raise UserError(f"Cannot read {url}. Check CHARTSIFT_OIDC_ISSUER, and the firewall.") from None
    if not {"issuer", "authorization_endpoint", "token_endpoint", "jwks_uri"} <= set(described):
        raise UserError(f"{url} does not describe an OpenID provider. Check CHARTSIFT_OIDC_ISSUER.")
    site = setting("CHARTSIFT_PUBLIC_URL") or "http://127.0.0.1:8000"
    yield ok(f"The provider answers. It must allow the redirect address {site}/sign-in/sso/callback/")
