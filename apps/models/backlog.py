"""The subjects whose suggestions are older than the models, and the order in which they are scored."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from django.db.models import Count, QuerySet

from chartsift.apps.annotation.models import Subject
from chartsift.apps.models.models import QuestionModel
from chartsift.sql import execute, fetch_column

# Workers share out the backlog by advisory locks on blocks of ids, which end with a worker that dies.
# Triage has locks of its own, or an urgent report would wait for a worker that is scoring a long text next to it.
_LOCK_CLASS, _TRIAGE_LOCK_CLASS = 21, 22
_BLOCK = "%s::int, (id / 16)::int"
_CLAIM = f"SELECT id FROM ({{}} OFFSET 0) outdated WHERE pg_try_advisory_lock({_BLOCK}) LIMIT %s"
_RELEASE = f"SELECT pg_advisory_unlock({_BLOCK}) FROM unnest(%s::bigint[]) id"


@dataclass(frozen=True)
class Backlog:
    """Of all the models or, with `is_triage`, only of those that triage rules depend on."""

    project_id: int
    revision: int
    is_triage: bool

    @classmethod
    def of(cls, project_id: int, models: Iterable[QuestionModel], *, is_triage: bool = False) -> "Backlog":
        revisions = (model.revision for model in models if model.is_triage or not is_triage)
        return cls(project_id, max(revisions, default=0), is_triage)

    def subjects(self) -> QuerySet[Subject]:
        """Small uploads and changed texts come first, then others never scored, and among equals the newest."""
        column = "triage_revision" if self.is_triage else "scored_revision"
        outdated = Subject.objects.filter(Subject.SCORED_STATES, project=self.project_id)
        outdated = outdated.filter(**{f"{column}__lt": self.revision}).order_by(column, "-pk")
        return outdated if self.revision else outdated.none()

    @contextmanager
    def claim(self, count: int, without: Collection[int] = ()) -> Iterator[list[int]]:
        """The next subjects that no other worker is scoring."""
        ids, lock_class = [], _TRIAGE_LOCK_CLASS if self.is_triage else _LOCK_CLASS
        if self.revision:
            query, values = self.subjects().exclude(pk__in=without).values("id").query.sql_with_params()
            ids = fetch_column(_CLAIM.format(query), [*values, lock_class, count])
        try:
            yield ids
        finally:
            if ids:
                execute(_RELEASE, [lock_class, ids])


def is_outdated(model: QuestionModel, scored_revision: int, triage_revision: int) -> bool:
    return model.revision > (triage_revision if model.is_triage else scored_revision)


class BacklogSizes:
    """How far behind each of a project's models is. One query serves them all."""

    def __init__(self, project_id: int) -> None:
        self.project_id = project_id

    def of(self, model: QuestionModel, level: str) -> int:
        """The subjects still to be labelled that wait for this model's current suggestion."""
        groups = (group for group in self._groups if group[0] == level)
        return sum(count for _, *revisions, count in groups if not model.revision or is_outdated(model, *revisions))

    @cached_property
    def _groups(self) -> list[tuple[str, int, int, int]]:
        waiting = Subject.objects.filter(project=self.project_id, state=Subject.State.WAITING)
        return list(waiting.values_list("level", "scored_revision", "triage_revision").annotate(count=Count("*")))
