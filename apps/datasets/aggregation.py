"""Aggregates the facts of a patient's documents into one value.

A value rests on every document that could have changed it. So it is unanswered or disputed while one of those is, and
it is a model's if one of theirs is: a negative report and one that nobody has read are not "negative".
"""

import datetime as dt
from collections import defaultdict
from typing import NamedTuple

from chartsift.apps.annotation.answer_values import Value
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Fact, Kind, Level, Rollup, Status
from chartsift.apps.annotation.rollups import is_informative, select_facts, state_rank
from chartsift.apps.datasets.definitions import DatasetDefinition
from chartsift.apps.datasets.snapshot import FrozenFact, SnapshotRow
from chartsift.apps.datasets.variables import Variable

NO_DOCUMENT = "no_document"
ONE_DOCUMENT = ("first", "latest", "nearest")


class Aggregate(NamedTuple):
    facts: list[FrozenFact]
    day: dt.date | None = None
    """Of the document that gave the value, or the first that did."""
    has_documents: bool = True


class _DocumentFacts(NamedTuple):
    day: dt.date | None
    facts: list[Fact]
    is_answered: bool


def aggregate(form: Form, definition: DatasetDefinition, variable: Variable, row: SnapshotRow) -> Aggregate:
    frozen = [fact for fact in row.facts if fact.question == variable.source.pk and fact.document]
    documents = _in_order(form, variable, row, frozen)
    if not documents and variable.by != "count":
        return Aggregate([], has_documents=False)
    if documents and not any(one.facts or one.is_answered for one in documents):
        return Aggregate([])

    def is_missing(document: _DocumentFacts) -> bool:
        return not (document.is_answered or definition.skips_unanswered)

    def is_open(document: _DocumentFacts) -> bool:
        return is_missing(document) or any(fact.state == Fact.State.DISPUTED for fact in document.facts)

    basis, is_dated = documents, True
    if decisive := [one for one in documents if _decides(form, variable, one)]:
        basis = documents[: documents.index(decisive[0]) + 1]
        # One positive document settles the value, whatever the others say. Only its day depends on them.
        if variable.by not in ONE_DOCUMENT and (not definition.with_days or any(map(is_open, basis))):
            facts = [fact for one in decisive for fact in one.facts if _matches(form, variable, fact)]
            basis, is_dated = [_DocumentFacts(None, [max(facts, key=state_rank)], True)], False
    facts = [fact for document in basis for fact in document.facts]
    if disputed := [fact for fact in facts if fact.state == Fact.State.DISPUTED]:
        return Aggregate([frozen[disputed[0].pk]])
    if any(map(is_missing, basis)) or not (facts or variable.by == "count"):
        return Aggregate([])

    day = None
    if variable.by == "count":
        count = sum(any(_matches(form, variable, fact) for fact in document.facts) for document in basis)
        chosen = [FrozenFact(0, 0, None, Fact.State.RULE, Status.GIVEN, 0, None, str(count), "", None, False, [], None)]
    else:
        by = Rollup.FIRST if variable.by in ONE_DOCUMENT else variable.by
        picked = select_facts(form, variable.source, by, facts, ())
        values = {(fact.option_id, fact.key): fact for fact in picked}
        chosen = [
            frozen[fact.pk]._replace(row=0, text=fact.text, is_doubtful=fact.is_doubtful) for fact in values.values()
        ]
        if is_dated and is_informative(form, variable.source, picked[0]):
            giving = (one for one in basis if any((fact.option_id, fact.key) in values for fact in one.facts))
            day = next((one.day for one in giving), None)
    return Aggregate([_supported_by(fact, [frozen[one.pk] for one in facts]) for fact in chosen], day)


def _in_order(form: Form, variable: Variable, row: SnapshotRow, frozen: list[FrozenFact]) -> list[_DocumentFacts]:
    """The documents in the window, with the preferred one first.

    Undated ones come last. But where the date decides whether one counts, it is as good as unanswered.
    """
    source, by_document = variable.source, defaultdict(list)
    for place, fact in sorted(enumerate(frozen), key=lambda one: (one[1].page or 0, one[1].row, one[1].text)):
        is_given = fact.status == Status.GIVEN
        by_document[fact.document].append(
            Fact(
                pk=place,
                subject_id=fact.subject,
                document_id=fact.document or 0,
                state=fact.state,
                status=fact.status,
                row=fact.row,
                option_id=fact.option,
                text=fact.text,
                key=Value(text=fact.text).key(source) if fact.text else "",
                date=dt.date.fromisoformat(fact.text) if is_given and source.kind == Kind.DATE else None,
                is_doubtful=fact.is_doubtful,
            )
        )
    dated, undated, unplaced = [], [], []
    for document_id, day, pages, blank in row.dated_documents:
        facts = by_document[document_id]
        answered = len({fact.subject_id for fact in facts}) + blank.count(source.pk)
        is_answered = answered >= (pages if source.level == Level.PAGE else 1)
        if day and variable.window.holds(day, row.index_date):
            dated.append(_DocumentFacts(day, facts, is_answered))
        elif not (day or variable.window or variable.by == "nearest"):
            undated.append(_DocumentFacts(day, facts, is_answered))
        elif not day and (not is_answered or any(_may_change(form, variable, fact) for fact in facts)):
            unplaced.append(_DocumentFacts(None, [], False))
    if variable.by == "latest":
        # Pages too run backwards, so that the last page that states it decides.
        return unplaced + [one._replace(facts=one.facts[::-1]) for one in (*reversed(dated), *reversed(undated))]
    if variable.by == "nearest" and (index_date := row.index_date):
        dated.sort(key=lambda one: abs((one.day or index_date) - index_date))
    return unplaced + dated + undated


def _may_change(form: Form, variable: Variable, fact: Fact) -> bool:
    if variable.by == "count":
        return fact.state == Fact.State.DISPUTED or _matches(form, variable, fact)
    is_any_finding = variable.source.kind == Kind.FINDING and variable.by not in ONE_DOCUMENT
    is_negative = is_any_finding and fact.option_id and form.resolve(fact.option_id).key == "negative"
    return is_informative(form, variable.source, fact) and not is_negative


def _decides(form: Form, variable: Variable, document: _DocumentFacts) -> bool:
    """Whether the documents after this one cannot change the value."""
    if variable.by in ONE_DOCUMENT:
        return any(is_informative(form, variable.source, fact) for fact in document.facts)
    is_any_finding = variable.source.kind == Kind.FINDING and variable.by != "count"
    return is_any_finding and any(_matches(form, variable, fact) for fact in document.facts)


def _matches(form: Form, variable: Variable, fact: Fact) -> bool:
    """Whether it has the option that is counted, or one under it."""
    wanted = variable.option or ("positive" if variable.source.kind == Kind.FINDING else "")
    if wanted and fact.option_id:
        return any(option.key == wanted for option in form.lineage(fact.option_id))
    return fact.status == Status.GIVEN


def _supported_by(fact: FrozenFact, basis: list[FrozenFact]) -> FrozenFact:
    """It takes the provenance of the least supported fact. A rule's "not applicable" weakens no person's value."""
    stated = [one for one in basis if one.state != Fact.State.RULE]
    if not stated:
        return fact
    weakest = min(stated, key=lambda one: (state_rank(one), one.confidence or 0))
    return fact._replace(state=weakest.state, confidence=weakest.confidence, model=weakest.model)
