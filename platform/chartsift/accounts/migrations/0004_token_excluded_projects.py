import django.contrib.postgres.fields
from django.db import migrations, models

APPLY_PAST_REMOVALS = """
    WITH removed AS (
        SELECT token.id, array_agg(DISTINCT project.slug) AS slugs, max(event.at) AS at
        FROM accounts_token token
        JOIN accounts_auditevent event ON event.target_type = 'user' AND event.target_id = token.user_id
        JOIN accounts_project project ON project.id = event.project_id
        WHERE event.action = 'member.removed' AND event.at > token.created_at
            AND (token.project_id IS NULL OR token.project_id = project.id)
        GROUP BY token.id
    )
    UPDATE accounts_token token
    SET excluded_projects = slugs, revoked_at = coalesce(revoked_at, CASE WHEN project_id IS NOT NULL THEN at END)
    FROM removed WHERE removed.id = token.id
"""


class Migration(migrations.Migration):
    dependencies = [("accounts", "0003_request_counts")]

    operations = [
        migrations.AddField(
            model_name="token",
            name="excluded_projects",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=60), db_default=[], default=list, size=None
            ),
        ),
        migrations.RunSQL(APPLY_PAST_REMOVALS, migrations.RunSQL.noop),
    ]
