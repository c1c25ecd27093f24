"""Which version suggests, and which are kept."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import QuerySet

from chartsift.apps.models import schedule
from chartsift.apps.models.deep.predictions import request_predictions
from chartsift.apps.models.evaluation import champion_challenger
from chartsift.apps.models.models import Goal, QuestionModel, Training, Validation, Version
from chartsift.apps.models.online.model_cache import FIELD_DROP_STEP, MAX_FIELD_EXAMPLES
from chartsift.apps.models.scopes import ModelScope, lock_model
from chartsift.apps.models.versions import compare_versions, remove_versions, usable_versions

NEWEST_KEPT = 3
MIN_ANSWER_RATIO = 0.9
SPACING = 1.5
"""Older versions stay for the learning curve, each with this many times the answers of the one before."""


@transaction.atomic
def promote(scope: ModelScope, chosen: str, on_trial: Sequence[Training], audited: int) -> Version | None:
    """A newer version takes over unless the audit sample shows it to be worse. A deep one must be shown better.

    Returns the version to test a goal on. That is the pinned or the newest: taking the best would void the bound.
    A deep winner is the exception, for which `champion_challenger.contenders` divides the risk.
    """
    model = lock_model(scope.question.pk)
    current = {version.pk: version for version in usable_versions(scope).filter(meaning=scope.meaning)}
    newest = next((version for version in reversed(current.values()) if version.is_default), None)
    apart = next((v for v in reversed(current.values()) if v.learner == chosen and not v.is_default), None)
    best, standing_in = current.get(model.best_id or 0, newest), None
    if newest and best:
        contest = compare_versions(best, newest)
        if contest["better"] == "first":
            standing_in = best
        elif contest["only_second"] >= contest["only_first"]:
            best = newest
    if apart:
        earlier = current.get(model.standing_in_id or 0)
        for version in [apart, *([earlier] if earlier and earlier.learner == chosen else [])]:
            if not any(rival and compare_versions(rival, version)["better"] == "first" for rival in (best, earlier)):
                standing_in = version
                break
    rival = standing_in or best
    for training in on_trial:
        if rival and newest and _has_caught_up(scope, model, newest, training):
            champion_challenger.run_challenge(training, rival, audited)
    deep = _deep_champion(model, current, rival)
    if deep:
        # While recent answers make the default worse, they are kept from the deep model too.
        standing_in = deep if standing_in and standing_in.is_default else None
    if (model.standing_in_id, model.deep_id) != (standing_in and standing_in.pk, deep and deep.pk):
        schedule.enqueue_job(schedule.SCORE_ALL, scope.question.project_id)
    if deep and deep.training and deep.pk != model.deep_id:
        request_predictions(deep.training)
    model.best, model.standing_in, model.deep = best, standing_in, deep
    model.save(update_fields=["best", "standing_in", "deep"])
    return model.pinned if model.pinned and not model.pinned.is_outside else deep or apart or newest


def _has_caught_up(scope: ModelScope, model: QuestionModel, default: Version, training: Training) -> bool:
    """To beat a default that has yet to learn the same answers would prove nothing."""
    keeps_all = scope.is_choice and not scope.reads_mentions(model)
    answers = training.answers if keeps_all else min(training.answers, MAX_FIELD_EXAMPLES - FIELD_DROP_STEP)
    return default.answers >= MIN_ANSWER_RATIO * answers


def _deep_champion(model: QuestionModel, current: dict[int, Version], rival: Version | None) -> Version | None:
    """The newest deep version to have won its trial, unless the default or its predecessor has since beaten it."""
    standing = Training.objects.filter(model=model, is_withdrawn=False, winner__in=current)
    earlier = current.get(model.deep_id or 0)
    for training in standing.defer("lessons").order_by("-number"):
        version = current[training.winner_id or 0]
        if not any(other and compare_versions(other, version)["better"] == "first" for other in (rival, earlier)):
            return version
    return None


def in_use(scope: ModelScope) -> set[int]:
    """The versions that suggest, accept or are being validated, and the newest of each learner but a deep one."""
    model = QuestionModel.objects.values_list("pinned", "best", "standing_in", "deep").get(pk=scope.question.pk)
    granted = Goal.objects.filter(model=scope.question.pk).values_list("version", flat=True)
    validated = Validation.objects.filter(version__model=scope.question.pk).values_list("version", flat=True)
    newest = _newest_of_each(usable_versions(scope).filter(training=None))
    return {pk for pk in (*model, *granted, *validated, *newest) if pk}


@transaction.atomic
def prune(scope: ModelScope) -> None:
    lock_model(scope.question.pk)
    versions = usable_versions(scope)
    usable = list(versions.filter(training=None).exclude(file="").values_list("pk", "answers"))
    kept = in_use(scope).intersection(versions.values_list("pk", flat=True)) | {pk for pk, _ in usable[-NEWEST_KEPT:]}
    reached = -1.0
    for pk, answers in usable:
        if answers > reached:
            kept.add(pk)
            reached = SPACING * answers
    # A network's two versions need each other's files.
    networks = versions.filter(pk__in=kept | _newest_of_each(versions)).exclude(training=None).values("training")
    kept.update(versions.filter(training__in=networks).values_list("pk", flat=True))
    remove_versions(Version.objects.filter(model=scope.question.pk).exclude(pk__in=kept))


def _newest_of_each(versions: QuerySet[Version]) -> set[int]:
    return set(versions.order_by("learner", "-number").distinct("learner").values_list("pk", flat=True))
