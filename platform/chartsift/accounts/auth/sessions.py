"""Starts and ends sessions. A user is signed in only after every factor that their account requires."""

import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import SESSION_KEY, login, logout
from django.contrib.sessions.models import Session
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin

from chartsift.accounts import audit
from chartsift.accounts.models import User, digest_of
from chartsift.web.client_address import client_address

BACKEND = "django.contrib.auth.backends.ModelBackend"
SECOND_FACTOR_SECONDS = 10 * 60
MAX_SAVES_PER_TIMEOUT = 30  # so that most page loads need not save the session


@dataclass(frozen=True)
class PendingSignIn:
    """A user who has passed the first factor."""

    user: User
    way: str
    next_url: str


def start_sign_in(request: HttpRequest, user: User, way: str, next_url: str) -> HttpResponse:
    """Continue after a correct password or a successful single sign-on."""
    if not (user.totp_secret or user.needs_totp):
        complete_sign_in(request, PendingSignIn(user, way, next_url))
        return redirect(next_url)
    logout(request)
    until = time.time() + SECOND_FACTOR_SECONDS
    request.session["halfway"] = [user.pk, user.get_session_auth_hash(), until, way, next_url]
    return redirect("sign-in-code" if user.totp_secret else "sign-in-set-up")


def pending_sign_in(request: HttpRequest) -> PendingSignIn | None:
    user_id, password_hash, until, way, next_url = request.session.get("halfway", [None, "", 0, "", ""])
    user = User.objects.filter(pk=user_id, is_active=True).first()
    is_fresh = user and user.get_session_auth_hash() == password_hash and time.time() < until
    return PendingSignIn(user, way, next_url) if user and is_fresh else None


def complete_sign_in(request: HttpRequest, pending: PendingSignIn) -> None:
    user = pending.user
    request.session.pop("halfway", None)
    login(request, user, BACKEND)
    request.session.clear_expired()  # A session may hold a message that names a file.
    details = {"way": pending.way, "totp": bool(user.totp_secret), "address": client_address(request)}
    audit.record(user, "user.signed_in", user, **details)


def on_signed_in(request: HttpRequest, user: User, **_: Any) -> None:
    request.session.set_expiry(timezone.now() + timedelta(seconds=settings.SESSION_COOKIE_AGE))
    record_activity(request)
    bind_authenticator(request, user)


def end(request: HttpRequest, action: str) -> None:
    if request.user.is_authenticated:
        audit.record(request.user, action, request.user)
    logout(request)


def end_all(user: User) -> None:
    live = Session.objects.filter(expire_date__gt=timezone.now())
    live.filter(pk__in=[one.pk for one in live if one.get_decoded().get(SESSION_KEY) == str(user.pk)]).delete()


def record_activity(request: HttpRequest) -> None:
    request.session["active_at"] = time.time()


def bind_authenticator(request: HttpRequest, user: User) -> None:
    """Bind this session to the account's current TOTP secret. Sessions bound to another are signed out."""
    request.session["authenticator"] = digest_of(user.totp_secret)


def seconds_left(request: HttpRequest) -> float:
    idle_for = time.time() - request.session.get("active_at", 0)
    return min(settings.IDLE_SECONDS - idle_for, request.session.get_expiry_age())


class EndStaleSessions(MiddlewareMixin):
    """Only opening a page counts as activity here. Scripts' requests do not, since many are sent by a timer."""

    def process_request(self, request: HttpRequest) -> None:
        if settings.SESSION_COOKIE_NAME not in request.COOKIES or not request.user.is_authenticated:
            return
        user = request.user
        if user.lacks_totp or request.session.get("authenticator") != digest_of(user.totp_secret):
            logout(request)
        elif (left := seconds_left(request)) <= 0:
            end(request, "user.timed_out")
            messages.info(request, "You were signed out because you were away.")
        elif _is_navigation(request) and left < settings.IDLE_SECONDS * (1 - 1 / MAX_SAVES_PER_TIMEOUT):
            record_activity(request)


def _is_navigation(request: HttpRequest) -> bool:
    is_script = request.path.startswith(("/api/", "/session/")) or "HX-Request" in request.headers
    return not is_script and request.headers.get("Sec-Fetch-Mode", "navigate") == "navigate"
