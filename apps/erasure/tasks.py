from chartsift.apps.erasure import steps
from chartsift.jobs.kinds import job_kind

job_kind(steps.ERASE, cluster="read", label="Erasing a patient")(steps.erase)
job_kind(steps.FORGET_WORDS, cluster="read", label="Removing an erased patient's words")(steps.forget_words)
job_kind(steps.SWEEP, cluster="read", label="Sweeping up after an erasure")(steps.sweep)
