import uuid
from datetime import datetime

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from chartsift.accounts.models import Member, Project
from chartsift.apps.annotation.models import Subject
from chartsift.apps.documents.models import Document


class Connection(models.Model):
    """The state of one link to another system. Its address and errors hold no secret and no patient's text."""

    class Kind(models.TextChoices):
        HL7 = "hl7", "HL7 listener"
        FHIR_PULL = "fhir_pull", "FHIR pull"
        EMAIL = "email", "E-mail alerts"
        WEBHOOK = "webhook", "Webhook"
        FOLDER = "folder", "Outbound folder"
        FHIR_DELIVERY = "fhir_delivery", "FHIR delivery"
        CHANGE_FEED = "change_feed", "Change feed"

    project = models.ForeignKey(Project, models.PROTECT, db_index=False, related_name="+")
    kind = models.CharField(max_length=20, choices=Kind.choices)
    address = models.CharField(max_length=500)
    state = models.JSONField(default=dict)  # whatever its kind needs to resume, such as a cursor
    messages = models.BigIntegerField(default=0)
    last_message_at = models.DateTimeField(null=True)
    errors = models.JSONField(default=list)  # the latest few, newest first, each with `at` and `text`
    is_failing = models.BooleanField(default=False)
    silent_after = models.DurationField(null=True)  # so long without a message raises an alert
    is_silent = models.BooleanField(default=False)
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "kind", "address"], name="one_connection")]


class ReceivedMessage(models.Model):
    """An acknowledged HL7 message. Its content moves to an upload, and its digest stays to recognise a resend."""

    connection = models.ForeignKey(Connection, models.CASCADE, db_index=False, related_name="+")
    digest = models.UUIDField()  # keyed by the project
    content = models.BinaryField(null=True)
    received_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(fields=["connection", "digest"], name="one_received_message")]
        indexes = [
            models.Index(fields=["connection", "id"], condition=Q(content__isnull=False), name="waiting_messages")
        ]


class Alert(models.Model):
    """One notice to one person. It holds only ids, so its e-mail can hold no patient's data."""

    class Kind(models.TextChoices):
        URGENT = "urgent", "An urgent document has arrived"
        OVERDUE = "overdue", "An urgent document is overdue"
        ESCALATED = "escalated", "Nobody has signed off an urgent document"
        MENTION = "mention", "A comment mentions you or answers you"
        RETURNED = "returned", "Work was sent back to you"
        FAILED = "failed", "A connection is failing"
        SILENT = "silent", "A feed has gone silent"

    member = models.ForeignKey(Member, models.PROTECT, db_index=False, related_name="+")
    kind = models.CharField(max_length=10, choices=Kind.choices)
    document = models.ForeignKey(Document, models.CASCADE, null=True, related_name="+")
    subject = models.ForeignKey(Subject, models.CASCADE, null=True, related_name="+")
    connection = models.ForeignKey(Connection, models.CASCADE, null=True, related_name="+")
    created_at = models.DateTimeField(db_default=Now())
    is_read = models.BooleanField(default=False)
    awaits_email = models.BooleanField(default=False)
    emailed_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["member", "-id"], name="alerts_in_order"),
            models.Index(fields=["member"], condition=Q(is_read=False), name="unread_alerts"),
            models.Index(fields=["member"], condition=Q(awaits_email=True), name="alerts_to_email"),
        ]


class AlertPreferences(models.Model):
    """Without a row, a member gets every alert that their rights allow."""

    member = models.OneToOneField(Member, models.PROTECT, primary_key=True, related_name="alert_preferences")
    muted = ArrayField(models.CharField(max_length=10, choices=Alert.Kind.choices), default=list)
    only_my_patients = models.BooleanField(default=False)


class Escalation(models.Model):
    """The second person, who is told when an urgent document has waited too long for its sign-off."""

    project = models.OneToOneField(Project, models.PROTECT, primary_key=True, related_name="+")
    member = models.ForeignKey(Member, models.PROTECT, null=True, db_index=False, related_name="+")
    minutes = models.PositiveIntegerField(default=60)


