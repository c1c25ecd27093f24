"""The job that runs two wordings and the default learner on a try-out's subjects."""

from collections import Counter
from functools import partial
from statistics import fmean
from typing import Any

from django.db import transaction

from chartsift.apps.annotation.answer_values import format_reply
from chartsift.apps.annotation.models import Status
from chartsift.apps.models.items import SubjectText, TextLoader
from chartsift.apps.models.learners import default_spec, task_for
from chartsift.apps.models.llm.calls import JobSender, prompt_for, scope_of, waiting_for_server
from chartsift.apps.models.models import Tryout
from chartsift.apps.models.scopes import ModelScope
from chartsift.apps.models.suggestion_builder import SuggestionBuilder
from chartsift.apps.models.training_examples import load_labelled, training_subjects
from chartsift.jobs.models import Job
from chartsift.ml.llm.ensemble import predict_held_out
from chartsift.ml.llm.learner import MAX_EXAMPLES, LanguageModelLearner
from chartsift.ml.llm.prompt import MAX_QUOTE_LENGTH
from chartsift.ml.protocol import Candidate, Example, Prediction, is_exact_match
from chartsift.ml.rows import RowsPrediction, decode_row, rows_prediction
from chartsift.text.folding import replace_unstorable

ATTEMPTS = 3
MAX_ANSWERS = 500
MAX_QUOTES = 6


def try_wording(job: Job, project_id: int) -> None:
    if not (tryout := Tryout.objects.filter(job=job).first()):
        return
    scope, model = scope_of(tryout.model)
    send, known = JobSender(job, scope, reports_progress=True), training_subjects(scope)
    used = [*list(known)[-MAX_ANSWERS:], *(pk for pk in tryout.subject_ids if pk in known)]
    answers = {one.subject_id: one.example for one in load_labelled(scope, {pk: known[pk] for pk in used})}
    texts = TextLoader(project_id, tryout.subject_ids).excerpts(scope.section)
    items, examples = [text.item for text in texts.values()], list(answers.values())
    cell = partial(_cell, scope, SuggestionBuilder(scope), answers)
    wordings = {"tried": tryout.wording} | ({"previous": tryout.previous} if tryout.previous != tryout.wording else {})
    job.report(total=len(items) * len(wordings))

    columns: dict[str, list[dict[str, Any]]] = {}
    results: dict[str, Any] = {"model": send.server.model, "subjects": list(texts), "columns": columns}
    for name, wording in wordings.items():
        learner = LanguageModelLearner(prompt_for(scope, wording))
        learner.send = send
        learner.choose_examples(examples[:MAX_EXAMPLES])  # The oldest, so that new answers leave the cache valid.
        with waiting_for_server(job, attempts=ATTEMPTS):
            replies = learner.read(items)
        columns[name] = [
            cell(text, learner.prediction(reply))
            | {
                "dropped": [(replace_unstorable(one.value), one.problem) for one in reply.values if one.problem],
                "problem": reply.completion.problem,
                "is_partial": reply.selection.is_partial,
            }
            for text, reply in zip(texts.values(), replies, strict=True)
        ]
        if name == "tried" and replies:
            results |= {"counts": Counter(learner.counts), "seconds": fmean(one.completion.seconds for one in replies)}
    spec = default_spec(scope, model)
    columns["default"] = list(
        map(cell, texts.values(), predict_held_out(partial(spec.build, project_id), examples, items))
    )
    results["answers"] = [
        cell(text, _as_prediction(scope, answers[pk]))["value"] if pk in answers else None for pk, text in texts.items()
    ]
    with transaction.atomic():
        job.report()
        Tryout.objects.filter(job=job).update(results=results)


def _cell(
    scope: ModelScope, builder: SuggestionBuilder, answers: dict[int, Example], text: SubjectText, found: Prediction
) -> dict[str, Any]:
    prepared, answer = builder.propose(found), answers.get(text.subject_id)
    replies = [format_reply(scope.form, q, prepared.suggested[q.pk].reply) for q in scope.questions]
    named = (
        [f"{q.name}: {reply}" for q, reply in zip(scope.questions, replies, strict=True)] if scope.is_group else replies
    )
    cells = [cell for row in found.rows for cell in row] if isinstance(found, RowsPrediction) else [found]
    spans = dict.fromkeys(span for cell in cells for value in cell.chosen for span in value.evidence)
    is_right = answer and is_exact_match(task_for(scope), builder.comparable(answer).values, prepared.prediction)
    return {
        "value": "; ".join(named)
        if any(one.reply.status != Status.UNANSWERED for one in prepared.suggested.values())
        else "",
        "quotes": [text.item.text[start:end][:MAX_QUOTE_LENGTH] for start, end in list(spans)[:MAX_QUOTES]],
        "is_right": is_right and bool(found.confidence),
    }


def _as_prediction(scope: ModelScope, answer: Example) -> Prediction:
    def certain(values: Any) -> Prediction:
        return Prediction(tuple(Candidate(value, 1.0) for value in values), 1.0)

    if scope.is_group and answer.values:
        return rows_prediction([tuple(map(certain, decode_row(row))) for row in answer.values], min)
    return RowsPrediction((), 1.0) if scope.is_group else certain(answer.values)
