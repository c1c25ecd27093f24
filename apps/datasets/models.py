"""Dataset versions, their rows and files, and what is recorded about their redaction."""

from functools import cached_property
from typing import Any

import pgtrigger
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Lower, Now
from django.dispatch import receiver

from chartsift.accounts.models import Member, Project, User
from chartsift.accounts.roles import Right, Role
from chartsift.accounts.signals import member_changed
from chartsift.apps.datasets.definitions import DatasetDefinition
from chartsift.apps.documents.models import Document, Patient

FROZEN_COLUMNS = ("name", "version", "choices", "sheet", "checksum", "frozen_at")


class DatasetQuerySet(models.QuerySet["Dataset"]):
    def visible_to(self, member: Member) -> "DatasetQuerySet":
        datasets = self.filter(project=member.project_id).exclude(state=Dataset.State.SPREADSHEET)
        if member.may(Right.MANAGE):
            return datasets
        return datasets.filter(readers=member.user_id) if member.may(Right.DATASETS) else datasets.none()


class Dataset(models.Model):
    """One version. Versions that share a name keep each patient in the same split."""

    class State(models.TextChoices):
        FREEZING = "freezing"
        PREVIEW = "preview", "Needs a preview"
        FROZEN = "frozen"
        FAILED = "failed"
        WITHDRAWN = "withdrawn"
        SPREADSHEET = "spreadsheet"  # a search's export, kept only to record which patients it held

    class Erased(models.TextChoices):
        """What erasing a patient has changed."""

        ROWS = "rows", "It was withdrawn because a patient in it was erased."
        TERM = "term", "Its search named a patient who was erased. Only that part changed, and it now matches nobody."
        EXCLUSION = (
            "exclusion",
            "Its search left out documents by naming a patient who was erased. It no longer leaves them out.",
        )
        PHRASE = "phrase", "Added redactions that named an erased patient are no longer listed, and still apply."
        EVERYTHING = (
            "everything",
            "An erasure under an earlier release cleared its search and its added redactions. Enter them again.",
        )

    project = models.ForeignKey(Project, models.PROTECT, db_index=False, related_name="+")
    name = models.CharField(max_length=100)
    version = models.PositiveIntegerField(null=True)
    description = models.TextField(blank=True)
    choices = models.JSONField()  # see `DatasetDefinition`
    # These two may name patients, so only managers see them, and an erasure takes its patient out of them.
    query = models.TextField(blank=True)
    phrases = ArrayField(models.TextField(), default=list)  # what redaction missed
    erased_phrases = ArrayField(models.CharField(max_length=40), default=list, db_default=[])  # as keyed hashes
    # Keyed hashes of the phrases that a manager took off the list, so that they are not inherited again.
    removed_phrases = ArrayField(models.CharField(max_length=24), default=list, db_default=[])
    erased = ArrayField(models.CharField(max_length=10), default=list, db_default=[])  # see `Erased`

    state = models.CharField(max_length=12, choices=State.choices, default=State.FREEZING)
    error = models.TextField(blank=True)
    sheet = models.JSONField(default=dict)
    needs_redaction = models.BooleanField(default=False, db_default=False)  # the draft lags behind `phrases`
    recheck = models.JSONField(null=True)  # counts and offsets from `recheck_job`
    checksum = models.CharField(max_length=64, blank=True)  # SHA-256 of the Parquet file
    created_by = models.ForeignKey(User, models.PROTECT, db_index=False, related_name="+")
    created_at = models.DateTimeField(db_default=Now())
    frozen_at = models.DateTimeField(null=True)
    readers = models.ManyToManyField(User, related_name="+")
    seen_by = models.ManyToManyField(User, related_name="+")  # users whose exposure to every row is recorded

    objects = DatasetQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint("project", Lower("name"), "version", name="one_dataset_version")]
        triggers = [
            pgtrigger.Protect(
                name="frozen_datasets_never_change",
                operation=pgtrigger.Update,
                condition=pgtrigger.Condition(
                    "OLD.frozen_at IS NOT NULL AND ({}) IS DISTINCT FROM ({})".format(
                        *(", ".join(f"{row}.{column}" for column in FROZEN_COLUMNS) for row in ("OLD", "NEW"))
                    )
                ),
            )
        ]

    def __str__(self) -> str:
        return f"{self.name}, version {self.version}"

    @cached_property
    def definition(self) -> DatasetDefinition:
        return DatasetDefinition(**self.choices)

    @property
    def is_redacted(self) -> bool:
        return bool(self.sheet.get("redacted_with"))

    @property
    def job_group(self) -> str:
        return f"dataset:{self.pk}"

    @property
    def erasure_notes(self) -> list[str]:
        return [str(change.label) for change in self.Erased if change in self.erased]

    @property
    def finds_more_since_erasure(self) -> bool:
        return self.Erased.EXCLUSION in self.erased or self.Erased.EVERYTHING in self.erased

    def note_erased(self, change: Erased) -> None:
        self.erased = sorted({*self.erased, change.value})
        self.save(update_fields=["erased"])

    def versions(self) -> DatasetQuerySet:
        return Dataset.objects.filter(project=self.project_id, name__iexact=self.name, version__isnull=False)


