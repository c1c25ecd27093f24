"""Judges each training answer by a learner that has not seen it."""

from collections.abc import Sequence

from django.db import transaction

from chartsift.apps.annotation.answer_values import Reply, Value, format_reply
from chartsift.apps.annotation.models import Fact
from chartsift.apps.models import schedule
from chartsift.apps.models.learners import MENTIONS, spec_for, task_for
from chartsift.apps.models.models import QuestionModel, Suspect
from chartsift.apps.models.scopes import ModelScope
from chartsift.apps.models.suggestion_builder import SuggestionBuilder
from chartsift.apps.models.training_examples import LabelledSubject, load_labelled, training_subjects
from chartsift.ml.label_errors import rank_label_errors
from chartsift.ml.protocol import Prediction, is_exact_match, option_paths
from chartsift.ml.registry import DEFAULT
from chartsift.ml.significance import mcnemar
from chartsift.ml.splits import assign_folds

MIN_ANSWERS = 20
GROWTH = 0.4
MAX_LABEL_ERRORS = 1000
FIELD_BLOCK = 1000
"""A field's answers are judged in blocks of this many, which bounds the memory."""
METHOD_CHOICE_ANSWERS = 300
METHOD_SWITCH_P = 0.2
"""The p-value below which the other way of learning a choice takes over. A wrong switch costs little."""


def find_label_errors(scope: ModelScope, model: QuestionModel, chosen: str) -> None:
    marks = training_subjects(scope)
    if len(marks) < MIN_ANSWERS or abs(len(marks) - model.suspects_among) < GROWTH * model.suspects_among:
        return
    lessons = load_labelled(scope, marks)
    if scope.is_choice and model.method == model.Method.AUTOMATIC and model.suspects_among < METHOD_CHOICE_ANSWERS:
        _choose_method(scope, model, lessons[-METHOD_CHOICE_ANSWERS:])
    if scope.is_choice and not scope.reads_mentions(model):
        learner, examples = spec_for(scope).build(scope.question.project_id), [lesson.example for lesson in lessons]
        learner.fit(examples)
        by_item = {suspect.example.item.id: suspect for suspect in rank_label_errors(learner, examples)}
        judged = [(by_item[e.item.id].prediction, by_item[e.item.id].error_probability) for e in examples]
    else:
        name = MENTIONS if scope.is_choice else DEFAULT
        blocks = max(round(len(lessons) / FIELD_BLOCK), 1)
        lessons = [lesson for block in range(blocks) for lesson in lessons[block::blocks]]
        size = -(-len(lessons) // blocks) or 1
        unseen = [p for at in range(0, len(lessons), size) for p in _out_of_fold(scope, name, lessons[at : at + size])]
        judged = [(prediction, prediction.confidence) for prediction in unseen]
    _store(scope, lessons, judged, among=len(marks))


def _out_of_fold(scope: ModelScope, name: str, lessons: Sequence[LabelledSubject]) -> list[Prediction]:
    """Each half is suggested for by a learner of the other half."""
    fold_of, recipe = assign_folds([lesson.example.item for lesson in lessons], count=2), spec_for(scope, name)
    found: dict[int, Prediction] = {}
    for fold in set(fold_of):
        held = [at for at, other in enumerate(fold_of) if other == fold]
        learner = recipe.build(scope.question.project_id)
        learner.fit([lesson.example for lesson, other in zip(lessons, fold_of, strict=True) if other != fold])
        found.update(zip(held, learner.predict([lessons[at].example.item for at in held], evidence=False), strict=True))
    return [found[at] for at in range(len(lessons))]


def _choose_method(scope: ModelScope, model: QuestionModel, lessons: Sequence[LabelledSubject]) -> None:
    """A document's type is told by the whole text, and a tumour's side by one mention. The answers show which."""
    whole, mentions = (_out_of_fold(scope, name, lessons) for name in (DEFAULT, MENTIONS))
    contest = mcnemar(task_for(scope), [lesson.example for lesson in lessons], whole, mentions)
    better = model.Method.WHOLE if contest["only_first"] > contest["only_second"] else model.Method.MENTIONS
    if contest["p"] < METHOD_SWITCH_P and better != model.better_method:
        was, model.better_method = scope.reads_mentions(model), better
        with transaction.atomic():
            model.save(update_fields=["better_method"])
            if scope.reads_mentions(model) != was:
                schedule.refresh_all(scope.question.project_id)


def _store(
    scope: ModelScope, lessons: Sequence[LabelledSubject], judged: Sequence[tuple[Prediction, float]], *, among: int
) -> None:
    proposer, task = SuggestionBuilder(scope), task_for(scope)
    parents = option_paths(task)
    suspects = []
    for lesson, (prediction, chance) in zip(lessons, judged, strict=True):
        proposal, values = proposer.propose(prediction), proposer.comparable(lesson.example).values
        said = proposal.prediction.values
        is_coarser = len(said) == len(values) == 1 and values[0] in parents.get(said[0], ())
        if proposal.may_be_accepted and not is_coarser and not is_exact_match(task, values, proposal.prediction):
            instead = _describe(scope, {pk: one.reply for pk, one in proposal.suggested.items()})
            about = {"model_id": scope.question.pk, "subject_id": lesson.subject_id, "fact_id": lesson.fact_id}
            suspects.append(Suspect(**about, chance_wrong=chance, instead=instead))

    given: dict[int, dict[int, Reply]] = {}
    facts = Fact.objects.filter(subject__in=[suspect.subject_id for suspect in suspects], question__in=scope.questions)
    # A reviewer has already looked at an adjudicated value.
    for fact in facts.filter(subject__in=facts.exclude(state=Fact.State.ADJUDICATED).values("subject")):
        replies = given.setdefault(fact.subject_id, {})
        earlier = replies.get(fact.question_id, Reply(fact.status)).values
        more = (Value(fact.option_id, fact.text, row=fact.row),) if fact.option_id or fact.text else ()
        replies[fact.question_id] = Reply(fact.status, earlier + more)
    suspects = sorted((s for s in suspects if s.subject_id in given), key=lambda s: -s.chance_wrong)[:MAX_LABEL_ERRORS]
    for suspect in suspects:
        suspect.given = _describe(scope, given[suspect.subject_id])
    with transaction.atomic():
        Suspect.objects.filter(model=scope.question.pk).delete()
        Suspect.objects.bulk_create(suspects)
        QuestionModel.objects.filter(pk=scope.question.pk).update(suspects_among=among)


def _describe(scope: ModelScope, replies: dict[int, Reply]) -> str:
    spelled = [(q.name, format_reply(scope.form, q, replies[q.pk])) for q in scope.questions if q.pk in replies]
    return " · ".join(f"{name}: {words}" if scope.is_group else words for name, words in spelled)
