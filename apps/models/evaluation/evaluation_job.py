"""The job that evaluates a project's models, one in each slice, and then updates its corpus statistics."""

import logging
from collections.abc import Callable
from functools import cache

from chartsift.apps.annotation.models import Vocabulary
from chartsift.apps.models.deep.auto_training import start_if_due
from chartsift.apps.models.evaluation import champion_challenger, corpus_statistics, guarantee, label_errors, promotion
from chartsift.apps.models.evaluation.evaluate import Evaluator
from chartsift.apps.models.learners import is_transient, needs_new_version, save_version, spec_for
from chartsift.apps.models.models import QuestionModel, Validation, Version
from chartsift.apps.models.scopes import ModelScope, digest, project_models
from chartsift.apps.models.training_examples import (
    LabelledSubject,
    evaluation_subjects,
    load_labelled,
    load_training_set,
)
from chartsift.apps.models.versions import usable_versions
from chartsift.errors import UserError
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.ml.registry import DEFAULT

logger = logging.getLogger(__name__)

REEVALUATE_AT = 1.5
"""A version kept only for the learning curve is re-evaluated when the sample has grown by this factor."""


def evaluate_project(job: Job, project_id: int) -> None:
    scopes, done = project_models(project_id), job.payload.get("done", [])
    for scope, model in scopes:
        if model.pk not in done:
            problems = [
                _run_step(_train_baseline, scope, model),
                _run_step(_evaluate_versions, scope),
                _run_step(label_errors.find_label_errors, scope, model),
                _run_step(start_if_due, scope),
            ]
            QuestionModel.objects.filter(pk=model.pk).update(evaluation_error=" ".join(filter(None, problems)))
            job.checkpoint({"done": [*done, model.pk]})
            job.report(done=len(done) + 1, total=len(scopes) + 1)
            raise Continue
    for level in {scope.question.level for scope, _ in scopes}:
        corpus_statistics.update_statistics(project_id, level)


def _run_step(step: Callable[..., None], scope: ModelScope, *arguments: object) -> str:
    """Run a step so that its failure stops no other. Returns the message for the manager, if any."""
    try:
        step(scope, *arguments)
    except Exception as error:
        if is_transient(error):
            raise
        if isinstance(error, UserError):
            return str(error)
        logger.exception("The evaluation of question %s failed.", scope.question.pk)
        return f"Training or evaluation met an unexpected {type(error).__name__}. The server's log says where."
    return ""


def _train_baseline(scope: ModelScope, model: QuestionModel) -> None:
    """A baseline may be too slow to refit after each answer, so it is trained here and used as a saved version."""
    if (chosen := scope.chosen_learner()) == DEFAULT:
        return
    labelled = load_training_set(scope, model.learns_from_id)
    if labelled and needs_new_version(usable_versions(scope).filter(learner=chosen).last(), scope, chosen, labelled):
        learner = spec_for(scope, chosen).build(scope.project_id)
        learner.fit([subject.example for subject in labelled])
        save_version(scope, model, learner, chosen, labelled)


def _evaluate_versions(scope: ModelScope) -> None:
    promotion.prune(scope)
    versions = list(usable_versions(scope))
    if not versions:
        return
    fingerprints = evaluation_subjects(scope)
    terms = Vocabulary.objects.filter(questions__in=scope.questions).values_list("version", flat=True)
    sample_digest = digest([scope.meaning, sorted(map(str, terms)), list(fingerprints.items())])

    @cache
    def sample() -> list[LabelledSubject]:
        return load_labelled(scope, fingerprints)

    @cache
    def evaluator_for(version: Version) -> Evaluator:
        return Evaluator(scope, version, sample())

    challengers = champion_challenger.due_challengers(scope, len(fingerprints))
    in_use = promotion.in_use(scope) | {version.pk for version in versions if version.training in challengers}
    for version in reversed(versions):
        evaluated_on = version.evaluation.get("items", 0) + version.evaluation.get("related", 0)
        is_wanted = version.pk in in_use or not evaluated_on <= len(fingerprints) < REEVALUATE_AT * evaluated_on
        # An external model's `created_at` changes with each post.
        state = digest([sample_digest, version.created_at.isoformat()])
        if is_wanted and version.sample_digest != state:
            evaluator = evaluator_for(version)
            if not evaluator.is_complete:
                challengers = [training for training in challengers if training != version.training]
                continue
            for validation in version.validations.all():
                found = evaluator.evaluation(set(validation.subject_ids))
                Validation.objects.filter(pk=validation.pk).update(evaluation=found)
            Version.objects.filter(pk=version.pk).update(evaluation=evaluator.evaluation(), sample_digest=state)
            evaluator.unload()
    candidate = promotion.promote(scope, challengers, len(fingerprints))
    if candidate:
        guarantee.review_goal(scope, candidate, evaluator_for, sample_digest)
