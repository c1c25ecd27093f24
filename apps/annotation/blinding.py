"""Keeps blind labelling blind. Whatever shows a fact, suggestion or another's answer records the exposure here."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right, roles_with
from chartsift.apps.annotation.models import Assignment, Exposure, Fact, Subject
from chartsift.apps.documents.models import Grant


@dataclass
class ShownFacts:
    by_document: dict[int, list[Fact]] = field(default_factory=lambda: defaultdict(list))
    withheld: set[int] = field(default_factory=set)
    """Documents whose facts are hidden, because the viewer may still be asked to label them blind."""


@dataclass
class ShownPatientFacts:
    by_patient: dict[int, list[Fact]] = field(default_factory=lambda: defaultdict(list))
    withheld: set[int] = field(default_factory=set)


def record_exposure(user_id: int, subject_ids: Iterable[int]) -> None:
    """Record that a person has seen a value for these subjects."""
    rows = [Exposure(subject_id=subject_id, user_id=user_id) for subject_id in sorted(set(subject_ids))]
    Exposure.objects.bulk_create(rows, ignore_conflicts=True, batch_size=2000)


def seen_by(user_id: int | OuterRef, subject: OuterRef | None = None) -> Exists:
    return Exists(Exposure.objects.filter(subject=subject or OuterRef("pk"), user=user_id))


def labellers(project_id: int) -> QuerySet[Member]:
    return Member.objects.active().filter(project=project_id, roles__overlap=roles_with(Right.LABEL))


def blind_subject_ids(member: Member, subject_ids: Iterable[int]) -> set[int]:
    """Which of these subjects need an independent answer that the member could still give."""
    if not member.may(Right.LABEL):
        return set()
    mine = Assignment.objects.filter(subject=OuterRef("pk"), user=member.user_id)
    is_open = Q(state__in=[Subject.State.WAITING, Subject.State.HELD]) & (Q(is_audit=True) | Q(people_wanted__gt=1))
    blind = Subject.objects.filter(
        is_open | Q(Exists(mine.filter(state=Assignment.State.LEASED, is_check=True))),
        ~Exists(mine.filter(state=Assignment.State.DONE)),
        ~seen_by(member.user_id),
        pk__in=list(subject_ids),
    )
    return set(blind.values_list("pk", flat=True))


def show_facts(member: Member, document_ids: Iterable[int], *, reveal: bool = False) -> ShownFacts:
    """The facts of documents that the member may open. `reveal` shows blind ones too, and records the exposure."""
    member.require(Right.BROWSE, Right.REVIEW)
    shown = ShownFacts()
    for fact, is_blind in _with_blind_flags(member, Fact.objects.filter(document__in=list(document_ids)), reveal):
        if is_blind:
            shown.withheld.add(fact.document_id or 0)
        else:
            shown.by_document[fact.document_id or 0].append(fact)
    return shown


def show_patient_facts(member: Member, patient_ids: Iterable[int], *, reveal: bool = False) -> ShownPatientFacts:
    """Like `show_facts`, for patient-level answers and patient summaries."""
    member.require(Right.BROWSE)
    shown = ShownPatientFacts()
    theirs = Fact.objects.filter(subject__patient__in=list(patient_ids)).annotate(patient_id=F("subject__patient"))
    for fact, is_blind in _with_blind_flags(member, theirs, reveal):
        if is_blind:
            shown.withheld.add(vars(fact)["patient_id"])
        else:
            shown.by_patient[vars(fact)["patient_id"]].append(fact)
    return shown


def grant_access(user_id: int, subject: Subject) -> None:
    """Let a person open what they must read to answer or review a subject."""
    ids = [subject.document_id] if subject.document_id else subject.documents().values_list("pk", flat=True)
    Grant.objects.bulk_create([Grant(document_id=pk, user_id=user_id) for pk in ids], ignore_conflicts=True)


def _with_blind_flags(member: Member, found: QuerySet[Fact], reveal: bool) -> list[tuple[Fact, bool]]:
    facts = found.filter(question__project=member.project_id).order_by("subject", "question__position", "row", "pk")
    subject_ids = {fact.origin_id or fact.subject_id for fact in facts}
    blind = set() if reveal else blind_subject_ids(member, subject_ids)
    record_exposure(member.user_id, subject_ids - blind)
    return [(fact, (fact.origin_id or fact.subject_id) in blind) for fact in facts]
