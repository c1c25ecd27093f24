"""The job that freezes a model, its prompt and its examples as two versions: alone, and with the default."""

from functools import partial

from django.db import transaction

from chartsift.apps.annotation.models import Level
from chartsift.apps.models.deep.training_steps import save_training, training_snapshot
from chartsift.apps.models.items import load_items
from chartsift.apps.models.learners import default_spec, kept_examples
from chartsift.apps.models.llm.actions import choose, wording_digest
from chartsift.apps.models.llm.calls import JobSender, prompt_for, scope_of, waiting_for_server
from chartsift.apps.models.models import Training
from chartsift.apps.models.scopes import ModelScope, lock_model
from chartsift.jobs.models import Job
from chartsift.ml.llm.ensemble import MAX_POOL, fit_weights
from chartsift.ml.llm.learner import CALIBRATED_ON, LanguageModelLearner
from chartsift.ml.protocol import Item
from chartsift.ml.registry import DEFAULT


def make_versions(job: Job, project_id: int) -> None:
    training = Training.objects.get(pk=job.payload["training"])
    scope, model = scope_of(training.model)
    if not training.trained_at:
        send = JobSender(job, scope, reports_progress=True)
        labelled = training_snapshot(job, scope, model, training)
        spec = default_spec(scope, model)
        examples = kept_examples(scope, spec, [subject.example for subject in labelled])
        job.report(total=min(len(examples), CALIBRATED_ON))
        learner = LanguageModelLearner(prompt_for(scope))
        learner.send, wording = send, wording_digest(scope)
        with waiting_for_server(job):
            learner.fit(examples)
            (base := spec.build(project_id)).fit(examples)
            weights = fit_weights(partial(spec.build, project_id), base, learner, examples, _pool(scope))
        about = {"model": learner.model, "wording": wording, "counts": learner.counts, "characters": learner.characters}
        Training.objects.filter(pk=training.pk).update(progress=about, prediction_error="")
        save_training(job, scope, training, {"": learner, f"+{DEFAULT}": base}, weights, labelled)
    with transaction.atomic():
        model = lock_model(model.pk)
        job.report()
        training.refresh_from_db()
        # Charts have no evaluation sample, so a new version takes over from the one that was chosen.
        if training.settings.get("is_chosen") or (scope.question.level == Level.PATIENT and model.deep_id):
            choose(scope, model, training)


def _pool(scope: ModelScope) -> list[Item]:
    """Unanswered items at random, outside the evaluation sample. Charts have no default learner that suggests."""
    if scope.question.level == Level.PATIENT:
        return []
    drawn = scope.unanswered().filter(is_audit=False).order_by("overlap_draw", "pk").values_list("pk", flat=True)
    return load_items(scope.project_id, list(drawn[:MAX_POOL]), scope.section)
