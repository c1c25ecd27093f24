import uuid

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from chartsift.accounts.models import Project

REJECTIONS_TO_WITHHOLD = 3


class Vocabulary(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    name = models.CharField(max_length=100)
    # Changes with the imported terms, so that learners rebuild their index.
    version = models.UUIDField(default=uuid.uuid4)
    # Maps `form.spelling_digest` of a name and code in old answers to the id of the current term.
    renames = models.JSONField(db_default={}, default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_vocabulary_name")]


class Term(models.Model):
    # Terms that are not offered: blocked, or repeatedly rejected and never accepted.
    WITHHELD = Q(is_blocked=True) | Q(accepted=0, rejected__gte=REJECTIONS_TO_WITHHOLD)

    vocabulary = models.ForeignKey(Vocabulary, models.CASCADE, db_index=False, related_name="terms")
    code = models.TextField()  # its name, if it came without one
    name = models.TextField()
    synonyms = ArrayField(models.TextField(), default=list)
    parents = ArrayField(models.TextField(), default=list)  # their codes
    is_learned = models.BooleanField(db_default=False)  # added from answers; editing it makes it an imported term
    is_blocked = models.BooleanField(db_default=False)
    accepted = models.PositiveIntegerField(db_default=0)
    rejected = models.PositiveIntegerField(db_default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["vocabulary", "code"], name="one_term_code")]
        indexes = [
            models.Index(
                fields=["vocabulary"],
                condition=Q(accepted__gt=0) | Q(rejected__gt=0) | Q(is_blocked=True),
                name="term_in_use",
            )
        ]

    @property
    def real_code(self) -> str:
        return "" if self.code == self.name else self.code

    @property
    def is_withheld(self) -> bool:
        return self.is_blocked or (not self.accepted and self.rejected >= REJECTIONS_TO_WITHHOLD)


class TermName(models.Model):
    """One way to write a term: the comparison key of its code, its name or a synonym."""

    vocabulary = models.ForeignKey(Vocabulary, models.CASCADE, db_index=False, db_constraint=False, related_name="+")
    term = models.ForeignKey(Term, models.CASCADE, related_name="names")
    key = models.TextField(db_collation="C")  # so that the index serves prefixes too

    class Meta:
        indexes = [models.Index(fields=["vocabulary", "key"])]
