from django.db import models
from django.db.models.functions import Now

from chartsift.accounts.models import Member, Project
from chartsift.apps.annotation.models import Sample
from chartsift.jobs.models import Job, State


class AccuracyStudy(models.Model):
    """A test and a reference standard, each a search, compared on the same documents or patients.

    The reference reads only people's answers, and the test only models' values. To validate a model, they are the same.
    """

    class Basis(models.TextChoices):
        SAMPLE = "sample", "A sample"
        EVALUATION = "evaluation", "The evaluation sample"
        ANSWERED = "answered", "All answered records"

    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    reference_query = models.TextField()
    test_query = models.TextField()
    rule_name = models.CharField(max_length=100, blank=True)  # of the triage rule that the test was copied from
    basis = models.CharField(max_length=10, choices=Basis.choices)
    sample = models.ForeignKey(Sample, models.PROTECT, null=True, related_name="+")
    needs_two_people = models.BooleanField(default=False)  # only agreed and adjudicated answers count
    member = models.ForeignKey(Member, models.PROTECT, related_name="+")  # who last asked for it to be computed
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    result = models.JSONField(null=True)  # a `results.StudyResult`, which holds ids and figures
    error = models.TextField(blank=True)
    computed_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(db_default=Now())

    @property
    def is_running(self) -> bool:
        return bool(self.job and self.job.is_active)

    @property
    def problem(self) -> str:
        """Why the last run gave no result."""
        if self.job and self.job.state in (State.FAILED, State.CANCELLED):
            return self.job.error or "It was cancelled."
        return self.error

    @property
    def tested(self) -> str:
        if self.rule_name:
            return f"the rule “{self.rule_name}”"
        return "the model" if self.test_query == self.reference_query else f"the search “{self.test_query}”"
