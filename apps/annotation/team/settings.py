"""The labelling settings: guidelines, overlap, sampling shares and the lease timeout."""

from typing import Any

from django.db import transaction

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import changing_form
from chartsift.apps.annotation.models import LabellingSettings
from chartsift.apps.annotation.subjects import after_form_change

LIMITS = {
    "overlap_share": (0, 1),
    "overlap_people": (2, 50),
    "audit_turns": (0, 1),
    "check_turns": (0, 0.5),
    "lease_minutes": (1, 7 * 24 * 60),
}
MAX_GUIDELINES_LENGTH = 200_000


@transaction.atomic
def change_settings(member: Member, **changes: Any) -> LabellingSettings:
    """A new overlap applies to subjects that nobody has answered."""
    member.require(Right.MANAGE)
    with changing_form(member.project_id) as settings:
        changed = {name: value for name, value in changes.items() if getattr(settings, name) != value}
        vars(settings).update(changed)
    if changed.keys() & {"overlap_share", "overlap_people"}:
        after_form_change(member.project_id)
    noted = {name: value if name in LIMITS else "changed" for name, value in changed.items()}
    audit.record(member, "labelling.settings_changed", None, **noted)
    return settings
