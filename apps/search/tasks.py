from chartsift.apps.search.index import indexing
from chartsift.jobs.kinds import Continue, job_kind
from chartsift.jobs.models import Job


@job_kind(indexing.JOB, cluster="read", label="Indexing words")
def index(job: Job) -> None:
    assert job.project_id
    if indexing.would_slow_an_import(job.project_id):
        indexing.schedule_indexing(job.project_id, delay=indexing.WAIT_FOR_IMPORT)
        return
    done = job.done + indexing.index_slice(job.project_id)
    left = indexing.pending_documents(job.project_id).count()
    job.report(done=done, total=done + left)
    if left:
        raise Continue
    if done > indexing.PAGES_IN_A_SLICE:
        indexing.refresh_statistics()
