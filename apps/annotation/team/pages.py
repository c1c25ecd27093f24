from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.models import LabellingSettings
from chartsift.apps.annotation.team import batches
from chartsift.apps.annotation.team.progress import team_progress
from chartsift.apps.annotation.team.settings import LIMITS, MAX_GUIDELINES_LENGTH, change_settings
from chartsift.web.concurrency import EditForm, one_save_at_a_time
from chartsift.web.forms import posted
from chartsift.web.plots import bar_chart


class PercentField(forms.FloatField):
    def __init__(self, name: str, **details: Any) -> None:
        super().__init__(min_value=LIMITS[name][0] * 100, max_value=LIMITS[name][1] * 100, **details)

    def prepare_value(self, value: Any) -> Any:
        return f"{value * 100:g}" if isinstance(value, float) else value

    def clean(self, value: Any) -> float:
        return float(super().clean(value)) / 100


def _count(name: str, **details: Any) -> forms.IntegerField:
    return forms.IntegerField(min_value=int(LIMITS[name][0]), max_value=int(LIMITS[name][1]), **details)


class LabellingSettingsForm(EditForm):
    overlap_share = PercentField(
        "overlap_share",
        label="Overlap (%)",
        help_text="This share, drawn at random, is labelled blind by several people. Agreement comes from it.",
    )
    overlap_people = _count(
        "overlap_people", label="People for each", help_text="A change applies to documents that nobody has answered."
    )
    audit_turns = PercentField(
        "audit_turns",
        label="Audit turns (%)",
        help_text="This share of the queue's turns goes to the audit sample, by which models are judged.",
    )
    check_turns = PercentField(
        "check_turns",
        label="Known-answer turns (%)",
        help_text="This share goes to documents that you have marked as known answers in Review.",
    )
    lease_minutes = _count(
        "lease_minutes", label="Lease (minutes)", help_text="An idle item then goes to someone else."
    )
    guidelines = forms.CharField(
        required=False,
        max_length=MAX_GUIDELINES_LENGTH,
        widget=forms.Textarea({"rows": 10}),
        help_text="One key away in the workbench. Each question has a guideline of its own too.",
    )


@project_page(Right.MANAGE)
@one_save_at_a_time
def settings_page(request: HttpRequest, member: Member) -> HttpResponse:
    form = LabellingSettingsForm(posted(request), initial=vars(LabellingSettings.of(member.project_id)))
    if form.is_valid():
        change_settings(member, **form.cleaned_data)
        messages.success(request, "Saved.")
        return redirect(request.path)
    return render(request, "accounts/settings.html", {"form": form})


@project_page(Right.MANAGE)
def progress_page(request: HttpRequest, member: Member) -> HttpResponse:
    found = team_progress(member)
    context = {
        "progress": found,
        "chart": bar_chart("Answers each day", [(f"{day.day} {day:%b}", count) for day, count in found.days]),
        "batches": batches.batches(member),
        "labellers": batches.labellers(member).count(),
        "settings": LabellingSettings.of(member.project_id),
    }
    return render(request, "team/progress.html", context)


@project_page(Right.MANAGE)
@require_POST
def close_batch(request: HttpRequest, member: Member, batch_id: int) -> HttpResponse:
    batches.close_batch(member, batch_id)
    return redirect("progress", member.project.slug)
