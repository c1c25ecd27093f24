"""A patient's access report: every audit event about them, or about anything that held their records."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Count, Max, Min, Q, QuerySet
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import AuditEvent, Member, Project
from chartsift.accounts.roles import Right
from chartsift.apps.datasets.deidentification.pseudonyms import row_keys
from chartsift.apps.datasets.models import Dataset, DatasetRow
from chartsift.apps.documents.models import Document, Patient, Upload
from chartsift.apps.documents.patient_details import surviving_id, with_merged_patients
from chartsift.sql import execute, fetch_column

NO_CUTOFF = 2**63 - 1
# One look-up in an index for each id. Asked for all at once, the planner would read the whole table.
_EVENTS_SQL = """
    SELECT event.id FROM unnest(%s::bigint[], %s::bigint[]) sought (id, until) CROSS JOIN LATERAL (
        SELECT id FROM accounts_auditevent WHERE {} OFFSET 0
    ) event WHERE event.id <= sought.until
"""
_DETAIL_KEYS = {"patient": ("patients",), "document": ("documents", "document")}


@dataclass(frozen=True)
class AccessReport:
    patient: Patient
    events: QuerySet[AuditEvent]

    def events_of(self, username: str) -> QuerySet[AuditEvent]:
        return self.events.filter(user__username__iexact=username) if username else self.events

    def by_person(self) -> QuerySet[Any]:
        people = self.events.exclude(user=None).values("user__username")
        return people.annotate(events=Count("pk"), first=Min("at"), last=Max("at")).order_by("-last")


@transaction.atomic
def access_report(member: Member, patient_id: int) -> AccessReport:
    """A merged patient's history is that of the one they were merged into."""
    member.require(Right.MANAGE)
    patients = Patient.objects.filter(project=member.project_id)
    patient = patients.get(pk=surviving_id(get_object_or_404(patients, pk=patient_id)))
    selves = with_merged_patients(patient.pk)
    documents = _documents_of(selves)
    theirs = Document.objects.filter(pk__in=documents)
    uploads = Upload.objects.filter(pk__in=theirs.values("upload"))
    upload_ids = {pk for pair in uploads.values_list("pk", "archive") for pk in pair if pk}
    found = {
        *_events_about("patient", dict.fromkeys(selves, NO_CUTOFF)),
        *_events_about("document", documents),
        *_events_about("upload", dict.fromkeys(upload_ids, NO_CUTOFF)),
        *_events_about("dataset", dict.fromkeys(_datasets_holding(member.project, selves, documents), NO_CUTOFF)),
    }
    trail = audit.events(member)
    if since := theirs.aggregate(first=Min("received_at"))["first"]:
        of_project = AuditEvent.objects.filter(target_type="project", target_id=member.project_id)
        found.update(of_project.filter(action="project.exported", at__gte=since).values_list("pk", flat=True))
    audit.record_shown(member, "sightings.viewed", patient)
    return AccessReport(patient, trail.filter(pk__in=found))


def _documents_of(patient_ids: Collection[int]) -> dict[int, int]:
    """Each document's last relevant audit event: a document that was moved away counts only until the move."""
    moves = AuditEvent.objects.filter(pk__in=_event_ids(_in_details("left"), dict.fromkeys(patient_ids, NO_CUTOFF)))
    until = dict(moves.filter(target_type="document").order_by("pk").values_list("target_id", "pk"))
    earlier = Document.supersedes.through.objects.values_list("to_document", flat=True)
    present = Document.objects.filter(patient__in=patient_ids).values_list("pk", flat=True)
    # An earlier version showed the same pages, and so did the fax from which a document was split.
    held = _transitive_closure(present, lambda ids: earlier.filter(from_document__in=ids))
    return {pk: last for pk, last in until.items() if pk} | dict.fromkeys(held, NO_CUTOFF)


def _datasets_holding(project: Project, patient_ids: Collection[int], document_ids: Collection[int]) -> set[int]:
    """A row's key is its id or its pseudonym, so the rows can be looked up and need no search."""
    units = {"patient": patient_ids, "document": document_ids}
    keys = [key for unit, ids in units.items() for pk in ids for key in row_keys(project, unit, pk)]
    datasets = list(Dataset.objects.filter(project=project).values_list("pk", flat=True))
    rows = DatasetRow.objects.filter(dataset__in=datasets, key__in=keys)
    theirs = rows.filter(Q(patient_id__in=patient_ids) | Q(document_id__in=document_ids))
    return set(theirs.values_list("dataset", flat=True))


def _events_about(kind: str, until: dict[int, int]) -> list[int]:
    ways = [f"target_type = '{kind}' AND target_id = sought.id", *map(_in_details, _DETAIL_KEYS.get(kind, ()))]
    return [pk for way in ways for pk in _event_ids(way, until)]


def _in_details(name: str) -> str:
    return f"details ? '{name}' AND details -> '{name}' @> to_jsonb(sought.id)"


def _event_ids(condition: str, until: dict[int, int]) -> list[int]:
    execute("SET LOCAL jit = off")
    return fetch_column(_EVENTS_SQL.format(condition), [list(until), list(until.values())])


def _transitive_closure(start: Iterable[int], linked: Callable[[set[int]], Iterable[int]]) -> set[int]:
    found: set[int] = set()
    new = set(start)
    while new:
        found |= new
        new = set(linked(new)) - found
    return found