class UrgentDocument(models.Model):
    """A document that is urgent and not signed off, and which of its alerts have been raised."""

    document = models.OneToOneField(Document, models.CASCADE, primary_key=True, related_name="+")
    alerted_at = models.DateTimeField()
    is_overdue = models.BooleanField(default=False)
    is_escalated = models.BooleanField(default=False)


class EventType(models.TextChoices):
    READY = "document.ready", "A document has arrived and been read"
    URGENT = "document.urgent", "A document has turned urgent"
    FILED = "document.filed", "The mail room has filed a document"
    CHANGED = "document.changed", "A document has another patient, date or title"
    SUPERSEDED = "document.superseded", "A document was corrected, split or joined"
    FACTS = "facts.changed", "Values other than suggestions have changed"
    ERASED = "patient.erased", "A patient was erased"
    INDEXED = "document.indexed"
    SUGGESTED = "suggestions.changed"


class OutboxEvent(models.Model):
    """A change that waits for the relay. Triggers on the table of facts add one row for each statement."""

    type = models.CharField(max_length=20, choices=EventType.choices)
    project_id = models.BigIntegerField(null=True)  # None for facts
    ids = ArrayField(models.BigIntegerField())  # of documents or patients; for facts, of subjects
    question_ids = ArrayField(models.BigIntegerField(), null=True)  # for facts, one for each of `ids`
    size = models.PositiveIntegerField()


class FactChange(models.Model):
    """The place in the change feed of a subject's latest change to a question. It outlives both."""

    pk = models.CompositePrimaryKey("subject_id", "question_id")
    subject_id = models.BigIntegerField()
    question_id = models.BigIntegerField()
    project = models.ForeignKey(Project, models.PROTECT, db_index=False, db_constraint=False, related_name="+")
    position = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=["project", "position"], name="changes_in_order")]


class SentValues(models.Model):
    """The observations that a FHIR server may hold for a subject, so that they can be corrected or withdrawn."""

    subject = models.ForeignKey(Subject, models.CASCADE, db_index=False, related_name="+")
    server = models.TextField()
    observations = models.JSONField(default=dict)  # by path: its code, status and a keyed hash, but no value
    question_ids = ArrayField(models.BigIntegerField(), default=list)
    is_acknowledged = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["subject", "server"], name="one_record_of_sent_values")]


class Webhook(models.Model):
    connection = models.OneToOneField(Connection, models.CASCADE, primary_key=True, related_name="webhook")
    url = models.TextField()  # its query may hold a secret, so pages show the connection's address
    secret = models.CharField(max_length=100)
    events = ArrayField(models.CharField(max_length=20))
    is_paused = models.BooleanField(default=False)  # messages are kept, and go when it is resumed
    backoff_until = models.DateTimeField(db_default=Now())


class WebhookMessage(models.Model):
    """One event for one webhook, with the log of its attempts."""

    class State(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent"
        FAILED = "failed"

    webhook = models.ForeignKey(Webhook, models.CASCADE, db_index=False, related_name="messages")
    key = models.UUIDField(default=uuid.uuid4)  # the same in every attempt and replay
    type = models.CharField(max_length=20)
    data = models.JSONField()
    created_at = models.DateTimeField(db_default=Now(), db_index=True)
    state = models.CharField(max_length=10, choices=State.choices, default=State.WAITING)
    failures = models.PositiveSmallIntegerField(default=0)  # since it was made or replayed
    due_at = models.DateTimeField(db_default=Now())
    attempts = models.JSONField(default=list)  # each with `at` and `result`

    class Meta:
        indexes = [
            models.Index(fields=["webhook", "-id"], name="webhook_log"),
            models.Index(fields=["webhook", "due_at"], condition=Q(state="waiting"), name="due_webhook_messages"),
        ]

    @property
    def public_id(self) -> str:
        return f"msg_{self.key.hex}"

    @property
    def log(self) -> list[tuple[datetime, str]]:
        return [(datetime.fromisoformat(attempt["at"]), attempt["result"]) for attempt in reversed(self.attempts)]
