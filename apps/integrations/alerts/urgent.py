"""Alerts for documents that an urgent triage rule matches: at once, when overdue, and then to a second person."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.contrib.postgres.aggregates import ArrayAgg
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right, Role
from chartsift.apps.charts.models import SignOff
from chartsift.apps.charts.triage.rules import rules_of, search_of, urgent_rules
from chartsift.apps.charts.triage.sign_offs import my_patients
from chartsift.apps.documents.models import Document
from chartsift.apps.integrations.alerts.raising import preferences_of, raise_alerts, subscribers
from chartsift.apps.integrations.models import Alert, Escalation, EventType, UrgentDocument
from chartsift.apps.integrations.webhooks import messages
from chartsift.apps.search.engine import time_limit
from chartsift.apps.search.index.indexing import pending_documents
from chartsift.compiled_queries import among
from chartsift.errors import UserError
from chartsift.jobs.models import Job
from chartsift.jobs.queue import enqueue
from chartsift.sql import lock_until_commit

SWEEP = "alerts.sweep"
SWEEP_INTERVAL = timedelta(minutes=5)
SWEEP_BATCH = 10_000
Kind = Alert.Kind


@dataclass(frozen=True)
class Match:
    patient_id: int | None
    overdue_at: datetime


@transaction.atomic
def check(project_id: int, document_ids: Collection[int]) -> None:
    """Raise the alerts that are due for these documents."""
    lock_until_commit(f"urgent:{project_id}")
    matches, is_complete = _matches(project_id, document_ids)
    tracked = UrgentDocument.objects.filter(among("pk", document_ids), document__project=project_id)
    # A document that turns urgent again after its sign-off starts afresh.
    tracked.filter(document__sign_off__at__gt=F("alerted_at")).delete()
    rows, now = {row.pk: row for row in tracked}, timezone.now()
    if is_complete and (ended := rows.keys() - matches.keys()):
        # One that is being indexed again matches nothing for now, and must not seem new afterwards.
        unindexed = pending_documents(project_id).values("document")
        UrgentDocument.objects.filter(among("pk", ended)).exclude(pk__in=unindexed).delete()
    if not matches:
        return
    new = [UrgentDocument(pk=pk, alerted_at=now) for pk in sorted(matches.keys() - rows.keys())]
    for row in new:  # One alert is enough for a document that is overdue from the start.
        row.is_overdue = matches[row.pk].overdue_at < now
    UrgentDocument.objects.bulk_create(new, batch_size=2000)
    messages.publish(project_id, EventType.URGENT, "documents", [row.pk for row in new])
    _alert(project_id, Kind.URGENT, {row.pk: matches[row.pk] for row in new})

    waiting = [row for row in rows.values() if row.pk in matches]
    if late := {row.pk: matches[row.pk] for row in waiting if not row.is_overdue and matches[row.pk].overdue_at < now}:
        UrgentDocument.objects.filter(among("pk", late)).update(is_overdue=True)
        _alert(project_id, Kind.OVERDUE, late)
    _escalate(project_id, [row for row in waiting if not row.is_escalated])


def follow_up() -> None:
    """Only time makes a document overdue, so no event tells of it."""
    escalating = Escalation.objects.exclude(member=None).values("project")
    waiting = UrgentDocument.objects.filter(
        Q(is_overdue=False) | Q(is_escalated=False, document__project__in=escalating)
    )
    for project_id, document_ids in waiting.values_list("document__project").annotate(ids=ArrayAgg("document")):
        check(project_id, document_ids)


def enqueue_sweep() -> None:
    """A new rule, or one about a patient's age or today's date, matches documents that have not changed."""
    is_recent = Job.objects.filter(group=SWEEP, created_at__gt=timezone.now() - SWEEP_INTERVAL).exists()
    if not is_recent and urgent_rules().exists():
        enqueue(SWEEP, project_id=None, key=SWEEP, group=SWEEP)


def sweep(job: Job) -> None:
    """The search of all documents holds no lock, so a document that arrives meanwhile is alerted at once."""
    for project_id in sorted(set(urgent_rules().values_list("project", flat=True))):
        tracked = UrgentDocument.objects.filter(document__project=project_id).values_list("pk", flat=True)
        document_ids = sorted({*_matches(project_id, None)[0], *tracked})
        for start in range(0, len(document_ids), SWEEP_BATCH):
            job.report()
            check(project_id, document_ids[start : start + SWEEP_BATCH])


def _matches(project_id: int, document_ids: Collection[int] | None) -> tuple[dict[int, Match], bool]:
    """What the inbox's urgent trays hold, and whether every rule could be run."""
    reader, is_complete = Member(project_id=project_id, roles=[Role.CLINICIAN]), True
    found: dict[int, Match] = {}
    for rule in (rule for rule in rules_of(reader) if rule.is_urgent):
        try:
            with time_limit():
                search = search_of(reader, rule)
                signed = SignOff.objects.filter(document=OuterRef("pk"), change="", met_rules__contains=[rule.pk])
                documents = search.documents().filter(~Exists(signed)).exclude(state=Document.State.READING)
                if document_ids is not None:
                    documents = documents.filter(among("pk", document_ids))
                # Until it is indexed, a document seems to lack every word.
                if search.compiler.uses_words(search.tree):
                    documents = documents.exclude(pk__in=search.pending_documents().values("document"))
                for pk, patient_id, received_at in documents.values_list("pk", "patient", "received_at"):
                    found.setdefault(pk, Match(patient_id, received_at + timedelta(hours=rule.overdue_hours)))
        except UserError:
            is_complete = False  # The inbox and the overview warn of a rule that no longer works.
    return found, is_complete


def _alert(project_id: int, kind: str, matches: dict[int, Match]) -> None:
    if not matches:
        return
    members = subscribers(project_id, kind)
    followed = {member: my_patients(member) for member in members if preferences_of(member).only_my_patients}
    # While a model learns, a document may turn urgent more than once. Nobody needs the same alert unread twice.
    unread = Alert.objects.filter(among("document", matches), kind=kind, is_read=False, document__sign_off=None)
    known, alerts = set(unread.values_list("member", "document")), []
    for pk, match in matches.items():
        # A patient whom nobody follows is everyone's.
        chosen = [one for one in members if one not in followed or match.patient_id in followed[one]] or members
        alerts += [Alert(member=one, kind=kind, document_id=pk) for one in chosen if (one.pk, pk) not in known]
    raise_alerts(project_id, alerts)


def _escalate(project_id: int, rows: list[UrgentDocument]) -> None:
    escalation = Escalation.objects.filter(project=project_id).exclude(member=None).first() if rows else None
    if not escalation:
        return
    if late := [row.pk for row in rows if row.alerted_at + timedelta(minutes=escalation.minutes) < timezone.now()]:
        UrgentDocument.objects.filter(among("pk", late)).update(is_escalated=True)
        members = list(Member.objects.active().filter(project=project_id).select_related("user"))
        second = [one for one in members if one.pk == escalation.member_id and one.may(Right.BROWSE)]
        chosen = second or [one for one in members if one.may(Right.MANAGE)]  # The second person may have left.
        raise_alerts(
            project_id, [Alert(member=one, kind=Kind.ESCALATED, document_id=pk) for pk in late for one in chosen]
        )
