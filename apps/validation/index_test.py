"""Runs the test under study, on values from models that were not trained on the same patient. Only workers import it.

A model that learns from each answer has been trained on the sample too, so it is cross-validated. A saved version is
used as it is, and what it was trained on is reported, to be left out.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from chartsift.apps.annotation.facts import facts_from, load_responses
from chartsift.apps.annotation.models import Answer, Subject, Suggestion
from chartsift.apps.annotation.resolution import Responses
from chartsift.apps.models.items import load_items, subject_id_of
from chartsift.apps.models.learners import (
    POOL_SAMPLE_SIZE,
    default_spec,
    kept_examples,
)
from chartsift.apps.models.loading import load_version
from chartsift.apps.models.models import QuestionModel, Version
from chartsift.apps.models.scopes import ModelScope, project_models
from chartsift.apps.models.suggestion_builder import SuggestionBuilder
from chartsift.apps.models.training_examples import load_training_set
from chartsift.apps.models.versions import usable_versions
from chartsift.apps.search.engine import Search
from chartsift.apps.validation.reference_standard import Design, chunks
from chartsift.apps.validation.results import FOLDS, ModelUsed
from chartsift.apps.validation.searches import asked_behind, found_with
from chartsift.ml.protocol import CachingLearner, Item, Learner
from chartsift.ml.splits import overlaps_with


@dataclass
class TestRun:
    """Each set holds ids of documents or patients."""

    tested: Sequence[int]
    found: set[int] = field(default_factory=set)
    trained_on: set[int] = field(default_factory=set)
    unpredicted: set[int] = field(default_factory=set)
    near_copies: set[int] = field(default_factory=set)
    models: list[ModelUsed] = field(default_factory=list)
    versions: list[Version] = field(default_factory=list)


def run_test(
    search: Search, design: Design, ids: Sequence[int], answered: Collection[int], report: Callable[[int, int], None]
) -> TestRun:
    """Overlap with the training set is looked for only among the `answered`. `report` takes the progress."""
    run, questions = TestRun(ids), asked_behind(search)
    subjects = {pk: own for some in chunks(ids) for pk, own in design.subjects(some, questions).items()}
    suggestions: dict[int, dict[int, Suggestion]] = defaultdict(dict)
    models = [(s, model) for s, model in project_models(search.member.project_id) if {*s.questions} & {*questions}]
    for number, (scope, model) in enumerate(models):
        unit_of = {s.pk: pk for pk, own in subjects.items() for s in own if s.level == scope.question.level}
        version, builder, done = _saved_version(scope, model), SuggestionBuilder(scope), 0
        parts = _as_saved(scope, version, [*unit_of], run) if version else _folds(scope, model, [*unit_of], run)
        for learner, training, held_out in parts:
            checked: list[Item] = []
            for some in chunks(held_out):
                items = load_items(scope.project_id, some, scope.section)
                checked += [item for item in items if unit_of[subject_id_of(item.id)] in answered]
                for item, prediction in zip(
                    items, learner.predict(items, evidence=False) if items else [], strict=True
                ):
                    pk = subject_id_of(item.id)
                    run.unpredicted.update([unit_of[pk]] if prediction.is_provisional else ())
                    for question_id, new in builder.propose(prediction).suggested.items():
                        suggestions[pk][question_id] = Suggestion(**new.row(pk, question_id, 0))
                done += len(some)
                report(number * len(unit_of) + done, len(models) * len(unit_of))
            patients = {item.group for item in training}
            for item, overlaps in zip(checked, overlaps_with(checked, training), strict=True):
                if overlaps:
                    (run.trained_on if item.group in patients else run.near_copies).add(unit_of[subject_id_of(item.id)])
    for some in chunks(ids):
        own = [subject for pk in some for subject in subjects.get(pk, ())]
        responses = _without_people(own, suggestions)
        facts = [fact for subject in own for fact in facts_from(search.form, subject, responses[subject.pk])]
        run.found |= found_with(search, some, facts, of_patients=design.of_patients)
    return run


Part = tuple[Learner, list[Item], list[int]]
"""A fitted learner, the items that it was trained on, and the subjects that it is to predict."""


def _saved_version(scope: ModelScope, model: QuestionModel) -> Version | None:
    """The one that suggests, if any does."""
    versions = usable_versions(scope)
    frozen = versions.filter(pk=model.pinned_id or model.substitute_id or 0).first()
    return frozen or versions.filter(pk=model.deep_id or 0, meaning=scope.meaning).first()


def _as_saved(scope: ModelScope, version: Version, subject_ids: list[int], run: TestRun) -> Iterator[Part]:
    trained_on = None if version.is_external else version.answers
    run.models.append(ModelUsed(scope.question.key, version.learner, version.number, trained_on))
    run.versions.append(version)
    training = load_items(scope.project_id, version.training_set.subject_ids, scope.section)
    yield load_version(scope, version), training, subject_ids


def _folds(scope: ModelScope, model: QuestionModel, subject_ids: list[int], run: TestRun) -> Iterator[Part]:
    """Unanswered subjects get folds too, so that the sample's errors are those made in the whole population."""
    spec = default_spec(scope, model)
    labelled = kept_examples(scope, spec, load_training_set(scope, model.learns_from_id))
    run.models.append(ModelUsed(scope.question.key, spec.name, None, len(labelled)))
    fold_of = _assign_folds([*subject_ids, *(one.subject_id for one in labelled)])
    pool: list[Item] = []
    for fold in range(FOLDS):
        if not (held_out := [pk for pk in subject_ids if fold_of[pk] == fold]):
            continue
        # A new learner each time, since a refit may start from the last one's weights.
        learner = spec.build(scope.project_id)
        if isinstance(learner, CachingLearner) and not pool:
            sample = scope.subjects().filter(is_audit=False).order_by("overlap_draw")[:POOL_SAMPLE_SIZE]
            pool = load_items(scope.project_id, sample.values_list("pk", flat=True), scope.section)
        examples = [one.example for one in labelled if fold_of[one.subject_id] != fold]
        learner.fit(examples, pool)
        yield learner, [example.item for example in examples], held_out


def _assign_folds(subject_ids: list[int]) -> dict[int, int]:
    """By patient. Without one, copies of a document stay together."""
    keys = ("patient__record_number", "document__patient__record_number", "document__content_hash")
    rows = Subject.objects.filter(pk__in=subject_ids).values_list("pk", *keys)
    return {pk: zlib.crc32(str(next(filter(None, found), pk)).encode()) % FOLDS for pk, *found in rows}


def _without_people(
    subjects: Sequence[Subject], suggestions: dict[int, dict[int, Suggestion]]
) -> dict[int, dict[int, Responses]]:
    """Only the keyword filter's answers stay."""
    responses = load_responses([subject.pk for subject in subjects])
    for subject in subjects:
        subject.sent_back, own = [], responses[subject.pk]
        for pk in own.keys() | suggestions[subject.pk].keys():
            own[pk] = Responses(own[pk].by(Answer.Role.RULE), suggestions[subject.pk].get(pk))
    return responses
