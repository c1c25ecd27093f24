"""Takes over these tables, with their rows, from the search app."""

import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.datetime
import django.db.models.functions.text
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("contenttypes", "0002_remove_content_type_name"),
        ("search", "0007_dataset_erasures"),
    ]

    operations = [
        migrations.RunSQL(
            sql=[
                "ALTER TABLE search_dataset RENAME TO datasets_dataset",
                "ALTER TABLE search_datasetfile RENAME TO datasets_datasetfile",
                "ALTER TABLE search_datasetrow RENAME TO datasets_datasetrow",
                "ALTER TABLE search_dataset_readers RENAME TO datasets_dataset_readers",
                "ALTER TABLE search_dataset_seen_by RENAME TO datasets_dataset_seen_by",
                "DROP FUNCTION pgtrigger_frozen_datasets_never_change_7eab7 CASCADE",
                "UPDATE django_content_type SET app_label = 'datasets' WHERE app_label = 'search' AND model ~ '^dataset'",
            ],
            state_operations=[
                migrations.CreateModel(
                    name="Dataset",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("name", models.CharField(max_length=100)),
                        ("version", models.PositiveIntegerField(null=True)),
                        ("description", models.TextField(blank=True)),
                        ("choices", models.JSONField()),
                        ("query", models.TextField(blank=True)),
                        (
                            "phrases",
                            django.contrib.postgres.fields.ArrayField(
                                base_field=models.TextField(), default=list, size=None
                            ),
                        ),
                        (
                            "erased_phrases",
                            django.contrib.postgres.fields.ArrayField(
                                base_field=models.CharField(max_length=40), db_default=[], default=list, size=None
                            ),
                        ),
                        (
                            "erased",
                            django.contrib.postgres.fields.ArrayField(
                                base_field=models.CharField(max_length=10), db_default=[], default=list, size=None
                            ),
                        ),
                        (
                            "state",
                            models.CharField(
                                choices=[
                                    ("freezing", "Freezing"),
                                    ("preview", "Needs a preview"),
                                    ("frozen", "Frozen"),
                                    ("failed", "Failed"),
                                    ("withdrawn", "Withdrawn"),
                                    ("spreadsheet", "Spreadsheet"),
                                ],
                                default="freezing",
                                max_length=12,
                            ),
                        ),
                        ("error", models.TextField(blank=True)),
                        ("sheet", models.JSONField(default=dict)),
                        ("checksum", models.CharField(blank=True, max_length=64)),
                        ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                        ("frozen_at", models.DateTimeField(null=True)),
                        (
                            "created_by",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.PROTECT,
                                related_name="+",
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                        (
                            "project",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.PROTECT,
                                related_name="+",
                                to="accounts.project",
                            ),
                        ),
                        ("readers", models.ManyToManyField(related_name="+", to=settings.AUTH_USER_MODEL)),
                        ("seen_by", models.ManyToManyField(related_name="+", to=settings.AUTH_USER_MODEL)),
                    ],
                ),
                migrations.CreateModel(
                    name="DatasetFile",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("format", models.CharField(max_length=10)),
                        ("number", models.PositiveIntegerField(default=0)),
                        ("file", models.FileField(max_length=200, upload_to="")),
                        ("size", models.BigIntegerField()),
                        ("sha256", models.CharField(max_length=64)),
                        (
                            "dataset",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="files",
                                to="datasets.dataset",
                            ),
                        ),
                    ],
                ),
                migrations.CreateModel(
                    name="DatasetRow",
                    fields=[
                        (
                            "pk",
                            models.CompositePrimaryKey(
                                "dataset", "key", blank=True, editable=False, primary_key=True, serialize=False
                            ),
                        ),
                        ("key", models.BigIntegerField()),
                        ("document_id", models.BigIntegerField(null=True)),
                        ("patient_id", models.BigIntegerField(null=True)),
                        ("split", models.PositiveSmallIntegerField()),
                        ("day", models.DateField(null=True)),
                        ("documents", models.PositiveIntegerField()),
                        ("facts", models.JSONField(null=True)),
                        ("answers", models.JSONField(null=True)),
                        (
                            "dataset",
                            models.ForeignKey(
                                db_constraint=False,
                                db_index=False,
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="rows",
                                to="datasets.dataset",
                            ),
                        ),
                    ],
                ),
                migrations.AddConstraint(
                    model_name="dataset",
                    constraint=models.UniqueConstraint(
                        models.F("project"),
                        django.db.models.functions.text.Lower("name"),
                        models.F("version"),
                        name="one_dataset_version",
                    ),
                ),
                migrations.AddConstraint(
                    model_name="datasetfile",
                    constraint=models.UniqueConstraint(fields=("dataset", "format", "number"), name="one_dataset_file"),
                ),
            ],
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="dataset",
            trigger=pgtrigger.compiler.Trigger(
                name="frozen_datasets_never_change",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.frozen_at IS NOT NULL AND (OLD.name, OLD.version, OLD.choices, OLD.sheet, OLD.checksum, OLD.frozen_at) IS DISTINCT FROM (NEW.name, NEW.version, NEW.choices, NEW.sheet, NEW.checksum, NEW.frozen_at))",
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="f4e28a347e146a7b2b9ec24bc5cefb907a2d1a2a",
                    operation="UPDATE",
                    pgid="pgtrigger_frozen_datasets_never_change_09552",
                    table="datasets_dataset",
                    when="BEFORE",
                ),
            ),
        ),
    ]
