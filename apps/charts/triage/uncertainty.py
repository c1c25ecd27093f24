"""Finds the documents that a triage rule may have missed or wrongly folded away, because their values are unsure."""

import re
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum
from functools import cache, cached_property, reduce

import numpy as np
from django.db.models import BigIntegerField, Q
from django.db.models.functions import Coalesce
from numpy.typing import NDArray

from chartsift.accounts.models import Member
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Fact, Kind, Level, Question, Suggestion
from chartsift.apps.annotation.repeating_groups import reader_of
from chartsift.apps.charts.triage.matching import Mask, documents_of, matches
from chartsift.apps.documents.models import Document, Page
from chartsift.apps.search.engine import Search
from chartsift.apps.search.index import indexing
from chartsift.apps.search.query.syntax import Node, Or, TextTerm, conjuncts, leaves
from chartsift.apps.search.raw_sql import Ids, fetch_ids, fetch_pairs
from chartsift.errors import UserError

Ranks = NDArray[np.int64]
_NO_IDS: Ids = np.empty(0, np.int64)


class Uncertainty(IntEnum):
    """Why a document may be urgent, the most serious first."""

    DISPUTED = 0
    UNCERTAIN = 1  # the report hedges, gives only a bound, or states the finding outside the section that is read
    UNREAD = 2
    NO_VALUE = 3
    LOW_CONFIDENCE = 4
    NONE = 5


def is_unreliable(fact: Fact) -> bool:
    is_guess = fact.state == Fact.State.SUGGESTED and (fact.confidence or 0) < Fact.SURE
    return is_guess or fact.state == Fact.State.DISPUTED


def uncertain_options(form: Form, questions: Iterable[Question]) -> set[int]:
    findings = (question for question in questions if question.kind == Kind.FINDING)
    return {option.pk for finding in findings for option in form.options_of(finding) if option.key == "uncertain"}


def any_phrase(terms: Iterable[str], *, affirmed: bool) -> str:
    """A search for a finding's terms or an option's name."""
    phrases = ('"{}"'.format(re.sub(r"-$", "*", term.strip()).replace('"', " ")) for term in terms)
    return " OR ".join(("affirmed:" if affirmed else "") + phrase for phrase in phrases)


