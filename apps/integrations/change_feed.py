"""Every fact of a project, and then every change to one, in the order in which the relay saw them committed.

A cursor holds the feed's epoch, a position among the changes and, until all facts have been listed once, the last
fact listed. An entry shows the fact as it is now, so one that changes twice between two reads appears once.
"""

import json
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import F, Q
from django.db.models.functions import Coalesce
from django.urls import reverse

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.answer_values import serialize_value
from chartsift.apps.annotation.blinding import record_exposure
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Fact, Status, Subject
from chartsift.apps.integrations import connections
from chartsift.apps.integrations.models import Connection, FactChange
from chartsift.apps.search.fact_display import value_of
from chartsift.compiled_queries import among
from chartsift.errors import ConflictError, UserError
from chartsift.sql import execute, lock_until_commit

FactKey = tuple[int, int]
"""A subject's id and a question's."""

RELAY_LOCK = "relay"
UPDATED, WITHDRAWN, ERASED = "updated", "withdrawn", "erased"
_CURSOR = re.compile(r"([0-9a-f]{8})-([0-9]{1,18})(?:-([0-9]{1,18})-([0-9]{1,18}))?")
_APPEND = """
    INSERT INTO integrations_factchange (project_id, subject_id, question_id, position)
    SELECT %s, subject_id, question_id, %s + number
    FROM unnest(%s::bigint[], %s::bigint[]) WITH ORDINALITY AS changed (subject_id, question_id, number)
    ON CONFLICT (subject_id, question_id) DO UPDATE SET position = excluded.position
"""


@dataclass(frozen=True)
class FeedPage:
    changes: list[dict[str, Any]]
    cursor: str
    has_more: bool


def append(project_id: int, keys: Collection[FactKey]) -> None:
    """The caller holds the relay's lock, so positions are committed in order."""
    if keys and (feed := _feed_of(project_id)):
        subject_ids, question_ids = zip(*sorted(keys), strict=True)
        execute(_APPEND, [project_id, feed.state["position"], list(subject_ids), list(question_ids)])
        _update_state(feed, position=feed.state["position"] + len(keys))


@transaction.atomic
def read(member: Member, cursor: str, limit: int) -> FeedPage:
    """Without a cursor it starts from the first fact, and turns the feed on."""
    member.require(Right.MANAGE)
    feed, position, after = _resume(member, cursor) if cursor else _start(member)
    if after:
        keys = _facts_after(member.project_id, after, limit)
        after, has_more = keys[-1] if len(keys) == limit else None, True
    else:
        later = FactChange.objects.filter(project=member.project_id, position__gt=position).order_by("position")
        rows = list(later[:limit])
        keys, has_more = [(row.subject_id, row.question_id) for row in rows], len(rows) == limit
        position = rows[-1].position if rows else position
    changes = _entries(member, keys)
    connections.record_messages(feed, len(changes))
    _update_state(feed, read=position)
    return FeedPage(changes, "-".join(map(str, (feed.state["epoch"], position, *(after or ())))), has_more)


def backlog(feed: Connection) -> int:
    return FactChange.objects.filter(project=feed.project_id, position__gt=feed.state["read"]).count()


def forget(project_id: int) -> None:
    """Call it in the transaction that deletes the feed's connection."""
    lock_until_commit(RELAY_LOCK)
    execute("DELETE FROM integrations_factchange WHERE project_id = %s", [project_id])


def expire_cursors() -> None:
    """After a restore, a reader may hold changes that this copy never had."""
    for feed in Connection.objects.filter(kind=Connection.Kind.CHANGE_FEED):
        _update_state(feed, epoch=secrets.token_hex(4))


def _feed_of(project_id: int) -> Connection | None:
    return Connection.objects.filter(project=project_id, kind=Connection.Kind.CHANGE_FEED).first()


def _update_state(feed: Connection, **values: Any) -> None:
    """A reader and the relay each write their own keys."""
    execute("UPDATE integrations_connection SET state = state || %s WHERE id = %s", [json.dumps(values), feed.pk])


def _start(member: Member) -> tuple[Connection, int, FactKey | None]:
    # What was relayed before this is in the list of facts, and what is relayed after it is in the changes.
    lock_until_commit(RELAY_LOCK)
    if not (feed := _feed_of(member.project_id)):
        feed = Connection.objects.create(
            project_id=member.project_id,
            kind=Connection.Kind.CHANGE_FEED,
            address=reverse("api:changes", args=[member.project.slug]),
            state={"epoch": secrets.token_hex(4), "position": 0, "read": 0},
        )
        audit.record(member, "change_feed.started", feed)
    return feed, feed.state["position"], (0, 0)


def _resume(member: Member, cursor: str) -> tuple[Connection, int, FactKey | None]:
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise UserError("This is not a cursor. Send the one from the last reply, or none.", field="cursor")
    feed = _feed_of(member.project_id)
    if not feed or parts[1] != feed.state["epoch"] or int(parts[2]) > feed.state["position"]:
        raise ConflictError(
            "The feed was turned off, or restored from a backup, after this cursor was made."
            " Discard your copy, and start again without a cursor."
        )
    return feed, int(parts[2]), (int(parts[3]), int(parts[4])) if parts[3] else None


def _facts_after(project_id: int, after: FactKey, limit: int) -> list[FactKey]:
    facts = Fact.objects.filter(question__in=list(form_of(project_id).questions), subject__gte=after[0])
    facts = facts.exclude(Q(subject=after[0], question__lte=after[1])).order_by("subject", "question")
    return list(facts.values_list("subject", "question").distinct()[:limit])


def _entries(member: Member, keys: list[FactKey]) -> list[dict[str, Any]]:
    subject_ids, facts = {subject_id for subject_id, _ in keys}, dict[FactKey, list[Fact]]()
    wanted = Fact.objects.filter(among("subject", subject_ids), question__in={pk for _, pk in keys})
    for fact in wanted.order_by("row", "pk"):
        facts.setdefault((fact.subject_id, fact.question_id), []).append(fact)
    columns = {"page_number": F("page__number"), "owner": Coalesce("patient", "document__patient")}
    columns["record_number"] = Coalesce("patient__record_number", "document__patient__record_number")
    found: Any = Subject.objects.filter(among("pk", subject_ids)).values("pk", "document", **columns)
    subjects, form, entries = {row["pk"]: row for row in found}, form_of(member.project_id), []
    for subject_id, question_id in keys:
        subject, question = subjects.get(subject_id, {}), form.questions.get(question_id)
        rows = facts.get((subject_id, question_id), []) if subject and question else []
        entries.append(
            {
                "change": UPDATED if rows else WITHDRAWN if subject else ERASED,
                "subject": subject_id,
                "question_id": question_id,
                "question": question and question.key,
                "document": subject.get("document"),
                "page": subject.get("page_number"),
                "patient": subject.get("owner"),
                "record_number": subject.get("record_number"),
                "state": rows[0].state if rows else None,
                "status": rows[0].status if rows else None,
                "values": [serialize_value(form, value_of(fact)) for fact in rows if fact.status == Status.GIVEN],
            }
        )
    shown = {fact.origin_id or fact.subject_id for key in keys if key[0] in subjects for fact in facts.get(key, ())}
    record_exposure(member.user_id, shown)
    audit.record_shown(
        member,
        "change_feed.read",
        documents=[row["document"] for row in subjects.values()],
        patients=[row["owner"] for row in subjects.values()],
    )
    return entries
