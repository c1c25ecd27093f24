"""Whether a trained network, alone or joined, beats what suggests without it.

Each is put to a one-sided sign test (McNemar's, exact) over patients. The two share a risk of 5% that a network which
is no better takes over, and so do all the trials of one network as the audit sample grows.
"""

from collections import Counter
from typing import Any

from django.db.models.functions import Coalesce

from chartsift.apps.annotation.models import Subject
from chartsift.apps.models.models import Training, Version
from chartsift.apps.models.topics import Topic

RISK = 0.05
WAYS = 2
FIRST_SHARE = 0.75
FEWEST_ON_TRIAL = 50
GROWTH = 2


def risk_of(trial: int) -> float:
    """For each of the two ways. Over all trials from 1 on, these add up to `RISK / WAYS`."""
    return RISK / WAYS * (FIRST_SHARE if trial == 1 else (1 - FIRST_SHARE) / (trial * (trial - 1)))


def next_trial_at(training: Training) -> int:
    """It depends on the number of audit answers alone, never on what they say."""
    return max(FEWEST_ON_TRIAL, GROWTH * training.tried_on)


def due(topic: Topic, audited: int) -> list[Training]:
    waiting = Training.objects.filter(model=topic.lead.pk, meaning=topic.meaning, winner=None, is_withdrawn=False)
    return [one for one in waiting.exclude(versions=None).defer("lessons") if audited >= next_trial_at(one)]


def contenders(topic: Topic) -> int:
    """How many versions the audit sample could have picked to suggest."""
    return 1 + WAYS * Training.objects.filter(model=topic.lead.pk, meaning=topic.meaning, trials__gt=0).count()


def hold(training: Training, rival: Version, audited: int) -> None:
    """Under the model's lock, once all three have been judged on today's audit answers."""
    versions, risk = list(training.versions.all()), risk_of(training.trials + 1)
    contests = [contest(rival, version) | {"risk": risk} for version in versions]
    if not contests or contests[0]["items"] < FEWEST_ON_TRIAL:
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


def contest(rival: Version, deep: Version) -> dict[str, Any]:
    """One patient's documents are alike, so each patient votes once, for the version that gets more of them right."""
    from scipy.special import bdtr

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
        "p": float(bdtr(losses, wins + losses, 0.5)),
    }
