from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import ManagerView, project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.integrations.delivery import queueing
from chartsift.apps.mailroom.models import MailSettings
from chartsift.configuration import setting
from chartsift.web.concurrency import EditForm, EditSerializer, one_save_at_a_time
from chartsift.web.forms import errors_on, posted, set_choices
from chartsift.web.serializers import reply_of

SYSTEM = "By which the server knows your record numbers, such as https://example.org/mrn."


class FhirSettingsForm(EditForm):
    is_on = forms.BooleanField(label="Send to this server", required=False, help_text="Every filed document goes.")
    patient_system = forms.CharField(label="Identifier system", required=False, max_length=200, help_text=SYSTEM)
    questions = forms.MultipleChoiceField(
        label="Also send the confirmed values of",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Only what people have answered. A repeating group goes whole.",
    )


@project_page(Right.MANAGE)
@one_save_at_a_time
def fhir_settings_page(request: HttpRequest, member: Member) -> HttpResponse:
    if "send_unsent" in request.POST:
        queueing.send_unsent(member)
        return redirect("outbound", member.project.slug)
    form = FhirSettingsForm(posted(request), initial=queueing.settings_of(member))
    questions = {
        one.key: f"{one.group}: {one.name}" if one.group else one.name for one in form_of(member.project_id).live()
    }
    set_choices(form, "questions", questions)
    if not questions:
        form.fields["questions"].help_text = "The project has no questions yet."
    if form.is_valid():
        with errors_on(form):
            queueing.change_settings(member, **form.cleaned_data)
            messages.success(request, "Saved.")
            return redirect(request.path)
    unsent = queueing.unsent_subjects(MailSettings.of(member.project_id)).count() if form.initial["is_on"] else 0
    context = {"form": form, "server": setting("CHARTSIFT_FHIR_OUT_URL"), "unsent": unsent}
    return render(request, "integrations/fhir_delivery.html", context)


class FhirDeliverySerializer(EditSerializer):
    is_on = serializers.BooleanField(help_text="Send filed documents to the server that the operator has named.")
    patient_system = serializers.CharField(allow_blank=True, max_length=200, help_text=SYSTEM)
    questions = serializers.ListField(child=serializers.CharField(), help_text="The keys of those whose values go too.")


class FhirSettingsView(ManagerView):
    serializer_class = FhirDeliverySerializer

    def get(self, request: Request) -> Response:
        """What goes to the FHIR server."""
        return self.respond(queueing.settings_of(self.member))

    @one_save_at_a_time
    def put(self, request: Request) -> Response:
        """Choose what goes to the FHIR server from now on."""
        queueing.change_settings(self.member, **self.validated_body(instance=queueing.settings_of(self.member)))
        return self.get(request)


class SendValues(ManagerView):
    @extend_schema(request=None, responses=reply_of("QueuedValues", queued=int))
    @one_save_at_a_time
    def post(self, request: Request) -> Response:
        """Send the values that were confirmed before FHIR delivery was on for their question."""
        return Response({"queued": queueing.send_unsent(self.member)})
