"""This app's jobs. Their code is imported on first use, since the web process loads no learning library."""

from pkgutil import resolve_name

from chartsift.apps.models import goals, schedule
from chartsift.apps.models.deep.predictions import note_failure
from chartsift.jobs.kinds import Continue, job_kind
from chartsift.jobs.models import Job

JOBS = {
    schedule.LEARN: ("learn", "Learning from answers", "online.updates:learn"),
    schedule.RESCORE: ("learn", "Suggesting for the head of the queue", "online.updates:rescore"),
    schedule.FREEZE: ("learn", "Saving model versions", "online.updates:freeze_versions"),
    schedule.SCORE_NEW: ("learn", "Suggesting for new documents", "online.batch_prediction:sweep"),
    schedule.SWEEP: ("learn", "Updating all suggestions", "online.batch_prediction:sweep"),
    schedule.STUDY: ("train", "Evaluating models", "evaluation.rounds:study"),
    schedule.COMPARE: ("train", "Comparing methods", "evaluation.baselines:compare_methods"),
    schedule.TRAIN: ("train", "Training a deep model", "deep.sandbox:run_apart"),
    schedule.FORECAST: ("train", "Predicting with a deep model", "deep.sandbox:run_apart"),
}


def work(job: Job) -> None:
    schedule.take_turn(job)
    resolve_name(f"chartsift.apps.models.{JOBS[job.kind][2]}")(job, job.project_id)


for name, (cluster, label, _) in JOBS.items():
    job_kind(name, cluster=cluster, label=label, on_failure=note_failure if name == schedule.FORECAST else None)(work)


@job_kind(schedule.WITHDRAW, cluster="read", label="Withdrawing accepted values")
def withdraw(job: Job) -> None:
    assert job.project_id
    if goals.withdraw_slice(job.project_id):
        raise Continue
