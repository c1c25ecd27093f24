"""Sorts the documents that nobody has signed off into trays, most urgent first. Each is in exactly one."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from datetime import timedelta

import numpy as np
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from chartsift.accounts.models import Member
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Question
from chartsift.apps.charts.models import SeenDocument, SignOff, TriageRule
from chartsift.apps.charts.triage.matching import Mask, documents_of, matches
from chartsift.apps.charts.triage.rules import rules_of, search_of
from chartsift.apps.charts.triage.sign_offs import my_patients
from chartsift.apps.charts.triage.uncertainty import Ranks, Uncertainty, UncertaintyFinder, uncertain_options
from chartsift.apps.documents.models import Document
from chartsift.apps.search.engine import Search, time_limit
from chartsift.apps.search.query.syntax import And, Condition, leaves
from chartsift.apps.search.raw_sql import Ids, fetch_ids
from chartsift.errors import UserError

REST, SIGNED = -1, -2
RANK_STEP = 10**15  # above any id, so that one number holds a rank and an id


@dataclass(frozen=True, eq=False)
class Tray:
    key: str
    name: str
    ids: Ids
    rule: TriageRule | None = None
    search: Search | None = None
    ranks: Ranks | None = None
    """Each document's `Uncertainty`, in the "Possibly urgent" tray."""
    uncertain_option_ids: Container[int | None] = ()
    """The Uncertain options that put a document in that tray."""

    @property
    def is_urgent(self) -> bool:
        return bool(self.rule and self.rule.is_urgent)

    @property
    def is_folded(self) -> bool:
        return bool(self.rule and self.rule.action == TriageRule.Action.FOLD)

    def page(self, size: int, cursor: int | None = None) -> tuple[list[int], int | None]:
        """Ids, and the next page's cursor. Urgent trays are oldest first, and the others newest first."""
        keys = np.sort(self.ids if self.ranks is None else self.ranks * RANK_STEP + self.ids)
        is_oldest_first = self.is_urgent or self.ranks is not None
        keys = keys[keys > (cursor or 0)] if is_oldest_first else keys[keys < (cursor or np.inf)][::-1]
        return (keys[:size] % RANK_STEP).tolist(), int(keys[size - 1]) if 0 < size < len(keys) else None

    def is_overdue(self, document: Document) -> bool:
        allowed = timedelta(hours=self.rule.overdue_hours) if self.rule and self.is_urgent else None
        return allowed is not None and document.received_at + allowed < timezone.now()


@dataclass
class Inbox:
    trays: list[Tray] = field(default_factory=list)
    """The last holds what is signed off."""
    questions: list[Question] = field(default_factory=list)
    """The questions that the rules depend on."""
    broken: list[tuple[TriageRule, str]] = field(default_factory=list)
    affirmed_elsewhere: dict[Question, Ids] = field(default_factory=dict)
    undecided: dict[Question, Ids] = field(default_factory=dict)
    """For both, see `UncertaintyFinder`."""


def open_inbox(member: Member, *, mine: bool = False, new: bool = False) -> Inbox:
    inbox, searches = Inbox(), {}
    for rule in rules_of(member):
        try:
            searches[rule] = search_of(member, rule)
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
        documents = documents.filter(~Exists(SeenDocument.objects.filter(document=OuterRef("pk"), user=member.user_id)))
    uncertainty = UncertaintyFinder(member, form)
    with time_limit():
        inbox.trays = _sort_into_trays(documents, searches, uncertainty, inbox.questions)
    inbox.affirmed_elsewhere, inbox.undecided = uncertainty.affirmed_elsewhere, uncertainty.undecided
    return inbox


def _sort_into_trays(
    documents: QuerySet[Document],
    searches: dict[TriageRule, Search],
    uncertainty: UncertaintyFinder,
    questions: list[Question],
) -> list[Tray]:
    ids = fetch_ids(documents.values("pk"))
    places = _first_rules(uncertainty.member, ids, searches)
    urgent = {rule.pk: search for rule, search in searches.items() if rule.is_urgent}
    ranks = np.where(np.isin(places, [SIGNED, *urgent]), Uncertainty.NONE, uncertainty.of_urgency(ids, urgent.values()))
    is_possible = ranks != Uncertainty.NONE
    uncertain_option_ids = uncertain_options(
        uncertainty.form, (question for search in urgent.values() for question in search.questions)
    )
    possible = Tray(
        "possibly-urgent",
        "Possibly urgent",
        ids[is_possible],
        ranks=ranks[is_possible],
        uncertain_option_ids=uncertain_option_ids,
    )
    places, ids = places[~is_possible], ids[~is_possible]

    trays = [Tray(f"rule-{rule.pk}", rule.name, ids[places == rule.pk], rule, s) for rule, s in searches.items()]
    routine = [Tray("rest", "Everything else", ids[places == REST]), *(tray for tray in trays if tray.is_folded)]
    doubtful = uncertainty.of_any_kind(questions, searches.values())
    in_doubt = [np.isin(tray.ids, doubtful) for tray in routine]
    promoted = np.concatenate([tray.ids[mask] for tray, mask in zip(routine, in_doubt, strict=True)])
    return [
        *(tray for tray in trays if tray.is_urgent),
        possible,
        *(tray for tray in trays if not tray.is_urgent and not tray.is_folded),
        Tray("doubtful", "Unread, unreadable or unsure", promoted),
        *(replace(tray, ids=tray.ids[~mask]) for tray, mask in zip(routine, in_doubt, strict=True)),
        Tray("signed", "Signed off", ids[places == SIGNED]),
    ]


def _first_rules(member: Member, ids: Ids, searches: dict[TriageRule, Search]) -> Ids:
    """Each document's first matching rule. Only an urgent rule that its sign-off did not cover beats a sign-off."""
    signed = SignOff.objects.filter(change="", document__project=member.project_id)
    is_signed = np.isin(ids, documents_of(signed))
    places = np.where(is_signed, SIGNED, REST)
    for rule, search in reversed(searches.items()):
        is_open = ~is_signed
        if rule.is_urgent:
            is_open |= np.isin(ids, documents_of(signed.exclude(met_rules__contains=[rule.pk])))
        places[is_open & _matches_rule(rule, search, ids)] = rule.pk
    return places


def _matches_rule(rule: TriageRule, search: Search, ids: Ids) -> Mask:
    """A rule such as `-type:radiology` must not fold a document away only because nothing has classified it yet."""
    found = matches(search, search.tree, ids)
    if rule.action != TriageRule.Action.FOLD:
        return found
    negated = {search.compiler.question_of(leaf) for leaf, is_wanted in leaves(search.tree) if not is_wanted}
    return found & matches(search, And(tuple(Condition(f"{q.key}.source") for q in negated if q)), ids)
