from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.erasure import actions, reimports
from chartsift.apps.erasure.models import Erasure
from chartsift.web.forms import errors_on, posted

MAX_LISTED = 200


class ConfirmErasureForm(forms.Form):
    record_number = forms.CharField(
        label="Type the record number to confirm", widget=forms.TextInput({"autocomplete": "off"})
    )


@project_page(Right.MANAGE)
def erase_page(request: HttpRequest, member: Member, patient_id: int) -> HttpResponse:
    form = ConfirmErasureForm(posted(request))
    if form.is_valid():
        with errors_on(form):
            actions.erase(member, patient_id, **form.cleaned_data)
            return redirect("erasures", member.project.slug)
    return render(request, "erasure/erase.html", {"form": form, "preview": actions.preview(member, patient_id)})


@project_page(Right.MANAGE)
def erasures_page(request: HttpRequest, member: Member) -> HttpResponse:
    erasures = list(actions.erasures(member)[:MAX_LISTED])
    back = reimports.on_file_again(member.project, erasures)
    rows = [
        {
            "erasure": erasure,
            "back": back[erasure.pk],
            "counts": [(n, what) for key, what in actions.COUNT_LABELS.items() if (n := erasure.counts.get(key))],
        }
        for erasure in erasures
    ]
    is_busy = any(erasure.state == Erasure.State.RUNNING for erasure in erasures)
    return render(request, "erasure/erasures.html", {"rows": rows, "is_busy": is_busy})


@project_page(Right.MANAGE)
@require_POST
def retry(request: HttpRequest, member: Member, erasure_id: int) -> HttpResponse:
    actions.retry(member, erasure_id)
    return redirect("erasures", member.project.slug)
