"""Fills the relabel queue: checks each training answer against a model that was not trained on it."""

from collections import Counter
from collections.abc import Sequence

from django.db import transaction

from chartsift.apps.annotation.answer_values import Reply, Value, format_reply
from chartsift.apps.annotation.models import Fact
from chartsift.apps.models import schedule
from chartsift.apps.models.learners import MENTIONS, spec_for, task_for
from chartsift.apps.models.models import LabelError, QuestionModel
from chartsift.apps.models.scopes import ModelScope
from chartsift.apps.models.suggestion_builder import SuggestionBuilder
from chartsift.apps.models.training_examples import LabelledSubject, load_labelled, training_subjects
from chartsift.ml.label_errors import cross_val_predict, rank_label_errors
from chartsift.ml.protocol import Prediction, is_exact_match, option_paths
from chartsift.ml.registry import DEFAULT
from chartsift.ml.significance import mcnemar
from chartsift.ml.splits import assign_folds

MIN_ANSWERS = 20
GROWTH = 0.4
MAX_LABEL_ERRORS = 1000
FIELD_BLOCK = 1000
"""A field's answers are checked in blocks of this many, which bounds the memory."""
METHOD_CHOICE_ANSWERS = 300
METHOD_SWITCH_P = 0.2
"""The p-value below which the other way of learning a choice takes over. A wrong switch costs little."""


def find_label_errors(scope: ModelScope, model: QuestionModel) -> None:
    fingerprints = training_subjects(scope)
    change = abs(len(fingerprints) - model.checked_answers)
    if len(fingerprints) < MIN_ANSWERS or change < GROWTH * model.checked_answers:
        return
    labelled = load_labelled(scope, fingerprints)
    if scope.is_choice and model.method == model.Method.AUTOMATIC and model.checked_answers < METHOD_CHOICE_ANSWERS:
        _choose_method(scope, model, labelled[-METHOD_CHOICE_ANSWERS:])
    if scope.is_choice and not scope.reads_mentions(model):
        learner, examples = spec_for(scope).build(scope.project_id), [subject.example for subject in labelled]
        learner.fit(examples)
        by_item = {error.example.item.id: error for error in rank_label_errors(learner, examples)}
        scored = [(by_item[e.item.id].prediction, by_item[e.item.id].error_probability) for e in examples]
    else:
        name = MENTIONS if scope.is_choice else DEFAULT
        blocks = max(round(len(labelled) / FIELD_BLOCK), 1)
        labelled = [subject for block in range(blocks) for subject in labelled[block::blocks]]
        size = -(-len(labelled) // blocks) or 1
        predictions = [
            p for i in range(0, len(labelled), size) for p in _out_of_fold(scope, name, labelled[i : i + size])
        ]
        scored = [(prediction, prediction.confidence) for prediction in predictions]
    _store(scope, labelled, scored, among=len(fingerprints))


def _out_of_fold(scope: ModelScope, name: str, labelled: Sequence[LabelledSubject]) -> list[Prediction]:
    examples, spec = [subject.example for subject in labelled], spec_for(scope, name)
    fold_of = assign_folds([example.item for example in examples], count=2)
    return cross_val_predict(lambda: spec.build(scope.project_id), examples, fold_of)


def _choose_method(scope: ModelScope, model: QuestionModel, labelled: Sequence[LabelledSubject]) -> None:
    """Choose between the whole text (as for a document's type) and mentions (as for a tumour's side)."""
    whole, mentions = (_out_of_fold(scope, name, labelled) for name in (DEFAULT, MENTIONS))
    # Guessing the commonest answer where the text is silent is no reason to give up evidence.
    usual = Counter(value for subject in labelled for value in subject.example.values).most_common(1)
    whole = [
        silent if not silent.chosen and guess.values == [value for value, _ in usual] else guess
        for guess, silent in zip(whole, mentions, strict=True)
    ]
    result = mcnemar(task_for(scope), [subject.example for subject in labelled], whole, mentions)
    better = model.Method.WHOLE if result["only_first"] > result["only_second"] else model.Method.MENTIONS
    if result["p"] < METHOD_SWITCH_P and better != model.better_method:
        was, model.better_method = scope.reads_mentions(model), better
        with transaction.atomic():
            model.save(update_fields=["better_method"])
            if scope.reads_mentions(model) != was:
                schedule.refresh_all(scope.project_id)


def _store(
    scope: ModelScope, labelled: Sequence[LabelledSubject], scored: Sequence[tuple[Prediction, float]], *, among: int
) -> None:
    builder, task = SuggestionBuilder(scope), task_for(scope)
    parents = option_paths(task)
    errors = []
    for subject, (prediction, probability) in zip(labelled, scored, strict=True):
        suggestion, values = builder.propose(prediction), builder.comparable(subject.example).values
        predicted = suggestion.prediction.values
        is_coarser = len(predicted) == len(values) == 1 and values[0] in parents.get(predicted[0], ())
        if suggestion.may_be_accepted and not is_coarser and not is_exact_match(task, values, suggestion.prediction):
            instead = _describe(scope, {pk: one.reply for pk, one in suggestion.suggested.items()})
            about = {"model_id": scope.question.pk, "subject_id": subject.subject_id, "fact_id": subject.fact_id}
            errors.append(LabelError(**about, chance_wrong=probability, instead=instead))

    given: dict[int, dict[int, Reply]] = {}
    facts = Fact.objects.filter(subject__in=[error.subject_id for error in errors], question__in=scope.questions)
    # A reviewer has already looked at an adjudicated value.
    for fact in facts.filter(subject__in=facts.exclude(state=Fact.State.ADJUDICATED).values("subject")):
        replies = given.setdefault(fact.subject_id, {})
        earlier = replies.get(fact.question_id, Reply(fact.status)).values
        more = (Value(fact.option_id, fact.text, row=fact.row),) if fact.option_id or fact.text else ()
        replies[fact.question_id] = Reply(fact.status, earlier + more)
    errors = sorted((s for s in errors if s.subject_id in given), key=lambda s: -s.chance_wrong)[:MAX_LABEL_ERRORS]
    for error in errors:
        error.given = _describe(scope, given[error.subject_id])
    with transaction.atomic():
        LabelError.objects.filter(model=scope.question.pk).delete()
        LabelError.objects.bulk_create(errors)
        QuestionModel.objects.filter(pk=scope.question.pk).update(checked_answers=among)


def _describe(scope: ModelScope, replies: dict[int, Reply]) -> str:
    spelled = [(q.name, format_reply(scope.form, q, replies[q.pk])) for q in scope.questions if q.pk in replies]
    return " · ".join(f"{name}: {words}" if scope.is_group else words for name, words in spelled)