@receiver(member_changed)
def end_releases(member: Member, **_: Any) -> None:
    """Otherwise the member would regain these datasets on becoming a researcher again."""
    if member.removed_at or Role.RESEARCHER not in member.roles:
        Dataset.readers.through.objects.filter(dataset__project=member.project_id, user=member.user_id).delete()


class DatasetRow(models.Model):
    """A row's patient or document, and a snapshot of its facts at the moment of freezing. It is never released."""

    pk = models.CompositePrimaryKey("dataset", "key")
    # Inserted a million at a time, so there are no foreign key constraints.
    dataset = models.ForeignKey(Dataset, models.CASCADE, db_index=False, db_constraint=False, related_name="rows")
    key = models.BigIntegerField()  # the row's released id, which also orders the rows
    document_id = models.BigIntegerField(null=True)
    patient_id = models.BigIntegerField(null=True)
    split = models.PositiveSmallIntegerField()  # an index into `SPLITS`
    day = models.DateField(null=True)  # of the document; for a patient, the index date or else their first document's
    index_date = models.DateField(null=True)
    documents = models.PositiveIntegerField()
    dated_documents = models.JSONField(null=True)  # see `snapshot.SnapshotRow`
    facts = models.JSONField(null=True)  # see `snapshot.FrozenFact`
    answers = models.JSONField(null=True)  # see `snapshot.FrozenAnswer`


class DatasetFile(models.Model):
    PART = "part"  # of a Parquet file that is being written in slices
    RARE_WORDS = "rare_words"  # of a draft

    dataset = models.ForeignKey(Dataset, models.CASCADE, db_index=False, related_name="files")
    format = models.CharField(max_length=10)
    number = models.PositiveIntegerField(default=0)
    file = models.FileField(max_length=200)
    size = models.BigIntegerField()
    sha256 = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dataset", "format", "number"], name="one_dataset_file")]


class RedactedRow(models.Model):
    """Offsets into one row's released text. It holds no words."""

    pk = models.CompositePrimaryKey("dataset", "position")
    dataset = models.ForeignKey(
        Dataset, models.CASCADE, db_index=False, db_constraint=False, related_name="redacted_rows"
    )
    position = models.PositiveIntegerField()  # in the released table
    risk = models.FloatField()  # of a missed identifier
    marks = models.JSONField()  # see `marks.RowMarks`

    class Meta:
        indexes = [models.Index(fields=["dataset", "-risk", "position"], name="likeliest_misses")]


class RedactionCache(models.Model):
    """The tagger's spans for the texts of one document, or of one patient's row. It holds no words."""

    document = models.OneToOneField(Document, models.CASCADE, null=True, related_name="+")
    patient = models.OneToOneField(Patient, models.CASCADE, null=True, related_name="+")
    version = models.CharField(max_length=64)  # of the redactor
    spans = models.JSONField()  # by a digest of each text


class ClearedWord(models.Model):
    """A word that a manager has judged not to be an identifier."""

    project = models.ForeignKey(Project, models.PROTECT, db_index=False, related_name="+")
    digest = models.CharField(max_length=24)  # a keyed hash

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "digest"], name="one_cleared_word")]


class SampleCheck(models.Model):
    """A random sample of one redacted table's rows, with a manager's verdict on each."""

    dataset = models.ForeignKey(Dataset, models.CASCADE, db_index=False, related_name="sample_checks")
    checksum = models.CharField(max_length=64)  # of the draft or frozen table
    redactor_version = models.TextField(blank=True)
    positions = ArrayField(models.PositiveIntegerField())
    verdicts = ArrayField(models.BooleanField(null=True))  # whether an identifier was left; null until it is read
    upper_bound = models.FloatField(null=True)
    bounds_later_drafts = models.BooleanField(default=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dataset", "checksum"], name="one_sample_check")]
