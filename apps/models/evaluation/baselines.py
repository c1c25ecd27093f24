"""The papers' methods beside the default learner, on a project's own answers."""

from chartsift.apps.models.erasure import cache_of
from chartsift.apps.models.learners import task_for
from chartsift.apps.models.models import FEWEST_AUDITED, QuestionModel
from chartsift.apps.models.topics import with_models
from chartsift.apps.models.training_examples import audit_marks, load_lessons, training_marks
from chartsift.jobs.models import Job
from chartsift.ml.baselines.comparison import compare, hold_out
from chartsift.ml.registry import learner_names
from chartsift.ml.splits import related


def compare_methods(job: Job, project_id: int) -> None:
    """On the audit sample if it is large enough, and else on a quarter of the other answers."""
    for topic, model in with_models(project_id):
        if model.pk != job.payload["model"]:
            continue
        names = job.payload["learners"] or learner_names()
        job.report(done=0, total=len(names))
        lessons = load_lessons(topic, training_marks(topic, model.learns_from_id), model.learns_from_id)
        train = [lesson.example for lesson in lessons]
        audit = [lesson.example for lesson in load_lessons(topic, audit_marks(topic))]
        leaks = related([example.item for example in audit], [example.item for example in train])
        test = [example for example, leak in zip(audit, leaks, strict=True) if not leak]
        on_audit = len(test) >= FEWEST_AUDITED
        if not on_audit:
            train, test = hold_out(train)
        rows = []
        for row in compare(task_for(topic), train, test, names, cache_of(project_id)):
            rows.append(row | {"on_audit": on_audit})
            QuestionModel.objects.filter(pk=model.pk).update(comparison=rows)
            job.report(done=len(rows))
