"""Pages for changing one's own credentials. Each reauthenticates, in case a screen was left unattended."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from chartsift.accounts import audit
from chartsift.accounts.access import signed_in_page
from chartsift.accounts.auth import sessions, single_sign_on, totp
from chartsift.accounts.auth.forms import FirstCodeForm, NewPasswordForm, ReauthenticationForm
from chartsift.accounts.idempotency import posted_once
from chartsift.accounts.models import User
from chartsift.web.forms import errors_on, posted


@signed_in_page
def change_password(request: HttpRequest, user: User) -> HttpResponse:
    if not user.uses_password:
        raise Http404
    form = NewPasswordForm(request, user)
    if form.is_valid():
        user.set_password(form.cleaned_data["new_password1"])
        with transaction.atomic():
            user.save(update_fields=["password"])
            audit.record(user, "user.password_changed", user)
        update_session_auth_hash(request, user)
        messages.success(request, "Your password is changed, and your other sessions have ended.")
        return redirect("account")
    return render(request, "accounts/password.html", {"form": form})


@signed_in_page
@posted_once("Recovery codes are shown only once. If you did not keep them, make new ones.")
def authenticator(request: HttpRequest, user: User) -> HttpResponse:
    if not user.totp_secret:
        return set_up_authenticator(request, user)
    form = ReauthenticationForm(request, user, code=True)
    if not form.is_valid():
        return render(request, "accounts/authenticator.html", {"form": form})
    if "remove" not in request.POST:
        return _show_recovery_codes(request, totp.new_recovery_codes(user), reverse("account"))
    totp.turn_off(user)
    sessions.bind_authenticator(request, user)
    messages.success(request, "Your authenticator app is removed.")
    return redirect("account")


def set_up_authenticator(
    request: HttpRequest, user: User, pending: sessions.PendingSignIn | None = None
) -> HttpResponse:
    secret = request.session.setdefault("new_totp_secret", totp.new_secret())
    credentials_form = ReauthenticationForm(request, user, password=pending is None)
    form = FirstCodeForm(posted(request))
    if credentials_form.is_valid() and form.is_valid():
        with errors_on(form):
            codes = totp.turn_on(user, secret, form.cleaned_data["code"])
            del request.session["new_totp_secret"]
            if pending:
                sessions.complete_sign_in(request, pending)
            sessions.bind_authenticator(request, user)
            return _show_recovery_codes(request, codes, pending.next_url if pending else reverse("account"))
    context = {
        "credentials_form": credentials_form,
        "form": form,
        "secret": secret,
        "image": totp.qr_code(secret, user),
    }
    return render(request, "accounts/set_up_authenticator.html", context)


@signed_in_page
def connect_sso(request: HttpRequest, user: User) -> HttpResponse:
    if not settings.OIDC_ISSUER or user.sso_identity:
        raise Http404
    form = ReauthenticationForm(request, user, password=True)
    if form.is_valid():
        return single_sign_on.redirect_to_provider(request, reverse("account"), connect=user.pk)
    return render(request, "accounts/connect.html", {"form": form})


def _show_recovery_codes(request: HttpRequest, codes: list[str], next_url: str) -> HttpResponse:
    return render(request, "accounts/recovery_codes.html", {"codes": codes, "next": next_url})
