from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count, Min, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from chartsift.accounts import audit
from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.documents.importing.uploads import MAX_BYTES
from chartsift.apps.documents.models import NOT_READ, Document, Page, Upload
from chartsift.apps.documents.patients import SEXES
from chartsift.apps.mailroom import daily_counts, intake, leases, notices, page_labels, presenters, text_search
from chartsift.apps.mailroom.models import Delivery, Fax, MailSettings, Sheet
from chartsift.apps.mailroom.outbound import backlog, deliveries
from chartsift.apps.mailroom.outbound.file_names import LISTED_FIELDS
from chartsift.apps.mailroom.serializers import MAX_JOINED
from chartsift.apps.mailroom.settings import allowed_folders, change_settings, type_questions
from chartsift.errors import UserError
from chartsift.web.concurrency import EditForm, one_save_at_a_time
from chartsift.web.forms import errors_on, posted, set_choices
from chartsift.web.paging import newest_first, parse_int

MAX_LISTED = 100
FIELD_KEYS = [("patient", "Patient", "p"), ("date", "Date", "d"), ("type", "Type", "t"), ("replaces", "Copy", "e")]
# Preloaded, so that the browser does not discover them one import at a time.
MODULES = [
    *(f"js/mailroom/{name}.js" for name in ("api", "duplicates", "formatting", "page_view", "panel", "picker")),
    *(f"js/mailroom/{name}.js" for name in ("plan", "thumbnails")),
    *(f"js/workbench/{name}.js" for name in ("api", "draft", "questions", "typeahead")),
]


def _just_filed(request: HttpRequest, member: Member) -> dict[str, Any] | None:
    fax_id = parse_int(request.GET.get("filed"))
    fax = leases.faxes_of(member).filter(pk=fax_id, state=Fax.State.FILED).first() if fax_id else None
    return presenters.filed(fax) if fax else None


def _render(request: HttpRequest, member: Member, template: str, **context: Any) -> HttpResponse:
    context["failed"] = deliveries.failed(member).count()
    context["settings"] = MailSettings.of(member.project_id)
    context["before"] = _just_filed(request, member)
    template = f"mailroom/{template}.html{'#live' if request.headers.get('HX-Target') == 'live' else ''}"
    return render(request, template, context)


def _with_page_counts(member: Member, faxes: list[Fax]) -> list[tuple[Fax, dict[str, Any]]]:
    audit.record_shown(member, "faxes.listed", documents=[fax.document_id for fax in faxes])
    counts = Sheet.objects.filter(fax__in=faxes).values("fax")
    counts = counts.annotate(
        all=Count("pk"),
        set_aside=Count("pk", filter=~Q(aside="")),
        failed=Count("pk", filter=Q(page__trouble=Page.Trouble.FAILED)),
        warned=Count("pk", filter=Q(aside="", page__document__metadata__has_key=NOT_READ)),
        poor=Count("pk", filter=Q(page__trouble=Page.Trouble.POOR)),
        like_fax=Min("match__fax", filter=Q(guess=page_labels.STARTS)),
    )
    by_fax = {row["fax"]: dict(row) for row in counts}
    return [(fax, by_fax.get(fax.pk, {})) for fax in faxes]


def _search_text(request: HttpRequest) -> str:
    return request.GET.get("q", "").replace("\0", "").strip()[: text_search.MAX_QUERY_LENGTH]


def _ids(request: HttpRequest, name: str) -> list[int]:
    return [parse_int(typed) or 0 for value in request.POST.getlist(name) for typed in value.split()]


@project_page(Right.FILE)
@require_safe
def waiting(request: HttpRequest, member: Member) -> HttpResponse:
    faxes = leases.faxes_of(member).exclude(state=Fax.State.FILED).order_by("received_at", "pk")
    opening = Upload.objects.active().filter(project=member.project_id, is_mail=True, is_opened=False)
    return _render(
        request,
        member,
        "waiting",
        faxes=_with_page_counts(member, list(faxes.select_related("document__upload", "holder")[:MAX_LISTED])),
        count=faxes.count(),
        is_busy=opening.exists() or faxes.filter(state=Fax.State.READING).exists(),
        files=list(notices.files_without_fax(member).order_by("-pk")[:MAX_LISTED]),
        incomplete=list(notices.incomplete_faxes(member).only("received_at").order_by("-pk")[:MAX_LISTED]),
        max_bytes=MAX_BYTES,
    )


@project_page(Right.FILE)
@require_POST
def dismiss(request: HttpRequest, member: Member) -> HttpResponse:
    notices.dismiss(member, upload_ids=_ids(request, "upload"), fax_ids=_ids(request, "fax"))
    return redirect("mail", member.project.slug)


@project_page(Right.FILE)
@require_safe
def filed(request: HttpRequest, member: Member) -> HttpResponse:
    typed = _search_text(request)
    faxes = text_search.filed_faxes(member, typed)
    page = newest_first(request, faxes.select_related("document", "holder", "filed_by"))
    found = text_search.set_aside_pages(member, typed) if typed and "before" not in request.GET else []
    search = {"typed": typed, "found": found, "most": text_search.MAX_PAGES}
    return _render(request, member, "filed", page=page, faxes=_with_page_counts(member, page.rows), **search)


@project_page(Right.BROWSE, Right.FILE)
@require_safe
def set_aside(request: HttpRequest, member: Member) -> HttpResponse:
    """A fragment that the main search loads after its own results."""
    found = text_search.set_aside_pages_for_query(member, request.GET.get("q", ""))
    return render(request, "mailroom/set_aside.html", {"found": found, "most": text_search.MAX_PAGES})


