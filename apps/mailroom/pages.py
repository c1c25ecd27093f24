from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from chartsift.accounts import audit
from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.documents.intake.uploads import MAX_BYTES
from chartsift.apps.documents.models import Document, Upload
from chartsift.apps.documents.patients import SEXES
from chartsift.apps.mailroom import arrivals, counts, holding, showing
from chartsift.apps.mailroom.models import Delivery, Fax, MailSettings, Sheet
from chartsift.apps.mailroom.outbound import deliveries
from chartsift.apps.mailroom.outbound.names import FIELDS
from chartsift.apps.mailroom.serializers import MOST_TAKEN_IN
from chartsift.apps.mailroom.settings import allowed_folders, change_settings, type_questions
from chartsift.errors import UserError
from chartsift.web.concurrency import EditForm, one_save_at_a_time
from chartsift.web.forms import errors_on, posted
from chartsift.web.paging import newest_first, whole_number

LISTED = 100
RECENT = timedelta(days=7)
# Asked for at once, where the browser would find them one after another.
MODULES = [f"js/mailroom/{name}.js" for name in ("panel", "paper", "picker", "plan", "server", "strip", "wording")]


def _just_filed(request: HttpRequest, member: Member) -> dict[str, Any] | None:
    fax_id = whole_number(request.GET.get("filed"))
    fax = holding.faxes_of(member).filter(pk=fax_id, state=Fax.State.FILED).first() if fax_id else None
    return showing.filed(fax) if fax else None


def _render(request: HttpRequest, member: Member, template: str, **context: Any) -> HttpResponse:
    context["failed"] = deliveries.deliveries_of(member).filter(state=Delivery.State.FAILED).count()
    context["before"] = _just_filed(request, member)
    template = f"mailroom/{template}.html{'#live' if request.headers.get('HX-Target') == 'live' else ''}"
    return render(request, template, context)


def _listed(member: Member, faxes: list[Fax]) -> list[tuple[Fax, int]]:
    audit.shown(member, "faxes.listed", documents=[fax.document_id for fax in faxes])
    pages = dict(Sheet.objects.filter(fax__in=faxes).values_list("fax").annotate(Count("pk")))
    return [(fax, pages.get(fax.pk, 0)) for fax in faxes]


@project_page(Right.FILE)
@require_safe
def waiting(request: HttpRequest, member: Member) -> HttpResponse:
    faxes = holding.faxes_of(member).exclude(state=Fax.State.FILED).order_by("received_at", "pk")
    unopened = list(counts.unopened(member, timezone.now() - RECENT).order_by("-pk")[:LISTED])
    opening = Upload.objects.active().filter(project=member.project_id, is_mail=True, is_opened=False)
    return _render(
        request,
        member,
        "waiting",
        faxes=_listed(member, list(faxes.select_related("document__upload", "holder")[:LISTED])),
        count=faxes.count(),
        is_busy=opening.exists() or faxes.filter(state=Fax.State.READING).exists(),
        unopened=unopened,
        max_bytes=MAX_BYTES,
    )


@project_page(Right.FILE)
@require_safe
def filed(request: HttpRequest, member: Member) -> HttpResponse:
    faxes = holding.faxes_of(member).filter(state=Fax.State.FILED).select_related("document", "holder", "filed_by")
    page = newest_first(request, faxes)
    return _render(request, member, "filed", page=page, faxes=_listed(member, list(page.rows)))


@project_page(Right.FILE)
@require_POST
def take_next(request: HttpRequest, member: Member) -> HttpResponse:
    if fax := holding.take_next(member):
        return redirect("fax", member.project.slug, fax.pk)
    messages.info(request, "No fax is ready that someone else does not have open.")
    return redirect("mail", member.project.slug)


