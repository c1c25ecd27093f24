"""Personal API tokens: creating and revoking them, and authenticating requests."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import authentication, exceptions, permissions
from rest_framework.request import Request

from chartsift.accounts import audit
from chartsift.accounts.models import Token, User, digest_of, new_secret
from chartsift.accounts.projects import member_of
from chartsift.compiled_queries import compiled

DEFAULT_DAYS = 90
MAX_DAYS = 366

READ_ONLY_POSTS = {"api:search", "api:try-value"}
"""These change nothing. They use POST to keep patients' text out of URLs."""


def active_tokens() -> QuerySet[Token]:
    return Token.objects.filter(revoked_at=None, expires_at__gt=Now(), user__is_active=True)


@compiled
def _active_token(digest: str) -> QuerySet[Token]:
    return active_tokens().select_related("user", "project").filter(digest=digest)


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


def project_slug(request: Request) -> str:
    return str(request.resolver_match.kwargs.get("project", "")) if request.resolver_match else ""


def _is_read_request(request: Request) -> bool:
    view_name = request.resolver_match and request.resolver_match.view_name
    return request.method in permissions.SAFE_METHODS or (request.method == "POST" and view_name in READ_ONLY_POSTS)


class TokenAuthentication(authentication.TokenAuthentication):
    """Checks a token's scope as well, so that no view can forget to."""

    keyword = "Bearer"

    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        found = super().authenticate(request)
        if found is None:
            return None
        user, token = found
        slug = project_slug(request)
        if (token.project and token.project.slug != slug) or slug in token.excluded_projects:
            raise Http404
        if token.is_read_only and not _is_read_request(request):
            raise exceptions.PermissionDenied("This token is read-only.")
        return user, token

    def authenticate_credentials(self, key: str) -> tuple[User, Token]:
        token = next(iter(_active_token(digest_of(key))), None)
        if token is None:
            raise exceptions.AuthenticationFailed("This token is unknown, expired or revoked.")
        if token.user.lacks_totp:
            raise exceptions.AuthenticationFailed("Sign in with a browser and set up an authenticator app first.")
        if needs_sign_in(token):
            raise exceptions.AuthenticationFailed(
                f"This token is paused, because you have not signed in for {settings.SSO_TOKEN_DAYS} days. "
                "Sign in with a browser, and it works again."
            )
        return token.user, token


class TokenScheme(OpenApiAuthenticationExtension):
    target_class = TokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
