from django.db import migrations, models

# Stored facts do not yet match a repeating group's rows by content, or follow a renamed term.
QUEUE_JOBS = """
INSERT INTO jobs_job
    (project_id, kind, cluster, priority, "group", total, payload, key, state, done, attempts, error, worker)
SELECT project_id, kind, 'read', 0, '', 0, payload, key, 'waiting', 0, 0, '', ''
FROM (
    SELECT project_id, 'annotation.refresh' AS kind, jsonb_build_object('after', 0) AS payload,
        'annotation.refresh:' || project_id AS key
    FROM annotation_question WHERE "group" <> ''
    UNION
    SELECT project_id, 'vocabulary.follow_renames', jsonb_build_object('vocabulary', vocabulary_id), ''
    FROM annotation_question WHERE kind = 'code' AND vocabulary_id IS NOT NULL
) needed
"""


class Migration(migrations.Migration):
    dependencies = [("annotation", "0004_comments_edits_and_renames"), ("jobs", "0002_outages")]

    operations = [
        migrations.AddField("flag", "has_unread_reply", models.BooleanField(db_default=False, default=False)),
        migrations.RunSQL([(QUEUE_JOBS, None)], migrations.RunSQL.noop),
    ]
