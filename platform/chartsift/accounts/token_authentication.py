from django.conf import settings
from django.http import Http404
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import authentication, exceptions, permissions
from rest_framework.request import Request

from chartsift.accounts.models import Token, User, digest_of
from chartsift.accounts.tokens import active_tokens, needs_sign_in

READ_ONLY_POSTS = {"api:search", "api:try-value"}
"""These change nothing. They use POST to keep patients' text out of URLs."""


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
        token = active_tokens().select_related("user", "project").filter(digest=digest_of(key)).first()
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
