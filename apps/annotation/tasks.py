from chartsift.apps.annotation.subjects import SLICE, refresh_slice
from chartsift.jobs.kinds import job_kind
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue


@job_kind("annotation.refresh", cluster="read", label="Applying changed questions")
def refresh(job: Job) -> None:
    assert job.project_id
    reached = refresh_slice(job.project_id, after=job.payload["after"])
    if reached is not None:
        job.checkpoint({"after": reached})
        job.report(done=job.done + SLICE)
        raise Continue
