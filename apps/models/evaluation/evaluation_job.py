"""One round of study for a project: a topic in each slice, and then the survey of its documents."""

import logging
from collections.abc import Callable
from functools import cache

from django.db import DatabaseError

from chartsift.apps.annotation.models import Vocabulary
from chartsift.apps.models.deep.auto_training import start_if_due
from chartsift.apps.models.evaluation import champion_challenger, corpus_statistics, guarantee, label_errors, promotion
from chartsift.apps.models.evaluation.evaluate import Evaluator
from chartsift.apps.models.learners import needs_new_version, save_version, spec_for
from chartsift.apps.models.models import LearningSettings, QuestionModel, Validation, Version
from chartsift.apps.models.scopes import ModelScope, digest, project_models
from chartsift.apps.models.training_examples import (
    LabelledSubject,
    evaluation_subjects,
    load_labelled,
    training_subjects,
)
from chartsift.apps.models.versions import usable_versions
from chartsift.errors import UserError
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.ml.registry import DEFAULT
from chartsift.outages import outage_in

logger = logging.getLogger(__name__)

REEVALUATE_AT = 1.5
"""A version that only stands on the learning curve is judged again when the audit sample has grown this much."""


def evaluate_project(job: Job, project_id: int) -> None:
    scopes, done = project_models(project_id), job.payload.get("done", [])
    for scope, model in scopes:
        if model.pk not in done:
            chosen = scope.learner_name(LearningSettings.of(project_id).learner)
            steps = (_train_baseline, _evaluate_versions, label_errors.find_label_errors, _start_deep)
            problems = [_run_step(step, scope, model, chosen) for step in steps]
            QuestionModel.objects.filter(pk=model.pk).update(study_error=" ".join(filter(None, problems)))
            job.checkpoint({"done": [*done, model.pk]})
            job.report(done=len(done) + 1, total=len(scopes) + 1)
            raise Continue
    for level in {scope.question.level for scope, _ in scopes}:
        corpus_statistics.update_statistics(project_id, level)


def _run_step(
    step: Callable[[ModelScope, QuestionModel, str], None], scope: ModelScope, model: QuestionModel, chosen: str
) -> str:
    """One step's failure stops no other, and changes nothing that works. Returns what to tell the manager."""
    try:
        step(scope, model, chosen)
    except DatabaseError:
        raise
    except Exception as error:
        if outage_in(error):
            raise
        if isinstance(error, UserError):
            return str(error)
        logger.exception("A study of question %s failed.", model.pk)
        return f"Training or evaluation met an unexpected {type(error).__name__}. The server's log says where."
    return ""


def _train_baseline(scope: ModelScope, model: QuestionModel, chosen: str) -> None:
    """A learner chosen by name may be too slow to follow each answer, so it is trained here and suggests frozen."""
    if chosen == DEFAULT:
        return
    lessons = load_labelled(scope, training_subjects(scope, model.learns_from_id), model.learns_from_id)
    if lessons and needs_new_version(usable_versions(scope).filter(learner=chosen).last(), scope, chosen, lessons):
        learner = spec_for(scope, chosen).build(scope.question.project_id)
        learner.fit([lesson.example for lesson in lessons])
        save_version(scope, model, learner, chosen, lessons)


def _start_deep(scope: ModelScope, model: QuestionModel, chosen: str) -> None:
    start_if_due(scope)


def _evaluate_versions(scope: ModelScope, model: QuestionModel, chosen: str) -> None:
    promotion.prune(scope)
    versions = list(usable_versions(scope))
    if not versions:
        return
    marks = evaluation_subjects(scope)
    terms = Vocabulary.objects.filter(questions__in=scope.questions).values_list("version", flat=True)
    audit_digest = digest([scope.meaning, sorted(map(str, terms)), list(marks.items())])

    @cache
    def audit() -> list[LabelledSubject]:
        return load_labelled(scope, marks)

    @cache
    def exam_of(version: Version) -> Evaluator:
        return Evaluator(scope, version, audit())

    on_trial = champion_challenger.due_challengers(scope, len(marks))
    in_use = promotion.in_use(scope) | {version.pk for version in versions if version.training in on_trial}
    for version in reversed(versions):
        examined_on = version.evaluation.get("items", 0) + version.evaluation.get("related", 0)
        is_wanted = version.pk in in_use or not examined_on <= len(marks) < REEVALUATE_AT * examined_on
        # An outside model's date moves with each posting.
        state = digest([audit_digest, version.created_at.isoformat()])
        if is_wanted and version.audit_digest != state:
            exam = exam_of(version)
            if not exam.is_whole:
                on_trial = [training for training in on_trial if training != version.training]
                continue
            for validation in version.validations.all():
                found = exam.evaluation(set(validation.subject_ids))
                Validation.objects.filter(pk=validation.pk).update(evaluation=found)
            Version.objects.filter(pk=version.pk).update(evaluation=exam.evaluation(), audit_digest=state)
            exam.put_away()
    candidate = promotion.promote(scope, chosen, on_trial, len(marks))
    if candidate:
        guarantee.review_goal(scope, candidate, exam_of, audit_digest)
