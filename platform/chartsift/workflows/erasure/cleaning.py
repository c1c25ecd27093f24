"""Takes a patient's name and record number out of rows that stay."""

from collections.abc import Sequence
from typing import Any

import pgtrigger
from django.apps import apps
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet

from chartsift.accounts.models import Member, Receipt
from chartsift.workflows.erasure.marks import Marks
from chartsift.workflows.erasure.rules import Cleaned, rules_for


def clean_typed_text(project_id: int, sure: Marks, likely: Marks) -> int:
    """Returns how many rows changed."""
    count = 0
    with pgtrigger.ignore("search.Dataset:frozen_datasets_never_change"):
        for model in apps.get_models():
            for rule in rules_for(model._meta.label):
                if isinstance(rule, Cleaned):
                    rows = model._default_manager.filter(**{rule.project: project_id})
                    count += clean(rows, rule.columns, sure if rule.only_if_sure else likely)
    return count


def clean(rows: QuerySet[Any], columns: Sequence[str], marks: Marks) -> int:
    hinted = Q(pk__in=[])
    for column in columns:
        hinted |= marks.hinted_in(column)
        for number in marks.numbers if column == "query" else ():
            hinted |= Q(query__icontains=number)
    count = 0
    for row in rows.filter(hinted).select_for_update(no_key=True, of=["self"]).values("pk", *columns):
        changes = {name: _within_limit(rows, name, marks.removed_from(row[name])) for name in columns}
        if changes := {name: value for name, value in changes.items() if value != row[name]}:
            count += 1
            try:
                with transaction.atomic():
                    rows.filter(pk=row["pk"]).update(**changes)
            except IntegrityError:  # Another erasure has left that name.
                unique = _within_limit(rows, "name", f"{row['pk']} {changes['name']}")
                rows.filter(pk=row["pk"]).update(**{**changes, "name": unique})
    return count


def _within_limit(rows: QuerySet[Any], column: str, value: Any) -> Any:
    return value[: rows.model._meta.get_field(column).max_length] if isinstance(value, str) else value


def drop_replies(project_id: int) -> None:
    """Any of them may quote a document. The receipts stay, so that no write happens twice."""
    Receipt.objects.filter(user__memberships__project=project_id).exclude(reply="").update(reply="")


def drop_messages(project_id: int) -> None:
    """A message that waits for someone's next page may name a patient or a file."""
    people = {str(pk) for pk in Member.objects.filter(project=project_id).values_list("user", flat=True)}
    for session in Session.objects.iterator():
        held = session.get_decoded()
        if held.get("_auth_user_id") in people and held.pop("_messages", None):
            unchanged = Session.objects.filter(pk=session.pk, session_data=session.session_data)
            unchanged.update(session_data=SessionStore().encode(held))
