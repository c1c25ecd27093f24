"""A subject's comment thread. Reviewers read all of it. Annotators read their own comments and those sent to them."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Exists, OuterRef, Q

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.apps.annotation.blinding import expose
from chartsift.apps.annotation.models import Assignment, Comment, Flag, Subject

LONGEST_COMMENT = 2000


@dataclass(frozen=True)
class Message:
    """A comment, or the comment of a flag."""

    author: str
    text: str
    created_at: datetime
    is_flag: bool = False
    is_open: bool = False


def add_comment(member: Member, subject: Subject, text: str, *, to: Collection[int] | None) -> None:
    """On a locked subject. It goes `to` these annotators, or with None to the reviewers. A repeat adds nothing."""
    last = subject.comments.order_by("pk").last()
    recipients = sorted(set(to or ()) - {member.user_id})
    if last and (last.user_id, last.text, last.recipients) == (member.user_id, text, recipients):
        return
    subject.comments.create(user_id=member.user_id, text=text, recipients=recipients, awaits_reviewer=to is None)
    subject.assignments.filter(user__in=recipients).update(has_unread_comment=True)
    audit.record(member, "subject.commented", subject, document=subject.document_id)


def participants(subject: Subject) -> list[int]:
    """Those who have answered, flagged or commented. A rater who has yet to do so stays blind."""
    spoke = Q(user__in=subject.flags.values("user")) | Q(user__in=subject.comments.values("user"))
    return list(subject.assignments.filter(spoke | Q(version__gt=0)).values_list("user", flat=True))


def read_as_reviewer(subject: Subject) -> list[Message]:
    subject.comments.filter(awaits_reviewer=True).update(awaits_reviewer=False)
    return _thread(subject, Q(), Q())


def read_as_annotator(assignment: Assignment) -> list[Message]:
    own = Q(user=assignment.user_id)
    if assignment.has_unread_comment:
        expose(assignment.user_id, [assignment.subject_id])  # a reviewer's comment may name a value
        Assignment.objects.filter(pk=assignment.pk).update(has_unread_comment=False)
    return _thread(assignment.subject, own, own | Q(recipients__contains=[assignment.user_id]))


def has_thread() -> Q:
    """Of an assignment: whether its annotator has anything to read."""
    same = Q(subject=OuterRef("subject"))
    own = Q(user=OuterRef("user"))
    comments = Comment.objects.filter(same, own | Q(recipients__contains=[OuterRef("user")]))
    return Q(Exists(Flag.objects.filter(same, own))) | Q(Exists(comments))


def _thread(subject: Subject, which_flags: Q, which_comments: Q) -> list[Message]:
    flags = Flag.objects.filter(which_flags, subject=subject).select_related("user")
    comments = Comment.objects.filter(which_comments, subject=subject).select_related("user")
    messages = [Message(f.user.username, f.comment, f.created_at, True, not f.resolved_at) for f in flags]
    messages += [Message(comment.user.username, comment.text, comment.created_at) for comment in comments]
    return sorted(messages, key=lambda message: message.created_at)
