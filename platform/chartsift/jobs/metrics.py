"""The installation's status, for Prometheus. Every figure is read when asked for, so any web server gives the same."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db import DatabaseError
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from chartsift.jobs.kinds import KINDS
from chartsift.jobs.status import FailedJobs, disks, status

# Each metric's name, the field that it shows, and its help.
QUEUE_METRICS = (
    ("workers", "workers", "Workers that are connected."),
    ("jobs_running", "running", "Jobs that a worker holds."),
    ("jobs_waiting", "waiting", "Jobs that wait for a worker or for their time."),
    ("jobs_held_up", "held_up", "Waiting jobs that met a full disk, or a server that was away."),
    ("oldest_wait_seconds", "oldest_wait_seconds", "How long the oldest job that is due has waited."),
)
FAILURE_METRICS = (("jobs_failed", "count", "Jobs that failed, and that nobody has retried."),)
DISK_METRICS = (
    ("disk_size_bytes", "size_bytes", "The size of a disk of this web server."),
    ("disk_free_bytes", "free_bytes", "Its free space."),
    ("disk_reserve_bytes", "reserve_bytes", "The free space below which files are refused."),
)


class StatusCollector(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from _gauges(DISK_METRICS, "disk", {disk.name: disk for disk in disks()})
        try:
            found = status()
        except DatabaseError:
            found = None
        yield GaugeMetricFamily("chartsift_database_up", "Whether the database answers.", found is not None)
        if found:
            yield GaugeMetricFamily("chartsift_database_bytes", "The size of the database.", found.database_bytes)
            yield from _gauges(QUEUE_METRICS, "cluster", {queue.cluster: queue for queue in found.queues})
            # With no zero before it, an alert would not see a kind's first failure as a rise.
            none = {kind: FailedJobs(kind, "", 0, 0) for kind in KINDS}
            yield from _gauges(FAILURE_METRICS, "kind", none | {failures.kind: failures for failures in found.failures})


def _gauges(metrics: Sequence[tuple[str, str, str]], label: str, rows: dict[str, Any]) -> Iterator[GaugeMetricFamily]:
    for name, field, about in metrics:
        gauge = GaugeMetricFamily(f"chartsift_{name}", about, labels=[label])
        for value, row in rows.items():
            gauge.add_metric([value], getattr(row, field))
        yield gauge
