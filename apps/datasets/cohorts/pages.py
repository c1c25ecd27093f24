from itertools import zip_longest
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.views.decorators.http import require_POST, require_safe

from chartsift.accounts.access import project_page
from chartsift.accounts.idempotency import posted_once
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.datasets.cohorts import actions
from chartsift.apps.datasets.cohorts.criteria import Outcome
from chartsift.apps.datasets.cohorts.descriptions import describe_index, describe_step
from chartsift.apps.datasets.cohorts.evaluation import EXCLUDED, GROUPS, LEFT, CohortResult, StepError
from chartsift.apps.datasets.cohorts.flow_diagram import flow_diagram
from chartsift.apps.datasets.cohorts.forms import CohortForm, StepForm
from chartsift.apps.datasets.cohorts.models import Cohort, Step
from chartsift.apps.search.query.columns import COLUMNS
from chartsift.apps.search.query.fields import name_of
from chartsift.apps.search.saved_searches import PastedList, paste_list
from chartsift.web.concurrency import one_save_at_a_time
from chartsift.web.downloads import attachment_headers
from chartsift.web.forms import errors_on, posted
from chartsift.web.paging import newest_first, parse_int


@project_page(Right.MANAGE)
def cohort_list(request: HttpRequest, member: Member) -> HttpResponse:
    page = newest_first(request, actions.cohorts(member).prefetch_related("steps"))
    return render(request, "cohorts/list.html", {"page": page})


@project_page(Right.MANAGE)
@posted_once()
@one_save_at_a_time
def edit_cohort(request: HttpRequest, member: Member, cohort_id: int | None = None) -> HttpResponse:
    cohort = None if cohort_id is None else actions.get_cohort(member, cohort_id)
    form = CohortForm(member, posted(request), cohort)
    if form.is_valid():
        with errors_on(form):
            return redirect(
                "cohort", member.project.slug, actions.save_cohort(member, cohort_id, **form.cleaned_data).pk
            )
    return render(request, "cohorts/edit.html", {"form": form, "cohort": cohort})


@project_page(Right.MANAGE)
@require_safe
def cohort_page(request: HttpRequest, member: Member, cohort_id: int) -> HttpResponse:
    cohort = actions.get_cohort(member, cohort_id)
    context: dict[str, Any] = {"cohort": cohort, "query": _query(cohort), "outcomes": Outcome.labels}
    try:
        result = actions.count_cohort(member, cohort)
        context["diagram"] = flow_diagram(result)
    except StepError as error:
        result, context["error"] = error.result, error
    criteria: list[tuple[int, Step | None, str]] = [(0, None, describe_index(cohort))] if cohort.index else []
    criteria += [(number, step, describe_step(step)) for number, step in enumerate(cohort.steps.all(), 1)]
    context |= {"result": result, "rows": list(zip_longest(criteria, result.steps[: len(criteria)]))}
    return render(request, "cohorts/cohort.html", context)


@project_page(Right.MANAGE)
@posted_once()
@one_save_at_a_time
def edit_step(request: HttpRequest, member: Member, cohort_id: int, step_id: int | None = None) -> HttpResponse:
    cohort = actions.get_cohort(member, cohort_id)
    step = Step() if step_id is None else get_object_or_404(cohort.steps, pk=step_id)
    form = StepForm(member, posted(request), step)
    if form.is_valid():
        with errors_on(form), transaction.atomic():
            pasted = paste_list(member, form.cleaned_data["numbers"]) if form.cleaned_data["numbers"] else None
            actions.save_step(member, cohort_id, step_id, **form.step_fields(pasted.list_id if pasted else None))
            if pasted:
                _warn_of_unmatched(request, pasted)
            return redirect("cohort", member.project.slug, cohort_id)
    return render(request, "cohorts/step.html", {"form": form, "cohort": cohort, "step": step})


@project_page(Right.MANAGE)
@require_POST
def move_step(request: HttpRequest, member: Member, cohort_id: int, step_id: int) -> HttpResponse:
    actions.move_step(member, cohort_id, step_id, parse_int(request.POST.get("to")) or 1)
    return redirect("cohort", member.project.slug, cohort_id)


@project_page(Right.MANAGE)
@require_POST
def delete_step(request: HttpRequest, member: Member, cohort_id: int, step_id: int) -> HttpResponse:
    actions.move_step(member, cohort_id, step_id, None)
    return redirect("cohort", member.project.slug, cohort_id)


@project_page(Right.MANAGE)
@require_POST
def delete_cohort(request: HttpRequest, member: Member, cohort_id: int) -> HttpResponse:
    actions.delete_cohort(member, cohort_id)
    messages.success(request, "The cohort is deleted.")
    return redirect("cohorts", member.project.slug)


@project_page(Right.MANAGE)
@require_safe
def patients(request: HttpRequest, member: Member, cohort_id: int) -> HttpResponse:
    number, before = (parse_int(request.GET.get(name)) for name in ("step", "before"))
    group = next((one for one in GROUPS if one == request.GET.get("group")), LEFT)
    page = actions.list_patients(member, cohort_id, step=number, group=group, before=before)
    context = {"page": page, "cohort": page.result.cohort, "query": _query(page.result.cohort)}
    if step := next((step for step in page.result.steps if step.number == number), None):
        label = {LEFT: "Remaining", EXCLUDED: "Excluded"}.get(group) or step.label(Outcome(group))
        context |= {"step": step, "label": label, "query": f"{context['query']}.{number}.{group}"}
    return render(request, "cohorts/patients.html", context)


@project_page(Right.MANAGE)
@require_safe
def download_diagram(request: HttpRequest, member: Member, cohort_id: int) -> HttpResponse:
    return diagram_response(actions.count_cohort(member, actions.get_cohort(member, cohort_id)))


def diagram_response(result: CohortResult) -> HttpResponse:
    svg = render_to_string("cohorts/flow.svg", {"diagram": flow_diagram(result), "is_file": True})
    return HttpResponse(svg, headers=attachment_headers(f"cohort-{result.cohort.pk}-flow.svg", "image/svg+xml"))


def _query(cohort: Cohort) -> str:
    return f"{name_of(form_of(cohort.project_id), COLUMNS['cohort'])}:{cohort.pk}"


def _warn_of_unmatched(request: HttpRequest, pasted: PastedList) -> None:
    for numbers, why in ((pasted.unknown, "not on file"), (pasted.ambiguous, "shared by several patients")):
        if numbers:
            listed = ", ".join(number[:40] for number in numbers[:10]) + "…" * (len(numbers) > 10)
            messages.warning(request, f"Left off the list, {why} ({len(numbers):,}): {listed}")
