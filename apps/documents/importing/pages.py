from typing import Any

from django import forms
from django.contrib import messages
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST, require_safe

from chartsift.accounts import audit
from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents import downloads
from chartsift.apps.documents.importing import encodings, reimport, upload_status, uploads
from chartsift.apps.documents.importing.serializers import ReadAgainSerializer
from chartsift.apps.documents.models import ReadingSettings, Upload
from chartsift.apps.documents.reading_settings import change_settings
from chartsift.errors import UserError
from chartsift.jobs.liveness import workers_by_cluster
from chartsift.ocr.pages import LANGUAGES, PROFILES
from chartsift.web.concurrency import EditForm, one_save_at_a_time
from chartsift.web.forms import errors_on, posted
from chartsift.web.paging import newest_first, parse_int

UPLOAD_TABS = {
    "": ("All", lambda found: found),
    "active": ("In progress", lambda found: found.active()),
    "attention": ("Needs attention", upload_status.needing_attention),
}


@project_page(Right.UPLOAD)
@require_safe
def upload_list(request: HttpRequest, member: Member) -> HttpResponse:
    shown = request.GET.get("show", "")
    shown = shown if shown in UPLOAD_TABS else ""
    found = UPLOAD_TABS[shown][1](Upload.objects.visible_to(member).select_related("uploaded_by"))
    # A ZIP's members are listed on its own page, unless they need attention.
    found = found if shown == "attention" else upload_status.top_level(found)
    patient = uploads.get_patient(member, pk) if (pk := parse_int(request.GET.get("patient"))) else None
    page = newest_first(request, found.filter(patient=patient) if patient else found)
    backlog = upload_status.backlog(member)
    context = {
        "page": page,
        "summaries": upload_status.summaries(member, page.rows),
        "backlog": backlog,
        "has_no_workers": backlog.files and not workers_by_cluster()["read"],
        "tabs": [(key, label) for key, (label, _) in UPLOAD_TABS.items()],
        "shown": shown,
        "patient": patient,
        "poor_pages": upload_status.poor_pages(member).count() if shown == "attention" and member.can["manage"] else 0,
        "max_bytes": uploads.MAX_BYTES,
    }
    return _render_live(request, "documents/uploads.html", context)


@project_page(Right.UPLOAD)
@require_safe
def one_upload(request: HttpRequest, member: Member, upload_id: int) -> HttpResponse:
    upload = uploads.find(member, upload_id)
    audit.record_shown(member, "upload.viewed", upload)
    documents = upload_status.documents(member, upload).select_related("patient")
    lists: dict[str, tuple[str, Any]] = {
        "problems": ("Problems", upload_status.problems(upload)),
        "pages": ("Pages to check", upload_status.troubled_pages(upload)),
        "files": ("Files", upload.members.select_related("uploaded_by")),
        **({"documents": ("Documents", documents)} if member.may(Right.BROWSE) else {}),
    }
    tabs = [(key, label, count) for key, (label, rows) in lists.items() if (count := rows.count())]
    shown = next((key for key, *_ in tabs if key == request.GET.get("show")), tabs[0][0] if tabs else "problems")
    page = newest_first(request, lists[shown][1]) if shown == "files" else None
    start = parse_int(request.GET.get("from")) or 0
    rows = [] if page else list(lists[shown][1].filter(pk__gte=start).order_by("pk")[: upload_status.LISTED + 1])
    context = {
        "upload": upload,
        "summary": upload_status.summaries(member, [upload])[0],
        "tabs": tabs,
        "shown": shown,
        "page": page,
        "summaries": upload_status.summaries(member, page.rows) if page else [],
        "rows": rows[: upload_status.LISTED],
        "next_row": rows[upload_status.LISTED].pk if len(rows) > upload_status.LISTED else None,
        "encoding": upload.encoding and encodings.name_of(upload.encoding),
        "can_reread": member.may(Right.MANAGE) and not upload.is_active and reimport.files_of(upload).exists(),
        "changes": member.may(Right.MANAGE) and not reimport.state_of(upload) and reimport.changes_of(upload).count(),
        "rereading": uploads.pages_of(upload).filter(is_waiting=True).count() if upload.state == "done" else 0,
    }
    return _render_live(request, "documents/upload.html", context)


