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
from chartsift.apps.annotation.questions.forms import FormWithAdvanced
from chartsift.apps.annotation.team import batches
from chartsift.apps.annotation.team.progress import team_progress
from chartsift.apps.annotation.team.settings import LIMITS, MAX_GUIDELINES_LENGTH, change_settings
from chartsift.web.concurrency import one_save_at_a_time
from chartsift.web.forms import PercentField, posted
from chartsift.web.plots import bar_chart


def _percent(name: str, **details: Any) -> PercentField:
    return PercentField(min_value=LIMITS[name][0] * 100, max_value=LIMITS[name][1] * 100, **details)


def _count(name: str, **details: Any) -> forms.IntegerField:
    return forms.IntegerField(min_value=int(LIMITS[name][0]), max_value=int(LIMITS[name][1]), **details)


class LabellingSettingsForm(FormWithAdvanced):
    overlap_share = _percent(
        "overlap_share",
        label="Overlap (%)",
        help_text="A random share of items that several people label blind, to measure agreement.",
    )
    overlap_people = _count(
        "overlap_people",
        label="Raters per overlap item",
        help_text="A change applies to documents that nobody has answered.",
    )
    audit_turns = _percent(
        "audit_turns",
        label="Evaluation sample (% of items served)",
        help_text="These items are labelled blind, to measure the models' accuracy.",
    )
    check_turns = _percent(
        "check_turns",
        label="Gold standard (% of items served)",
        help_text="These items test annotators. Mark them under Review.",
    )
    lease_minutes = _count("lease_minutes", label="Timeout (minutes)", help_text="An idle item is then reassigned.")
    guidelines = forms.CharField(
        required=False,
        max_length=MAX_GUIDELINES_LENGTH,
        widget=forms.Textarea({"rows": 10}),
        help_text="Annotators press ? to read them. Each question also has its own guideline.",
    )

    ADVANCED = ("audit_turns", "check_turns", "lease_minutes")


@project_page(Right.MANAGE)
@one_save_at_a_time
def settings_page(request: HttpRequest, member: Member) -> HttpResponse:
    form = LabellingSettingsForm(posted(request), initial=vars(LabellingSettings.of(member.project_id)))
    if form.is_valid():
        change_settings(member, **form.cleaned_data)
        messages.success(request, "Saved.")
        return redirect(request.path)
    return render(request, "team/settings.html", {"form": form})


@project_page(Right.MANAGE)
def progress_page(request: HttpRequest, member: Member) -> HttpResponse:
    progress = team_progress(member)
    context = {
        "progress": progress,
        "chart": bar_chart("Answers each day", [(f"{day.day} {day:%b}", count) for day, count in progress.days]),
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
