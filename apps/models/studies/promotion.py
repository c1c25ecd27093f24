"""Which version suggests, and which are kept."""

from functools import partial

from django.core.files.storage import default_storage
from django.db import transaction

from chartsift.apps.models import schedule
from chartsift.apps.models.models import Goal, QuestionModel, Validation, Version
from chartsift.apps.models.topics import Topic, locked
from chartsift.apps.models.versions import mcnemar, usable_versions

NEWEST_KEPT = 3
SPACING = 1.5
"""Older versions stay for the learning curve, each with this many times the answers of the one before."""


@transaction.atomic
def promote(topic: Topic, chosen: str) -> Version | None:
    """A newer version takes over unless the audit sample shows it to be worse.

    Returns the version to test a goal on. That is the pinned or the newest: taking the best would void the bound.
    """
    model = locked(topic.lead.pk)
    current = {version.pk: version for version in usable_versions(topic).filter(meaning=topic.meaning)}
    newest = next((version for version in reversed(current.values()) if version.is_default), None)
    apart = next((v for v in reversed(current.values()) if v.learner == chosen and not v.is_default), None)
    best, standing_in = current.get(model.best_id or 0, newest), None
    if newest and best:
        contest = mcnemar(best, newest)
        if contest["better"] == "first":
            standing_in = best
        elif contest["only_second"] >= contest["only_first"]:
            best = newest
    if apart:
        earlier = current.get(model.standing_in_id or 0)
        for version in [apart, *([earlier] if earlier and earlier.learner == chosen else [])]:
            if not any(rival and mcnemar(rival, version)["better"] == "first" for rival in (best, earlier)):
                standing_in = version
                break
    if model.standing_in_id != (standing_in and standing_in.pk):
        schedule.ask(schedule.SWEEP, topic.lead.project_id)
    model.best, model.standing_in = best, standing_in
    model.save(update_fields=["best", "standing_in"])
    return model.pinned if model.pinned and not model.pinned.is_outside else apart or newest


def in_use(topic: Topic) -> set[int]:
    """The versions that suggest, accept or are being validated, and the newest of each learner."""
    model = QuestionModel.objects.values_list("pinned", "best", "standing_in").get(pk=topic.lead.pk)
    granted = Goal.objects.filter(model=topic.lead.pk).values_list("version", flat=True)
    validated = Validation.objects.filter(version__model=topic.lead.pk).values_list("version", flat=True)
    newest = usable_versions(topic).order_by("learner", "-number").distinct("learner").values_list("pk", flat=True)
    return {pk for pk in (*model, *granted, *validated, *newest) if pk}


@transaction.atomic
def prune(topic: Topic) -> None:
    locked(topic.lead.pk)
    usable = list(usable_versions(topic).exclude(file="").values_list("pk", "answers"))
    kept = in_use(topic).intersection(usable_versions(topic).values_list("pk", flat=True)) | {
        pk for pk, _ in usable[-NEWEST_KEPT:]
    }
    reached = -1.0
    for pk, answers in usable:
        if answers > reached:
            kept.add(pk)
            reached = SPACING * answers
    unwanted = Version.objects.filter(model=topic.lead.pk).exclude(pk__in=kept)
    for name in unwanted.exclude(file="").values_list("file", flat=True):
        transaction.on_commit(partial(default_storage.delete, name))
    unwanted.delete()
