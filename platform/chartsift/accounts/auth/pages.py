"""Pages for signing in and out."""

from allauth.socialaccount.providers.openid_connect.views import callback
from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET, require_POST

from chartsift.accounts.access import public_view
from chartsift.accounts.auth import sessions, single_sign_on
from chartsift.accounts.auth.account_pages import set_up_authenticator
from chartsift.accounts.auth.forms import ReauthenticationForm, SignInForm
from chartsift.accounts.auth.lockout import check_credentials
from chartsift.web.forms import posted

sign_in_step = public_view("It is a step of signing in.")


@sign_in_step
def sign_in(request: HttpRequest) -> HttpResponse:
    form = SignInForm(posted(request)) if settings.HAS_PASSWORDS else None
    if form and form.is_valid():
        if user := check_credentials(request, **form.cleaned_data):
            return sessions.start_sign_in(request, user, "password", _next_url(request))
        form.add_error(None, "The username or the password is wrong.")
    context = {"form": form, "next": _next_url(request), "has_sso": settings.OIDC_ISSUER}
    return render(request, "accounts/sign_in.html", context)


@sign_in_step
def enter_code(request: HttpRequest) -> HttpResponse:
    pending = sessions.pending_sign_in(request)
    if not (pending and pending.user.totp_secret):
        return redirect("sign-in")
    form = ReauthenticationForm(request, pending.user, code=True)
    if form.is_valid():
        sessions.complete_sign_in(request, pending)
        return redirect(pending.next_url)
    return render(request, "accounts/code.html", {"form": form})


@sign_in_step
def set_up_required_authenticator(request: HttpRequest) -> HttpResponse:
    """For someone who must have an authenticator app, and has none yet."""
    pending = sessions.pending_sign_in(request)
    if not pending or pending.user.totp_secret:
        return redirect("sign-in")
    return set_up_authenticator(request, pending.user, pending)


@sign_in_step
@require_POST
def sso_redirect(request: HttpRequest) -> HttpResponse:
    return single_sign_on.redirect_to_provider(
        request, _next_url(request), invitation=request.POST.get("invitation", "")
    )


@sign_in_step
@require_GET
def sso_callback(request: HttpRequest, provider_id: str) -> HttpResponse:
    if not settings.OIDC_ISSUER:
        raise Http404
    return callback(request, provider_id)


@public_view("It only ends the visitor's own session.")
@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    sessions.end(request, "user.signed_out")
    return redirect("sign-in")


@public_view("It reports only on the visitor's own session, which may have ended.")
def session_status(request: HttpRequest) -> HttpResponse:
    """How long the session has left. A POST says that the person is still there."""
    if not request.user.is_authenticated:
        return JsonResponse({"user": None, "seconds_left": 0})
    if request.method == "POST":
        sessions.record_activity(request)
    return JsonResponse({"user": request.user.pk, "seconds_left": sessions.seconds_left(request)})


def _next_url(request: HttpRequest) -> str:
    wanted = request.POST.get("next") or request.GET.get("next", "")
    return wanted if wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None) else "/"
