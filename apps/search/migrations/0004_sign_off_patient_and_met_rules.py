import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models

# Rules that existed at the upgrade bring nothing back that they did not before, so the inbox is not flooded.
# A document that was moved after it was signed off does return.
CARRY_OVER = """
UPDATE search_signoff signoff SET
    patient_id = document.patient_id,
    content_hash = document.content_hash,
    status = document.status,
    met_rules = ARRAY(
        SELECT id FROM search_triagerule
        WHERE project_id = document.project_id AND action = 'urgent' AND id <> ALL (signoff.unmet_rules)
    ),
    change = CASE WHEN EXISTS (
        SELECT FROM accounts_auditevent event
        WHERE action = 'document.moved' AND target_type = 'document' AND target_id = document.id
            AND event.at > signoff.at
    ) THEN 'moved' ELSE '' END
FROM documents_document document WHERE document.id = signoff.document_id
"""


class Migration(migrations.Migration):
    dependencies = [
        ("documents", "0006_report_versions"),
        ("search", "0003_sign_off_unmet_rules"),
    ]

    operations = [
        migrations.AddField(
            model_name="signoff",
            name="change",
            field=models.CharField(
                blank=True,
                choices=[("moved", "Moved to another patient"), ("corrected", "Corrected")],
                db_default="",
                default="",
                max_length=10,
            ),
        ),
        migrations.AddField(model_name="signoff", name="content_hash", field=models.UUIDField(null=True)),
        migrations.AddField(
            model_name="signoff",
            name="status",
            field=models.CharField(blank=True, db_default="", default="", max_length=12),
        ),
        migrations.AddField(
            model_name="signoff",
            name="met_rules",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(), db_default=[], default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="signoff",
            name="patient",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="documents.patient"
            ),
        ),
        migrations.RunSQL(["SET CONSTRAINTS ALL IMMEDIATE", CARRY_OVER], migrations.RunSQL.noop),
        migrations.RemoveField(model_name="signoff", name="unmet_rules"),
    ]