@project_page(Right.FILE)
@require_POST
def take_next(request: HttpRequest, member: Member) -> HttpResponse:
    if fax := leases.take_next(member):
        return redirect("fax", member.project.slug, fax.pk)
    messages.info(request, "No faxes are ready, or someone else has them open.")
    return redirect("mail", member.project.slug)


@project_page(Right.FILE)
@require_POST
def split_or_join(request: HttpRequest, member: Member) -> HttpResponse:
    ids = _ids(request, "document")
    if not 0 < len(ids) <= MAX_JOINED:
        raise UserError(f"Choose from 1 to {MAX_JOINED} faxes or documents.")
    # Pages are joined in the order that they arrived.
    order = dict(Document.objects.visible_to(member).filter(pk__in=ids).values_list("pk", "received_at"))
    fax = intake.open_as_fax(member, sorted(ids, key=lambda pk: (order.get(pk, timezone.now()), pk)))
    return redirect("fax", member.project.slug, fax.pk)


@project_page(Right.FILE)
def fax_detail(request: HttpRequest, member: Member, fax_id: int) -> HttpResponse:
    if request.method == "POST":
        notices.clear_warnings(member, fax_id)
        return redirect(request.path)
    fax = presenters.get_fax(member, fax_id)
    audit.record_shown(member, "faxes.listed", documents=[fax.document_id])
    if fax.state == Fax.State.READING:
        return render(request, "mailroom/reading.html", {"fax": fax})
    if request.headers.get("HX-Request"):
        return HttpResponseClientRefresh()
    context = {"fax": fax, "fields": FIELD_KEYS, "sexes": SEXES, "modules": MODULES}
    context |= {"warnings": notices.warnings_of(fax), "can_clear": notices.documents_with_warnings(fax).exists()}
    return render(request, "mailroom/fax.html", {**context, "before": _just_filed(request, member)})


@project_page(Right.FILE)
@require_safe
def daily_count(request: HttpRequest, member: Member) -> HttpResponse:
    return _render(request, member, "daily_count", days=daily_counts.daily_count(member))


@project_page(Right.FILE)
def outbound(request: HttpRequest, member: Member) -> HttpResponse:
    if request.method == "POST":
        _act_on_deliveries(request, member)
        return redirect(request.path)
    found, unsent = deliveries.deliveries_of(member), backlog.unsent(member)
    if "unsent" in request.GET:
        page = newest_first(request, unsent.select_related("patient"))
        audit.record_shown(member, "deliveries.listed", documents=[document.pk for document in page.rows])
    else:
        shown = deliveries.failed(member) if "failed" in request.GET else found
        page = newest_first(request, shown.select_related("document"))
        audit.record_shown(member, "deliveries.listed", documents=[delivery.document_id for delivery in page.rows])
    queued = found.filter(state=Delivery.State.WAITING).count()
    return _render(request, member, "outbound", page=page, queued=queued, unsent=unsent.count())


def _act_on_deliveries(request: HttpRequest, member: Member) -> None:
    delivery_id = parse_int(request.POST.get("delivery")) or 0
    match request.POST.get("do"):
        case "resume":
            backlog.resume(member)
        case "send_unsent":
            backlog.send_unsent(member)
        case "dismiss":
            deliveries.dismiss(member, delivery_id)
        case "arrived" | "did_not_arrive" as action:
            deliveries.confirm_delivery(member, delivery_id, has_arrived=action == "arrived")
        case _:
            deliveries.retry(member, delivery_id)


class MailSettingsForm(EditForm):
    intake = forms.ChoiceField(
        label="What enters the mail room",
        choices=MailSettings.Intake.choices,
        help_text="Tables, messages and whatever is sent from a patient's chart never do.",
    )
    type_question = forms.ChoiceField(
        label="Document type question",
        required=False,
        help_text="The type that a clerk chooses answers this question, and trains its model.",
    )
    folder = forms.ChoiceField(
        label="Outbound folder",
        required=False,
        help_text="The server's operator lists these in CHARTSIFT_OUTBOUND. Earlier filings are listed under Outbound.",
    )
    pattern = forms.CharField(
        label="File names",
        max_length=200,
        help_text=f"With any of {LISTED_FIELDS}. The delivery's number is added.",
    )


@project_page(Right.MANAGE)
@one_save_at_a_time
def settings(request: HttpRequest, member: Member) -> HttpResponse:
    chosen = MailSettings.of(member.project_id)
    form = MailSettingsForm(posted(request), initial=vars(chosen))
    questions = {question.key: question.name for question in type_questions(form_of(member.project_id))}
    if chosen.type_question:
        # Otherwise, saving the form before the question exists would reset it to None.
        questions.setdefault(chosen.type_question, f"“{chosen.type_question}”, once there is such a question")
    folders = {folder: f"{folder}/{member.project.slug}" for folder in (*allowed_folders(), chosen.folder) if folder}
    set_choices(form, "type_question", {"": "None", **questions})
    set_choices(form, "folder", {"": "Send nothing", **folders})
    if form.is_valid():
        with errors_on(form):
            change_settings(member, **form.cleaned_data)
            messages.success(request, "Saved.")
            if form.cleaned_data["folder"] and not chosen.folder and backlog.unsent(member).exists():
                return redirect(f"{reverse('outbound', args=[member.project.slug])}?unsent")
            return redirect(request.path)
    return render(request, "accounts/settings.html", {"form": form})
