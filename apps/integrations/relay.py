"""Passes the outbox's events on to alerts, webhooks, the change feed and FHIR delivery.

One relay runs at a time, and it takes whatever has been committed, whatever its id. So a transaction that commits
late is relayed late, and is never skipped.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from django.db import transaction

from chartsift.apps.annotation.models import Fact, Question, Subject
from chartsift.apps.charts.triage.rules import urgent_rules
from chartsift.apps.integrations import change_feed
from chartsift.apps.integrations.alerts import urgent
from chartsift.apps.integrations.delivery.queueing import queue_values
from chartsift.apps.integrations.models import Connection, EventType
from chartsift.apps.integrations.webhooks import messages
from chartsift.apps.mailroom.models import MailSettings
from chartsift.compiled_queries import among
from chartsift.sql import execute, fetch_column, fetch_rows, lock_until_commit

BATCH_IDS = 20_000
_TAKE = """
    DELETE FROM integrations_outboxevent WHERE id IN (
        SELECT id FROM (
            SELECT id, sum(size) OVER (ORDER BY id) - size AS earlier
            FROM integrations_outboxevent ORDER BY id LIMIT 5000
        ) oldest WHERE earlier < %s
    ) RETURNING type, project_id, ids, question_ids
"""


@dataclass
class Changes:
    """What one project's events name."""

    documents: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    facts: dict[str, set[change_feed.FactKey]] = field(default_factory=lambda: defaultdict(set))


@transaction.atomic
def relay(*, wait: bool = False) -> bool:
    """Relay one batch, and return whether there was one. Unless it is to wait, it leaves it to a running relay."""
    if wait:
        lock_until_commit(change_feed.RELAY_LOCK)
    elif not fetch_column("SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))", [change_feed.RELAY_LOCK])[0]:
        return False
    if not (projects := _projects_with_consumers()):
        execute("DELETE FROM integrations_outboxevent")
        return False
    events = fetch_rows(_TAKE, [BATCH_IDS])
    for project_id, changes in _by_project(events).items():
        if project_id in projects:
            _pass_on(project_id, changes)
    return bool(events)


def _projects_with_consumers() -> set[int]:
    readers = Connection.objects.filter(kind__in=[Connection.Kind.WEBHOOK, Connection.Kind.CHANGE_FEED])
    senders = MailSettings.objects.exclude(fhir_server="")
    rules = urgent_rules().values_list("project", flat=True)
    return set(rules.union(readers.values_list("project", flat=True), senders.values_list("project", flat=True)))


def _by_project(events: list[tuple[str, int | None, list[int], list[int] | None]]) -> dict[int | None, Changes]:
    question_ids = {pk for *_, ids in events for pk in ids or ()}
    projects = dict(Question.objects.filter(pk__in=question_ids).values_list("pk", "project"))
    found: dict[int | None, Changes] = defaultdict(Changes)
    for event_type, project_id, ids, questions in events:
        if questions is None:
            found[project_id].documents[event_type].update(ids)
            continue
        for subject_id, question_id in zip(ids, questions, strict=True):
            if question_id not in projects and (subject := Subject.objects.filter(pk=subject_id).first()):
                projects[question_id] = subject.project_id  # The question has been deleted.
            found[projects.get(question_id)].facts[event_type].add((subject_id, question_id))
    return found


def _pass_on(project_id: int, changes: Changes) -> None:
    documents, settled = changes.documents, changes.facts[EventType.FACTS]
    changed = settled | changes.facts[EventType.SUGGESTED]
    # A value belongs to its document's patient and date, so it changes with them.
    moved = set(Fact.objects.filter(among("document", documents[EventType.CHANGED])).values_list("subject", "question"))
    change_feed.append(project_id, changed | moved)
    queue_values(MailSettings.of(project_id), {subject_id for subject_id, _ in settled | moved})
    for event_type, ids in documents.items():
        messages.publish(project_id, event_type, "documents", ids)
    messages.publish(project_id, EventType.FACTS, "subjects", {subject_id for subject_id, _ in settled})
    if urgent_rules().filter(project=project_id).exists():
        urgent.check(project_id, _documents_of({subject_id for subject_id, _ in changed}).union(*documents.values()))


def _documents_of(subject_ids: Collection[int]) -> set[int]:
    subjects = Subject.objects.filter(among("pk", subject_ids))
    of_patients = subjects.exclude(patient=None).values_list("patient__documents", flat=True)
    return {pk for pk in subjects.values_list("document", flat=True).union(of_patients) if pk}
