"""Tests a goal on the audit sample, and grants one version a threshold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from django.db import transaction
from django.db.models import Exists, OuterRef

from chartsift.apps.annotation.facts import INACTIVE_STATES
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Fact, Subject
from chartsift.apps.models import goals, schedule
from chartsift.apps.models.deep.trainings import is_in_use
from chartsift.apps.models.evaluation import champion_challenger
from chartsift.apps.models.evaluation.evaluate import Evaluator
from chartsift.apps.models.items import TextLoader
from chartsift.apps.models.learners import task_for
from chartsift.apps.models.models import Goal, Version
from chartsift.apps.models.scopes import ModelScope, digest, lock_model
from chartsift.apps.models.suggestion_builder import PreparedSuggestion
from chartsift.ml import thresholds

POOL_SAMPLE = 2000
EVIDENCE_KEPT = 0.9
WITHOUT_POOL = "nothing to accept"
"""In place of a review's digest: the test is still due, and waits for documents or their forecasts."""


def accepts(scope: ModelScope, goal: Goal, proposal: PreparedSuggestion) -> bool:
    assert goal.threshold is not None
    is_safe = thresholds.score(_goal_spec(scope, goal), proposal.prediction) >= goal.threshold
    return is_safe and _may_automate(scope, goal, proposal)


def review_goal(
    scope: ModelScope, candidate: Version, exam_of: Callable[[Version], Evaluator], audit_digest: str
) -> None:
    """Withdraw a grant that later answers contradict, and make the next test if it is due."""
    goal = goals.active_goal(scope)
    reviewed = digest([audit_digest, candidate.pk])
    if goal is None or goal.reviewed == reviewed:
        return
    if goal.option_id and scope.form.resolve(goal.option_id).is_retired:
        Goal.objects.filter(pk=goal.pk).update(note="Its option is retired. Set another goal.", needed=None)
        return
    exams = [exam_of(version) for version in (candidate, goal.version) if version]
    aim, before = (
        replace(_goal_spec(scope, goal), picked_among=champion_challenger.candidate_count(scope)),
        _state(goal),
    )
    state = thresholds.SequentialState(goal.tests, goal.tested_on)
    objection = _revocation_reason(scope, goal, exam_of(goal.version)) if goal.version else ""
    audit = _scored_answers(scope, goal, exams[0])
    needed = thresholds.answers_until_test(aim, state, len(audit))
    pool, share = _pool(scope, goal, exams[0]) if needed == 0 and exams[0].is_whole else ([], 0)
    decision = thresholds.choose_threshold(aim, state, list(audit.values()), pool) if pool else None

    with transaction.atomic():
        lock_model(scope.question.pk)
        goal = Goal.objects.get(pk=goal.pk)
        project_id = scope.question.project_id
        if _state(goal) != before or form_of(project_id).version != scope.form.version:
            return  # The manager's change asks for another review.
        is_withdrawn = candidate.training and not is_in_use(candidate.training)
        if is_withdrawn or not Version.objects.filter(pk=candidate.pk).exists():
            return
        if objection:
            goals.revoke(goal, project_id, objection)
        if decision:
            needed = decision.needed
            goal.tests, goal.tested_on = decision.state.tests, decision.state.sample_size
            goal.has_spent_single_test |= goal.is_single_test
            if decision.threshold is None and not goal.version_id:
                goal.note = f"The last test proved only {decision.bound:.1%}, on {decision.answers:,} audit answers."
            elif decision.threshold is not None and decision.saved * share > goal.saved:
                goal.version, goal.threshold, goal.meaning = candidate, decision.threshold, scope.meaning
                goal.bound, goal.saved, goal.evidence, goal.note = decision.bound, decision.saved * share, [*audit], ""
                schedule.enqueue_job(schedule.SCORE_ALL, project_id)
            if goal.version_id:
                needed = thresholds.answers_until_test(aim, decision.state, len(audit))
        elif needed and goal.needed and goal.tests and not goal.version_id:
            # A failed test said how many more it takes, which may be several tests away.
            needed = max(needed, goal.needed - (len(audit) - goal.answers))
        goal.answers, goal.needed = len(audit), needed
        is_over = (decision or needed != 0) and all(exam.is_whole for exam in exams)
        goal.reviewed = reviewed if is_over else WITHOUT_POOL
        goal.save()


def _goal_spec(scope: ModelScope, goal: Goal) -> thresholds.GoalSpec:
    option = scope.form.resolve(goal.option_id).key if goal.option_id else ""
    return thresholds.GoalSpec(goal.target, option, goal.is_single_test)


def _state(goal: Goal) -> tuple[object, ...]:
    return goal.target, goal.is_single_test, goal.is_active, goal.tests, goal.version_id


def _may_automate(scope: ModelScope, goal: Goal, proposal: PreparedSuggestion) -> bool:
    """A goal not to miss an option only ever sets aside what lacks it."""
    guarded = {option.pk for option in scope.form.with_descendants(goal.option_id)} if goal.option_id else set()
    chosen = proposal.suggested[scope.question.pk].reply.values
    return proposal.may_be_accepted and not any(value.option in guarded for value in chosen)


def _scored_answers(scope: ModelScope, goal: Goal, exam: Evaluator) -> Mapping[int, tuple[float, bool]]:
    """By subject. The bound needs independent draws, so each patient counts once."""
    aim, task, found, seen = _goal_spec(scope, goal), task_for(scope), {}, set()
    for pk, (example, proposal) in sorted(exam.cases.items()):
        can_go = _may_automate(scope, goal, proposal)
        if example.item.group in seen or not (can_go or aim.option):
            continue
        for score, is_error in thresholds.score_answers(aim, task, [(example.values, proposal.prediction)]):
            seen.add(example.item.group)
            found[pk] = (score if can_go else -1.0, is_error)
    return found


def _revocation_reason(scope: ModelScope, goal: Goal, exam: Evaluator) -> str:
    assert goal.threshold is not None
    evidence = set(goal.evidence)
    if len(evidence & exam.cases.keys()) < EVIDENCE_KEPT * len(evidence):
        return "Audit answers that proved it were withdrawn, so what had been accepted went back to people."
    audit = _scored_answers(scope, goal, exam)
    # The older answers may have been corrected, and may also hide a change that the later ones show.
    samples = [*audit.values()], [case for pk, case in audit.items() if pk not in evidence]
    if any(thresholds.is_contradicted(_goal_spec(scope, goal), goal.threshold, sample) for sample in samples):
        return "Audit answers show that it is no longer met, so what had been accepted went back to people."
    return ""


def _pool(scope: ModelScope, goal: Goal, exam: Evaluator) -> tuple[Sequence[float], float]:
    """The scores of a random sample of what could be automated, and its share of all that is unanswered."""
    decided = Fact.objects.filter(subject=OuterRef("pk"), question=scope.question).exclude(state__in=Fact.BY_MODEL)
    subjects = Subject.objects.filter(~Exists(decided), project=scope.question.project_id, level=scope.question.level)
    subjects = subjects.filter(is_audit=False).exclude(state__in=INACTIVE_STATES).order_by("overlap_draw")
    texts = TextLoader(scope.question.project_id, subjects.values_list("pk", flat=True)[:POOL_SAMPLE])
    items = [excerpt.item for excerpt in texts.excerpts(scope.section).values()]
    if not exam.has_read(items):
        return [], 0
    proposals = exam.propose(items)
    aim = _goal_spec(scope, goal)
    scores = [thresholds.score(aim, one.prediction) for one in proposals if _may_automate(scope, goal, one)]
    return scores, len(scores) / max(len(proposals), 1)
