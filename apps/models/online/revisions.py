"""Gives a model a new revision when its suggestions may have changed, which puts the pool in its backlog."""

import re
from collections.abc import Collection

from django.db import transaction
from django.db.models import F

from chartsift import __version__
from chartsift.accounts.models import Project
from chartsift.apps.models import schedule
from chartsift.apps.models.goals import proven_goals
from chartsift.apps.models.models import LearningSettings, QuestionModel
from chartsift.apps.models.online.model_cache import ModelCache, OnlineModel
from chartsift.apps.models.scopes import digest, lock_models


def publish_changes(cache: ModelCache, *, retrained: Collection[OnlineModel] = ()) -> None:
    """A changed question, version or goal counts at once. New answers count only for `retrained`."""
    triage, setups = triage_models(cache), setup_digests(cache)
    changed = [
        online
        for online in cache.online_models
        if (online.is_ready or online.has_failed)
        and (
            online.model.setup_digest != setups[online]
            or (online in triage and not online.model.is_triage)
            or (online in retrained and online.model.training_digest != online.training_digest)
        )
    ]
    for online in cache.online_models:
        if online.model.is_triage and online not in triage:
            online.save_state(is_triage=False)
    # A retired question misses the documents that are scored meanwhile, so it starts afresh if it is restored.
    unused = QuestionModel.objects.filter(question__project=cache.project_id).exclude(setup_digest="")
    unused.exclude(pk__in=[online.model.pk for online in cache.online_models]).update(setup_digest="")
    if not changed:
        return
    LearningSettings.objects.get_or_create(pk=cache.project_id)
    counter = LearningSettings.objects.filter(pk=cache.project_id)
    counter.update(revision=F("revision") + 1)
    revision = counter.values_list("revision", flat=True).get()
    with transaction.atomic():
        lock_models(QuestionModel.objects.filter(pk__in=[online.model.pk for online in changed]))
        for online in changed:
            digests = {"setup_digest": setups[online], "training_digest": online.training_digest}
            online.save_state(revision=revision, is_triage=online in triage, **digests)
        schedule.enqueue_job(schedule.SCORE_ALL, cache.project_id, backlog_only=True)


def setup_digests(cache: ModelCache) -> dict[OnlineModel, str]:
    """Everything but training that decides each model's suggestions."""
    goals = proven_goals([online.scope for online in cache.online_models])
    digests = {}
    for online in cache.online_models:
        model, version, goal = online.model, online.serving_version(), goals.get(online.model.pk)
        parts = [__version__, online.scope.meaning, online.spec_digest, model.erasures, model.learns_from_id]
        parts += [version and version.pk, model.deep_id, goal and (goal.pk, goal.version_id, goal.threshold)]
        digests[online] = digest([*parts, online.has_failed])
    return digests


def triage_models(cache: ModelCache) -> list[OnlineModel]:
    """The models of the questions that triage rules name, and of those that they depend on or are calculated from.

    This only orders the work, so any word that is a question's key is enough.
    """
    queries = Project.objects.filter(pk=cache.project_id).values_list("triage_rules__query", flat=True)
    keys = {key.casefold() for query in queries for key in re.findall(r"\w[\w-]*", query or "")}
    if not keys or not cache.online_models:
        return []
    form = cache.online_models[0].scope.form
    used = [question for question in form.live() if question.key.casefold() in keys]
    for question in used:
        related = [form.questions[pk] for pk in (question.depends_on_id, question.rollup_of_id) if pk]
        used += [other for other in (*related, *form.inputs_of(question)) if other not in used]
    return [online for online in cache.online_models if any(question in used for question in online.scope.questions)]
