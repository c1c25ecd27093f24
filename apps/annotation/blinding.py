"""Who has seen a value. Everything that shows a fact, a suggestion or another's answer goes through here."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from django.db.models import Exists, OuterRef, Q

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.models import Assignment, Exposure, Fact, Subject


@dataclass
class ShownFacts:
    by_document: dict[int, list[Fact]] = field(default_factory=lambda: defaultdict(list))
    withheld: set[int] = field(default_factory=set)
    """Documents with facts kept back, because the viewer may yet be asked to label them blind."""


def expose(user_id: int, subject_ids: Iterable[int]) -> None:
    """Record that a person has seen a value for these subjects."""
    rows = [Exposure(subject_id=subject_id, user_id=user_id) for subject_id in sorted(set(subject_ids))]
    Exposure.objects.bulk_create(rows, ignore_conflicts=True, batch_size=2000)


def seen_by(user_id: int | OuterRef, subject: OuterRef | None = None) -> Exists:
    return Exists(Exposure.objects.filter(subject=subject or OuterRef("pk"), user=user_id))


def still_blind_for(member: Member, subject_ids: Iterable[int]) -> set[int]:
    """Those of these subjects that the member could still answer independently, and is wanted to."""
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
    """The facts of documents that the member may open. With `reveal`, they give up labelling them blind."""
    member.require(Right.BROWSE, Right.REVIEW)
    found = Fact.objects.filter(document__in=list(document_ids), document__project=member.project_id)
    facts = list(found.order_by("subject", "question__position", "row", "pk"))
    subject_ids = {fact.subject_id for fact in facts}
    blind = set() if reveal else still_blind_for(member, subject_ids)
    expose(member.user_id, subject_ids - blind)
    shown = ShownFacts()
    for fact in facts:
        if fact.subject_id in blind:
            shown.withheld.add(fact.document_id)
        else:
            shown.by_document[fact.document_id].append(fact)
    return shown
