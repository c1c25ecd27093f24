from django.contrib.postgres.fields import ArrayField
from django.db import models

from chartsift.accounts.models import Project


class Vocabulary(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    name = models.CharField(max_length=100)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_vocabulary_name")]


class Term(models.Model):
    vocabulary = models.ForeignKey(Vocabulary, models.CASCADE, related_name="terms")
    code = models.TextField(blank=True)
    name = models.TextField()
    synonyms = ArrayField(models.TextField(), default=list)
    parents = ArrayField(models.TextField(), default=list)


class TermName(models.Model):
    """One way to write a term: the comparison key of its code, its name or a synonym."""

    vocabulary = models.ForeignKey(Vocabulary, models.CASCADE, db_index=False, related_name="+")
    term = models.ForeignKey(Term, models.CASCADE, related_name="names")
    key = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["vocabulary", "key"])]
