"""Compares the papers' methods with the default learner, on a project's own answers."""

from chartsift.apps.models.learners import task_for
from chartsift.apps.models.models import MIN_EVALUATION_ANSWERS, QuestionModel
from chartsift.apps.models.scopes import project_models
from chartsift.apps.models.training_examples import evaluation_subjects, load_labelled, load_training_set
from chartsift.apps.models.versions import cache_folder
from chartsift.jobs.models import Job
from chartsift.ml.baselines.comparison import compare, hold_out
from chartsift.ml.registry import learner_names
from chartsift.ml.splits import overlaps_with


def compare_methods(job: Job, project_id: int) -> None:
    """On the evaluation sample if it is large enough, and else on a quarter of the other answers."""
    for scope, model in project_models(project_id):
        if model.pk != job.payload["model"]:
            continue
        names = job.payload["learners"] or learner_names()
        job.report(done=0, total=len(names))
        labelled = load_training_set(scope, model.learns_from_id)
        train = [subject.example for subject in labelled]
        sample = [subject.example for subject in load_labelled(scope, evaluation_subjects(scope))]
        leaks = overlaps_with([example.item for example in sample], [example.item for example in train])
        test = [example for example, leak in zip(sample, leaks, strict=True) if not leak]
        on_audit = len(test) >= MIN_EVALUATION_ANSWERS
        if not on_audit:
            train, test = hold_out(train)
        rows = []
        for row in compare(task_for(scope), train, test, names, cache_folder(project_id)):
            rows.append(row | {"on_audit": on_audit})
            QuestionModel.objects.filter(pk=model.pk).update(comparison=rows)
            job.report(done=len(rows))