@project_page(Right.FILE)
@require_POST
def take_in(request: HttpRequest, member: Member) -> HttpResponse:
    ids = [whole_number(typed) or 0 for typed in request.POST.getlist("document")]
    if not 0 < len(ids) <= MOST_TAKEN_IN:
        raise UserError(f"Choose from 1 to {MOST_TAKEN_IN} faxes or documents.")
    # Pages are joined in the order that they arrived.
    order = dict(Document.objects.visible_to(member).filter(pk__in=ids).values_list("pk", "received_at"))
    fax = arrivals.take_in(member, sorted(ids, key=lambda pk: (order.get(pk, timezone.now()), pk)))
    return redirect("fax", member.project.slug, fax.pk)


@project_page(Right.FILE)
@require_safe
def one_fax(request: HttpRequest, member: Member, fax_id: int) -> HttpResponse:
    fax = showing.find(member, fax_id)
    audit.shown(member, "faxes.listed", documents=[fax.document_id])
    if fax.state == Fax.State.READING:
        return render(request, "mailroom/reading.html", {"fax": fax})
    if request.headers.get("HX-Request"):
        return HttpResponseClientRefresh()
    context = {"fax": fax, "fields": ("patient", "date", "type"), "sexes": SEXES, "modules": MODULES}
    return render(request, "mailroom/fax.html", {**context, "before": _just_filed(request, member)})


@project_page(Right.FILE)
@require_safe
def count(request: HttpRequest, member: Member) -> HttpResponse:
    return _render(request, member, "count", days=counts.daily_count(member))


@project_page(Right.FILE)
def outbound(request: HttpRequest, member: Member) -> HttpResponse:
    if request.method == "POST":
        if doubted := whole_number(request.POST.get("delivery")):
            deliveries.settle_doubt(member, doubted, has_arrived="has_arrived" in request.POST)
        else:
            deliveries.retry(member)
        return redirect(request.path)
    found = deliveries.deliveries_of(member).select_related("document")
    page = newest_first(request, found.filter(state=Delivery.State.FAILED) if "failed" in request.GET else found)
    audit.shown(member, "deliveries.listed", documents=[delivery.document_id for delivery in page.rows])
    is_busy = found.filter(state=Delivery.State.WAITING).exists()
    return _render(request, member, "outbound", page=page, is_busy=is_busy, settings=MailSettings.of(member.project_id))


class SettingsForm(EditForm):
    intake = forms.ChoiceField(
        label="What enters the mail room",
        choices=MailSettings.Intake.choices,
        help_text="A scan that is sent from a patient's chart never does.",
    )
    type_question = forms.ChoiceField(
        label="The question that gives a document's type",
        required=False,
        help_text="The clerk's choice is an answer to it, and teaches its model.",
    )
    folder = forms.ChoiceField(
        label="Outbound folder",
        required=False,
        help_text="The server's operator lists these in CHARTSIFT_OUTBOUND. Documents filed from now on are sent.",
    )
    pattern = forms.CharField(
        label="File names",
        max_length=200,
        help_text=f"With any of {', '.join(f'{{{name}}}' for name in FIELDS)}. The delivery's number is added.",
    )


@project_page(Right.MANAGE)
@one_save_at_a_time
def settings(request: HttpRequest, member: Member) -> HttpResponse:
    chosen = MailSettings.of(member.project_id)
    form = SettingsForm(posted(request), initial=vars(chosen))
    questions = {question.key: question.name for question in type_questions(form_of(member.project_id))}
    folders = {folder: f"{folder}/{member.project.slug}" for folder in (*allowed_folders(), chosen.folder) if folder}
    for name, choices in {
        "type_question": {"": "None", **questions},
        "folder": {"": "Send nothing", **folders},
    }.items():
        form.fields[name].choices = choices  # type: ignore[attr-defined]
    if form.is_valid():
        with errors_on(form):
            change_settings(member, **form.cleaned_data)
            messages.success(request, "Saved.")
            return redirect(request.path)
    return render(request, "mailroom/settings.html", {"form": form})
