"""The pages that move a document to another patient, and give it a date."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from chartsift.accounts import audit
from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.charts.triage import sign_offs
from chartsift.apps.documents import patients
from chartsift.apps.documents.models import Document
from chartsift.errors import UserError

MAX_CANDIDATES = 8


class RefileForm(forms.Form):
    record_number = forms.CharField(max_length=200, required=False)
    clinical_date = forms.DateField(required=False, input_formats=["%Y-%m-%d"])


@project_page(Right.BROWSE)
def refile(request: HttpRequest, member: Member, document_id: int) -> HttpResponse:
    document = sign_offs.document_of(member, document_id)
    if request.method != "POST":
        return _candidates(request, member, document)
    try:
        messages.success(request, _change(request, member, document))
    except UserError as error:
        messages.error(request, f"Nothing was changed. {error}")
    if "to_chart" in request.POST and document.patient_id:
        return redirect("patient", member.project.slug, document.patient_id)
    return redirect("document", member.project.slug, document_id)


def _candidates(request: HttpRequest, member: Member, document: Document) -> HttpResponse:
    """A document can be moved only from this list, so the person has seen the patient's details."""
    typed = request.GET.get("q", "")[:200].strip()
    found = list(patients.best_matches(member, typed)[: MAX_CANDIDATES + 1]) if typed else []
    audit.record(member, "patients.listed", document, patients=[patient.pk for patient in found[:MAX_CANDIDATES]])
    day = document.clinical_date
    rows = [(patient, day and patients.date_problem(day, patient)) for patient in found[:MAX_CANDIDATES]]
    context = {"document": document, "typed": typed, "rows": rows, "has_more": len(found) > MAX_CANDIDATES}
    return render(request, "charts/patients/move.html", context)


def _change(request: HttpRequest, member: Member, document: Document) -> str:
    form = RefileForm(request.POST)
    sent = form.cleaned_data if form.is_valid() else {}
    if request.POST.get("patient_shown", "") not in ("", str(document.patient_id or 0)):
        raise UserError("Someone has moved this document since you opened it. Check its patient.")
    if sent.get("record_number") or "detach" in request.POST:
        patients.move_document(member, document.pk, record_number=sent.get("record_number", ""))
        left, joined = document.patient, sign_offs.document_of(member, document.pk).patient
        origin = f" It was under {patients.describe(left)}." if left else ""
        return f"Filed under {patients.describe(joined) if joined else 'no patient'}.{origin}"
    if "undate" in request.POST:
        patients.date_document(member, document.pk, clinical_date=None)
        return "It is undated again."
    if day := sent.get("clinical_date"):
        patients.date_document(member, document.pk, clinical_date=day)
        return f"Dated {day:%d %b %Y}."
    raise UserError("Choose a patient, or give a date as year, month and day.")
