"""The job that stores a trained network's predictions for the subjects that lack one."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import Exists, OuterRef

from chartsift.apps.models import schedule
from chartsift.apps.models.deep.job_runner import DeepJobTimer
from chartsift.apps.models.deep.predictions import to_json
from chartsift.apps.models.deep.trainings import is_in_use
from chartsift.apps.models.items import TextLoader
from chartsift.apps.models.learners import load_stored_learner
from chartsift.apps.models.models import DeepPrediction, QuestionModel, Training
from chartsift.apps.models.scopes import ModelScope, project_models
from chartsift.apps.models.training_examples import evaluation_subjects
from chartsift.errors import UserError
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.ml.protocol import Learner

BATCH = 256


def scope_of(training: Training) -> tuple[ModelScope, QuestionModel]:
    for scope, model in project_models(training.model.question.project_id):
        if model.pk == training.model_id and not scope.is_group:
            return scope, model
    raise UserError("Its question is no longer asked, or has become part of a repeating group.")


def predict_missing(job: Job) -> None:
    training = Training.objects.defer("snapshot").get(pk=job.payload["training"])
    scope, _ = scope_of(training)
    network = training.versions.filter(learner=training.architecture, layout=scope.layout).first()
    if not network or not (wanted := _subjects_to_predict(scope, training)):
        return
    learner, timer, done = load_stored_learner(scope, network), DeepJobTimer(job), job.done
    job.report(total=done + len(wanted))
    for start in range(0, len(wanted), BATCH):
        if start and timer.is_over():
            raise Continue
        store_predictions(job, scope, training, learner, some := wanted[start : start + BATCH])
        job.report(done=done + start + len(some))
    schedule.enqueue_job(schedule.EVALUATE, scope.project_id)


def store_predictions(
    job: Job, scope: ModelScope, training: Training, network: Learner, subject_ids: Sequence[int]
) -> None:
    project_id = scope.project_id
    excerpts = TextLoader(project_id, subject_ids).excerpts(scope.section)
    predictions = network.predict([excerpt.item for excerpt in excerpts.values()], evidence=True)
    rows = [
        DeepPrediction(training=training, subject_id=pk, item=excerpt.item.id, prediction=to_json(prediction))
        for (pk, excerpt), prediction in zip(excerpts.items(), predictions, strict=True)
    ]
    with transaction.atomic():
        job.report()
        DeepPrediction.objects.bulk_create(rows, ignore_conflicts=True)
        Training.objects.filter(pk=training.pk).exclude(prediction_error="").update(prediction_error="")
        if rows and is_in_use(training):
            schedule.enqueue_job(schedule.RESCORE, project_id, subjects=list(excerpts), model=training.model_id)


def _subjects_to_predict(scope: ModelScope, training: Training) -> list[int]:
    """The evaluation sample and then, if the network is in use, all that is unanswered, in the queue's order."""
    missing = ~Exists(DeepPrediction.objects.filter(training=training, subject=OuterRef("pk")))
    ids = list(scope.subjects().filter(missing, pk__in=list(evaluation_subjects(scope))).values_list("pk", flat=True))
    if is_in_use(training):
        backlog = scope.unanswered().filter(missing)
        ids += backlog.order_by("-is_started", "-priority", "pk").values_list("pk", flat=True)
    return ids
