from typing import Any

from django import forms

from chartsift.accounts.models import Purpose, User
from chartsift.accounts.projects import memberships
from chartsift.accounts.roles import SUMMARIES, Role
from chartsift.accounts.tokens import DEFAULT_DAYS, MAX_DAYS
from chartsift.web.concurrency import EditForm


class SignUpForm(forms.Form):
    username = forms.CharField(
        max_length=150, widget=forms.TextInput({"autofocus": True, "autocomplete": "username", "autocapitalize": "off"})
    )
    password = forms.CharField(
        strip=False, help_text="At least 10 characters.", widget=forms.PasswordInput({"autocomplete": "new-password"})
    )
    again = forms.CharField(
        label="Password again", strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

    def clean_again(self) -> None:
        if self.cleaned_data["again"] != self.data.get("password"):
            raise forms.ValidationError("The two passwords differ.")


class ProjectForm(EditForm):
    name = forms.CharField(max_length=100)
    description = forms.CharField(required=False, max_length=2000, widget=forms.Textarea({"rows": 2}))
    purpose = forms.ChoiceField(
        label="What is it for?",
        required=False,
        choices=Purpose.choices,
        widget=forms.RadioSelect,
        help_text="This chooses the first steps and the menu. Every feature stays available.",
    )


class RolesForm(EditForm):
    roles = forms.MultipleChoiceField(choices=Role.choices, required=False, widget=forms.CheckboxSelectMultiple)


class InvitationForm(forms.Form):
    note = forms.CharField(label="Who is it for?", required=False, max_length=100, help_text="Only managers see this.")
    roles = forms.MultipleChoiceField(
        choices=[(role.value, f"{role.label}: {summary}") for role, summary in SUMMARIES.items()],
        widget=forms.CheckboxSelectMultiple,
    )


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="What will use it, such as a notebook.")
    project = forms.ChoiceField(required=False)
    days = forms.IntegerField(label="Days until it expires", initial=DEFAULT_DAYS, min_value=1, max_value=MAX_DAYS)
    is_read_only = forms.BooleanField(label="Read only", required=False)

    def __init__(self, data: Any, user: User) -> None:
        super().__init__(data)
        projects = [(member.project.slug, member.project.name) for member in memberships(user)]
        self.fields["project"] = forms.ChoiceField(required=False, choices=[("", "All my projects"), *projects])
