"""Whether a trained network, alone or joined, beats what suggests without it.

Each is put to a one-sided sign test (McNemar's, exact) over patients. The two share a risk of 5% that a network which
is no better takes over, and so do all the trials of one network as the audit sample grows.
"""

from collections import Counter
from typing import Any

from django.db.models.functions import Coalesce

from chartsift.apps.annotation.models import Subject
from chartsift.apps.models.models import Training, Version
from chartsift.apps.models.scopes import ModelScope

ALPHA = 0.05
VERSIONS_PER_TRAINING = 2
FIRST_SHARE = 0.75
MIN_CHALLENGE_ANSWERS = 50
GROWTH = 2


def alpha_for(trial: int) -> float:
    """For each of the two ways. Over all trials from 1 on, these add up to `RISK / WAYS`."""
    return ALPHA / VERSIONS_PER_TRAINING * (FIRST_SHARE if trial == 1 else (1 - FIRST_SHARE) / (trial * (trial - 1)))


def next_test_at(training: Training) -> int:
    """It depends on the number of audit answers alone, never on what they say."""
    return max(MIN_CHALLENGE_ANSWERS, GROWTH * training.tried_on)


def due_challengers(scope: ModelScope, audited: int) -> list[Training]:
    waiting = Training.objects.filter(model=scope.question.pk, meaning=scope.meaning, winner=None, is_withdrawn=False)
    return [one for one in waiting.exclude(versions=None).defer("lessons") if audited >= next_test_at(one)]


def candidate_count(scope: ModelScope) -> int:
    """How many versions the audit sample could have picked to suggest."""
    return (
        1
        + VERSIONS_PER_TRAINING
        * Training.objects.filter(model=scope.question.pk, meaning=scope.meaning, trials__gt=0).count()
    )


def run_challenge(training: Training, rival: Version, audited: int) -> None:
    """Under the model's lock, once all three have been judged on today's audit answers."""
    versions, risk = list(training.versions.all()), alpha_for(training.trials + 1)
    contests = [sign_test(rival, version) | {"risk": risk} for version in versions]
    if not contests or contests[0]["items"] < MIN_CHALLENGE_ANSWERS:
        return
    # On a tie, the joined one: new answers move it more.
    won = [
        (c["only_deep"] - c["only_rival"], v.is_joined, v.pk)
        for v, c in zip(versions, contests, strict=True)
        if c["p"] <= risk
    ]
    Training.objects.filter(pk=training.pk).update(
        trials=training.trials + 1, tried_on=audited, contests=contests, winner=max(won)[2] if won else None
    )


def sign_test(rival: Version, deep: Version) -> dict[str, Any]:
    """One patient's documents are alike, so each patient votes once, for the version that gets more of them right."""
    from chartsift.ml import significance

    shared = set(rival.evaluation.get("judged", ())).intersection(deep.evaluation.get("judged", ()))
    rival_wrong, deep_wrong = (shared.intersection(one.evaluation.get("wrong", ())) for one in (rival, deep))
    patient = Coalesce("document__patient__merged_into", "document__patient")
    disputed = Subject.objects.filter(pk__in=rival_wrong ^ deep_wrong).annotate(patient_now=patient)
    leads: Counter[tuple[int | None, int | None]] = Counter()
    for pk, patient_id, document_id in disputed.values_list("pk", "patient_now", "document"):
        leads[patient_id, None if patient_id else document_id] += 1 if pk in rival_wrong else -1
    wins, losses = (sum(sign * lead > 0 for lead in leads.values()) for sign in (1, -1))
    return {
        "version": deep.number,
        "is_joined": deep.is_joined,
        "rival": rival.number,
        "items": len(shared),
        "deep_errors": len(deep_wrong),
        "rival_errors": len(rival_wrong),
        "only_deep": wins,
        "only_rival": losses,
        "p": significance.sign_test(wins, losses),
    }
