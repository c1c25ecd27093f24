"""Saved field and finding models predict differently in this release, so what was proved on them is proved again."""

from django.db import migrations
from django.db.models import F, Q

NOTE = (
    "An upgrade changed how this model reads. What it had accepted went back to people, "
    "and the version that replaces it takes the same test."
)


def retrain(apps, schema_editor):
    version, model, goal = (apps.get_model("models", name) for name in ("Version", "QuestionModel", "Goal"))
    is_classifier = Q(model__question__kind="choice", model__question__group="") & ~Q(learner="default, from mentions")
    changed = version.objects.exclude(file="").exclude(is_classifier)
    # As `goals.revoke_and_test_again` does.
    cleared = {"version": None, "threshold": None, "bound": None, "saved": 0, "evidence": [], "note": NOTE}
    again = {"tests": F("tests") - 1, "tested_on": 0, "needed": 0, "reviewed": ""}
    goal.objects.filter(version__in=changed, tests__gt=0).update(**cleared, **again)
    changed.update(sample_digest="")

    # Under another meaning, a version is replaced at once. Old field models are too weak to go on suggesting.
    replaced = changed.filter(training=None)
    replaced.update(meaning="")
    for column in ("pinned", "substitute", "best"):
        in_use = model.objects.filter(**{f"{column}__in": replaced})
        (in_use.exclude(question__kind="finding") if column == "pinned" else in_use).update(**{column: None})

    job = apps.get_model("jobs", "Job")
    job.objects.bulk_create(
        job(kind=kind, cluster=cluster, project_id=project_id, key=f"{kind}:{project_id}", priority=20)
        for project_id in set(model.objects.values_list("question__project", flat=True))
        for kind, cluster in (("models.withdraw", "read"), ("models.learn", "learn"))
    )


class Migration(migrations.Migration):
    dependencies = [("models", "0005_revisions_and_snapshots"), ("annotation", "0009_scored_revisions")]

    operations = [migrations.RunPython(retrain, migrations.RunPython.noop)]
