from datetime import date
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count, Max
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from chartsift.accounts import audit
from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.models import Fact, Level
from chartsift.apps.annotation.questions.files import add_template
from chartsift.apps.charts.patients import plots
from chartsift.apps.charts.patients.chart import Chart, open_chart
from chartsift.apps.charts.patients.chart_search import ChartSearch, search_chart
from chartsift.apps.charts.patients.contents import contents_of
from chartsift.apps.charts.patients.date_proposals import propose_dates
from chartsift.apps.charts.patients.flowsheet import TestResults
from chartsift.apps.charts.triage import sign_offs
from chartsift.apps.documents import downloads, patients
from chartsift.apps.documents.importing.uploads import receive
from chartsift.apps.documents.models import Document
from chartsift.apps.documents.patient_search import same_number
from chartsift.apps.documents.viewer.audited_access import open_document_part
from chartsift.apps.search.display_options import uses_synonyms
from chartsift.apps.search.synonyms import has_synonyms
from chartsift.errors import UserError
from chartsift.web.concurrency import EditForm, one_save_at_a_time
from chartsift.web.forms import errors_on, posted
from chartsift.web.paging import PAGE_SIZE, newest_first, parse_int

FLOWSHEET_DATES = 12


class DetailsForm(EditForm):
    name = forms.CharField(max_length=200, required=False)
    birth_date = forms.DateField(
        required=False, input_formats=["%Y-%m-%d"], widget=forms.DateInput({"type": "date"}, "%Y-%m-%d")
    )
    sex = forms.ChoiceField(required=False, choices=[("", "Not recorded"), *((s, s.title()) for s in patients.SEXES)])


class PatientForm(DetailsForm):
    record_number = forms.CharField(max_length=200)
    field_order = ["record_number"]


@project_page(Right.BROWSE)
def patient_list(request: HttpRequest, member: Member) -> HttpResponse:
    form, duplicates = PatientForm(posted(request)), []
    if form.is_valid():
        with errors_on(form):
            try:
                added = patients.add_patient(member, **form.cleaned_data, check_duplicates="anyway" not in request.POST)
                return redirect("patient", member.project.slug, added.pk)
            except patients.DuplicatePatientError as error:
                duplicates = list(error.patients)
    typed = request.GET.get("q", "")[:200].replace("\0", "").strip()
    found, mine = patients.find_patients(member, typed), sign_offs.my_patients(member)
    found = found.filter(pk__in=mine) if "mine" in request.GET else found
    page = newest_first(request, found)
    if len(page.rows) > 1 and "before" not in request.GET and any(map(str.isdigit, typed)):
        # An exact record number comes before prefix matches.
        page.rows[:] = dict.fromkeys([*found.filter(same_number(typed))[:PAGE_SIZE], *page.rows])
    audit.record(member, "patients.listed", patients=[patient.pk for patient in page.rows])
    theirs = Document.objects.visible_to(member).current().filter(patient__in=page.rows)
    counts = {pk: rest for pk, *rest in theirs.values_list("patient").annotate(Count("pk"), Max("clinical_date"))}
    rows = [(patient, patient.pk in mine, *counts.get(patient.pk, (0, None))) for patient in page.rows]
    return render(
        request, "charts/patients/list.html", {"page": page, "rows": rows, "form": form, "duplicates": duplicates}
    )


@project_page(Right.BROWSE)
def chart_page(request: HttpRequest, member: Member, patient_id: int) -> HttpResponse:
    slug = member.project.slug
    if request.method == "POST":
        patient = get_object_or_404(patients.patients_of(member), pk=patient_id)
        for file in request.FILES.getlist("files"):
            receive(member, file, name=file.name or "", patient=patient)
        if "mine" in request.POST:
            sign_offs.follow(member, patient_id, bool(request.POST["mine"]))
        if "read_results" in request.POST:
            add_template(member, "lab-results")
            add_template(member, "medications")
        if "reveal" in request.POST:
            open_chart(member, patient_id, reveal=True)
        return redirect(request.get_full_path())
    chart = open_chart(member, patient_id, is_refresh="HX-Request" in request.headers)
    if chart.patient.pk != patient_id:
        return redirect("patient", slug, chart.patient.pk)

    def link(fact: Fact) -> str:
        return reverse("document", args=[slug, fact.document_id], query={"fact": fact.pk})

    lane = request.GET.get("type")
    entries = [entry for entry in chart.entries if lane in (None, plots.lane_of(chart, entry))]
    proposals = propose_dates([entry.document for entry in entries])
    context = {
        "chart": chart,
        **_answers(request, member, chart),
        "patient": chart.patient,
        "is_mine": chart.patient.pk in sign_offs.my_patients(member),
        "timeline": plots.timeline(chart),
        "plots": plots.number_plots(chart, link),
        "groups": [
            ("Undated", [(e, proposals.get(e.document.pk)) for e in entries if not e.document.clinical_date]),
            ("By date", [(entry, None) for entry in entries if entry.document.clinical_date]),
        ],
        "can_review": member.may(Right.LABEL) and chart.entries and chart.form.asked(Level.PATIENT),
    }
    return render(request, "charts/patients/chart.html", context)


