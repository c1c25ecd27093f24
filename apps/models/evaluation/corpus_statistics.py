"""Statistics of a project's documents: their map, their lengths, and drift."""

from bisect import bisect
from collections import Counter
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils import timezone

from chartsift.apps.annotation.models import Subject
from chartsift.apps.models.erasure import erasure_counts
from chartsift.apps.models.items import load_items, subject_id_of
from chartsift.apps.models.models import LearningSettings
from chartsift.ml.document_map import map_coordinates
from chartsift.ml.drift import MAX_DOCUMENTS, detect_drift
from chartsift.ml.protocol import Item

RECENT = timedelta(days=7)
GROWTH = 0.25
BIN_STARTS = (0, *(step * 10**power for power in range(5) for step in (10, 15, 20, 30, 50, 70)))
MAPPED = 250
"""The map shows this many answered subjects, and this many random ones."""


def update_statistics(project_id: int, level: str) -> None:
    """Recompute them once a quarter more have arrived or been answered, or after a week with any new document."""
    subjects = Subject.objects.filter(project=project_id, level=level).order_by("overlap_draw")
    subjects = subjects.exclude(state__in=[Subject.State.EXCLUDED, Subject.State.SUPERSEDED])
    answered = subjects.filter(is_started=True, is_audit=False)
    counts = {"subjects": subjects.count(), "answered": min(answered.count(), MAPPED)}
    by_level = LearningSettings.objects.get_or_create(project_id=project_id)[0].corpus_statistics
    if last := by_level.get(level):
        is_old = timezone.now().timestamp() - last["at"] > RECENT.total_seconds()
        if all(abs(count - last[name]) <= (0 if is_old else GROWTH) * last[name] for name, count in counts.items()):
            return

    erasures = erasure_counts(project_id)
    sample = _items(project_id, subjects, MAX_DOCUMENTS)
    mapped = list({item.id: item for item in [*_items(project_id, answered, MAPPED), *sample[:MAPPED]]}.values())
    coordinates = map_coordinates(mapped)
    found = counts | {
        "at": timezone.now().timestamp(),
        "map": [
            (subject_id_of(item.id), round(x, 3), round(y, 3)) for item, (x, y) in zip(mapped, coordinates, strict=True)
        ],
        "lengths": _lengths(sample),
        "drift": _drift(project_id, subjects),
    }
    with transaction.atomic():
        settings = LearningSettings.objects.select_for_update(no_key=True).get(pk=project_id)
        if erasure_counts(project_id) == erasures:
            settings.corpus_statistics[level] = found
            settings.save(update_fields=["corpus_statistics"])


def _items(project_id: int, subjects: QuerySet[Subject], count: int) -> list[Item]:
    return load_items(project_id, subjects.values_list("pk", flat=True)[:count], "")


def _lengths(items: list[Item]) -> list[tuple[int, int]]:
    """Each bin's lower bound in words, and its count. The bins widen, since lengths vary by orders of magnitude."""
    bins = Counter(bisect(BIN_STARTS, len(item.text.split())) - 1 for item in items)
    return [(BIN_STARTS[i], bins[i]) for i in range(min(bins, default=0), max(bins, default=-1) + 1)]


def _drift(project_id: int, subjects: QuerySet[Subject]) -> dict[str, Any]:
    since = (subjects.aggregate(last=Max("document__received_at"))["last"] or timezone.now()) - RECENT
    earlier = _items(project_id, subjects.filter(document__received_at__lte=since), MAX_DOCUMENTS)
    recent = _items(project_id, subjects.filter(document__received_at__gt=since), MAX_DOCUMENTS) if earlier else []
    drift = detect_drift(earlier, recent)
    return asdict(drift) | {"ids": list(map(subject_id_of, drift.ids))}
