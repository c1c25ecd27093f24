"""Access control. Every page and API view declares who may open it."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ClassVar, cast

from django.contrib.auth.views import redirect_to_login
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from rest_framework.generics import GenericAPIView
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts import idempotency
from chartsift.accounts.models import Member, User
from chartsift.accounts.projects import member_of
from chartsift.accounts.roles import Right
from chartsift.accounts.tokens import project_slug

View = Callable[..., HttpResponseBase]


def public_view(why: str) -> Callable[[View], View]:
    """States that a view needs no account."""

    def mark(view: View) -> View:
        view.audience, view.why_open = "anyone", why  # type: ignore[attr-defined]
        return view

    return mark


def signed_in_page(view: View) -> View:
    """Calls `view(request, user, ...)` for anyone with an account."""

    @wraps(view)
    def guarded(request: HttpRequest, **parts: Any) -> HttpResponseBase:
        if request.user.is_authenticated:
            return view(request, request.user, **parts)
        if request.headers.get("HX-Request"):
            return HttpResponse(status=401)  # idle.js handles this.
        return redirect_to_login(request.get_full_path())

    guarded.audience = "account"  # type: ignore[attr-defined]
    return guarded


def administrator_page(view: View) -> View:
    """Calls `view(request, user, ...)` for an administrator. Anyone else gets 404."""

    @signed_in_page
    @wraps(view)
    def guarded(request: HttpRequest, user: User, **parts: Any) -> HttpResponseBase:
        if not user.is_superuser:
            raise Http404
        return view(request, user, **parts)

    guarded.audience = "administrator"  # type: ignore[attr-defined]
    return guarded


def project_page(*any_of: Right) -> Callable[[View], View]:
    """Calls `view(request, member, ...)` for a member with one of these rights. Anyone else gets 404."""

    def guard(view: View) -> View:
        @signed_in_page
        @wraps(view)
        def guarded(request: HttpRequest, user: User, project: str, **parts: Any) -> HttpResponseBase:
            member = member_of(user, project)
            member.require(*any_of)
            request.member = member  # type: ignore[attr-defined]
            return view(request, member, **parts)

        guarded.audience, guarded.rights = "member", any_of  # type: ignore[attr-defined]
        return guarded

    return guard


class SignedInView(GenericAPIView[Any]):
    # Supports Idempotency-Key. Base views have no docstring, because it would show in the API's schema.
    audience: ClassVar[str] = "account"
    keeps_reply: ClassVar[bool] = True
    """False if a reply holds a secret."""

    def initial(self, request: Request, *args: Any, **parts: Any) -> None:
        super().initial(request, *args, **parts)
        method = str(request.method).lower()
        if request.method not in SAFE_METHODS and request.headers.get(idempotency.HEADER) and hasattr(self, method):
            write = partial(getattr(self, method), request, *args, **parts)
            setattr(self, method, lambda *_, **__: idempotency.write_once(request, write, keeps_reply=self.keeps_reply))

    def validated_body(self, serializer_class: Any = None, **options: Any) -> dict[str, Any]:
        """The request's body, checked by a serializer."""
        serializer = (serializer_class or self.get_serializer_class())(data=self.request.data, **options)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    def validated_query(self, serializer_class: Any) -> dict[str, Any]:
        """The query's parameters, checked."""
        serializer = serializer_class(data=self.request.query_params)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    def respond(self, instance: Any, *, many: bool = False, status: int = 200) -> Response:
        return Response(self.get_serializer(instance, many=many).data, status=status)


class AdministratorView(SignedInView):
    audience = "administrator"

    def initial(self, request: Request, *args: Any, **parts: Any) -> None:
        super().initial(request, *args, **parts)
        if not request.user.is_superuser:
            raise Http404


class ProjectView(SignedInView):
    # For members with one of `rights`. Handlers get the URL's other parts, and use `self.member`.
    audience = "member"
    rights: ClassVar[tuple[Right, ...]]
    member: Member

    def dispatch(self, request: HttpRequest, *args: Any, **parts: Any) -> HttpResponseBase:
        parts.pop("project")
        return super().dispatch(request, *args, **parts)

    def initial(self, request: Request, *args: Any, **parts: Any) -> None:
        super().initial(request, *args, **parts)
        self.member = member_of(cast(User, request.user), project_slug(request))
        self.member.require(*self.rights)
        request.member = self.member  # type: ignore[attr-defined]


class ManagerView(ProjectView):
    rights: ClassVar[tuple[Right, ...]] = (Right.MANAGE,)
