from functools import cached_property

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from chartsift.accounts.models import Project, User
from chartsift.apps.documents.models import Upload
from chartsift.jobs.models import Job


class Erasure(models.Model):
    """A request to erase a patient, and its progress. It holds only ids, counts and keyed hashes."""

    class State(models.TextChoices):
        RUNNING = "running", "Under way"
        STOPPED = "stopped"
        DONE = "done"

    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    requested_by = models.ForeignKey(User, models.PROTECT, db_index=False, related_name="+")
    patient_ids = ArrayField(models.BigIntegerField())  # the patient, and then those merged into them
    last_upload = models.BigIntegerField()  # Uploads up to this one are searched.
    found_in = ArrayField(models.BigIntegerField(), default=list)  # uploads
    waits_for = models.CharField(max_length=100, blank=True)
    files = ArrayField(models.TextField(), default=list)  # to delete, unless a row still names them
    counts = models.JSONField(default=dict)

    # With these, a folder or feed cannot restore their files and reports, and a manager is told if they are back.
    file_hashes = ArrayField(models.CharField(max_length=32), default=list)
    number_hashes = ArrayField(models.CharField(max_length=32), default=list)

    created_at = models.DateTimeField(db_default=Now())
    removed_at = models.DateTimeField(null=True)  # when the rows were deleted
    finished_at = models.DateTimeField(null=True)

    @property
    def job_group(self) -> str:
        return f"erasure:{self.pk}"

    @cached_property
    def job(self) -> Job | None:
        return None if self.finished_at else Job.objects.filter(group=self.job_group).order_by("pk").last()

    @property
    def state(self) -> State:
        if self.finished_at:
            return self.State.DONE
        return self.State.STOPPED if self.job and self.job.state in ("failed", "cancelled") else self.State.RUNNING

    @property
    def note(self) -> str:
        if self.job and self.state == self.State.STOPPED:
            return self.job.error or "It was cancelled."
        return f"It waits for {self.waits_for}." if self.waits_for else ""


class UploadIndexEntry(models.Model):
    """What an erasure searches in place of an upload's file: see `upload_index`."""

    upload = models.OneToOneField(Upload, models.CASCADE, primary_key=True, related_name="index_entry")
    text = models.TextField()
    keys = ArrayField(models.UUIDField())
