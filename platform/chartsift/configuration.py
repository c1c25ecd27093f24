"""Reads the operator's settings, and says which are wrong. It needs no Django, so `chartsift doctor` can use it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from chartsift.errors import UserError

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
MIN_SECRET_KEY_LENGTH = 50


@dataclass(frozen=True)
class Setting:
    read: Callable[[str], Any]
    """Raises ValueError for a wrong value."""
    expected: str
    default: Any = None


def _number(minimum: int, default: int | None = None) -> Setting:
    def read(text: str) -> int:
        return _require(int(text) >= minimum, int(text))

    return Setting(read, f"a whole number, {minimum} or more", default)


def _choice(**meanings: Any) -> Setting:
    """The first is the default."""

    def read(text: str) -> Any:
        return _require(text.lower() in meanings, meanings.get(text.lower()))

    return Setting(read, " or ".join(meanings), next(iter(meanings.values())))


def _site_url(text: str) -> str:
    url = urlsplit(text.lower().rstrip("/"))
    is_site = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not (url.path or url.query)
    return _require(is_site, url.geturl())


def _issuer_url(text: str) -> str:
    url = urlsplit(text)
    is_safe = url.scheme == "https" or (url.scheme == "http" and url.hostname in LOOPBACK_HOSTS)
    return _require(is_safe and url.hostname, text.removesuffix("/.well-known/openid-configuration").rstrip("/"))


def _time_zone(text: str) -> str:
    try:
        return ZoneInfo(text).key
    except (KeyError, OSError):
        raise ValueError from None


def _require(is_valid: object, value: Any) -> Any:
    if not is_valid:
        raise ValueError
    return value


_TEXT = Setting(str, "", "")
SETTINGS = {
    "CHARTSIFT_PUBLIC_URL": Setting(_site_url, "an address with no path, such as https://records.example.org", ""),
    "CHARTSIFT_PROXIES": _number(1, 1),
    "CHARTSIFT_TIME_ZONE": Setting(_time_zone, "a zone such as Europe/Paris", "UTC"),
    "CHARTSIFT_API_RATE": _number(1, 6000),
    "CHARTSIFT_IDLE_MINUTES": _number(1, 15),
    "CHARTSIFT_REQUIRE_TOTP": _choice(off="off", passwords="passwords", everyone="everyone"),
    "CHARTSIFT_PASSWORDS": _choice(on=True, off=False),
    "CHARTSIFT_OIDC_ISSUER": Setting(_issuer_url, "the provider's address, starting with https://", ""),
    "CHARTSIFT_OIDC_CLIENT_ID": _TEXT,
    "CHARTSIFT_OIDC_CLIENT_SECRET": _TEXT,
    "CHARTSIFT_SSO_TOKEN_DAYS": _number(1, 7),
    "CHARTSIFT_READ_WORKERS": _number(1),
    "CHARTSIFT_WEB_WORKERS": _number(1),
    "CHARTSIFT_READING_MEMORY": _number(1),
    "CHARTSIFT_KEEP_FREE_MB": _number(0),
    "CHARTSIFT_CHECKPOINT_SECONDS": _number(0, 60),
    # These are validated where they are used.
    "CHARTSIFT_DATA": _TEXT,
    "CHARTSIFT_CACHE": _TEXT,
    "CHARTSIFT_HOSTS": _TEXT,
    "CHARTSIFT_SECRET_KEY": _TEXT,
    "CHARTSIFT_METRICS_TOKEN": _TEXT,
    "CHARTSIFT_OUTBOUND": _TEXT,
    "CHARTSIFT_TESSERACT": _TEXT,
    "CHARTSIFT_OCR_MODELS": _TEXT,
    "CHARTSIFT_ENCODER": _TEXT,
    "CHARTSIFT_PAGE_NETWORK": _TEXT,
    "CHARTSIFT_REDACTION_ENCODER": _TEXT,
    "CHARTSIFT_REDACTION_MODEL": _TEXT,
    "CHARTSIFT_TRANSFORMER": _TEXT,
    "CHARTSIFT_ALLOWED_ENCODERS": _TEXT,
    "CHARTSIFT_S3_BUCKET": _TEXT,
    "CHARTSIFT_S3_ENDPOINT": _TEXT,
    "CHARTSIFT_S3_ACCESS_KEY": _TEXT,
    "CHARTSIFT_S3_SECRET_KEY": _TEXT,
    "CHARTSIFT_S3_CREDENTIALS": _TEXT,
    "CHARTSIFT_S3_REGION": _TEXT,
    "CHARTSIFT_S3_CA": _TEXT,
}


def setting(name: str) -> Any:
    """Its value, or its default if it is unset or empty."""
    text, known = os.environ.get(name, "").strip(), SETTINGS[name]
    try:
        return known.read(text) if text else known.default
    except ValueError:
        raise UserError(f"{name} is {text!r}. Set it to {known.expected}.") from None


def configuration_errors() -> list[str]:
    found, values = [], {}
    for name in SETTINGS:
        try:
            values[name] = setting(name)
        except UserError as error:
            found.append(str(error))
    issuer, client = values.get("CHARTSIFT_OIDC_ISSUER"), values["CHARTSIFT_OIDC_CLIENT_ID"]
    if issuer is not None and bool(issuer) != bool(client):
        found.append(
            "Single sign-on needs both CHARTSIFT_OIDC_ISSUER and CHARTSIFT_OIDC_CLIENT_ID. Set both or neither."
        )
    if issuer == "" and values.get("CHARTSIFT_PASSWORDS") is False:
        found.append("With CHARTSIFT_PASSWORDS off, nobody could sign in. Set CHARTSIFT_OIDC_ISSUER too.")
    return found
