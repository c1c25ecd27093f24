from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from chartsift.accounts.models import Project, User
from chartsift.apps.documents.models import Patient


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
