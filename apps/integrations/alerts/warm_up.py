"""Idle workers load what triage needs, or the first urgent report after a start would wait seconds for it."""

from typing import Any

from chartsift.apps.charts.triage.rules import urgent_rules
from chartsift.apps.models import schedule

_warm_clusters: set[str] = set()


def warm_up(cluster: str = "", **_: Any) -> None:
    """It takes about 100 MB in each worker, so it waits until there is an urgent rule."""
    if cluster not in {"read", "learn"} - _warm_clusters:
        return
    if not (project_ids := set(urgent_rules().values_list("project", flat=True))):
        return
    from chartsift.apps.search.index.encoding import encode, find_assertions  # The web process has no use for Arrow.

    _warm_clusters.add(cluster)
    find_assertions(text := "No new effusion. The lungs are clear.")
    if cluster == "read":
        list(encode([text], lambda words: dict.fromkeys(words, 1)))
        return
    for project_id in project_ids:  # The job fits the models, which only this worker's memory holds.
        schedule.enqueue_job(schedule.SCORE_ALL, project_id, backlog_only=True)
