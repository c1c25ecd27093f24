"""Sends each person one e-mail for their waiting alerts. It holds fixed sentences and links, and nothing else."""

import smtplib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.urls import reverse

from chartsift.accounts.models import Member
from chartsift.apps.integrations import connections
from chartsift.apps.integrations.alerts.raising import RIGHTS, enqueue_emails
from chartsift.apps.integrations.models import Alert, Connection
from chartsift.apps.integrations.network_errors import describe
from chartsift.configuration import LOOPBACK_HOSTS, setting
from chartsift.errors import UserError
from chartsift.jobs.models import Job
from chartsift.outages import OutageError

TIMEOUT_SECONDS = 10
MAX_LINKS = 10
PAUSED = "E-mail is paused after a restore. Resume it if this installation has replaced the original."


class RecipientRefusedError(UserError):
    def __init__(self, member: Member, code: int) -> None:
        super().__init__(f"The mail server refused the message for {member.user.username}, with code {code}.")
        self.is_temporary = code < 500


def connection_of(project_id: int) -> Connection | None:
    url = setting("CHARTSIFT_SMTP_URL")
    return connections.register(project_id, Connection.Kind.EMAIL, url) if url else None


def backlog(connection: Connection) -> int:
    return Alert.objects.filter(member__project=connection.project_id, awaits_email=True).count()


def pause_all() -> str:
    """After a restore, since the original may still be running. The mail server may not have been named yet."""
    project_ids = set(Member.objects.exclude(user__email="").values_list("project", flat=True))
    for project_id in project_ids:
        connection = connections.register(project_id, Connection.Kind.EMAIL, setting("CHARTSIFT_SMTP_URL"))
        _all_of(connection).update(state={"is_paused": True}, is_failing=False)
    return "E-mail alerts are paused until a manager resumes them under Connections." if project_ids else ""


def is_paused(connection: Connection) -> bool:
    return connection.kind == Connection.Kind.EMAIL and _all_of(connection).filter(state__is_paused=True).exists()


def resume(connection: Connection) -> None:
    _all_of(connection).update(state={}, is_failing=False, errors=[])
    enqueue_emails(connection.project_id)


def _all_of(connection: Connection) -> QuerySet[Connection]:
    """A pause outlasts a change of mail server."""
    return Connection.objects.filter(project=connection.project_id, kind=Connection.Kind.EMAIL)


def enqueue_waiting() -> None:
    """For addresses that the server has put off, and after a job that failed or was cancelled."""
    waiting = Alert.objects.filter(awaits_email=True).values_list("member__project", flat=True)
    for project_id in waiting.distinct() if setting("CHARTSIFT_SMTP_URL") else ():
        enqueue_emails(project_id)


def send_waiting(job: Job) -> None:
    """While the server is down, the job is postponed as for any outage."""
    waiting = Alert.objects.filter(member__project=job.project_id, awaits_email=True)
    if not (waiting.exists() and (connection := connection_of(job.project_id or 0))):
        return
    if is_paused(connection):
        connections.record_error(connection, PAUSED, is_failing=True)  # so that nobody relies on it unawares
        return
    try:
        with _mail_server() as server:
            for member in Member.objects.filter(pk__in=waiting.values("member")).select_related("user", "project"):
                job.report()
                _send_alerts(server, connection, member)
    except UserError as error:
        # One dropped connection is not worth an alert.
        connections.record_error(connection, str(error), is_failing=job.outages > 0)
        raise OutageError(str(error)) from None


def send_test(member: Member) -> str:
    if not member.user.email:
        raise UserError("You have no e-mail address to send a test to. Add one under Alerts.")
    with _mail_server() as server:
        _send(server, member, "This is a test", ["E-mail alerts work.", _link("alerts", member)])
    return f"The mail server accepted a test message for {member.user.email}."


