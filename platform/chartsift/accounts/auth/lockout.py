"""Too many wrong passwords or codes lock an account for a while. django-axes keeps the count."""

from typing import Any

from axes.backends import AxesStandaloneBackend
from axes.handlers.proxy import AxesProxyHandler
from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth import authenticate
from django.db import transaction
from django.db.models import Exists, OuterRef, Sum, TextField
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import salted_hmac

from chartsift.accounts import audit
from chartsift.accounts.models import User
from chartsift.sql import lock_until_commit
from chartsift.web.client_address import client_address
from chartsift.web.error_pages import error_response


class LockoutBackend(AxesStandaloneBackend):
    def authenticate(self, request: HttpRequest | None, **credentials: Any) -> None:
        """A call without a request comes from the server's own code, and is never locked out."""
        if request is not None:
            super().authenticate(request, **credentials)


def lockout_parameters(request: HttpRequest, credentials: dict[str, Any]) -> list[str]:
    """Lock by account, not address: a hospital may share one proxy, and an attacker may use many addresses."""
    return ["username"]


def lockout_key(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """The account's id, however its name is spelled. An unknown name is hashed, for it may be a misplaced password."""
    typed = (credentials or {}).get("username") or ""
    user = _find_user(typed)
    return str(user.pk) if user else salted_hmac("lock-out", typed.upper()).hexdigest()


def lockout_response(request: HttpRequest, *_: Any) -> HttpResponse:
    minutes = int(settings.AXES_COOLOFF_TIME.total_seconds() // 60)
    message = f"Too many wrong tries have locked this account. Wait {minutes} minutes, or ask your administrator."
    return error_response(request, 429, message)


@transaction.atomic
def check_credentials(request: HttpRequest, username: str, **secret: str) -> User | None:
    """The account, if the `password` or `code` is right and it is not locked."""
    identity = {"username": username}
    # Serialise attempts, so that parallel ones cannot exceed the limit.
    lock_until_commit(f"try {lockout_key(request, identity)}")
    was_allowed = AxesProxyHandler.is_allowed(request, identity)
    user = authenticate(request, **identity, **secret)
    if user is None and was_allowed:
        target, address = _find_user(username), client_address(request)
        audit.record(None, "user.sign_in_failed", target, wrong=next(iter(secret)), address=address)
        if not AxesProxyHandler.is_allowed(request, identity):
            audit.record(None, "user.locked_out", target, address=address)
    return user


def is_locked() -> Exists:
    """An annotation for a query of users."""
    recent = AccessAttempt.objects.filter(attempt_time__gte=timezone.now() - settings.AXES_COOLOFF_TIME)
    theirs = recent.filter(username=Cast(OuterRef("pk"), TextField())).values("username")
    return Exists(theirs.annotate(wrong=Sum("failures_since_start")).filter(wrong__gte=settings.AXES_FAILURE_LIMIT))


def unlock(user: User) -> None:
    AxesProxyHandler.reset_attempts(username=str(user.pk))


def _find_user(username: str) -> User | None:
    return User.objects.filter(username__iexact=username).first()
