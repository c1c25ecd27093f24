"""One round of study for a project: a topic in each slice, and then the survey of its documents."""

import logging
from collections.abc import Callable
from functools import cache

from django.db import DatabaseError

from chartsift.apps.annotation.models import Vocabulary
from chartsift.apps.models.deep.offers import start_if_due
from chartsift.apps.models.evaluation import champion_challenger, corpus_statistics, guarantee, label_errors, promotion
from chartsift.apps.models.evaluation.evaluate import Exam
from chartsift.apps.models.learners import freeze, is_outgrown, recipe_for
from chartsift.apps.models.models import LearningSettings, QuestionModel, Validation, Version
from chartsift.apps.models.topics import Topic, digest, with_models
from chartsift.apps.models.training_examples import Lesson, audit_marks, load_lessons, training_marks
from chartsift.apps.models.versions import usable_versions
from chartsift.errors import UserError
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.ml.registry import DEFAULT
from chartsift.outages import outage_in

logger = logging.getLogger(__name__)

REEXAMINED_AT = 1.5
"""A version that only stands on the learning curve is judged again when the audit sample has grown this much."""


def study(job: Job, project_id: int) -> None:
    topics, done = with_models(project_id), job.payload.get("done", [])
    for topic, model in topics:
        if model.pk not in done:
            chosen = topic.learner_name(LearningSettings.of(project_id).learner)
            steps = (_train_apart, _examine, label_errors.rank_answers, _start_deep)
            problems = [_attempt(step, topic, model, chosen) for step in steps]
            QuestionModel.objects.filter(pk=model.pk).update(study_error=" ".join(filter(None, problems)))
            job.checkpoint({"done": [*done, model.pk]})
            job.report(done=len(done) + 1, total=len(topics) + 1)
            raise Continue
    for level in {topic.lead.level for topic, _ in topics}:
        corpus_statistics.survey(project_id, level)


def _attempt(step: Callable[[Topic, QuestionModel, str], None], topic: Topic, model: QuestionModel, chosen: str) -> str:
    """One step's failure stops no other, and changes nothing that works. Returns what to tell the manager."""
    try:
        step(topic, model, chosen)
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


def _train_apart(topic: Topic, model: QuestionModel, chosen: str) -> None:
    """A learner chosen by name may be too slow to follow each answer, so it is trained here and suggests frozen."""
    if chosen == DEFAULT:
        return
    lessons = load_lessons(topic, training_marks(topic, model.learns_from_id), model.learns_from_id)
    if lessons and is_outgrown(usable_versions(topic).filter(learner=chosen).last(), topic, chosen, lessons):
        learner = recipe_for(topic, chosen).build(topic.lead.project_id)
        learner.fit([lesson.example for lesson in lessons])
        freeze(topic, model, learner, chosen, lessons)


def _start_deep(topic: Topic, model: QuestionModel, chosen: str) -> None:
    start_if_due(topic)


def _examine(topic: Topic, model: QuestionModel, chosen: str) -> None:
    promotion.prune(topic)
    versions = list(usable_versions(topic))
    if not versions:
        return
    marks = audit_marks(topic)
    terms = Vocabulary.objects.filter(questions__in=topic.questions).values_list("version", flat=True)
    audit_digest = digest([topic.meaning, sorted(map(str, terms)), list(marks.items())])

    @cache
    def audit() -> list[Lesson]:
        return load_lessons(topic, marks)

    @cache
    def exam_of(version: Version) -> Exam:
        return Exam(topic, version, audit())

    on_trial = champion_challenger.due(topic, len(marks))
    in_use = promotion.in_use(topic) | {version.pk for version in versions if version.training in on_trial}
    for version in reversed(versions):
        examined_on = version.evaluation.get("items", 0) + version.evaluation.get("related", 0)
        is_wanted = version.pk in in_use or not examined_on <= len(marks) < REEXAMINED_AT * examined_on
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
    candidate = promotion.promote(topic, chosen, on_trial, len(marks))
    if candidate:
        guarantee.review_goal(topic, candidate, exam_of, audit_digest)
