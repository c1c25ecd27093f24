"""Daily page reconciliation. Pages received and pages placed are counted separately, so a lost page shows."""

from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Annotated

from django.db.models import Count, Min, Q, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents.models import Document, Upload
from chartsift.apps.mailroom.models import Sheet

DAYS = 30
UNOPENED = Q(state__in=[Upload.State.FAILED, Upload.State.CANCELLED], is_opened=False, kind__in=["", "document", "zip"])
"""Uploads whose pages could not even be counted."""


@dataclass
class MailDay:
    """The pages that were received on one day."""

    day: date
    faxes: int = 0
    received: Annotated[int, "Pages, as are the next four."] = 0
    filed: int = 0
    set_aside: int = 0
    waiting: int = 0
    unaccounted: int = field(init=False)
    unopened_files: int = 0

    def __post_init__(self) -> None:
        self.unaccounted = self.received - self.filed - self.set_aside - self.waiting


def daily_count(member: Member, *, since: date | None = None) -> list[MailDay]:
    """Newest first. By default the last thirty days, extended back to the oldest waiting page."""
    member.require(Right.FILE)
    documents = Document.objects.filter(project=member.project_id)
    if since is None:
        oldest = documents.filter(mail=Document.Mail.WAITING).aggregate(at=Min("received_at"))["at"]
        since = min(timezone.localdate() - timedelta(days=DAYS - 1), timezone.localdate(oldest))
    start = timezone.make_aware(datetime.combine(max(since, date(1970, 1, 1)), time()))
    faxes = documents.filter(mail__in=[Document.Mail.WAITING, Document.Mail.SORTED], received_at__gte=start)
    sheets = Sheet.objects.filter(original_page__document__in=faxes)
    unopened = Upload.objects.filter(UNOPENED, project=member.project_id, is_mail=True, created_at__gte=start)
    is_current = Q(aside="", page__document__superseded_at=None)
    counts = (
        faxes.values(day=TruncDate("received_at")).annotate(faxes=Count("pk"), received=Sum("page_count")),
        sheets.values(day=TruncDate("original_page__document__received_at")).annotate(
            filed=Count("pk", filter=is_current & Q(page__document__mail=Document.Mail.FILED)),
            waiting=Count("pk", filter=is_current & Q(page__document__mail=Document.Mail.WAITING)),
            set_aside=Count("pk", filter=~Q(aside="")),
        ),
        unopened.values(day=TruncDate("created_at")).annotate(unopened_files=Count("pk")),
    )
    days: dict[date, dict] = {}
    for row in (row for rows in counts for row in rows):
        days.setdefault(row["day"], {}).update(row)
    return [MailDay(**days[day]) for day in sorted(days, reverse=True)]
