"""Decides whether a suggestion is accepted automatically under a goal."""

from chartsift.apps.models.models import Goal
from chartsift.apps.models.scopes import ModelScope
from chartsift.apps.models.suggestion_builder import PreparedSuggestion
from chartsift.ml import thresholds


def accepts(scope: ModelScope, goal: Goal, suggestion: PreparedSuggestion) -> bool:
    assert goal.threshold is not None
    is_confident = thresholds.score(goal_spec(scope, goal), suggestion.prediction) >= goal.threshold
    return is_confident and is_eligible(scope, goal, suggestion)


def is_eligible(scope: ModelScope, goal: Goal, suggestion: PreparedSuggestion) -> bool:
    """A goal not to miss an option never accepts a suggestion of that option."""
    guarded = {option.pk for option in scope.form.with_descendants(goal.option_id)} if goal.option_id else set()
    chosen = suggestion.suggested[scope.question.pk].reply.values
    return suggestion.may_be_accepted and not any(value.option in guarded for value in chosen)


def goal_spec(scope: ModelScope, goal: Goal) -> thresholds.GoalSpec:
    option = scope.form.resolve(goal.option_id).key if goal.option_id else ""
    return thresholds.GoalSpec(goal.target, option, goal.is_single_test)
