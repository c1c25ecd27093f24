"""The connections page and its API."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts import audit
from chartsift.accounts.access import ManagerView, project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.integrations import change_feed
from chartsift.apps.integrations.alerts import emails
from chartsift.apps.integrations.alerts.actions import escalation_of
from chartsift.apps.integrations.alerts.raising import subscribers
from chartsift.apps.integrations.delivery import destinations
from chartsift.apps.integrations.inbound import feeds, hl7_messages
from chartsift.apps.integrations.models import Alert, Connection
from chartsift.apps.integrations.webhooks import editing
from chartsift.apps.integrations.webhooks import messages as webhook_messages
from chartsift.errors import ConflictError, UserError
from chartsift.web.serializers import reply_of, serializer_for

Kind = Connection.Kind
SET_UP_ELSEWHERE = (Kind.EMAIL, Kind.FOLDER, Kind.FHIR_DELIVERY)
BACKLOGS: dict[str, Callable[[Connection], int]] = {
    Kind.HL7: hl7_messages.backlog,
    Kind.FHIR_PULL: feeds.waiting_uploads,
    Kind.EMAIL: emails.backlog,
    Kind.WEBHOOK: webhook_messages.backlog,
    Kind.FOLDER: destinations.backlog,
    Kind.FHIR_DELIVERY: destinations.backlog,
    Kind.CHANGE_FEED: change_feed.backlog,
}
# Each takes a few seconds at most, and returns what it found or raises `UserError`.
TESTS: dict[str, Callable[[Connection], str]] = {
    Kind.HL7: feeds.test,
    Kind.FHIR_PULL: feeds.test,
    Kind.WEBHOOK: editing.send_test,
    Kind.FOLDER: destinations.try_folder,
    Kind.FHIR_DELIVERY: destinations.try_server,
}


@dataclass(frozen=True)
class ConnectionFault:
    at: datetime
    text: str


@dataclass(frozen=True)
class ConnectionStatus:
    id: int
    kind: Annotated[str, ", ".join(Kind.values)]
    name: str
    address: str
    health: Annotated[str, "working, unused, error (since its last message), paused, silent or failing"]
    messages: int
    last_message_at: datetime | None
    backlog: int
    errors: list[ConnectionFault]
    can_test: bool
    can_remove: bool


def list_connections(member: Member) -> list[ConnectionStatus]:
    member.require(Right.MANAGE)
    in_use = [emails.connection_of(member.project_id), destinations.current_connection(member.project_id)]
    stored = Connection.objects.filter(project=member.project_id).select_related("webhook").order_by("pk")
    shown = [one for one in stored if one.kind not in SET_UP_ELSEWHERE or one in in_use]
    return [_status(one) for one in sorted(shown, key=lambda one: Kind.values.index(one.kind))]


def try_connection(member: Member, connection_id: int) -> str:
    connection = _connection_of(member, connection_id)
    if not _can_test(connection):
        raise ConflictError("This connection has no test.")
    audit.record(member, "connection.tested", connection)
    return emails.send_test(member) if connection.kind == Kind.EMAIL else TESTS[connection.kind](connection)


@transaction.atomic
def remove_connection(member: Member, connection_id: int) -> None:
    connection = _connection_of(member, connection_id)
    if connection.kind in SET_UP_ELSEWHERE:
        raise ConflictError("Turn this connection off in its settings.")
    if feeds.is_running(connection) or hl7_messages.backlog(connection):
        raise ConflictError("This feed is running, or has messages that wait. Ask the operator to stop it first.")
    audit.record(member, "connection.removed", connection, kind=connection.kind)
    if connection.kind == Kind.CHANGE_FEED:
        change_feed.forget(member.project_id)
    connection.delete()


@transaction.atomic
def resume_connection(member: Member, connection_id: int) -> None:
    connection = _connection_of(member, connection_id)
    if hasattr(connection, "webhook"):
        editing.change_webhook(member, connection.pk, events=connection.webhook.events, is_paused=False)
    elif emails.is_paused(connection):
        emails.resume(connection)
        audit.record(member, "connection.resumed", connection)


def _connection_of(member: Member, connection_id: int) -> Connection:
    member.require(Right.MANAGE)
    return get_object_or_404(Connection, project=member.project_id, pk=connection_id)


def _can_test(connection: Connection) -> bool:
    if connection.kind == Kind.EMAIL:
        return connection == emails.connection_of(connection.project_id)
    return connection.kind in TESTS


def _status(connection: Connection) -> ConnectionStatus:
    errors = [ConnectionFault(datetime.fromisoformat(error["at"]), error["text"]) for error in connection.errors]
    states = {
        "paused": connection.webhook.is_paused if hasattr(connection, "webhook") else emails.is_paused(connection),
        "failing": connection.is_failing,
        "silent": connection.is_silent,
        "error": errors and errors[0].at > (connection.last_message_at or connection.created_at),
        "unused": not connection.last_message_at,
    }
    return ConnectionStatus(
        connection.pk,
        connection.kind,
        connection.get_kind_display(),
        connection.address,
        next((name for name, holds in states.items() if holds), "working"),
        connection.messages,
        connection.last_message_at,
        BACKLOGS[connection.kind](connection),
        errors,
        _can_test(connection),
        connection.kind not in SET_UP_ELSEWHERE,
    )


@project_page(Right.MANAGE)
@require_safe
def connections_page(request: HttpRequest, member: Member) -> HttpResponse:
    found = list_connections(member)
    context = {
        "connections": found,
        "has_email": any(one.kind == Kind.EMAIL for one in found),
        "without_address": [
            one.user for one in subscribers(member.project_id, Alert.Kind.URGENT) if not one.user.email
        ],
        "escalation": escalation_of(member),
    }
    return render(request, "integrations/connections.html", context)


@project_page(Right.MANAGE)
@require_POST
def act_on_connection(request: HttpRequest, member: Member, connection_id: int) -> HttpResponse:
    if "remove" in request.POST:
        remove_connection(member, connection_id)
        messages.success(request, "Removed.")
    elif "resume" in request.POST:
        resume_connection(member, connection_id)
        messages.success(request, "Resumed. What was waiting goes now.")
    else:
        try:
            messages.success(request, f"The test passed. {try_connection(member, connection_id)}")
        except UserError as error:
            messages.error(request, f"The test failed. {error}")
    return redirect("connections", member.project.slug)


class ConnectionList(ManagerView):
    serializer_class = serializer_for(ConnectionStatus)
    pagination_class = None

    @extend_schema(responses=serializer_class(many=True))
    def get(self, request: Request) -> Response:
        """Each connection's last message, backlog and latest errors."""
        return self.respond(list_connections(self.member), many=True)


class RemoveConnection(ManagerView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request, connection_id: int) -> Response:
        """Delete a webhook with its log, turn the change feed off, or forget an incoming feed."""
        remove_connection(self.member, connection_id)
        return Response(status=204)


class ResumeConnection(ManagerView):
    @extend_schema(request=None, responses={204: None})
    def post(self, request: Request, connection_id: int) -> Response:
        """Resume paused e-mail or a paused webhook, as after a restore. What was waiting is sent."""
        resume_connection(self.member, connection_id)
        return Response(status=204)


class TryConnection(ManagerView):
    @extend_schema(request=None, responses=reply_of("ConnectionTest", result=str))
    def post(self, request: Request, connection_id: int) -> Response:
        """Test it. If that fails, the error says why."""
        return Response({"result": try_connection(self.member, connection_id)})
