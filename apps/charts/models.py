from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from chartsift.accounts.models import Project, User
from chartsift.apps.annotation.models import Option
from chartsift.apps.documents.models import Document, Patient


class TriageRule(models.Model):
    """A saved search that places documents in the inbox. The first rule that matches wins, urgent ones first."""

    class Action(models.TextChoices):
        URGENT = "urgent", "Put on top, and mark overdue if nobody signs it off"
        RAISE = "raise", "Put above the rest"
        FOLD = "fold", "Fold away"

    project = models.ForeignKey(Project, models.PROTECT, related_name="triage_rules")
    name = models.CharField(max_length=100)
    query = models.TextField()
    action = models.CharField(max_length=10, choices=Action.choices)
    overdue_hours = models.PositiveIntegerField(default=24)
    position = models.PositiveIntegerField(default=0)

    @property
    def is_urgent(self) -> bool:
        return self.action == self.Action.URGENT


class SeenDocument(models.Model):
    document = models.ForeignKey(Document, models.CASCADE, db_index=False, related_name="+")
    user = models.ForeignKey(User, models.PROTECT, db_index=False, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["document", "user"], name="seen_once")]


class SignOff(models.Model):
    class Change(models.TextChoices):
        MOVED = "moved", "Moved to another patient"
        CORRECTED = "corrected"

    document = models.OneToOneField(Document, models.CASCADE, related_name="sign_off")
    user = models.ForeignKey(User, models.PROTECT, db_index=False, related_name="+")
    at = models.DateTimeField(db_default=Now())
    # The urgent rules that matched when it was signed. It returns to the inbox if any other does.
    met_rules = ArrayField(models.BigIntegerField(), db_default=[], default=list)
    # Copies of the document's columns, to detect a change.
    patient = models.ForeignKey(Patient, models.SET_NULL, null=True, related_name="+")
    content_hash = models.UUIDField(null=True)
    status = models.CharField(max_length=12, blank=True, db_default="", default="")
    # How the document has changed since. Any change needs a new sign-off.
    change = models.CharField(max_length=10, choices=Change.choices, blank=True, db_default="", default="")

    @property
    def why_outdated(self) -> str:
        """For a sign-off that is no longer current."""
        return f"{self.get_change_display() or 'Turned urgent'} after it was signed off"


class FollowedPatient(models.Model):
    """One of a clinician's own patients."""

    user = models.ForeignKey(User, models.PROTECT, db_index=False, related_name="+")
    patient = models.ForeignKey(Patient, models.CASCADE, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "patient"], name="followed_once")]


class ContentsEntry(models.Model):
    """A run of pages that the mail room's models take for one report within a long document."""

    document = models.ForeignKey(Document, models.CASCADE, db_index=False, related_name="+")
    first_page = models.PositiveIntegerField()
    last_page = models.PositiveIntegerField()
    title = models.CharField(max_length=100, blank=True)  # as printed
    is_cover = models.BooleanField(default=False)

    is_pending = models.BooleanField(default=True)  # the columns below are still to be proposed
    clinical_date = models.DateField(null=True)
    type = models.ForeignKey(Option, models.SET_NULL, null=True, db_index=False, related_name="+")
    other_patient_pages = ArrayField(models.PositiveIntegerField(), default=list)  # they name someone else

    class Meta:
        constraints = [models.UniqueConstraint(fields=["document", "first_page"], name="one_contents_entry")]
        indexes = [models.Index(fields=["id"], condition=models.Q(is_pending=True), name="pending_contents")]

    @property
    def pages(self) -> str:
        """As people write it, and as a download takes it."""
        return f"{self.first_page}-{self.last_page}" if self.last_page > self.first_page else str(self.first_page)
