from typing import Any

from django import forms
from django.contrib.auth.forms import PasswordChangeForm, UsernameField
from django.http import HttpRequest

from chartsift.accounts.auth.lockout import check_credentials
from chartsift.accounts.models import User
from chartsift.web.forms import posted


def _password_field(label: str) -> forms.CharField:
    return forms.CharField(label=label, strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"}))


def _code_field(help_text: str) -> forms.CharField:
    attributes = {"type": "text", "autofocus": True, "autocomplete": "one-time-code", "autocapitalize": "off"}
    # PasswordInput is rendered empty after an error, which clears a wrong code.
    return forms.CharField(max_length=40, help_text=help_text, widget=forms.PasswordInput(attributes))


class SignInForm(forms.Form):
    username = UsernameField(max_length=150, widget=forms.TextInput({"autofocus": True}))
    password = _password_field("Password")


class ReauthenticationForm(forms.Form):
    """Asks a known person for their password, their code or both. A wrong one counts towards the lock-out."""

    password = _password_field("Your password")
    code = _code_field("From your authenticator app, or one of your recovery codes.")

    def __init__(self, request: HttpRequest, user: User, *, password: bool = False, code: bool = False) -> None:
        super().__init__(posted(request))
        self.request, self.user = request, user
        for name, is_asked in (("password", password and user.uses_password), ("code", code and user.totp_secret)):
            if not is_asked:
                del self.fields[name]

    def clean(self) -> None:
        for name in ("password", "code"):
            typed = self.cleaned_data.get(name)
            if typed and not self.errors and not check_credentials(self.request, self.user.username, **{name: typed}):
                self.add_error(name, f"That {name} is wrong{', or has been used' if name == 'code' else ''}.")


class FirstCodeForm(forms.Form):
    code = _code_field("The six digits that the app shows.")


class NewPasswordForm(PasswordChangeForm):
    def __init__(self, request: HttpRequest, user: Any) -> None:
        super().__init__(user, posted(request))
        self.request = request

    def clean_old_password(self) -> str:
        if not check_credentials(self.request, self.user.get_username(), password=self.cleaned_data["old_password"]):
            raise forms.ValidationError("That password is wrong.")
        return str(self.cleaned_data["old_password"])
