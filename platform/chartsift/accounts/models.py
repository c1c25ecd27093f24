import hashlib
import hmac
import secrets
from functools import cached_property

import pgtrigger
from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.contrib.auth.models import UserManager as BaseUserManager
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex, OpClass
from django.db import models
from django.db.models.fields.json import KeyTransform
from django.db.models.functions import Lower, Now
from django.http import Http404

from chartsift.accounts.roles import RIGHTS, Right, Role


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest_of(secret: str) -> str:
    """What is stored in place of a link or a token. They are random, so a plain hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(username__iexact=username)


class User(AbstractUser):
    sso_identity = models.TextField(null=True, blank=True, unique=True)  # the issuer, and its id for the person
    totp_secret = models.CharField(max_length=32, blank=True, default="", db_default="")
    totp_used = models.BigIntegerField(default=0, db_default=0)  # the time step of the last code, to stop its reuse
    recovery_digests = ArrayField(models.CharField(max_length=64), blank=True, default=list, db_default=[])

    objects = UserManager()  # type: ignore[misc]

    class Meta:
        constraints = [models.UniqueConstraint(Lower("username"), name="one_username_in_any_case")]

    @property
    def uses_password(self) -> bool:
        return settings.HAS_PASSWORDS and self.has_usable_password()

    @property
    def needs_totp(self) -> bool:
        return settings.REQUIRE_TOTP == "everyone" or (settings.REQUIRE_TOTP == "passwords" and self.uses_password)

    @property
    def lacks_totp(self) -> bool:
        return self.needs_totp and not self.totp_secret


class Purpose(models.TextChoices):
    STUDY = "study", "A labelling study: annotate documents, measure agreement, and train models"
    REGISTRY = "registry", "A registry: abstract fields from each patient's reports"
    CLINIC = "clinic", "A clinic's inbox and faxes: split, file and triage what arrives"


class Project(models.Model):
    name = models.CharField(max_length=100)
    slug = models.SlugField(unique=True, max_length=60)
    description = models.TextField(blank=True)
    purpose = models.CharField(max_length=10, choices=Purpose.choices, blank=True, default="", db_default="")
    is_synthetic = models.BooleanField(default=False)
    key = models.CharField(max_length=64, default=new_secret, editable=False)
    created_at = models.DateTimeField(db_default=Now())

    def keyed_hash(self, purpose: str, text: str) -> bytes:
        """Stable within the project, and unpredictable outside it: for samples and pseudonyms."""
        return hmac.digest(self.key.encode(), f"{purpose}\0{text}".encode(), "sha256")


class MemberQuerySet(models.QuerySet["Member"]):
    def active(self) -> "MemberQuerySet":
        return self.filter(removed_at=None, user__is_active=True)


class Member(models.Model):
    """A user's membership of a project. Every service function takes one, and checks its rights."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="members")
    user = models.ForeignKey(User, models.PROTECT, related_name="memberships")
    roles = ArrayField(models.CharField(max_length=20, choices=Role.choices))
    joined_at = models.DateTimeField(db_default=Now())
    removed_at = models.DateTimeField(null=True)

    objects = MemberQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_membership")]

    def may(self, *any_of: Right) -> bool:
        return self.removed_at is None and any(right in RIGHTS[role] for role in self.roles for right in any_of)

    def require(self, *any_of: Right) -> None:
        if not self.may(*any_of):
            raise Http404

    @cached_property
    def can(self) -> dict[str, bool]:
        """For templates: `{% if member.can.manage %}`."""
        return {right.name.lower(): self.may(right) for right in Right}


class Invitation(models.Model):
    """A one-time link. Without a project, it makes the first account."""

    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="invitations")
    roles = ArrayField(models.CharField(max_length=20, choices=Role.choices), default=list)
    note = models.CharField(max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True)
    created_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    expires_at = models.DateTimeField()
    closed_at = models.DateTimeField(null=True)


class Token(models.Model):
    """A personal API token. It never has more rights than its owner."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="+")
    # Slugs of projects that its owner was removed from. A new invitation does not restore the token's access.
    excluded_projects = ArrayField(models.CharField(max_length=60), default=list, db_default=[])
    is_read_only = models.BooleanField(default=False)
    created_at = models.DateTimeField(db_default=Now())
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)


class IdempotencyRecord(models.Model):
    """The response to a write that may be retried. It may hold patients' text, so it is kept for only a day."""

    user = models.ForeignKey(User, models.CASCADE, db_index=False, related_name="+")
    key = models.CharField(max_length=64)
    request = models.CharField(max_length=64)
    status = models.PositiveSmallIntegerField(default=0)
    reply = models.TextField(blank=True)
    created_at = models.DateTimeField(db_default=Now(), db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_record_for_a_key")]


class RequestCount(models.Model):
    """A caller's API requests in one minute. The table is unlogged, so counting never waits for the disk."""

    pk = models.CompositePrimaryKey("caller", "minute")
    caller = models.TextField()
    minute = models.BigIntegerField()
    count = models.IntegerField()


INDEXED_DETAIL_KEYS = ("documents", "patients", "document", "left")


class AuditEvent(models.Model):
    """Who did what. It holds ids and no patient's text, so it can outlive an erasure."""

    project = models.ForeignKey(Project, models.PROTECT, null=True, db_index=False, db_constraint=False)
    user = models.ForeignKey(User, models.PROTECT, null=True, db_index=False, db_constraint=False)
    action = models.CharField(max_length=50)
    target_type = models.CharField(max_length=30, blank=True)
    target_id = models.BigIntegerField(null=True)
    details = models.JSONField(default=dict)
    at = models.DateTimeField(db_default=Now())

    class Meta:
        indexes = [
            models.Index(fields=["project", "-id"]),
            models.Index(fields=["target_type", "target_id"]),
            # For the access report. The pending list is kept short, because every lookup scans it.
            *(
                GinIndex(
                    OpClass(KeyTransform(name, "details"), "jsonb_path_ops"),
                    condition=models.Q(details__has_key=name),
                    gin_pending_list_limit=64,
                    name=f"audit_by_{name}",
                )
                for name in INDEXED_DETAIL_KEYS
            ),
        ]
        triggers = [
            pgtrigger.Protect(name="audit_is_append_only", operation=pgtrigger.Update | pgtrigger.Delete),
            pgtrigger.Trigger(
                name="audit_is_never_emptied",
                when=pgtrigger.Before,
                operation=pgtrigger.Truncate,
                level=pgtrigger.Statement,
                func="RAISE EXCEPTION 'The audit trail cannot be emptied.';",
            ),
        ]
