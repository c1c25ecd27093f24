"""Proposes an answer when three or more raters disagree, weighting each by their reliability (Dawid-Skene)."""

from django.db.models import Count, Q

from chartsift.apps.annotation.answer_values import Reply
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Answer, Question, Status, Subject
from chartsift.ml.agreement.dawid_skene import consensus
from chartsift.ml.agreement.ratings import collect_ratings

MIN_RATERS = 3
RECENT_SUBJECTS = 2000


def consensus_answer(form: Form, question: Question, subject_id: int) -> dict[int, float]:
    """The proposed answer's id and confidence. Empty if there is none."""
    labels = Answer.objects.filter(question=question, role=Answer.Role.LABEL, standing=Answer.Standing.CURRENT)
    labels = labels.exclude(status=Status.UNANSWERED).exclude(subject__state=Subject.State.SUPERSEDED)
    if labels.filter(subject=subject_id).count() < MIN_RATERS:
        return {}
    shared = labels.values("subject").annotate(raters=Count("pk")).filter(raters__gt=1).order_by("-subject")
    recent = labels.filter(Q(subject=subject_id) | Q(subject__in=shared.values("subject")[:RECENT_SUBJECTS]))
    classes: dict[object, str] = {}
    rows, answer_with = [], {}
    for pk, subject, source, status, values in recent.values_list("pk", "subject", "source", "status", "values"):
        category = classes.setdefault(
            Reply.load(form, status, values, question.pk).unordered_comparison_key(question), str(len(classes))
        )
        rows.append((subject, source, category))
        if subject == subject_id:
            answer_with[category] = pk
    proposal = consensus(collect_ratings(rows)).proposals[subject_id]
    chosen = answer_with.get(str(proposal.value))
    return {chosen: proposal.confidence} if chosen else {}