def _render_live(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    return render(request, f"{template}#live" if request.headers.get("HX-Target") == "live" else template, context)


def _back(request: HttpRequest, member: Member) -> HttpResponse:
    came_from = request.headers.get("Referer", "")
    is_ours = url_has_allowed_host_and_scheme(came_from, request.get_host())
    return redirect(came_from) if is_ours else redirect("uploads", member.project.slug)


@project_page(Right.UPLOAD)
@require_POST
def cancel(request: HttpRequest, member: Member, upload_id: int) -> HttpResponse:
    uploads.cancel(member, uploads.find(member, upload_id))
    return _back(request, member)


@project_page(Right.UPLOAD)
@require_POST
def cancel_all(request: HttpRequest, member: Member) -> HttpResponse:
    count = uploads.cancel_all(member)
    messages.success(request, f"Cancelled {count:,} of your uploads. What was read is kept.")
    return _back(request, member)


@project_page(Right.UPLOAD)
@require_POST
def retry(request: HttpRequest, member: Member, upload_id: int) -> HttpResponse:
    uploads.retry(member, uploads.find(member, upload_id))
    return _back(request, member)


@project_page(Right.MANAGE)
@require_safe
def original(request: HttpRequest, member: Member, upload_id: int) -> FileResponse:
    return downloads.original_file(member, upload_id)


@project_page(Right.BROWSE)
@require_safe
def searchable_pdf(request: HttpRequest, member: Member, document_id: int) -> FileResponse:
    return downloads.searchable_pdf(member, document_id, request.GET.getlist("pages"))


@project_page(Right.MANAGE)
@require_POST
def read_again(request: HttpRequest, member: Member) -> HttpResponse:
    chosen = ReadAgainSerializer(data=request.POST)
    if not chosen.is_valid():
        raise UserError("Choose a page by its number, and a profile from the list.")
    if count := uploads.read_again(member, **chosen.validated_data):
        messages.success(request, f"{count:,} page{pluralize(count)} queued for OCR. Existing highlights are kept.")
    else:
        messages.info(request, "There are no scanned pages here, or they are already queued for OCR.")
    return _back(request, member)


class ReadingSettingsForm(EditForm):
    profile = forms.ChoiceField(choices=PROFILES, widget=forms.RadioSelect, label="OCR profile")
    languages = forms.MultipleChoiceField(
        choices=LANGUAGES,
        widget=forms.CheckboxSelectMultiple(attrs={"class": "choices"}),
        help_text="Tick only those that occur: each one makes OCR slower.",
    )
    headings = forms.CharField(
        required=False,
        widget=forms.Textarea(attrs={"rows": 4}),
        label="Your own section headings",
        help_text="One on each line. Findings, Impression, Diagnosis and the other usual ones are known already.",
    )
    day_first = forms.NullBooleanField(
        widget=forms.RadioSelect(choices=[("True", "3 April 2025"), ("False", "4 March 2025"), ("", "Ask each time")]),
        label="When someone types 03/04/2025, it means",
        help_text="A table's dates are decided for each column when it is imported.",
    )
    record_authority = forms.CharField(
        required=False,
        widget=forms.Textarea(attrs={"rows": 2}),
        label="Assigning authority of your record numbers",
        help_text="As HL7 and FHIR messages name it, one name on each line: its namespace, OID or system. "
        "Left empty, a patient is matched on any of their record numbers.",
    )
    accept_test_messages = forms.BooleanField(
        required=False,
        label="Accept training and debugging messages",
        help_text="Only for a project that tests an interface. They are then filed like real ones.",
    )


@project_page(Right.MANAGE)
@one_save_at_a_time
def reading_settings(request: HttpRequest, member: Member) -> HttpResponse:
    settings = ReadingSettings.of(member.project_id)
    lists = ("headings", "record_authority")
    initial = vars(settings) | {name: "\n".join(getattr(settings, name)) for name in lists}
    form = ReadingSettingsForm(posted(request), initial=initial)
    if form.is_valid():
        with errors_on(form):
            lines = {name: form.cleaned_data[name].splitlines() for name in lists}
            change_settings(member, **form.cleaned_data | lines)
            messages.success(request, "Saved. Existing pages keep their text until you run OCR again.")
            return redirect("reading-settings", member.project.slug)
    return render(request, "documents/reading_settings.html", {"form": form})
