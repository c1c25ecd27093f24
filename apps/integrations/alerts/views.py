from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import ManagerView, ProjectView, project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.integrations.alerts import actions
from chartsift.apps.integrations.models import Alert
from chartsift.configuration import setting
from chartsift.web.concurrency import EditForm, EditSerializer, one_save_at_a_time
from chartsift.web.forms import errors_on, posted, set_choices
from chartsift.web.paging import newest_first, parse_int
from chartsift.web.serializers import id_field, reply_of

MINUTES: dict[str, Any] = {"min_value": 1, "max_value": actions.MAX_ESCALATION_MINUTES}


class PreferencesForm(forms.Form):
    email = forms.EmailField(
        label="Your e-mail address",
        required=False,
        max_length=254,
        help_text="For all your projects. An e-mail holds a link, and nothing about a patient.",
    )
    kinds = forms.MultipleChoiceField(label="Alert me when", required=False, widget=forms.CheckboxSelectMultiple)
    only_my_patients = forms.BooleanField(
        label="Only for the patients that I follow",
        required=False,
        help_text="You still get those that would otherwise reach nobody.",
    )


class EscalationForm(EditForm):
    username = forms.ChoiceField(label="Second person", required=False, help_text="They cannot turn this alert off.")
    minutes = forms.IntegerField(label="Minutes without a sign-off", help_text="From the first alert.", **MINUTES)


@project_page(*actions.AUDIENCE)
def alerts_page(request: HttpRequest, member: Member) -> HttpResponse:
    if up_to := parse_int(request.POST.get("read")):
        actions.mark_read(member, up_to=up_to)
        return redirect(request.path)
    form = PreferencesForm(posted(request), initial=actions.preferences(member))
    set_choices(form, "kinds", [(one, Alert.Kind(one).label) for one in actions.optional_kinds(member)])
    if not member.may(Right.BROWSE):
        del form.fields["only_my_patients"]
    if form.is_valid():
        actions.save_preferences(member, **form.cleaned_data)
        messages.success(request, "Saved.")
        return redirect(request.path)
    page = newest_first(request, actions.alerts_of(member).select_related("document__patient", "connection"))
    actions.record_shown(member, page.rows)
    context = {"page": page, "form": form, "has_email": bool(setting("CHARTSIFT_SMTP_URL"))}
    return render(request, "integrations/alerts.html", context)


@project_page(*actions.AUDIENCE)
@require_safe
def open_alert(request: HttpRequest, member: Member, alert_id: int) -> HttpResponse:
    return redirect(actions.open_alert(member, alert_id))


@project_page(Right.MANAGE)
@one_save_at_a_time
def escalation_page(request: HttpRequest, member: Member) -> HttpResponse:
    form = EscalationForm(posted(request), initial=actions.escalation_of(member))
    names = [one.user.username for one in actions.possible_second_people(member.project_id)]
    set_choices(form, "username", {"": "Nobody", **{name: name for name in names}})
    if form.is_valid():
        with errors_on(form):
            actions.save_escalation(member, **form.cleaned_data)
            messages.success(request, "Saved.")
            return redirect("connections", member.project.slug)
    return render(request, "integrations/escalation.html", {"form": form})


class AlertSerializer(serializers.ModelSerializer[Alert]):
    kind = serializers.CharField(help_text=", ".join(Alert.Kind.values))

    class Meta:
        model = Alert
        fields = ["id", "kind", "document", "subject", "connection", "created_at", "is_read", "emailed_at"]


class ReadAlertsSerializer(serializers.Serializer[Any]):
    up_to = id_field(help_text="The newest alert that you have seen.")


class AlertPreferencesSerializer(serializers.Serializer[Any]):
    email = serializers.EmailField(allow_blank=True, max_length=254, help_text="The same in all your projects.")
    kinds = serializers.ListField(child=serializers.ChoiceField(Alert.Kind.values), help_text="Those that you get.")
    only_my_patients = serializers.BooleanField()


class EscalationSerializer(EditSerializer):
    username = serializers.CharField(allow_blank=True, help_text="The second person, or empty for nobody.")
    minutes = serializers.IntegerField(help_text="From the first alert, without a sign-off.", **MINUTES)


class OwnAlertsView(ProjectView):
    rights = actions.AUDIENCE


class AlertList(OwnAlertsView):
    serializer_class = AlertSerializer

    @extend_schema(responses=AlertSerializer(many=True))
    def get(self, request: Request) -> Response:
        """Your alerts, oldest first."""
        shown: Any = self.paginate_queryset(actions.alerts_of(self.member))
        actions.record_shown(self.member, shown)
        return self.get_paginated_response(list(AlertSerializer(shown, many=True).data))


class MarkAlertsRead(OwnAlertsView):
    @extend_schema(request=ReadAlertsSerializer, responses=reply_of("MarkedAlerts", marked=int))
    def post(self, request: Request) -> Response:
        """Mark your alerts as read."""
        return Response({"marked": actions.mark_read(self.member, **self.validated_body(ReadAlertsSerializer))})


class AlertPreferencesView(OwnAlertsView):
    serializer_class = AlertPreferencesSerializer

    def get(self, request: Request) -> Response:
        """Which alerts you get, and where."""
        return self.respond(actions.preferences(self.member))

    def patch(self, request: Request) -> Response:
        """Choose which alerts you get, and where."""
        actions.save_preferences(self.member, **actions.preferences(self.member) | self.validated_body(partial=True))
        return self.get(request)


class EscalationView(ManagerView):
    serializer_class = EscalationSerializer

    def get(self, request: Request) -> Response:
        """Who is told when an urgent document waits too long for its sign-off."""
        return self.respond(actions.escalation_of(self.member))

    @one_save_at_a_time
    def put(self, request: Request) -> Response:
        """Choose the second person, and how long to wait."""
        actions.save_escalation(self.member, **self.validated_body(instance=actions.escalation_of(self.member)))
        return self.get(request)
