"""The audit trail."""

import json
from collections.abc import Iterable
from datetime import timedelta

from django.db.models import Model, QuerySet
from django.utils import timezone

from chartsift.accounts.models import AuditEvent, Member, User
from chartsift.accounts.roles import Right
from chartsift.compiled_queries import run_prepared

REPEAT_WINDOW = timedelta(minutes=30)
RECENT_ROWS = 200


def record(actor: Member | User | None, action: str, target: Model | None = None, **details: object) -> None:
    """Record an action such as `document.viewed`. Details are ids, counts and settings, never a patient's text."""
    run_prepared(
        "INSERT INTO accounts_auditevent (project_id, user_id, action, target_type, target_id, details)"
        " VALUES ($1, $2, $3, $4, $5, $6)",
        actor.project_id if isinstance(actor, Member) else None,
        actor.user_id if isinstance(actor, Member) else actor.pk if actor else None,
        action,
        target._meta.model_name or "" if target else "",
        target.pk if target else None,
        json.dumps(details),
    )


def record_shown(
    member: Member,
    action: str,
    target: Model | None = None,
    *,
    documents: Iterable[int | None] = (),
    patients: Iterable[int | None] = (),
) -> None:
    """Record whose records a list showed. A page that refreshes itself adds a row only when they change."""
    named = {"documents": documents, "patients": patients}
    details = {name: kept for name, ids in named.items() if (kept := sorted({pk for pk in ids if pk}))}
    if not (details or target):
        return
    latest = AuditEvent.objects.filter(project=member.project_id).order_by("-id").values("pk")[:RECENT_ROWS]
    same = AuditEvent.objects.filter(pk__in=latest, user=member.user_id, action=action, details=details)
    if not same.filter(target_id=target.pk if target else None, at__gt=timezone.now() - REPEAT_WINDOW).exists():
        record(member, action, target, **details)


def events(member: Member, *, username: str = "", action: str = "") -> QuerySet[AuditEvent]:
    member.require(Right.MANAGE)
    found = AuditEvent.objects.filter(project=member.project).select_related("user").order_by("-id")
    if username:
        found = found.filter(user__username__iexact=username)
    if action:
        found = found.filter(action__startswith=action)
    return found
