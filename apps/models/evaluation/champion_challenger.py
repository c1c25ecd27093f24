"""Tests whether a trained network (the challenger), alone or in an ensemble, beats the version in use.

The test is a one-sided exact sign test over patients. Both versions, and all repeated tests of one network as the
evaluation sample grows, share an alpha of 5%.
"""

from collections import Counter
from typing import Any

from django.db.models.functions import Coalesce

from chartsift.apps.annotation.models import Subject
from chartsift.apps.models.models import MIN_CHALLENGE_ANSWERS, Training, Version
from chartsift.apps.models.scopes import ModelScope
from chartsift.apps.models.versions import shared_errors

ALPHA = 0.05
VERSIONS_PER_TRAINING = 2
FIRST_SHARE = 0.75
GROWTH = 2


def alpha_for(number: int) -> float:
    """The alpha of one version's nth test. Over all tests these sum to `ALPHA / VERSIONS_PER_TRAINING`."""
    return ALPHA / VERSIONS_PER_TRAINING * (FIRST_SHARE if number == 1 else (1 - FIRST_SHARE) / (number * (number - 1)))


def next_test_at(training: Training) -> int:
    """The schedule depends only on the number of evaluation answers, never on their values."""
    return max(MIN_CHALLENGE_ANSWERS, GROWTH * training.challenged_on)


def due_challengers(scope: ModelScope, sample_size: int) -> list[Training]:
    waiting = Training.objects.filter(model=scope.question.pk, meaning=scope.meaning, winner=None, is_withdrawn=False)
    return [one for one in waiting.exclude(versions=None).defer("snapshot") if sample_size >= next_test_at(one)]


def candidate_count(scope: ModelScope) -> int:
    """How many versions the evaluation sample could have selected."""
    tested = Training.objects.filter(model=scope.question.pk, meaning=scope.meaning, challenges__gt=0)
    return 1 + VERSIONS_PER_TRAINING * tested.count()


def run_challenge(training: Training, champion: Version, sample_size: int) -> None:
    """Call it under the model's lock, after all three versions were evaluated on the current sample."""
    versions, alpha = list(training.versions.order_by("number")), alpha_for(training.challenges + 1)
    results = [sign_test(champion, version) | {"risk": alpha} for version in versions]
    if not results or results[0]["items"] < MIN_CHALLENGE_ANSWERS:
        return
    # The ensemble wins a tie, because it responds more to new answers.
    won = [
        (c["only_deep"] - c["only_rival"], v.is_ensemble, v.pk)
        for v, c in zip(versions, results, strict=True)
        if c["p"] <= alpha
    ]
    Training.objects.filter(pk=training.pk).update(
        challenges=training.challenges + 1,
        challenged_on=sample_size,
        challenge_results=results,
        winner=max(won)[2] if won else None,
    )


def sign_test(champion: Version, deep: Version) -> dict[str, Any]:
    """A patient's documents are correlated, so each patient counts once, for the version with more right."""
    from chartsift.ml import significance

    shared, champion_wrong, deep_wrong = shared_errors(champion, deep)
    patient = Coalesce("document__patient__merged_into", "document__patient")
    disputed = Subject.objects.filter(pk__in=champion_wrong ^ deep_wrong).annotate(patient_now=patient)
    leads: Counter[tuple[int | None, int | None]] = Counter()
    for pk, patient_id, document_id in disputed.values_list("pk", "patient_now", "document"):
        leads[patient_id, None if patient_id else document_id] += 1 if pk in champion_wrong else -1
    wins, losses = (sum(sign * lead > 0 for lead in leads.values()) for sign in (1, -1))
    return {
        "version": deep.number,
        "is_joined": deep.is_ensemble,
        "rival": champion.number,
        "items": len(shared),
        "deep_errors": len(deep_wrong),
        "rival_errors": len(champion_wrong),
        "only_deep": wins,
        "only_rival": losses,
        "p": significance.sign_test(wins, losses),
    }