def _answers(request: HttpRequest, member: Member, chart: Chart) -> dict[str, Any]:
    """The flowsheet and the medications. A search adds its pages, and keeps only the tests and drugs that it names."""
    query, tests, drugs = request.GET.get("q", "").strip(), chart.flowsheet, chart.medications
    context: dict[str, Any] = {"q": query}
    if query:
        try:
            search = ChartSearch(member, chart.patient, query, synonyms=uses_synonyms(request.GET))
            context["found"] = search_chart(search, offset=parse_int(request.GET.get("before")) or 0)
        except UserError as error:
            return context | {"mistake": error.problem}
        context |= {"search": search, "has_synonyms": has_synonyms(query)}
        tests = [test for test in tests if search.names(f"{test.name} lab labs results")]
        drugs = [
            drug
            for drug in drugs
            if search.names(f"{drug.name} medication medications{' allergy allergies' * drug.is_allergy}")
        ]
    return context | {"flowsheet": _grid(tests, parse_int(request.GET.get("dates")) or 0), "drugs": drugs}


def _grid(tests: list[TestResults], offset: int) -> dict[str, Any]:
    """A column for each date, newest first, after one for the undated."""
    dates = sorted({result.date for test in tests for result in test.distinct}, key=lambda d: d or date.max)[::-1]
    shown = dates[offset : offset + FLOWSHEET_DATES]
    rows = [
        {
            "test": test,
            "trend": plots.sparkline(test),
            "cells": [[r for r in test.distinct if r.date == d] for d in shown],
        }
        for test in tests
    ]
    newer = str(max(offset - FLOWSHEET_DATES, 0)) if offset else None
    older = offset + FLOWSHEET_DATES if dates[offset + FLOWSHEET_DATES :] else None
    return {"dates": shown, "rows": rows, "newer": newer, "older": older}


@project_page(Right.BROWSE)
@require_safe
def chosen_pages(request: HttpRequest, member: Member, patient_id: int) -> FileResponse:
    return downloads.patient_pdf(member, patient_id, request.GET.getlist("pages"))


@project_page(Right.BROWSE)
@require_safe
def contents_panel(request: HttpRequest, member: Member, document_id: int) -> HttpResponse:
    document = open_document_part(member, document_id)
    context = {"document": document, "contents": contents_of(member, [document])[document.pk]}
    return render(request, "charts/patients/contents.html", context)


@project_page(Right.BROWSE)
@one_save_at_a_time
def details_page(request: HttpRequest, member: Member, patient_id: int) -> HttpResponse:
    patient = get_object_or_404(patients.patients_of(member), pk=patient_id, merged_into=None)
    chart = redirect("patient", member.project.slug, patient.pk)
    if "merge" in request.POST:
        patients.merge_patients(member, patient.pk, record_number=request.POST["merge"])
        messages.success(request, "Merged. You can undo this under Details.")
        return chart
    if merged_id := parse_int(request.POST.get("unmerge")):
        patients.undo_merge(member, patient.pk, merged_id)
        messages.success(request, "They are two patients again.")
        return chart
    form = DetailsForm(posted(request), initial=vars(patient))
    if form.is_valid():
        with errors_on(form):
            patients.change_patient(member, patient.pk, **form.cleaned_data)
            return chart
    audit.record(member, "patient.viewed", patient)
    context: dict[str, Any] = {"patient": patient, "form": form, "merges": patient.merges.select_related("merged")}
    if typed := request.GET.get("other"):
        try:
            context["other"] = patients.patient_numbered(member, typed)
        except UserError as error:
            context["problem"] = str(error)
    return render(request, "charts/patients/details.html", context)
