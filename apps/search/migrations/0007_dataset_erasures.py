import django.contrib.postgres.fields
from django.db import migrations, models

# Earlier releases' erasures emptied the search and the added redactions of each dataset that held the patient.
NOTE_CLEARED = """
    UPDATE search_dataset dataset SET erased = '{everything}'
    WHERE coalesce(sheet ->> 'search', '') <> '' AND query = '' OR state = 'withdrawn' AND phrases = '{}' AND EXISTS (
        SELECT FROM accounts_auditevent erasure, accounts_auditevent redaction
        WHERE erasure.project_id = dataset.project_id AND erasure.action = 'patient.erased'
            AND erasure.details -> 'datasets' @> to_jsonb(dataset.id)
            AND redaction.project_id = dataset.project_id AND redaction.action = 'dataset.redacted_again'
    )
"""
# Also of those who lost the role after the release, and have it again.
END_RELEASES = """
    DELETE FROM search_dataset_readers reader USING search_dataset dataset, accounts_member member
    WHERE dataset.id = reader.dataset_id AND member.project_id = dataset.project_id AND member.user_id = reader.user_id
        AND (member.removed_at IS NOT NULL OR NOT 'researcher' = ANY(member.roles) OR EXISTS (
            SELECT FROM accounts_auditevent ended
            WHERE ended.project_id = member.project_id
                AND ended.target_type = 'user' AND ended.target_id = member.user_id
                AND (ended.action = 'member.removed'
                    OR ended.action = 'member.roles_changed' AND NOT ended.details -> 'roles' @> '"researcher"')
                AND ended.id > (
                    SELECT max(id) FROM accounts_auditevent
                    WHERE project_id = dataset.project_id AND action = 'dataset.released' AND target_id = dataset.id
                )
        ))
"""


class Migration(migrations.Migration):
    dependencies = [("search", "0006_index_hyphenated_words"), ("accounts", "0003_request_counts")]

    operations = [
        migrations.AddField(
            model_name="dataset",
            name="erased",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=10), db_default=[], default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="dataset",
            name="erased_phrases",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=40), db_default=[], default=list, size=None
            ),
        ),
        migrations.RunSQL(NOTE_CLEARED, migrations.RunSQL.noop),
        migrations.RunSQL(END_RELEASES, migrations.RunSQL.noop),
    ]
