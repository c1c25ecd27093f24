"""External models: a version that has no file, only the suggestions that were posted for it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.apps.annotation.answer_values import UNANSWERED, Reply
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Subject
from chartsift.apps.annotation.validation import validate_form
from chartsift.apps.models import schedule
from chartsift.apps.models.items import TextLoader, subject_id_of
from chartsift.apps.models.models import ExternalPrediction, Version
from chartsift.apps.models.scopes import ModelScope, lock_model, managed_model
from chartsift.apps.models.versions import add_version, usable_versions
from chartsift.errors import UserError
from chartsift.ml.protocol import Candidate, Item, Prediction


@transaction.atomic
def post_suggestions(member: Member, key: str, *, name: str, suggestions: Sequence[Mapping[str, Any]]) -> Version:
    """Each has a `document`, a `page` or None, a `value` as an answer's entry, and a `confidence`."""
    scope, model = managed_model(member, key)
    if scope.is_group:
        raise UserError("Suggestions cannot be posted for a repeating group.")
    subjects = scope.subjects().filter(document__in={one["document"] for one in suggestions}).select_related("page")
    by_place = {(subject.document_id, subject.page and subject.page.number): subject for subject in subjects}
    rows = {}
    for number, one in enumerate(suggestions, 1):
        try:
            row = _validated_prediction(scope, by_place.get((one["document"], one["page"])), one)
        except UserError as error:
            raise UserError(f"Suggestion {number}: {error} None was stored.") from None
        rows[row.subject_id] = row

    model, learner = lock_model(model.pk), f"outside: {name}"
    version = usable_versions(scope).filter(learner=learner).first() or add_version(scope, learner, [], size=0)
    version.created_at, version.meaning = timezone.now(), scope.meaning
    version.save(update_fields=["created_at", "meaning"])
    for row in rows.values():
        row.version = version
    ExternalPrediction.objects.bulk_create(
        rows.values(),
        update_conflicts=True,
        unique_fields=["version", "subject"],
        update_fields=["values", "confidence"],
    )
    schedule.enqueue_job(schedule.EVALUATE, member.project_id, delay=2)
    if model.pinned_id == version.pk:
        schedule.enqueue_job(schedule.RESCORE, member.project_id, subjects=sorted(rows))
    audit.record(member, "suggestions.posted", scope.question, version=version.number, count=len(rows))
    return version


def _validated_prediction(scope: ModelScope, subject: Subject | None, one: Mapping[str, Any]) -> ExternalPrediction:
    if subject is None:
        raise UserError(f"This project has no such {scope.question.level} that is ready to label.")
    question = scope.question
    reply = validate_form(scope.form, subject, [question], {question.pk: one["value"]}, {})[question.pk]
    if reply == UNANSWERED or math.isnan(one["confidence"]):
        raise UserError("It needs a confidence, and a value or the status not_stated.")
    return ExternalPrediction(
        subject=subject, values=[value.stored() for value in reply.values], confidence=one["confidence"]
    )


@dataclass(frozen=True)
class ExternalModel:
    """Predicts by looking up the posted suggestions."""

    scope: ModelScope
    version_id: int

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        ids, form = [subject_id_of(item.id) for item in items], form_of(self.scope.project_id)
        excerpts = TextLoader(self.scope.project_id, ids if evidence else []).excerpts(self.scope.section)
        found = {}
        for row in ExternalPrediction.objects.filter(version=self.version_id, subject__in=ids):
            excerpt = excerpts.get(row.subject_id)
            chosen = tuple(
                Candidate(
                    form.options[value.option].key if value.option else value.code or value.text,
                    row.confidence,
                    excerpt.ranges(value.spans) if excerpt else (),
                )
                for value in Reply.load(form, "", row.values).values
            )
            found[row.subject_id] = Prediction(chosen, row.confidence)
        return [found.get(pk, Prediction((), 0.0)) for pk in ids]
