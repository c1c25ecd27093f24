"""The index of words. It follows from the readings, and holds patients' words."""

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models

from chartsift.accounts.models import Project
from chartsift.apps.documents.models import Document


class Word(models.Model):
    """One spelling that stands in a project's documents. A search widens each of its words to a set of these."""

    id = models.AutoField(primary_key=True)
    project = models.ForeignKey(Project, models.PROTECT, db_index=False, db_constraint=False, related_name="+")
    text = models.TextField(db_collation="C")  # so that the index serves prefixes too
    # These two are empty where they are the same as the text, as they are for every number.
    stem = models.TextField(db_collation="C")
    outline = models.TextField(db_collation="C")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "text"], name="one_word")]
        indexes = [
            models.Index(fields=["project", "stem"], condition=~models.Q(stem=""), name="word_stems"),
            models.Index(fields=["project", "outline"], condition=~models.Q(outline=""), name="word_outlines"),
        ]


class Wording(models.Model):
    """A document's words, as ids. Unlike a `tsvector`, it keeps their order however many there are."""

    document = models.OneToOneField(Document, models.CASCADE, primary_key=True, related_name="wording")
    words = ArrayField(models.IntegerField())
    sequence = models.TextField(db_collation="C")  # see `words.sequences`
    newest_reading = models.BigIntegerField()

    class Meta:
        # The limit, in kB, holds one slice of the job, which then merges it at once.
        indexes = [GinIndex(fields=["words"], gin_pending_list_limit=32_768, name="wording_words")]


class Unindexed(models.Model):
    """A document waits for the index. One that is read again meanwhile has two rows, so no reading is missed."""

    project = models.ForeignKey(Project, models.PROTECT, db_index=False, db_constraint=False, related_name="+")
    document = models.ForeignKey(Document, models.CASCADE, db_index=False, db_constraint=False, related_name="+")

    class Meta:
        indexes = [models.Index(fields=["project", "id"], name="unindexed_in_order")]
