"""What one model answers: a question, or all the questions of a repeating group."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

from django.http import Http404

from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Kind, Level, Question
from chartsift.apps.documents.models import ReadingSettings
from chartsift.apps.models.models import QuestionModel
from chartsift.ml.registry import DEFAULT


@dataclass(frozen=True, eq=False)
class Topic:
    form: Form
    questions: tuple[Question, ...]
    """Oldest first, so that moving a question in the form changes nothing."""

    @property
    def lead(self) -> Question:
        """The question that the model is filed under."""
        return self.questions[0]

    @property
    def name(self) -> str:
        return self.lead.group or self.lead.name

    @property
    def is_group(self) -> bool:
        return bool(self.lead.group)

    @property
    def is_choice(self) -> bool:
        return self.lead.kind == Kind.CHOICE and not self.is_group

    @property
    def has_classes(self) -> bool:
        return self.lead.has_options and not self.is_group

    @property
    def section(self) -> str:
        return self.lead.section if all(q.section == self.lead.section for q in self.questions) else ""

    @cached_property
    def layout(self) -> str:
        """A version that was made under another layout would put values in the wrong place or unit."""
        return digest([(q.pk, q.kind, q.level, q.unit, bool(q.group), q.takes_many) for q in self.questions])

    @cached_property
    def meaning(self) -> str:
        """It changes when the right answer may. A new name, key stroke, help text or order leaves it alone."""
        parts: list[object] = [self.layout]
        for q in self.questions:
            parts += [q.section, q.terms, q.stems, q.mappings, q.vocabulary_id, q.minimum, q.maximum]
            parts += [q.depends_on_id, sorted(q.depends_on_options)]
            parts.append(sorted((option.pk, option.parent_id) for option in self.form.offered(q)))
            if q.section:
                parts.append(sorted(ReadingSettings.of(q.project_id).headings))
            if q.kind == Kind.DATE:
                parts.append(ReadingSettings.of(q.project_id).day_first)
        return digest(parts)

    def reads_mentions(self, model: QuestionModel) -> bool:
        """Whether a choice is learned like a field. Until answers settle it, it is if the form has fields."""
        if not self.is_choice or model.learns_from_id:
            return False
        method = model.better_method if model.method == model.Method.AUTOMATIC else model.method
        if method:
            return method == model.Method.MENTIONS
        has_fields = any(not question.has_options for question in self.form.live(self.lead.level))
        return has_fields and not any(q.depends_on_id == self.lead.pk for q in self.form.live())

    def learner_name(self, chosen: str) -> str:
        """A learner chosen by name answers only choices."""
        return chosen if self.is_choice else DEFAULT


def digest(parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=16).hexdigest()


def topics_in(form: Form) -> list[Topic]:
    """Questions about a patient's whole chart have no model."""
    grouped: dict[object, list[Question]] = {}
    for question in form.asked():
        if question.level != Level.PATIENT and (form.offered(question) or not question.has_options):
            grouped.setdefault((question.level, question.group) if question.group else question.pk, []).append(question)
    return [Topic(form, tuple(sorted(questions, key=lambda q: q.pk))) for questions in grouped.values()]


def with_models(project_id: int) -> list[tuple[Topic, QuestionModel]]:
    """Each topic with its row, which is added on first need."""
    topics = topics_in(form_of(project_id))
    ids = [topic.lead.pk for topic in topics]
    rows = QuestionModel.objects.defer("comparison")
    models = rows.in_bulk(ids)
    if len(models) < len(ids):
        QuestionModel.objects.bulk_create([QuestionModel(pk=pk) for pk in ids], ignore_conflicts=True)
        models = rows.in_bulk(ids)
    return [(topic, models[topic.lead.pk]) for topic in topics]


def model_called(project_id: int, key: str) -> tuple[Topic, QuestionModel]:
    """Any question of a group names the group's model."""
    for topic, model in with_models(project_id):
        if any(question.key.casefold() == key.casefold() for question in topic.questions):
            return topic, model
    raise Http404


def locked(model_id: int) -> QuestionModel:
    return QuestionModel.objects.select_for_update(no_key=True).defer("comparison").get(pk=model_id)
