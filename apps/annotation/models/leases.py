"""Leases and drafts, shared by the workbench's assignments and the mail room's faxes."""

from datetime import timedelta
from typing import Any, ClassVar

from django.db import models
from django.utils import timezone

from chartsift.errors import ConflictError


class LeasedWork(models.Model):
    """Work that one person has until `expires_at`, with the draft that they save as they go.

    Every write names the version that it is based on, so a late or repeated request changes nothing.
    Lock the row before calling these methods.
    """

    STALE_MESSAGE: ClassVar[str]
    DRAFT_COUNTER: ClassVar[str] = "version"
    """The column that counts saved drafts."""

    expires_at = models.DateTimeField(default=timezone.now)
    version = models.PositiveIntegerField(default=0)
    draft = models.JSONField(null=True)

    class Meta:
        abstract = True

    def start_lease(self, duration: timedelta) -> None:
        self.expires_at = timezone.now() + duration

    def check_version(self, version: int) -> None:
        if version != self.version:
            raise ConflictError(self.STALE_MESSAGE)

    def save_draft(self, draft: Any, *, based_on: int, lease: timedelta) -> None:
        """Store the draft and extend the lease. `based_on` is the `DRAFT_COUNTER` that the client last saw."""
        if based_on == getattr(self, self.DRAFT_COUNTER):
            setattr(self, self.DRAFT_COUNTER, based_on + 1)
            self.draft, self.expires_at = draft, max(self.expires_at, timezone.now() + lease)
            self.save()
        elif draft != self.draft:  # The same draft again is a retry after a lost response.
            raise ConflictError(self.STALE_MESSAGE)
