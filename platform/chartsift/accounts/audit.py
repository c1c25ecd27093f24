"""The audit trail."""

from django.db.models import Model, QuerySet

from chartsift.accounts.models import AuditEvent, Member, User
from chartsift.accounts.roles import Right


def record(actor: Member | User, action: str, target: Model | None = None, **details: object) -> None:
    """Note an action such as `document.viewed`. Details are ids, counts and settings: never a patient's text."""
    AuditEvent.objects.create(
        project_id=actor.project_id if isinstance(actor, Member) else None,
        user_id=actor.user_id if isinstance(actor, Member) else actor.pk,
        action=action,
        target_type=target._meta.model_name or "" if target else "",
        target_id=target.pk if target else None,
        details=details,
    )


def events(member: Member, *, username: str = "", action: str = "") -> QuerySet[AuditEvent]:
    member.require(Right.MANAGE)
    found = AuditEvent.objects.filter(project=member.project).select_related("user").order_by("-id")
    if username:
        found = found.filter(user__username__iexact=username)
    if action:
        found = found.filter(action__startswith=action)
    return found
