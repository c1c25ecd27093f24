"""Lets a browser finish sending its files after its session has timed out.

The reply to each upload holds a pass for the next one. A pass opens nothing else, and soon expires unless it is used.
"""

import time
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.core import signing
from django.utils.crypto import salted_hmac
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from chartsift.accounts.models import Token, User

HEADER = "Upload-Pass"
SECONDS_BETWEEN_FILES = 15 * 60


@dataclass(frozen=True)
class UploadPass:
    started_at: float


def next_pass(request: Request) -> dict[str, str]:
    """Headers for the response. A token gets no pass, which would still work after the token was revoked."""
    if isinstance(request.auth, Token) or not isinstance(request.user, User):
        return {}
    started_at = request.auth.started_at if isinstance(request.auth, UploadPass) else time.time()
    content = [request.user.pk, _credentials_digest(request.user), started_at]
    return {HEADER: signing.dumps(content, salt=f"{HEADER} {request.path}")}


class UploadPassAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, UploadPass] | None:
        if request.method != "POST" or HEADER not in request.headers:
            return None
        try:
            user_id, digest, started_at = signing.loads(
                request.headers[HEADER], salt=f"{HEADER} {request.path}", max_age=SECONDS_BETWEEN_FILES
            )
        except signing.BadSignature:
            return None
        user = User.objects.filter(pk=user_id, is_active=True).first()
        if user is None or digest != _credentials_digest(user) or user.lacks_totp:
            return None
        return (user, UploadPass(started_at)) if time.time() - started_at < settings.SESSION_COOKIE_AGE else None


class HiddenFromSchema(OpenApiAuthenticationExtension):
    """Only the upload page uses passes. API clients use tokens."""

    target_class = UploadPassAuthentication
    name: list[str] = []

    def get_security_requirement(self, auto_schema: object) -> Any:
        return None

    def get_security_definition(self, auto_schema: object) -> list[Any]:
        return []


def _credentials_digest(user: User) -> str:
    """A change to any way of signing in voids a pass."""
    return salted_hmac(HEADER, f"{user.password} {user.totp_secret} {user.sso_identity}").hexdigest()