class UncertaintyFinder:
    """It caches its queries, so keep it for one request."""

    def __init__(self, member: Member, form: Form) -> None:
        self.member, self.form = member, form
        self.affirmed_elsewhere: dict[Question, Ids] = {}
        """For a finding that is read from one section: the documents that affirm it anywhere."""
        self.undecided: dict[Question, Ids] = {}
        """For a number: the documents whose bound or range may or may not meet a rule."""
        self._values: dict[Question, tuple[Ids, Ids]] = {}
        self._read = cache(lambda q: fetch_ids(Suggestion.objects.filter(question=q).values("subject__document")))
        self._unsure = cache(lambda question: documents_of(Fact.objects.filter(Fact.UNSURE, question=question)))

    def of_any_kind(self, questions: list[Question], searches: Iterable[Search]) -> Ids:
        unsorted = Document.objects.filter(project=self.member.project_id, mail=Document.Mail.WAITING)
        unread = [self._unread, self._unindexed, fetch_ids(unsorted.values("pk"))]
        undecided = (self._undecided(search, search.tree) for search in searches)
        return np.concatenate([*unread, *map(self._unsure, questions), *undecided])

    def of_urgency(self, ids: Ids, urgent: Iterable[Search]) -> Ranks:
        """For each document, the most serious reason why an urgent rule may have missed it."""
        return reduce(np.minimum, (self._of_rule(ids, search) for search in urgent), _none(ids))

    def _of_rule(self, ids: Ids, search: Search) -> Ranks:
        parts = [(part, self._of_part(ids, search, part)) for part in conjuncts(search.tree)]
        ranks = reduce(np.minimum, (own for _, own in parts), _none(ids))
        # In `type:xray pneumonia:positive`, a document that is certainly a letter cannot be urgent.
        for part, own in parts:
            if ((own == Uncertainty.NONE) & (ranks != Uncertainty.NONE)).any():
                ranks[(own == Uncertainty.NONE) & ~matches(search, part, ids)] = Uncertainty.NONE
        return ranks

    def _of_part(self, ids: Ids, search: Search, part: Node) -> Ranks:
        ranks = _marked(_none(ids), np.isin(ids, self._undecided(search, part)), Uncertainty.UNCERTAIN)
        for leaf, _ in leaves(part):
            if isinstance(leaf, TextTerm):
                ranks = _marked(
                    ranks, np.isin(ids, np.concatenate([self._unread, self._unindexed])), Uncertainty.UNREAD
                )
            elif (question := search.compiler.question_of(leaf)) and question.level != Level.PATIENT:
                ranks = np.minimum(ranks, self._of_question(ids, question))
        return ranks

    def _of_question(self, ids: Ids, question: Question) -> Ranks:
        disputed = Fact.objects.filter(Fact.UNSURE, question=question, state=Fact.State.DISPUTED)
        doubted = [
            (Uncertainty.DISPUTED, documents_of(disputed)),
            (Uncertainty.UNCERTAIN, self._answered(question, uncertain_options(self.form, [question]))),
            (Uncertainty.UNCERTAIN, self._affirmed_elsewhere(question)),
            (Uncertainty.UNREAD, self._unread),
            (Uncertainty.LOW_CONFIDENCE, self._unsure(question)),
        ]
        ranks = _none(ids)
        for doubt, theirs in doubted:
            ranks = _marked(ranks, np.isin(ids, theirs), doubt) if len(theirs) else ranks
        is_unanswered = ~np.isin(ids, self._answered(question))
        if reader_of(self.form, question):  # A text without results has a suggestion once it is read, but no fact.
            is_unanswered &= ~np.isin(ids, self._read(question))
        if not question.depends_on_id or not is_unanswered.any():
            return _marked(ranks, is_unanswered, Uncertainty.NO_VALUE)
        # A question that does not apply has no value, which is only as certain as its parent's answer.
        parent = self.form.questions[question.depends_on_id]
        opening = {option.pk for pk in question.depends_on_options for option in self.form.with_descendants(pk)}
        applies = np.isin(ids, self._answered(parent, opening))
        inherited = np.where(applies, Uncertainty.NO_VALUE, self._of_question(ids, parent))
        return np.where(is_unanswered, np.minimum(ranks, inherited), ranks)

    def _undecided(self, search: Search, node: Node) -> Ids:
        found = [_NO_IDS]
        for question, conditions in search.compiler.undecided(node).items():
            found.append(fetch_ids(search.documents(Or(tuple(conditions))).values("pk")))
            self.undecided[question] = np.union1d(self.undecided.get(question, _NO_IDS), found[-1])
        return np.concatenate(found)

    def _answered(self, question: Question, options: set[int] | None = None) -> Ids:
        """The documents that have any value, or one of these options. Each question's facts are read once."""
        if question not in self._values:
            facts = Fact.objects.filter(question=question, document__isnull=False)
            option = Coalesce("option", 0, output_field=BigIntegerField())
            self._values[question] = fetch_pairs(facts, option, "document")
        chosen, documents = self._values[question]
        return documents if options is None else documents[np.isin(chosen, list(options))]

    def _affirmed_elsewhere(self, question: Question) -> Ids:
        """A question that reads only the findings may miss the impression. A person's answer covers both."""
        # A term that is not a valid query must not break the inbox.
        with suppress(UserError):
            if question.kind == Kind.FINDING and question.section:
                seen = Fact.objects.filter(Q(state__in=Fact.BY_PEOPLE) | Q(option__key="positive"), question=question)
                search = Search(self.member, any_phrase(question.terms or [question.name], affirmed=True))
                affirming = fetch_ids(search.documents().values("pk"))
                self.affirmed_elsewhere[question] = np.setdiff1d(affirming, documents_of(seen))
        return self.affirmed_elsewhere.get(question, _NO_IDS)

    @cached_property
    def _unread(self) -> Ids:
        unread = Document.objects.filter(project=self.member.project_id).exclude(state=Document.State.READY)
        hard_to_read = Page.objects.exclude(trouble="").exclude(trouble=Page.Trouble.BLANK)
        return np.concatenate([fetch_ids(unread.values("pk")), documents_of(hard_to_read)])

    @cached_property
    def _unindexed(self) -> Ids:
        return documents_of(indexing.pending_documents(self.member.project_id))


def _none(ids: Ids) -> Ranks:
    return np.full(len(ids), Uncertainty.NONE, np.int64)


def _marked(ranks: Ranks, where: Mask, doubt: Uncertainty) -> Ranks:
    return np.where(where, np.minimum(ranks, doubt), ranks)
