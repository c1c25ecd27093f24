"""The pages on which a manager configures the models."""

from django.contrib import messages
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from chartsift.accounts.access import project_page
from chartsift.accounts.idempotency import posted_once
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.models import goals, schedule, versions
from chartsift.apps.models.models import MIN_EVALUATION_ANSWERS, LearningSettings
from chartsift.apps.models.pages.forms import ComparisonForm, GoalForm, LearnerForm, MethodForm, ValidationForm
from chartsift.apps.models.reports import get_report
from chartsift.jobs.models import Job
from chartsift.ml.baselines.spec import HELP
from chartsift.ml.registry import DEFAULT
from chartsift.web.concurrency import one_save_at_a_time
from chartsift.web.forms import errors_on, posted
from chartsift.web.paging import parse_int

COMMON_TARGETS = (0.8, 0.9, 0.95, 0.98, 0.99)


@project_page(Right.MANAGE)
@one_save_at_a_time
def settings_page(request: HttpRequest, member: Member) -> HttpResponse:
    saved = LearningSettings.of(member.project_id)
    form = LearnerForm(
        posted(request), initial=LearnerForm.parts_of(saved.learner) | {"trains_deep": saved.trains_deep}
    )
    if form.is_valid():
        versions.choose_learner(member, form.name(), trains_deep=form.cleaned_data["trains_deep"])
        messages.success(request, "Saved.")
        return redirect("learning-settings", member.project.slug)
    is_changed = form.is_bound or saved.learner != DEFAULT or not saved.trains_deep
    return render(request, "models/settings.html", {"form": form, "is_changed": is_changed})


@project_page(Right.MANAGE)
@posted_once()
def versions_page(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    report, form = get_report(member, key), ValidationForm(posted(request))
    if form.is_valid():
        with errors_on(form):
            versions.start_validation(member, key, **form.cleaned_data)
            messages.success(request, "The batch is at the front of the queue, and is labelled blind.")
            return redirect("model-versions", member.project.slug, key)
    by_number = {version.number: version for version in report.versions}
    defaults = dict(zip(("second", "first"), reversed(by_number), strict=False))
    first, second = (by_number.get(parse_int(request.GET.get(n)) or defaults.get(n, 0)) for n in ("first", "second"))
    result = versions.compare_versions(first, second) if first and second else None
    context = {"first": first, "second": second, "comparison": result, "fewest": MIN_EVALUATION_ANSWERS}
    return render(request, "models/versions.html", {"report": report, "form": form, **context})


@project_page(Right.MANAGE)
@require_POST
def pin(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    number = parse_int(request.POST.get("version"))
    versions.pin(member, key, number)
    messages.success(request, f"Version {number} suggests from now on." if number else "It follows each answer again.")
    return redirect("model-versions", member.project.slug, key)


@project_page(Right.MANAGE)
@require_POST
def update(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    versions.update_now(member, key)
    messages.success(request, "Saving and evaluating what it has learned.")
    return redirect("model-versions", member.project.slug, key)


@project_page(Right.MANAGE)
def download(request: HttpRequest, member: Member, key: str, number: int) -> FileResponse:
    return versions.download(member, key, number)


@project_page(Right.MANAGE)
@one_save_at_a_time
def automation_page(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    report = get_report(member, key)
    goal, initial = report.goal, None
    guarded = report.scope.form.resolve(goal.option_id) if goal and goal.option_id else None
    if goal:
        initial = {"option": guarded and guarded.key, "target": goal.percentage, "is_single_test": goal.is_single_test}
    form = GoalForm(report.scope, posted(request), initial=initial)
    if form.is_valid():
        with errors_on(form):
            goals.set_goal(member, key, **{**form.cleaned_data, "target": round(form.cleaned_data["target"] / 100, 6)})
            messages.success(request, "The goal is set. Nothing is accepted until the evaluation sample proves it.")
            return redirect("model-automation", member.project.slug, key)
    costs = [(t, *(goals.min_answers(t, is_single_test=once) for once in (False, True))) for t in COMMON_TARGETS]
    context = {"report": report, "form": form, "goal": goal, "guarded": guarded, "costs": costs}
    return render(request, "models/automation.html", context)


@project_page(Right.MANAGE)
@require_POST
def remove_goal(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    goals.remove_goal(member, key)
    messages.success(request, "The goal is removed. What it had accepted goes back to the queue.")
    return redirect("model-automation", member.project.slug, key)


@project_page(Right.MANAGE)
@one_save_at_a_time
def methods_page(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    report = get_report(member, key)
    model, is_comparing = report.model, "learners" in request.POST
    initial = {"method": model.method, "learns_from": model.learns_from and model.learns_from.key}
    settings = MethodForm(report.scope, None if is_comparing else posted(request), initial=initial)
    comparison = ComparisonForm(request.POST if is_comparing else None)
    for form, act in ((settings, versions.change_model), (comparison, versions.request_comparison)):
        if form.is_valid():
            with errors_on(form):
                act(member, key, **form.cleaned_data)
                return redirect("model-methods", member.project.slug, key)
    job = Job.objects.filter(project=member.project_id, kind=schedule.COMPARE, payload__model=model.pk).last()
    context = {
        "settings": settings,
        "comparison": comparison,
        "job": job,
        "names": HELP,
        "reads_mentions": report.scope.reads_mentions(model),
    }
    return render(request, "models/methods.html", {"report": report, "is_advanced": True, **context})