def _send_alerts(server: EmailBackend, connection: Connection, member: Member) -> None:
    waiting = list(Alert.objects.filter(member=member, awaits_email=True).order_by("pk"))
    may_get = member.user.is_active and member.user.email
    due = [alert for alert in waiting if may_get and not alert.is_read and member.may(*RIGHTS[alert.kind])]
    try:
        if due:
            _send(server, member, *_wording(member, due))
            Alert.objects.filter(pk__in=[alert.pk for alert in due]).update(awaits_email=False, emailed_at=Now())
            connections.record_messages(connection)
    except RecipientRefusedError as error:
        connections.record_error(connection, str(error), is_failing=not error.is_temporary)
        if error.is_temporary:
            return
    Alert.objects.filter(pk__in=[alert.pk for alert in waiting]).update(awaits_email=False)


def _wording(member: Member, alerts: Sequence[Alert]) -> tuple[str, list[str]]:
    """The subject and the paragraphs, with the gravest alert first."""
    order = [Alert.Kind.ESCALATED, *Alert.Kind.values]
    alerts = sorted(alerts, key=lambda alert: order.index(alert.kind))
    paragraphs = [f"{one.get_kind_display()}:\n{_link('alert', member, one.pk)}" for one in alerts[:MAX_LINKS]]
    more = f"There are {len(alerts) - MAX_LINKS:,} more. " if len(alerts) > MAX_LINKS else ""
    paragraphs.append(f"{more}See all your alerts, and choose which you get:\n{_link('alerts', member)}")
    return alerts[0].get_kind_display() + (f", and {len(alerts) - 1:,} more" if alerts[1:] else ""), paragraphs


def _link(page: str, member: Member, *ids: int) -> str:
    site = settings.PUBLIC_URL or setting("CHARTSIFT_LOCAL_URL")
    return str(site + reverse(page, args=[member.project.slug, *ids]))


def _send(server: EmailBackend, member: Member, subject: str, paragraphs: list[str]) -> None:
    sender, headers = setting("CHARTSIFT_SMTP_FROM"), {"Auto-Submitted": "auto-generated"}
    text = "\n\n".join(paragraphs) + "\n"
    try:
        server.send_messages(
            [EmailMessage(f"ChartSift: {subject}", text, sender, [member.user.email], headers=headers)]
        )
    except smtplib.SMTPRecipientsRefused as error:
        raise RecipientRefusedError(member, next(iter(error.recipients.values()))[0]) from None
    except smtplib.SMTPDataError as error:  # Some servers refuse an address only now, which must not stop the others.
        raise RecipientRefusedError(member, error.smtp_code) from None


@contextmanager
def _mail_server() -> Iterator[EmailBackend]:
    """Mail leaves this machine only over TLS, and to a server whose certificate is trusted."""
    url = urlsplit(setting("CHARTSIFT_SMTP_URL"))
    is_implicit_tls = url.scheme == "smtps"
    port = url.port or (465 if is_implicit_tls else 587)
    server: Any = EmailBackend(url.hostname, port, use_ssl=is_implicit_tls, timeout=TIMEOUT_SECONDS)
    try:
        server.open()
        server.connection.ehlo()
        if not is_implicit_tls and (url.hostname not in LOOPBACK_HOSTS or server.connection.has_extn("starttls")):
            server.connection.starttls(context=server.ssl_context)
        if user := setting("CHARTSIFT_SMTP_USER"):
            server.connection.login(user, setting("CHARTSIFT_SMTP_PASSWORD"))
        yield server
    except smtplib.SMTPAuthenticationError:
        raise UserError("The mail server refused CHARTSIFT_SMTP_USER and CHARTSIFT_SMTP_PASSWORD.") from None
    except UnicodeEncodeError:
        raise UserError("CHARTSIFT_SMTP_USER and CHARTSIFT_SMTP_PASSWORD may hold only ASCII characters.") from None
    except smtplib.SMTPNotSupportedError:
        raise UserError("The mail server lacks STARTTLS, or does not let anyone sign in.") from None
    except smtplib.SMTPResponseException as error:
        raise UserError(f"The mail server refused the message, with code {error.smtp_code}.") from None
    except OSError as error:
        raise UserError(f"The mail server cannot be reached. {describe(error)}") from None
    finally:
        with suppress(OSError):
            server.close()
