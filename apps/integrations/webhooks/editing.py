"""What a manager does with webhooks."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.integrations.models import Connection, EventType, Webhook, WebhookMessage
from chartsift.apps.integrations.webhooks import messages
from chartsift.apps.integrations.webhooks.sending import allowed_url, new_secret
from chartsift.configuration import origin_of
from chartsift.errors import UserError

EVENTS = [(one.value, one.label) for one in EventType if one not in (EventType.INDEXED, EventType.SUGGESTED)]
MAX_URL_LENGTH = 450
State = WebhookMessage.State


def webhooks_of(member: Member) -> QuerySet[Webhook]:
    member.require(Right.MANAGE)
    return Webhook.objects.filter(connection__project=member.project_id).select_related("connection")


def webhook_of(member: Member, webhook_id: int) -> Webhook:
    return get_object_or_404(webhooks_of(member), pk=webhook_id)


@transaction.atomic
def create_webhook(member: Member, *, url: str, events: Collection[str]) -> Webhook:
    member.require(Right.MANAGE)
    parts = allowed_url(url)
    connection, is_new = Connection.objects.get_or_create(
        project_id=member.project_id, kind=Connection.Kind.WEBHOOK, address=origin_of(parts) + parts.path
    )
    if not is_new:
        raise UserError("There is a webhook for this address already.", field="url")
    audit.record(member, "webhook.created", connection, host=origin_of(parts), events=sorted(set(events)))
    return Webhook.objects.create(connection=connection, url=url, secret=new_secret(), events=sorted(set(events)))


@transaction.atomic
def change_webhook(member: Member, webhook_id: int, *, events: Collection[str], is_paused: bool) -> Webhook:
    webhook = webhook_of(member, webhook_id)
    webhook.events, webhook.is_paused = sorted(set(events)), is_paused
    webhook.save(update_fields=["events", "is_paused"])
    audit.record(member, "webhook.changed", webhook.connection, events=webhook.events, is_paused=is_paused)
    messages.enqueue_for(member.project_id, webhook.pk)
    return webhook


@transaction.atomic
def replace_secret(member: Member, webhook_id: int) -> Webhook:
    webhook = webhook_of(member, webhook_id)
    webhook.secret = new_secret()
    webhook.save(update_fields=["secret"])
    audit.record(member, "webhook.secret_replaced", webhook.connection)
    return webhook


@transaction.atomic
def replay(member: Member, webhook_id: int, message_id: int | None = None) -> int:
    """Send one message again under its own id, or else all that have not arrived."""
    webhook = webhook_of(member, webhook_id)
    chosen = webhook.messages.filter(pk=message_id) if message_id else webhook.messages.exclude(state=State.SENT)
    if count := chosen.update(state=State.WAITING, failures=0, due_at=Now()):
        Webhook.objects.filter(pk=webhook.pk).update(backoff_until=Now())
        audit.record(member, "webhook.replayed", webhook.connection, messages=count)
        messages.enqueue_for(member.project_id, webhook.pk)
    return count


def send_test(connection: Connection) -> str:
    """It is in the log like any other message, but is not tried again."""
    data = {"project": connection.project.slug}
    message = WebhookMessage.objects.create(webhook=connection.webhook, type="test", data=data, state=State.FAILED)
    if not (attempt := messages.attempt_delivery(message)).is_accepted:
        raise UserError(attempt.result)
    return attempt.result


def pause_all() -> str:
    """After a restore, since the original may still be running."""
    return "Webhooks are paused until a manager resumes them." if Webhook.objects.update(is_paused=True) else ""
