"""Takes over these tables, with their rows, from the search app."""

import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.datetime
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
                "ALTER TABLE search_following RENAME TO charts_followedpatient",
                "ALTER TABLE search_seen RENAME TO charts_seendocument",
                "ALTER TABLE search_signoff RENAME TO charts_signoff",
                "ALTER TABLE search_triagerule RENAME TO charts_triagerule",
                "UPDATE django_content_type SET model = 'followedpatient' WHERE app_label = 'search' AND model = 'following'",
                "UPDATE django_content_type SET model = 'seendocument' WHERE app_label = 'search' AND model = 'seen'",
                "UPDATE django_content_type SET app_label = 'charts' WHERE app_label = 'search' AND model IN ('followedpatient', 'seendocument', 'signoff', 'triagerule')",
            ],
            state_operations=[
                migrations.CreateModel(
                    name="SignOff",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                        (
                            "met_rules",
                            django.contrib.postgres.fields.ArrayField(
                                base_field=models.BigIntegerField(), db_default=[], default=list, size=None
                            ),
                        ),
                        ("content_hash", models.UUIDField(null=True)),
                        ("status", models.CharField(blank=True, db_default="", default="", max_length=12)),
                        (
                            "change",
                            models.CharField(
                                blank=True,
                                choices=[("moved", "Moved to another patient"), ("corrected", "Corrected")],
                                db_default="",
                                default="",
                                max_length=10,
                            ),
                        ),
                        (
                            "document",
                            models.OneToOneField(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="sign_off",
                                to="documents.document",
                            ),
                        ),
                        (
                            "patient",
                            models.ForeignKey(
                                null=True,
                                on_delete=django.db.models.deletion.SET_NULL,
                                related_name="+",
                                to="documents.patient",
                            ),
                        ),
                        (
                            "user",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.PROTECT,
                                related_name="+",
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                    ],
                ),
                migrations.CreateModel(
                    name="TriageRule",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("name", models.CharField(max_length=100)),
                        ("query", models.TextField()),
                        (
                            "action",
                            models.CharField(
                                choices=[
                                    ("urgent", "Put on top, and mark overdue if nobody signs it off"),
                                    ("raise", "Put above the rest"),
                                    ("fold", "Fold away"),
                                ],
                                max_length=10,
                            ),
                        ),
                        ("overdue_hours", models.PositiveIntegerField(default=24)),
                        ("position", models.PositiveIntegerField(default=0)),
                        (
                            "project",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="accounts.project"
                            ),
                        ),
                    ],
                ),
                migrations.CreateModel(
                    name="FollowedPatient",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "patient",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="documents.patient"
                            ),
                        ),
                        (
                            "user",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.PROTECT,
                                related_name="+",
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                    ],
                    options={
                        "constraints": [models.UniqueConstraint(fields=("user", "patient"), name="followed_once")],
                    },
                ),
                migrations.CreateModel(
                    name="SeenDocument",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "document",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="+",
                                to="documents.document",
                            ),
                        ),
                        (
                            "user",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.PROTECT,
                                related_name="+",
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                    ],
                    options={
                        "constraints": [models.UniqueConstraint(fields=("document", "user"), name="seen_once")],
                    },
                ),
            ],
        ),
    ]
