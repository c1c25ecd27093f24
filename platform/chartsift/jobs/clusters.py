"""The django-q2 clusters. Slow work has workers of its own, so that it never delays quick work."""

from collections.abc import Collection
from typing import Any

from chartsift.configuration import setting
from chartsift.cores import usable_cores

MINUTE = 60
HOUR = 60 * MINUTE
NEVER = 0  # A worker is recycled when its count of tasks equals this number.


def read_workers() -> int:
    return int(setting("CHARTSIFT_READ_WORKERS") or usable_cores())


# `timeout` limits one slice of a job. A worker past `max_rss` (kB) is replaced between jobs.
CLUSTERS: dict[str, dict[str, int]] = {
    "read": {"workers": read_workers(), "timeout": 15 * MINUTE, "max_rss": 900_000, "niceness": 10},
    "learn": {"workers": 1, "timeout": HOUR, "niceness": 5},
    "train": {"workers": 1, "timeout": 48 * HOUR, "max_rss": 500_000, "niceness": 15},
}
# A server that hangs holds a worker for minutes. Where none is named, nothing needs these workers.
if any(map(setting, ("CHARTSIFT_WEBHOOK_HOSTS", "CHARTSIFT_FHIR_OUT_URL", "CHARTSIFT_OUTBOUND"))):
    CLUSTERS["send"] = {"workers": 3, "timeout": 15 * MINUTE, "max_rss": 500_000, "niceness": 10}
if setting("CHARTSIFT_SMTP_URL"):  # An urgent alert must not wait for other servers, however many hang.
    CLUSTERS["email"] = {"workers": 1, "timeout": 15 * MINUTE, "max_rss": 500_000, "niceness": 10}
if setting("CHARTSIFT_LLM_URL"):
    CLUSTERS["llm"] = {"workers": 1, "timeout": 48 * HOUR, "max_rss": 500_000, "niceness": 15}
STARTS_WITH = {"send": "read", "email": "read", "llm": "train"}
"""The cluster that each of these starts beside, and that takes its jobs where it does not run."""
SENDING_CLUSTER, EMAIL_CLUSTER, LLM_CLUSTER = (
    name if name in CLUSTERS else STARTS_WITH[name] for name in ("send", "email", "llm")
)


def with_companions(names: Collection[str]) -> list[str]:
    """These clusters, and those that start beside them."""
    return [name for name in CLUSTERS if name in names or STARTS_WITH.get(name) in names]


Q_CLUSTER: dict[str, Any] = {
    "name": "chartsift",
    "broker_class": "chartsift.jobs.broker.JobBroker",
    "timeout": HOUR,
    "retry": 200 * HOUR,
    "recycle": NEVER,
    "queue_limit": 1,
    "save_limit": -1,
    "scheduler": False,
    "daemonize_workers": False,
    "log_level": "WARNING",
    "ALT_CLUSTERS": CLUSTERS,
}
