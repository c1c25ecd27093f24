"""Tests a goal on the evaluation sample, and gives one version a threshold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from django.db import transaction

from chartsift.apps.annotation.form import form_of
from chartsift.apps.models import goals, schedule
from chartsift.apps.models.acceptance import goal_spec, is_eligible
from chartsift.apps.models.deep.trainings import is_in_use
from chartsift.apps.models.evaluation import champion_challenger
from chartsift.apps.models.evaluation.evaluate import Evaluator
from chartsift.apps.models.items import load_items
from chartsift.apps.models.learners import task_for
from chartsift.apps.models.models import Goal, Version
from chartsift.apps.models.scopes import ModelScope, digest, lock_model
from chartsift.ml import thresholds

POOL_SAMPLE = 2000
EVIDENCE_KEPT = 0.9
WITHOUT_POOL = "nothing to accept"
"""Stored in place of `Goal.reviewed` while a due test waits for documents or their predictions."""


def review_goal(
    scope: ModelScope, candidate: Version, evaluator_for: Callable[[Version], Evaluator], sample_digest: str
) -> None:
    """Revoke a threshold that later answers contradict, and run the next test if it is due."""
    goal = goals.active_goal(scope)
    reviewed = digest([sample_digest, candidate.pk])
    if goal is None or goal.reviewed == reviewed:
        return
    if goal.option_id and scope.form.resolve(goal.option_id).is_retired:
        Goal.objects.filter(pk=goal.pk).update(note="Its option is retired. Set another goal.", needed=None)
        return
    evaluators = [evaluator_for(version) for version in (candidate, goal.version) if version]
    spec = replace(goal_spec(scope, goal), picked_among=champion_challenger.candidate_count(scope))
    before = _state(goal)
    progress = thresholds.SequentialState(goal.tests, goal.tested_on)
    revocation = _revocation_reason(scope, goal, evaluator_for(goal.version)) if goal.version else ""
    sample = _scored_answers(scope, goal, evaluators[0])
    needed = thresholds.answers_until_test(spec, progress, len(sample))
    pool, share = _pool(scope, goal, evaluators[0]) if needed == 0 and evaluators[0].is_complete else ([], 0)
    decision = thresholds.choose_threshold(spec, progress, list(sample.values()), pool) if pool else None

    with transaction.atomic():
        lock_model(scope.question.pk)
        goal = Goal.objects.get(pk=goal.pk)
        project_id = scope.project_id
        if _state(goal) != before or form_of(project_id).version != scope.form.version:
            return  # The manager's change has queued another review.
        is_withdrawn = candidate.training and not is_in_use(candidate.training)
        if is_withdrawn or not Version.objects.filter(pk=candidate.pk).exists():
            return
        if revocation:
            goals.revoke(goal, project_id, revocation)
        if decision:
            needed = decision.needed
            goal.tests, goal.tested_on = decision.state.tests, decision.state.sample_size
            goal.has_spent_single_test |= goal.is_single_test
            if decision.threshold is None and not goal.version_id:
                goal.note = (
                    f"The last test proved only {decision.bound:.1%}, on {decision.answers:,} evaluation answers."
                )
            elif decision.threshold is not None and decision.saved * share > goal.saved:
                goal.version, goal.threshold, goal.meaning = candidate, decision.threshold, scope.meaning
                goal.bound, goal.saved, goal.evidence, goal.note = decision.bound, decision.saved * share, [*sample], ""
                schedule.enqueue_job(schedule.SCORE_ALL, project_id)
            if goal.version_id:
                needed = thresholds.answers_until_test(spec, decision.state, len(sample))
        elif needed and goal.needed and goal.tests and not goal.version_id:
            # A failed test said how many more it takes, which may be several tests away.
            needed = max(needed, goal.needed - (len(sample) - goal.answers))
        goal.answers, goal.needed = len(sample), needed
        is_over = (decision or needed != 0) and all(evaluator.is_complete for evaluator in evaluators)
        goal.reviewed = reviewed if is_over else WITHOUT_POOL
        goal.save()


def _state(goal: Goal) -> tuple[object, ...]:
    return goal.target, goal.is_single_test, goal.is_active, goal.tests, goal.version_id


def _scored_answers(scope: ModelScope, goal: Goal, evaluator: Evaluator) -> Mapping[int, tuple[float, bool]]:
    """By subject. The bound needs independent draws, so each patient counts once."""
    spec, task, found, seen = goal_spec(scope, goal), task_for(scope), {}, set()
    for pk, (example, suggestion) in sorted(evaluator.cases.items()):
        eligible = is_eligible(scope, goal, suggestion)
        if example.item.group in seen or not (eligible or spec.option):
            continue
        for score, is_error in thresholds.score_answers(spec, task, [(example.values, suggestion.prediction)]):
            seen.add(example.item.group)
            found[pk] = (score if eligible else -1.0, is_error)
    return found


def _revocation_reason(scope: ModelScope, goal: Goal, evaluator: Evaluator) -> str:
    assert goal.threshold is not None
    evidence = set(goal.evidence)
    if len(evidence & evaluator.cases.keys()) < EVIDENCE_KEPT * len(evidence):
        return "Evaluation answers that proved it were withdrawn, so accepted values went back to the queue."
    sample = _scored_answers(scope, goal, evaluator)
    # Test all answers, which may have been corrected, and the later ones alone, where drift shows sooner.
    samples = [*sample.values()], [case for pk, case in sample.items() if pk not in evidence]
    if any(thresholds.is_contradicted(goal_spec(scope, goal), goal.threshold, part) for part in samples):
        return "Evaluation answers show that it is no longer met, so accepted values went back to the queue."
    return ""


def _pool(scope: ModelScope, goal: Goal, evaluator: Evaluator) -> tuple[Sequence[float], float]:
    """The scores of a random sample of what could be automated, and its share of all that is unanswered."""
    ids = scope.unanswered().filter(is_audit=False).order_by("overlap_draw").values_list("pk", flat=True)[:POOL_SAMPLE]
    items = load_items(scope.project_id, ids, scope.section)
    if not evaluator.has_predictions(items):
        return [], 0
    prepared = evaluator.propose(items)
    spec = goal_spec(scope, goal)
    scores = [thresholds.score(spec, one.prediction) for one in prepared if is_eligible(scope, goal, one)]
    return scores, len(scores) / max(len(prepared), 1)
