"""Queues the mail room's jobs. The jobs of one fax run one at a time."""

from chartsift.apps.mailroom.models import Fax
from chartsift.jobs.queue import Priority, enqueue

ANALYSE, SPLIT, PROPOSE, SEND, CORRECT = (f"mail.{name}" for name in ("study", "sort", "propose", "send", "correct"))
REFRESHED_FAXES = 3


def enqueue_for_fax(kind: str, fax: Fax, priority: int = Priority.HIGH) -> None:
    enqueue(kind, project_id=fax.project_id, key=f"fax:{fax.pk}", payload={"fax": fax.pk}, priority=priority)


def after_filing(project_id: int) -> None:
    """Refresh the next few faxes' proposals with the new training example and any new patient."""
    unopened = Fax.objects.filter(project=project_id, state=Fax.State.WAITING, holder=None)
    for fax in unopened.order_by("received_at", "pk").only("project")[:REFRESHED_FAXES]:
        enqueue_for_fax(SPLIT, fax, Priority.NORMAL)


def enqueue_delivery(project_id: int) -> None:
    enqueue(SEND, project_id=project_id, key=f"outbound:{project_id}")


def enqueue_correction(project_id: int, document_ids: list[int]) -> None:
    enqueue(CORRECT, project_id=project_id, key=f"outbound:{project_id}", payload={"documents": sorted(document_ids)})
