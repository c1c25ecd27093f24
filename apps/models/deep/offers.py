"""When a deep model is worth its hours: the page offers one, or the worker starts it."""

import os

from django.db import transaction

from chartsift.apps.models.deep import trainings
from chartsift.apps.models.evaluation.champion_challenger import FEWEST_ON_TRIAL
from chartsift.apps.models.models import LearningSettings, QuestionModel, Training
from chartsift.apps.models.topics import Topic, locked
from chartsift.apps.models.training_examples import audit_marks, load_lessons, training_marks
from chartsift.ml.registry import TRANSFORMER, deep_installed

WORTH_TRYING_AT = 1500
AGAIN_AFTER_A_WIN, AGAIN_AFTER_A_LOSS = 1.5, 2
"""By this factor the answers must have grown."""


def is_worth_trying(topic: Topic, model: QuestionModel) -> bool:
    return model.answers >= WORTH_TRYING_AT and not topic.is_group and not model.trainings.exists()


@transaction.atomic
def start_if_due(topic: Topic) -> None:
    """A first transformer for a choice, and any network again once it is outgrown, unless a manager stopped it."""
    if not LearningSettings.of(topic.lead.project_id).trains_deep or topic.is_group:
        return
    model = locked(topic.lead.pk)
    last = trainings.trainings_of(model).first()
    champion = trainings.trainings_of(model).filter(is_withdrawn=False).exclude(winner=None).first()
    if last and _is_outgrown(topic, model, last, champion):
        trainings.repeat(champion or last)
    elif is_worth_trying(topic, model) and topic.is_choice and _can_start_here() and _can_be_judged(topic):
        trainings.begin(model, TRANSFORMER, {}, {}, is_automatic=True)


def _is_outgrown(topic: Topic, model: QuestionModel, last: Training, champion: Training | None) -> bool:
    if not last.trained_at or last.is_withdrawn:
        return False
    if champion:
        return last.meaning != topic.meaning or _has_answers(topic, model, AGAIN_AFTER_A_WIN * last.answers)
    return model.answers >= WORTH_TRYING_AT and _has_answers(topic, model, AGAIN_AFTER_A_LOSS * last.answers)


def _has_answers(topic: Topic, model: QuestionModel, count: float) -> bool:
    """Counted as a training counts them. If those that teach nothing counted, each would be outgrown at once."""
    marks = training_marks(topic, model.learns_from_id)
    return len(marks) >= count and len(load_lessons(topic, marks, model.learns_from_id)) >= count


def _can_start_here() -> bool:
    """Where the administrator has turned the pretrained encoder off, none is fetched unasked."""
    is_off = os.environ.get("CHARTSIFT_ENCODER", "").strip().lower() == "off"
    return deep_installed() and (not is_off or bool(os.environ.get("CHARTSIFT_TRANSFORMER")))


def _can_be_judged(topic: Topic) -> bool:
    return len(audit_marks(topic)) >= FEWEST_ON_TRIAL
