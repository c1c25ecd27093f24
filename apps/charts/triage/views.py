from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation import comments
from chartsift.apps.annotation.review.disputes import follow_up
from chartsift.apps.charts.models import SignOff, TriageRule
from chartsift.apps.charts.patients.date_proposals import propose_dates
from chartsift.apps.charts.triage import rules, sign_offs
from chartsift.apps.charts.triage.inbox import open_inbox
from chartsift.apps.charts.triage.rows import load_tray_pages
from chartsift.apps.documents.patients import can_be_dated
from chartsift.apps.search.models import SavedSearch
from chartsift.web.concurrency import EditForm, one_save_at_a_time
from chartsift.web.forms import MOVE_STEPS, errors_on, posted
from chartsift.web.paging import parse_int


class RuleForm(EditForm):
    name = forms.CharField(max_length=100, help_text="The reason that clinicians see, such as “Pneumonia”.")
    query = forms.CharField(label="Search")
    action = forms.ChoiceField(choices=TriageRule.Action.choices, widget=forms.RadioSelect, initial="urgent")
    overdue_hours = forms.IntegerField(
        label="Hours until an urgent document is overdue", min_value=0, max_value=rules.MAX_OVERDUE_HOURS, initial=24
    )


@project_page(Right.BROWSE)
def inbox_page(request: HttpRequest, member: Member) -> HttpResponse:
    signed = None
    if document_id := parse_int(request.POST.get("sign_off")):
        signed = sign_offs.sign_off(member, document_id, shown=request.POST.get(f"shown-{document_id}", ""))
    elif document_id := parse_int(request.POST.get("take_back")):
        sign_offs.undo_sign_off(member, document_id)
    if request.method == "POST" and "HX-Request" not in request.headers:
        return redirect(request.get_full_path())
    inbox = open_inbox(member, mine="mine" in request.GET, new="new" in request.GET)
    only = request.GET.get("tray", "")
    trays = load_tray_pages(member, inbox, only=only, cursor=parse_int(request.GET.get("cursor")))
    if not trays:
        raise Http404
    context = {"inbox": inbox, "only": only, "signed": signed, "trays": [filled for filled in trays if filled.count]}
    context["replies"] = comments.unread_replies(member)
    return render(request, "charts/triage/inbox.html", {**context, "has_rules": any(tray.rule for tray in inbox.trays)})


@project_page(Right.BROWSE)
@require_POST
def controls(request: HttpRequest, member: Member, document_id: int) -> HttpResponse:
    """The clinician's controls on a document's page. Loading them marks the document as seen."""
    sign_offs.mark_seen(member, document_id)
    if "sign_off" in request.POST:
        sign_offs.sign_off(member, document_id, shown=request.POST.get("shown", ""))
    elif "take_back" in request.POST:
        sign_offs.undo_sign_off(member, document_id)
    document = sign_offs.document_of(member, document_id)
    if text := request.POST.get("comment", "").replace("\0", "").strip():
        follow_up(member, document, text=text[: comments.MAX_COMMENT_LENGTH])
    met = sign_offs.urgent_rules_met(member, document)
    signature = SignOff.objects.filter(document=document).select_related("user").first()
    context = {
        "document": document,
        "sign_off" if signature and sign_offs.is_current(signature, met) else "outdated": signature,
        "shown": sign_offs.state_shown(document, bool(met)),
        "can_be_dated": can_be_dated(document),
        "proposal": propose_dates([document]).get(document.pk),
        "thread": comments.read_as_clinician(member, document),
    }
    return render(request, "charts/triage/controls.html", context)


@project_page(Right.MANAGE)
@one_save_at_a_time
def rule_page(request: HttpRequest, member: Member, rule_id: int | None = None) -> HttpResponse:
    rule, back = rules.rule_of(member, rule_id) if rule_id else None, redirect("new-triage-rule", member.project.slug)
    if rule and (steps := MOVE_STEPS.get(request.POST.get("move", ""))):
        rules.move_rule(member, rule.pk, steps)
        return back
    if rule and "delete" in request.POST:
        rules.delete_rule(member, rule.pk)
        return back
    asked = {"query": request.GET.get("q", ""), "name": request.GET.get("name", "")}
    form = RuleForm(posted(request), initial=vars(rule) if rule else asked)
    if form.is_valid():
        with errors_on(form):
            if count := rules.count_reopened(member, rules.save_rule(member, rule_id, **form.cleaned_data)):
                messages.warning(request, f"Signed-off documents that match are back in the inbox: {count:,}.")
            return back
    saved = SavedSearch.objects.filter(project=member.project_id).exclude(query="").order_by("name")
    context = {"form": form, "rule": rule, "rules": rules.rules_of(member)}
    return render(request, "charts/triage/rules.html", {**context, "saved": saved.filter(owner=member.user_id)})
