import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


def recheck_earlier_datasets(apps, schema_editor):
    """Drafts must be redacted again before approval. Frozen datasets stay as they are, and are rechecked by a job."""
    datasets = apps.get_model("datasets", "Dataset").objects.filter(choices__is_identified=False)
    datasets.filter(state__in=["preview", "freezing", "failed"]).update(needs_redaction=True)
    for pk, project_id in datasets.filter(state="frozen").values_list("pk", "project"):
        apps.get_model("jobs", "Job").objects.create(
            project_id=project_id,
            kind="dataset.recheck",
            cluster="read",
            payload={"dataset": pk},
            priority=-10,
            key=f"recheck:{pk}",
            group=f"dataset:{pk}",
        )


class Migration(migrations.Migration):
    dependencies = [
        ("datasets", "0001_move_from_search"),
        ("documents", "0006_report_versions"),
        ("jobs", "0002_outages"),
    ]

    operations = [
        migrations.AddField(
            model_name="dataset",
            name="needs_redaction",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="dataset",
            name="recheck",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="dataset",
            name="removed_phrases",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=24), db_default=[], default=list, size=None
            ),
        ),
        migrations.CreateModel(
            name="RedactionCache",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.CharField(max_length=64)),
                ("spans", models.JSONField()),
                (
                    "document",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="documents.document",
                    ),
                ),
                (
                    "patient",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="documents.patient"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ClearedWord",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=24)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "digest"), name="one_cleared_word")],
            },
        ),
        migrations.CreateModel(
            name="RedactedRow",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "dataset", "position", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("position", models.PositiveIntegerField()),
                ("risk", models.FloatField()),
                ("marks", models.JSONField()),
                (
                    "dataset",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="redacted_rows",
                        to="datasets.dataset",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["dataset", "-risk", "position"], name="likeliest_misses")],
            },
        ),
        migrations.CreateModel(
            name="SampleCheck",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("checksum", models.CharField(max_length=64)),
                ("redactor_version", models.TextField(blank=True)),
                (
                    "positions",
                    django.contrib.postgres.fields.ArrayField(base_field=models.PositiveIntegerField(), size=None),
                ),
                (
                    "verdicts",
                    django.contrib.postgres.fields.ArrayField(base_field=models.BooleanField(null=True), size=None),
                ),
                ("upper_bound", models.FloatField(null=True)),
                ("bounds_later_drafts", models.BooleanField(default=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "dataset",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sample_checks",
                        to="datasets.dataset",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("dataset", "checksum"), name="one_sample_check")],
            },
        ),
        migrations.RunPython(recheck_earlier_datasets, migrations.RunPython.noop),
    ]
