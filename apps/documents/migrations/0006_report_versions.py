import django.contrib.postgres.fields
from django.conf import settings
from django.db import migrations, models

# Checking the constraints at once lets the table be altered in the same transaction.
CARRY_OVER = """
    SET CONSTRAINTS ALL IMMEDIATE;
    UPDATE documents_upload SET needs_backfill = true WHERE kind IN ('hl7', 'fhir');
    UPDATE documents_document SET status = CASE
        WHEN metadata->>'status' IN ('O', 'I', 'S', 'A', 'P', 'R', 'N', 'registered', 'partial', 'preliminary')
            THEN 'preliminary'
        WHEN superseded_at IS NOT NULL AND metadata->>'status' IN ('X', 'entered-in-error', 'cancelled')
            THEN 'withdrawn'
        WHEN is_correction OR metadata->>'status' = 'M' THEN 'corrected'
        WHEN metadata->>'status' IN ('F', 'final') THEN 'final'
        ELSE '' END
    WHERE upload_id IN (SELECT id FROM documents_upload WHERE needs_backfill);
    INSERT INTO documents_documentidentifier (document_id, kind, value)
    SELECT id, 'replaces', replaces FROM documents_document WHERE replaces <> '';
"""


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_request_counts"),
        ("documents", "0005_normalised_values"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Change",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("line", models.PositiveIntegerField(null=True)),
                ("summary", models.TextField()),
                ("diff", models.TextField(blank=True)),
                ("document", models.ForeignKey("documents.document", models.CASCADE, null=True, related_name="+")),
                ("page", models.ForeignKey("documents.page", models.CASCADE, null=True, related_name="+")),
                ("patient", models.ForeignKey("documents.patient", models.CASCADE, null=True, related_name="+")),
                ("upload", models.ForeignKey("documents.upload", models.CASCADE, related_name="changes")),
            ],
        ),
        migrations.CreateModel(
            name="DocumentIdentifier",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[("report", "Report"), ("replaces", "Replaces"), ("identity", "Identity")],
                        max_length=10,
                    ),
                ),
                ("value", models.TextField()),
                ("document", models.ForeignKey("documents.document", models.CASCADE, related_name="+")),
            ],
        ),
        migrations.CreateModel(
            name="PatientIdentifier",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("patient", models.ForeignKey("documents.patient", models.CASCADE, related_name="identifiers")),
            ],
        ),
        migrations.CreateModel(
            name="SourceVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("data", models.JSONField()),
                ("document", models.ForeignKey("documents.document", models.CASCADE, related_name="+")),
            ],
        ),
        migrations.AddField(
            model_name="document",
            name="issued_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="document",
            name="status",
            field=models.CharField(
                blank=True,
                choices=[
                    ("preliminary", "Preliminary"),
                    ("final", "Final"),
                    ("corrected", "Corrected"),
                    ("superseded", "Superseded"),
                    ("withdrawn", "Withdrawn"),
                ],
                db_default="",
                default="",
                max_length=12,
            ),
        ),
        migrations.AddField(
            model_name="patient",
            name="family_name",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="patient",
            name="given_name",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="readingsettings",
            name="accept_test_messages",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="readingsettings",
            name="record_authority",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=200), blank=True, db_default=[], default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="chosen_encoding",
            field=models.CharField(blank=True, db_default="", default="", max_length=40),
        ),
        migrations.AddField(
            model_name="upload",
            name="earlier_mappings",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="upload",
            name="encoding",
            field=models.CharField(blank=True, db_default="", default="", max_length=40),
        ),
        migrations.AddField(
            model_name="upload",
            name="is_rereading",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="upload",
            name="needs_backfill",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="upload",
            name="preview_encoding",
            field=models.CharField(blank=True, max_length=40, null=True),
        ),
        migrations.AddIndex(
            model_name="patient",
            index=models.Index(
                models.F("project"),
                models.Func("record_number", models.Value("0"), function="ltrim", output_field=models.TextField()),
                name="unpadded_numbers",
            ),
        ),
        migrations.AddIndex(
            model_name="upload",
            index=models.Index(
                condition=models.Q(("needs_backfill", True)), fields=["project", "id"], name="uploads_to_backfill"
            ),
        ),
        migrations.AddIndex(
            model_name="documentidentifier",
            index=models.Index(fields=["value"], name="document_identifiers"),
        ),
        migrations.AddConstraint(
            model_name="patientidentifier",
            constraint=models.UniqueConstraint(fields=("key", "patient"), name="one_patient_identifier"),
        ),
        migrations.RunSQL(CARRY_OVER),
        migrations.RemoveIndex(
            model_name="document",
            name="replacements",
        ),
        migrations.RemoveField(
            model_name="document",
            name="is_correction",
        ),
        migrations.RemoveField(
            model_name="document",
            name="replaces",
        ),
    ]
