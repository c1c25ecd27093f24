"""Frozen selections of facts."""

from functools import cached_property

import pgtrigger
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Lower, Now

from chartsift.accounts.models import Member, Project, User
from chartsift.accounts.roles import Right
from chartsift.apps.search.datasets.recipes import Recipe

FROZEN_COLUMNS = ("name", "version", "choices", "sheet", "checksum", "frozen_at")


class DatasetQuerySet(models.QuerySet["Dataset"]):
    def visible_to(self, member: Member) -> "DatasetQuerySet":
        datasets = self.filter(project=member.project_id).exclude(state=Dataset.State.SPREADSHEET)
        if member.may(Right.MANAGE):
            return datasets
        return datasets.filter(readers=member.user_id) if member.may(Right.DATASETS) else datasets.none()


class Dataset(models.Model):
    """One version. The versions that share a name keep their patients on the same side of the splits."""

    class State(models.TextChoices):
        FREEZING = "freezing"
        PREVIEW = "preview", "Needs a preview"
        FROZEN = "frozen"
        FAILED = "failed"
        WITHDRAWN = "withdrawn"
        SPREADSHEET = "spreadsheet"  # was handed over at once; only the record of whom it held remains

    project = models.ForeignKey(Project, models.PROTECT, db_index=False, related_name="+")
    name = models.CharField(max_length=100)
    version = models.PositiveIntegerField(null=True)
    description = models.TextField(blank=True)
    choices = models.JSONField()  # see `Recipe`
    # These two may name patients, so only managers see them, and an erasure clears them.
    query = models.TextField(blank=True)
    phrases = ArrayField(models.TextField(), default=list)  # what redaction missed

    state = models.CharField(max_length=12, choices=State.choices, default=State.FREEZING)
    error = models.TextField(blank=True)
    sheet = models.JSONField(default=dict)
    checksum = models.CharField(max_length=64, blank=True)  # SHA-256 of the Parquet file
    created_by = models.ForeignKey(User, models.PROTECT, db_index=False, related_name="+")
    created_at = models.DateTimeField(db_default=Now())
    frozen_at = models.DateTimeField(null=True)
    readers = models.ManyToManyField(User, related_name="+")
    seen_by = models.ManyToManyField(User, related_name="+")  # their exposure to all of it is on record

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
    def recipe(self) -> Recipe:
        return Recipe(**self.choices)

    @property
    def job_group(self) -> str:
        return f"dataset:{self.pk}"

    def versions(self) -> DatasetQuerySet:
        return Dataset.objects.filter(project=self.project_id, name__iexact=self.name, version__isnull=False)


class DatasetRow(models.Model):
    """Whom a row stands for, and what was known of them at the instant of freezing. It is never released."""

    pk = models.CompositePrimaryKey("dataset", "key")
    # Written a million at a time, so nothing here is checked row by row.
    dataset = models.ForeignKey(Dataset, models.CASCADE, db_index=False, db_constraint=False, related_name="rows")
    key = models.BigIntegerField()  # the row's released id, which also orders the rows
    document_id = models.BigIntegerField(null=True)
    patient_id = models.BigIntegerField(null=True)
    split = models.PositiveSmallIntegerField()  # a place in `SPLITS`
    day = models.DateField(null=True)  # of the document, or of a patient's first
    documents = models.PositiveIntegerField()
    facts = models.JSONField(null=True)  # see `rows.FrozenFact`
    answers = models.JSONField(null=True)  # see `rows.FrozenAnswer`


class DatasetFile(models.Model):
    PART = "part"  # of a Parquet file that is being written in slices

    dataset = models.ForeignKey(Dataset, models.CASCADE, db_index=False, related_name="files")
    format = models.CharField(max_length=10)
    number = models.PositiveIntegerField(default=0)
    file = models.FileField(max_length=200)
    size = models.BigIntegerField()
    sha256 = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dataset", "format", "number"], name="one_dataset_file")]
