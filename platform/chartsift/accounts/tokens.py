"""Personal API tokens."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Token, User, digest_of, new_secret
from chartsift.accounts.projects import member_of

DEFAULT_DAYS = 90
MAX_DAYS = 366


def active_tokens() -> QuerySet[Token]:
    return Token.objects.filter(revoked_at=None, expires_at__gt=timezone.now(), user__is_active=True)


def needs_sign_in(token: Token) -> bool:
    """A provider does not tell us when it closes an account. Only a recent sign-in shows that it is still open."""
    if settings.HAS_PASSWORDS and not token.user.sso_identity:
        return False
    last_seen = max(token.created_at, token.user.last_login or token.created_at)
    return last_seen < timezone.now() - timedelta(days=settings.SSO_TOKEN_DAYS)


@transaction.atomic
def create_token(
    user: User, *, name: str, days: int = DEFAULT_DAYS, project: str = "", is_read_only: bool = False
) -> str:
    """The token itself, which cannot be shown again. `project` limits it to the project with that slug."""
    secret = f"cs_{new_secret()}"
    token = Token.objects.create(
        user=user,
        name=name,
        digest=digest_of(secret),
        project=member_of(user, project).project if project else None,
        is_read_only=is_read_only,
        expires_at=timezone.now() + timedelta(days=days),
    )
    audit.record(user, "token.created", token)
    return secret


@transaction.atomic
def revoke_token(user: User, token_id: int) -> None:
    token = get_object_or_404(active_tokens(), user=user, pk=token_id)
    token.revoked_at = timezone.now()
    token.save()
    audit.record(user, "token.revoked", token)
