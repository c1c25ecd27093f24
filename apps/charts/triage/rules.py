"""Creating, ordering and deleting triage rules."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.charts.models import SignOff, TriageRule
from chartsift.apps.search.engine import Search
from chartsift.errors import UserError

MAX_RULES = 30
MAX_OVERDUE_HOURS = 24 * 366


def rules_of(member: Member) -> list[TriageRule]:
    """In the order in which they are tried: urgent first, so that no rule folds away what another raises."""
    member.require(Right.BROWSE)
    rules = TriageRule.objects.filter(project=member.project_id).order_by("position", "pk")
    return sorted(rules, key=lambda rule: TriageRule.Action.values.index(rule.action))


def urgent_rules() -> QuerySet[TriageRule]:
    """Of every project."""
    return TriageRule.objects.filter(action=TriageRule.Action.URGENT)


def search_of(member: Member, rule: TriageRule) -> Search:
    """Raises `UserError` if the rule no longer works."""
    search = Search(member, rule.query)
    if retired := [question.name for question in search.questions if question.is_retired]:
        raise UserError(f"The question {retired[0]} is retired.")
    return search


def rule_of(member: Member, rule_id: int) -> TriageRule:
    member.require(Right.MANAGE)
    return get_object_or_404(TriageRule, project=member.project_id, pk=rule_id)


@transaction.atomic
def save_rule(member: Member, rule_id: int | None = None, **parts: Any) -> TriageRule:
    member.require(Right.MANAGE)
    try:
        Search(member, parts["query"])  # Raises if the query is invalid.
    except UserError as error:
        raise UserError(str(error), field="query") from None
    others = rules_of(member)
    if not rule_id and len(others) >= MAX_RULES:
        raise UserError(f"A project may have {MAX_RULES} rules. Join some with OR.")
    last = max((other.position for other in others), default=0)
    rule = rule_of(member, rule_id) if rule_id else TriageRule(project_id=member.project_id, position=last + 1)
    vars(rule).update(parts)
    rule.save()
    audit.record(member, "triage_rule.saved", rule)
    return rule


def count_reopened(member: Member, rule: TriageRule) -> int:
    """Signed-off documents that this rule puts back in the inbox."""
    if not rule.is_urgent:
        return 0
    signed = SignOff.objects.filter(change="").exclude(met_rules__contains=[rule.pk])
    return Search(member, rule.query).documents().filter(sign_off__in=signed).count()


@transaction.atomic
def move_rule(member: Member, rule_id: int, steps: int) -> None:
    rule, rules = rule_of(member, rule_id), rules_of(member)
    at = rules.index(rule)
    rules.insert(max(at + steps, 0), rules.pop(at))
    TriageRule.objects.bulk_update([TriageRule(pk=r.pk, position=n) for n, r in enumerate(rules)], ["position"])
    audit.record(member, "triage_rule.moved", rule)


@transaction.atomic
def delete_rule(member: Member, rule_id: int) -> None:
    rule = rule_of(member, rule_id)
    audit.record(member, "triage_rule.deleted", rule)
    rule.delete()
