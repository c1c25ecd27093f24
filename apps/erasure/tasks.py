from chartsift.apps.erasure import jobs
from chartsift.jobs.kinds import job_kind

job_kind(jobs.ERASE, cluster="read", label="Erasing a patient")(jobs.erase)
job_kind(jobs.REMOVE_WORDS, cluster="read", label="Removing an erased patient's words")(jobs.remove_index_words)
job_kind(jobs.DELETE_ORPHANS, cluster="read", label="Deleting orphaned files after an erasure")(
    jobs.delete_orphaned_files
)
