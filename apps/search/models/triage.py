from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from chartsift.accounts.models import Project, User
from chartsift.apps.documents.models import Document, Patient


class TriageRule(models.Model):
    """A saved search that places documents in the inbox. The first rule that matches wins, urgent ones first."""

    class Action(models.TextChoices):
        URGENT = "urgent", "Put on top, and mark overdue if nobody signs it off"
        RAISE = "raise", "Put above the rest"
        FOLD = "fold", "Fold away"

    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    name = models.CharField(max_length=100)
    query = models.TextField()
    action = models.CharField(max_length=10, choices=Action.choices)
    overdue_hours = models.PositiveIntegerField(default=24)
    position = models.PositiveIntegerField(default=0)


class Seen(models.Model):
    document = models.ForeignKey(Document, models.CASCADE, db_index=False, related_name="+")
    user = models.ForeignKey(User, models.PROTECT, db_index=False, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["document", "user"], name="seen_once")]


class SignOff(models.Model):
    document = models.OneToOneField(Document, models.CASCADE, related_name="sign_off")
    user = models.ForeignKey(User, models.PROTECT, db_index=False, related_name="+")
    at = models.DateTimeField(db_default=Now())
    # The urgent rules that matched when it was signed. It returns to the inbox if any other does.
    met_rules = ArrayField(models.BigIntegerField(), db_default=[], default=list)
    # The document's patient, kept here to tell when that changes.
    patient = models.ForeignKey(Patient, models.SET_NULL, null=True, related_name="+")
    is_moved = models.BooleanField(db_default=False, default=False)

    @property
    def why_outdated(self) -> str:
        """For one that no longer stands."""
        return f"{'Moved to another patient' if self.is_moved else 'Turned urgent'} after it was signed off"


class Following(models.Model):
    """One of a clinician's own patients."""

    user = models.ForeignKey(User, models.PROTECT, db_index=False, related_name="+")
    patient = models.ForeignKey(Patient, models.CASCADE, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "patient"], name="followed_once")]
