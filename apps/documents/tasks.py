from collections.abc import Callable
from functools import partial

from chartsift.apps.documents import ocr_jobs
from chartsift.apps.documents.importing import import_job, progress, reimport, uploads
from chartsift.apps.documents.models import Upload
from chartsift.jobs.kinds import Handler, job_kind
from chartsift.jobs.models import Job


def _for_its_upload(act: Callable[[Upload, Job], None]) -> Handler:
    def hook(job: Job) -> None:
        if upload := Upload.objects.filter(pk=job.payload["upload"]).first():
            act(upload, job)

    return hook


_failed = _for_its_upload(lambda upload, job: progress.stop(upload, Upload.State.FAILED, job.error))
_cancelled = _for_its_upload(lambda upload, _: progress.stop(upload, Upload.State.CANCELLED))


@_for_its_upload
def _retried(upload: Upload, job: Job) -> None:
    if job.kind == ocr_jobs.READ:
        ocr_jobs.on_job_retried(job)
    if job.kind == uploads.IMPORT_JOB or ocr_jobs.pages_of(job).filter(is_waiting=True).exists():
        progress.resume(upload)
    if job.kind == uploads.IMPORT_JOB:
        progress.finish_if_complete(upload)


_upload_job = partial(job_kind, cluster="read", on_cancel=_cancelled, on_retry=_retried)
_upload_job(uploads.IMPORT_JOB, label="Importing uploads", on_failure=_failed)(import_job.import_upload)
_upload_job(ocr_jobs.READ, label="OCR", on_failure=ocr_jobs.on_job_stopped)(ocr_jobs.read_slice)
job_kind(
    ocr_jobs.READ_AGAIN,
    cluster="read",
    label="Repeating OCR",
    on_failure=ocr_jobs.on_job_stopped,
    on_cancel=ocr_jobs.on_job_stopped,
    on_retry=ocr_jobs.on_job_retried,
)(ocr_jobs.read_slice)
job_kind(reimport.PREVIEW, cluster="read", label="Previewing changes to uploads")(import_job.preview_upload)
job_kind(reimport.PREVIEW_PAGES, cluster="read", label="Previewing changes to pages")(reimport.preview_pages)
