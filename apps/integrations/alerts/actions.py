"""A member's own alerts and preferences, and the project's escalation."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import reverse

from chartsift.accounts import audit
from chartsift.accounts.models import Member, User
from chartsift.accounts.roles import Right, roles_with
from chartsift.apps.annotation.blinding import show_facts
from chartsift.apps.charts.triage.rules import rules_of, search_of
from chartsift.apps.integrations.alerts.raising import RIGHTS, preferences_of
from chartsift.apps.integrations.models import Alert, AlertPreferences, Escalation
from chartsift.errors import UserError

AUDIENCE = (Right.BROWSE, Right.LABEL)
MAX_ESCALATION_MINUTES = 14 * 24 * 60


def kinds_for(member: Member) -> list[str]:
    return [kind for kind, rights in RIGHTS.items() if member.may(*rights)]


def optional_kinds(member: Member) -> list[str]:
    """The second person cannot turn escalations off."""
    return [kind for kind in kinds_for(member) if kind != Alert.Kind.ESCALATED]


def alerts_of(member: Member) -> QuerySet[Alert]:
    return Alert.objects.filter(member=member, kind__in=kinds_for(member))


def unread_count(member: Member) -> int:
    return alerts_of(member).filter(is_read=False).count()


def record_shown(member: Member, alerts: Sequence[Alert]) -> None:
    """That a document is urgent may give its values away, as it does in the inbox."""
    if not (ids := {alert.document_id for alert in alerts if alert.document_id}):
        return
    audit.record_shown(member, "alert.listed", documents=ids)
    for rule in rules_of(member):
        with suppress(UserError):
            if rule.is_urgent and search_of(member, rule).uses_facts:
                show_facts(member, ids, reveal=True)
                return


def mark_read(member: Member, *, up_to: int) -> int:
    """Alerts that came after the list was loaded stay unread."""
    return alerts_of(member).filter(is_read=False, pk__lte=up_to).update(is_read=True)


def open_alert(member: Member, alert_id: int) -> str:
    """Mark it as read, and return the address of what it is about."""
    alert, slug = get_object_or_404(alerts_of(member), pk=alert_id), member.project.slug
    Alert.objects.filter(pk=alert.pk).update(is_read=True)
    record_shown(member, [alert])
    if alert.document_id:
        return reverse("document", args=[slug, alert.document_id])
    if alert.connection_id:
        return reverse("connections", args=[slug])
    if not alert.subject:
        return f"{reverse('my-answers', args=[slug])}?show=returned"
    if assignment := alert.subject.assignments.filter(user=member.user_id).first() if member.may(Right.LABEL) else None:
        return reverse("label-item", args=[slug, assignment.pk])
    if member.may(Right.REVIEW):
        return reverse("case", args=[slug, alert.subject_id])
    document_ids = alert.subject.document_ids()
    return reverse("document", args=[slug, document_ids[-1]]) if document_ids else reverse("alerts", args=[slug])


def preferences(member: Member) -> dict[str, Any]:
    stored = preferences_of(member)
    kinds = [kind for kind in optional_kinds(member) if kind not in stored.muted]
    return {"email": member.user.email, "kinds": kinds, "only_my_patients": stored.only_my_patients}


@transaction.atomic
def save_preferences(member: Member, *, email: str, kinds: Collection[str], only_my_patients: bool = False) -> None:
    muted = [kind for kind in optional_kinds(member) if kind not in kinds]
    chosen = {"muted": muted, "only_my_patients": only_my_patients}
    member.alert_preferences = AlertPreferences.objects.update_or_create(member=member, defaults=chosen)[0]
    member.user.email = email
    User.objects.filter(pk=member.user_id).update(email=email)
    audit.record(member, "alert_preferences.changed", muted=muted)


def possible_second_people(project_id: int) -> QuerySet[Member]:
    members = Member.objects.active().filter(project=project_id, roles__overlap=roles_with(Right.BROWSE))
    return members.select_related("user").order_by("user__username")


def escalation_of(member: Member) -> dict[str, Any]:
    stored = Escalation.objects.filter(project=member.project_id).first() or Escalation()
    return {"username": stored.member.user.username if stored.member else "", "minutes": stored.minutes}


@transaction.atomic
def save_escalation(member: Member, *, username: str, minutes: int) -> None:
    member.require(Right.MANAGE)
    second = possible_second_people(member.project_id).filter(user__username__iexact=username).first()
    if username and not second:
        raise UserError("Choose a clinician or a manager of this project.", field="username")
    Escalation.objects.update_or_create(project_id=member.project_id, defaults={"member": second, "minutes": minutes})
    audit.record(
        member, "escalation.changed", member.project, users=[second.user_id] if second else [], minutes=minutes
    )
