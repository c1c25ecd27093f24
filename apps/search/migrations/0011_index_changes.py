"""The index now marks changes, such as a new or resolved finding, and its assertion rules know more.

Every document is queued for the second pass. Its old entry serves until then.
"""

from django.db import migrations

INDEX_AGAIN = """
WITH queued AS (
    INSERT INTO search_pendingdocument (project_id, document_id, has_words)
    SELECT project_id, id, true FROM documents_document JOIN search_indexentry ON id = document_id
    WHERE NOT EXISTS (SELECT FROM search_pendingdocument pending WHERE pending.document_id = documents_document.id)
    ORDER BY id
    RETURNING project_id
)
INSERT INTO jobs_job
    (project_id, kind, cluster, priority, "group", total, payload, key, state, done, attempts, error, worker)
SELECT project_id, 'search.index', 'read', -10, '', 0, '{}', 'index:' || project_id, 'waiting', 0, 0, '', ''
FROM queued GROUP BY project_id
"""


class Migration(migrations.Migration):
    dependencies = [("search", "0010_fold_more_letters")]

    operations = [migrations.RunSQL([(INDEX_AGAIN, None)], migrations.RunSQL.noop)]
