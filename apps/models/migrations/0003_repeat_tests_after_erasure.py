from django.db import migrations
from django.db.models import F


def repeat_last_tests(apps, schema_editor):
    """As `goals.revoke_and_test_again` does, for the goals that an earlier release's erasure left waiting."""
    goal, job = apps.get_model("models", "Goal"), apps.get_model("jobs", "Job")
    waiting = goal.objects.filter(version=None, tests__gt=0, note__startswith="A patient was erased")
    job.objects.bulk_create(
        job(kind="models.study", cluster="train", project_id=project_id, key=f"models.study:{project_id}")
        for project_id in set(waiting.values_list("model__question__project", flat=True))
    )
    waiting.update(tests=F("tests") - 1, tested_on=0, needed=0, reviewed="")


class Migration(migrations.Migration):
    dependencies = [("models", "0002_deep_models"), ("jobs", "0002_outages")]

    operations = [migrations.RunPython(repeat_last_tests, migrations.RunPython.noop)]
