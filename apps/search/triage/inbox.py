"""Sorts the documents that nobody has signed off into trays, most urgent first. Each lies in exactly one."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import BooleanField, Exists, ExpressionWrapper, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from chartsift.accounts.models import Member
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Fact, Question
from chartsift.apps.documents.models import Document, Page
from chartsift.apps.search.language.syntax import And, Condition, leaves
from chartsift.apps.search.matching import Search
from chartsift.apps.search.models import Seen, SignOff, TriageRule
from chartsift.apps.search.triage.marks import my_patients
from chartsift.apps.search.triage.rules import rules_of
from chartsift.apps.search.words import indexing
from chartsift.errors import UserError

SURE = 0.9
MOST_COUNTED = 200


@dataclass(frozen=True)
class Tray:
    key: str
    name: str
    documents: QuerySet[Document]
    rule: TriageRule | None = None
    search: Search | None = None

    @property
    def is_urgent(self) -> bool:
        return bool(self.rule and self.rule.action == TriageRule.Action.URGENT)

    @property
    def is_folded(self) -> bool:
        return bool(self.rule and self.rule.action == TriageRule.Action.FOLD)

    def ids(self, cursor: int | None = None) -> list[int]:
        """One more than is counted. Urgent documents come longest waiting first, and all others newest first."""
        after = Q(**{"pk__gt" if self.is_urgent else "pk__lt": cursor}) if cursor else Q()
        ordered = self.documents.filter(after).order_by("pk" if self.is_urgent else "-pk")
        return list(ordered.values_list("pk", flat=True)[: MOST_COUNTED + 1])

    def is_overdue(self, document: Document) -> bool:
        allowed = timedelta(hours=self.rule.overdue_hours) if self.rule and self.is_urgent else None
        return allowed is not None and document.received_at + allowed < timezone.now()


@dataclass
class Inbox:
    trays: list[Tray] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    """Those on which the rules turn."""
    broken: list[tuple[TriageRule, str]] = field(default_factory=list)
    signed: QuerySet[Document] | None = None


def open_inbox(member: Member, *, mine: bool = False, new: bool = False) -> Inbox:
    inbox, searches = Inbox(), {}
    for rule in rules_of(member):
        try:
            search = Search(member, rule.query)
            if retired := [question.name for question in search.questions if question.is_retired]:
                raise UserError(f"The question {retired[0]} is retired.")
            searches[rule] = search
        except UserError as error:
            inbox.broken.append((rule, str(error)))
    form = form_of(member.project_id)
    used = {question.pk for search in searches.values() for question in search.questions}
    # A wrong answer to the question that it depends on would hide a finding too.
    for question in reversed(form.live()):
        used |= {question.depends_on_id} if question.pk in used and question.depends_on_id else set()
    inbox.questions = [question for question in form.live() if question.pk in used]

    documents = Document.objects.visible_to(member).current()
    if mine:
        documents = documents.filter(patient__in=my_patients(member))
    if new:
        documents = documents.filter(~Exists(Seen.objects.filter(document=OuterRef("pk"), user=member.user_id)))
    is_signed = Exists(SignOff.objects.filter(document=OuterRef("pk")))
    inbox.signed, left = documents.filter(is_signed), documents.filter(~is_signed)

    def take(key: str, name: str, condition: Q, *rule_and_search: Any, may_be_unknown: bool = False) -> Tray:
        nonlocal left
        tray = Tray(key, name, left.filter(condition), *rule_and_search)
        # Words that are not indexed yet neither match nor fail to, and such a document must not drop out.
        is_taken = Coalesce(ExpressionWrapper(condition, BooleanField()), Value(False)) if may_be_unknown else condition
        left = left.filter(~Q(is_taken))
        return tray

    def by_rules(*actions: str) -> list[Tray]:
        return [
            take(f"rule-{rule.pk}", rule.name, _placed_by(rule, s), rule, s, may_be_unknown=True)
            for rule, s in searches.items()
            if rule.action in actions
        ]

    raised = by_rules(TriageRule.Action.URGENT, TriageRule.Action.RAISE)
    doubtful = take("doubtful", "Unread, unreadable or unsure", Q(pk__in=_doubtful(member, inbox.questions)))
    folded = by_rules(TriageRule.Action.FOLD)
    inbox.trays = [*raised, doubtful, Tray("rest", "Everything else", left), *folded]
    return inbox


def is_unsure(fact: Fact) -> bool:
    is_guess = fact.state == Fact.State.SUGGESTED and (fact.confidence or 0) < SURE
    return is_guess or fact.state == Fact.State.DISPUTED


def _placed_by(rule: TriageRule, search: Search) -> Q:
    """A rule such as `-type:radiology` must not fold a document away only because nothing has classified it yet."""
    condition = search.condition or Q(pk__isnull=False)
    if rule.action != TriageRule.Action.FOLD:
        return condition
    negated = {search.compiler.question_of(leaf) for leaf, is_wanted in leaves(search.tree) if not is_wanted}
    answered = And(tuple(Condition(f"{question.key}.source") for question in negated if question))
    return condition & search.compiler.on_documents(answered)


def _doubtful(member: Member, questions: list[Question]) -> QuerySet[Document, Any]:
    """Documents that a rule may have missed, or may fold away wrongly."""
    unread = Document.objects.filter(project=member.project_id).exclude(state=Document.State.READY)
    hard_to_read = Page.objects.exclude(trouble="").exclude(trouble=Page.Trouble.BLANK)
    unsure = Fact.objects.filter(
        Q(state=Fact.State.DISPUTED) | Q(state=Fact.State.SUGGESTED, confidence__lt=SURE),
        question__in=questions,
        document__isnull=False,
    )
    unindexed = indexing.waiting(member.project_id)
    others = (rows.order_by().values("document") for rows in (hard_to_read, unsure, unindexed))
    return unread.values("pk").union(*others, all=True)
