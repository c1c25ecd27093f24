from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models.functions import Now

from chartsift.accounts.models import Project, User
from chartsift.apps.documents.models import Document, Patient


class IndexedWord(models.Model):
    """One folded spelling in a project's documents. A search expands each of its words to a set of these."""

    id = models.AutoField(primary_key=True)
    project = models.ForeignKey(Project, models.PROTECT, db_index=False, db_constraint=False, related_name="+")
    text = models.TextField(db_collation="C")  # so that the index serves prefix searches too
    # These two are empty where they equal the text, as for every number.
    stem = models.TextField(db_collation="C")
    lookalike_key = models.TextField(db_collation="C")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "text"], name="one_word")]
        indexes = [
            models.Index(fields=["project", "stem"], condition=~models.Q(stem=""), name="word_stems"),
            models.Index(
                fields=["project", "lookalike_key"], condition=~models.Q(lookalike_key=""), name="word_lookalikes"
            ),
        ]


class IndexEntry(models.Model):
    """A document's words, as ids. Unlike a `tsvector`, it keeps their order in a document of any length."""

    document = models.OneToOneField(Document, models.CASCADE, primary_key=True, related_name="index_entry")
    words = ArrayField(models.IntegerField())  # An id is negated once it is known that no mention is affirmed.
    sequence = models.TextField(db_collation="C")  # see `index.sequences`
    has_assertions = models.BooleanField(db_default=True)  # False until the second pass of `index.indexing`
    newest_reading = models.BigIntegerField()

    class Meta:
        # The limit, in kB, holds one slice of the job, which then merges it at once.
        indexes = [GinIndex(fields=["words"], gin_pending_list_limit=32_768, name="index_entry_words")]


class PendingDocument(models.Model):
    """The indexing queue. A document that is read again while it waits has two rows, so no reading is missed."""

    project = models.ForeignKey(Project, models.PROTECT, db_index=False, db_constraint=False, related_name="+")
    document = models.ForeignKey(Document, models.CASCADE, db_index=False, db_constraint=False, related_name="+")
    has_words = models.BooleanField(db_default=False)  # It waits only for the second pass.
    is_priority = models.BooleanField(db_default=False)  # It came with few others.

    class Meta:
        indexes = [models.Index(fields=["project", "has_words", "id"], name="pending_in_order")]


class SavedSearch(models.Model):
    class View(models.TextChoices):
        DOCUMENTS = "documents"
        TABLE = "table"
        PATIENTS = "patients"

    class Order(models.TextChoices):
        NEWEST = "-received", "Newest arrival"
        OLDEST = "received", "Oldest arrival"
        LATEST_DATE = "-date", "Latest report date"
        EARLIEST_DATE = "date", "Earliest report date"
        RELEVANCE = "relevance", "Relevance"

    project = models.ForeignKey(Project, models.PROTECT, db_index=False, related_name="+")
    owner = models.ForeignKey(User, models.PROTECT, db_index=False, related_name="+")
    name = models.CharField(max_length=100)
    query = models.TextField(blank=True)
    view = models.CharField(max_length=10, choices=View.choices, default=View.DOCUMENTS)
    order = models.CharField(max_length=10, choices=Order.choices, default=Order.NEWEST, db_default=Order.NEWEST)
    columns = ArrayField(models.CharField(max_length=60), default=list, blank=True)
    is_shared = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "owner", "name"], name="one_search_name")]


class PatientList(models.Model):
    """The patients of a pasted list of record numbers. A query names it as `list:12`."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    patients = models.ManyToManyField(Patient, related_name="+")
    created_at = models.DateTimeField(db_default=Now())
