from django.db import migrations

# Only documents with a hyphen at the end of a line are indexed again. Their old entries serve until then.
INDEX_AGAIN = r"""
WITH queued AS (
    INSERT INTO search_unindexed (project_id, document_id)
    SELECT DISTINCT document.project_id, document.id
    FROM documents_document document
    JOIN search_wording wording ON wording.document_id = document.id
    JOIN documents_page page ON page.document_id = document.id
    JOIN documents_reading reading ON reading.id = page.reading_id
    WHERE reading.text ~ '[^ \t\r\n0-9-][-\u2010\u2011\u00ad\u00ac][ \t]*([\r\n\f]|$)'
    ORDER BY document.id
    RETURNING project_id
)
INSERT INTO jobs_job
    (project_id, kind, cluster, priority, "group", total, payload, key, state, done, attempts, error, worker)
SELECT project_id, 'search.index', 'read', -10, '', 0, '{}', 'index:' || project_id, 'waiting', 0, 0, '', ''
FROM queued GROUP BY project_id
"""


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_outages"), ("search", "0005_saved_search_order")]

    operations = [migrations.RunSQL([(INDEX_AGAIN, None)], migrations.RunSQL.noop)]
