"""An administrator's actions on accounts. None gives access to a project."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass

from django.conf import settings
from django.db import transaction
from django.db.models import Case, OuterRef, Q, QuerySet, Subquery, When
from django.shortcuts import get_object_or_404
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.auth import lockout, sessions, totp
from chartsift.accounts.models import AuditEvent, Invitation, User
from chartsift.errors import UserError


@dataclass(frozen=True)
class AccountChange:
    make: Callable[[User], object]
    action: str
    outcome: str


def _set(**columns: object) -> Callable[[User], object]:
    return lambda user: User.objects.filter(pk=user.pk).update(**columns)


def _disable(user: User) -> None:
    _set(is_active=False)(user)
    # Otherwise they could make a new account with one of their own invitations.
    Invitation.objects.filter(created_by=user, closed_at=None).update(closed_at=timezone.now())
    _end_access(user)


def _disconnect(user: User) -> None:
    _set(sso_identity=None)(user)
    _end_access(user)


def _end_access(user: User) -> None:
    user.tokens.filter(revoked_at=None).update(revoked_at=timezone.now())
    sessions.end_all(user)


CHANGES = {
    "unlock": AccountChange(lockout.unlock, "user.unlocked", "{} can try to sign in again."),
    "reset-totp": AccountChange(
        totp.clear, "user.totp_reset", "{} has no authenticator app, and can set up a new one."
    ),
    "disconnect-sso": AccountChange(
        _disconnect, "user.sso_disconnected", "{} is signed out, has no single sign-on, and their tokens are revoked."
    ),
    "disable": AccountChange(
        _disable, "user.disabled", "{} is signed out, and their tokens and invitations are revoked."
    ),
    "enable": AccountChange(_set(is_active=True), "user.enabled", "{} can sign in again."),
}


def accounts() -> QuerySet[User]:
    annotated = User.objects.annotate(has_totp=~Q(totp_secret=""), has_sso=Q(sso_identity__isnull=False))
    return annotated.annotate(is_locked=lockout.is_locked()).order_by("username")


@transaction.atomic
def change_account(administrator: User | None, user_id: int, change: str) -> str:
    """`administrator` is None at the command line. Returns the message to show."""
    user = get_object_or_404(User, pk=user_id)
    if change not in CHANGES:
        raise UserError(f"Choose one of these: {', '.join(CHANGES)}.")
    if user == administrator:
        # Otherwise a stolen token could remove its owner's second factor.
        raise UserError("For your own account, run `chartsift account` on the server.")
    CHANGES[change].make(user)
    audit.record(administrator, CHANGES[change].action, user)
    return CHANGES[change].outcome.format(user.username)


@transaction.atomic
def reset_password(user: User) -> str:
    """Returns the new password. Command line only: an administrator could use it to take over an account."""
    if not settings.HAS_PASSWORDS:
        raise UserError("Passwords are turned off here. See CHARTSIFT_PASSWORDS.")
    user.set_password(password := secrets.token_urlsafe(12))
    user.save(update_fields=["password"])
    lockout.unlock(user)
    audit.record(None, "user.password_reset", user)
    return password


def account_events(username: str = "") -> QuerySet[AuditEvent]:
    """The audit events that belong to no project."""
    found = AuditEvent.objects.filter(project=None).select_related("user")
    if username:
        ids = list(User.objects.filter(username__iexact=username.strip()).values_list("pk", flat=True))
        found = found.filter(Q(user__in=ids) | Q(target_type="user", target_id__in=ids))
    target = User.objects.filter(pk=OuterRef("target_id")).values("username")
    return found.annotate(account=Case(When(target_type="user", then=Subquery(target)))).order_by("-id")
