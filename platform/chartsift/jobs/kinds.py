"""Every kind of job. An app declares its own in `tasks.py`, which the web process imports too."""

from collections.abc import Callable
from dataclasses import dataclass

from chartsift.jobs.clusters import CLUSTERS
from chartsift.jobs.models import Job

Handler = Callable[[Job], None]


class Continue(Exception):  # noqa: N818
    """Raised by a handler to let more urgent work go first. The job goes on from its checkpoint."""

    def __init__(self, *, after: float = 0.0) -> None:
        """`after` is in seconds, for a job that waits for something."""
        self.after = after


@dataclass(frozen=True)
class JobKind:
    handler: Handler
    cluster: str
    label: str
    on_failure: Handler | None
    on_cancel: Handler | None
    on_retry: Handler | None


KINDS: dict[str, JobKind] = {}


def job_kind(
    name: str,
    *,
    cluster: str,
    label: str,
    on_failure: Handler | None = None,
    on_cancel: Handler | None = None,
    on_retry: Handler | None = None,
) -> Callable[[Handler], Handler]:
    """Declare a handler, which must be safe to run twice. Each hook runs in the transaction of its event."""
    if cluster not in CLUSTERS:
        raise ValueError(f"No cluster is called {cluster}.")

    def declare(handler: Handler) -> Handler:
        KINDS[name] = JobKind(handler, cluster, label, on_failure, on_cancel, on_retry)
        return handler

    return declare


def label_of(kind: str) -> str:
    return KINDS[kind].label if kind in KINDS else kind
