from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.datasets import versions
from chartsift.apps.datasets.deidentification import preview, rare_words, recheck, sample_check, serializers
from chartsift.apps.datasets.forms import PhrasesForm
from chartsift.apps.datasets.models import Dataset
from chartsift.apps.datasets.pages import dataset_context, search_context, validated
from chartsift.web.concurrency import one_save_at_a_time
from chartsift.web.forms import errors_on, posted
from chartsift.web.paging import parse_int


@project_page(Right.MANAGE)
@one_save_at_a_time
def preview_page(request: HttpRequest, member: Member, dataset_id: int) -> HttpResponse:
    form = _phrases_form(versions.get_dataset(member, dataset_id), posted(request))
    if form.is_valid():
        with errors_on(form):
            preview.redact_again(member, dataset_id, form.cleaned_data["phrases"].splitlines())
            return redirect("dataset", member.project.slug, dataset_id)
    context = search_context(request, member, dataset_id, preview.preview, limit=10)
    return render(request, "datasets/preview.html", {**context, "form": form})


@project_page(Right.MANAGE)
def rare_words_page(request: HttpRequest, member: Member, dataset_id: int) -> HttpResponse:
    if request.method == "POST":
        rare_words.restore_cleared_words(member, dataset_id)
        return redirect("dataset-rare-words", member.project.slug, dataset_id)
    page = rare_words.list_rare_words(member, dataset_id)
    return render(request, "datasets/rare_words.html", {**_context(member, dataset_id), "page": page})


@project_page(Right.MANAGE)
@require_POST
def mark_words(request: HttpRequest, member: Member, dataset_id: int) -> HttpResponse:
    preview.mark_words(member, dataset_id, **validated(serializers.MarkedWordsSerializer, request.POST))
    if request.headers.get("HX-Request"):
        return render(request, "datasets/review.html#panel", _context(member, dataset_id))
    return redirect("dataset-rare-words", member.project.slug, dataset_id)


@project_page(Right.MANAGE)
@require_POST
def approve(request: HttpRequest, member: Member, dataset_id: int) -> HttpResponse:
    preview.approve(member, dataset_id, request.POST.get("checksum", ""))
    messages.success(request, "Approved and frozen. You can release it now.")
    return redirect("dataset", member.project.slug, dataset_id)


@project_page(Right.MANAGE)
def sample_page(request: HttpRequest, member: Member, dataset_id: int) -> HttpResponse:
    if request.method == "POST":
        sample_check.start_check(member, dataset_id, **validated(serializers.NewSampleSerializer, request.POST))
        return redirect("dataset-sample", member.project.slug, dataset_id)
    item = sample_check.read_item(member, dataset_id, parse_int(request.GET.get("number")))
    context = _context(member, dataset_id)
    rows = context["sheet"]["rows"]
    sizes = sorted({min(size, rows) for size in sample_check.SIZES})
    context |= {"item": item, "check": sample_check.summary(context["dataset"])}
    context["sizes"] = [] if item else [(size, sample_check.upper_bound(0, size, rows)) for size in sizes]
    context["default_size"] = min(sample_check.DEFAULT_SIZE, rows)
    return render(request, "datasets/sample.html", context)


@project_page(Right.MANAGE)
@require_POST
def record_verdict(request: HttpRequest, member: Member, dataset_id: int) -> HttpResponse:
    missed = [line for line in request.POST.get("missed", "").splitlines() if line.strip()]
    verdict = validated(serializers.SampleVerdictSerializer, {**request.POST.dict(), "missed": missed})
    sample_check.record_verdict(member, dataset_id, **verdict)
    return redirect("dataset-sample", member.project.slug, dataset_id)


@project_page(Right.MANAGE)
def recheck_page(request: HttpRequest, member: Member, dataset_id: int) -> HttpResponse:
    if request.method == "POST":
        recheck.request_recheck(member, dataset_id)
        return redirect("dataset-recheck", member.project.slug, dataset_id)
    dataset = versions.get_frozen(member, dataset_id)
    job = recheck.latest_job(dataset)
    rows = [] if job and job.is_active else recheck.example_rows(member, dataset_id)
    return render(request, "datasets/recheck.html", {**dataset_context(member, dataset), "job": job, "rows": rows})


def _context(member: Member, dataset_id: int) -> dict[str, Any]:
    dataset = versions.get_dataset(member, dataset_id)
    return {**dataset_context(member, dataset), "form": _phrases_form(dataset)}


def _phrases_form(dataset: Dataset, data: QueryDict | None = None) -> PhrasesForm:
    return PhrasesForm(data, initial={"phrases": "\n".join(dataset.phrases)})
