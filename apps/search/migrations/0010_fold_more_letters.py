"""The index now folds and tokenises with `chartsift.text`, which differs for letters such as ø and for Indic scripts.

Documents with such characters are queued again, so searches report them as still being indexed. Their old entries
serve until then, without highlights, because word positions may have moved.
"""

from django.db import migrations

AFFECTED = (
    r"[\u00aa\u00b5\u00ba\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u1fff\u2070-\u218f\u309b\u309c\u3130-\u318f"
    r"\ua700-\uabff\ufb50-\ufefe\U00010780-\U000107ff\U0001d6a4]"
)
INDEX_AGAIN = f"""
WITH outdated AS (
    UPDATE search_indexentry SET newest_reading = -1 WHERE document_id IN (
        SELECT page.document_id FROM documents_page page JOIN documents_reading reading ON reading.id = page.reading_id
        WHERE octet_length(reading.text) > length(reading.text) AND reading.text ~ '{AFFECTED}'
    ) RETURNING document_id
), queued AS (
    INSERT INTO search_pendingdocument (project_id, document_id)
    SELECT project_id, id FROM documents_document JOIN outdated ON id = document_id ORDER BY id
    RETURNING project_id
)
INSERT INTO jobs_job
    (project_id, kind, cluster, priority, "group", total, payload, key, state, done, attempts, error, worker)
SELECT project_id, 'search.index', 'read', -10, '', 0, '{{}}', 'index:' || project_id, 'waiting', 0, 0, '', ''
FROM queued GROUP BY project_id
"""


class Migration(migrations.Migration):
    dependencies = [("search", "0009_rename_index_tables")]

    operations = [migrations.RunSQL([(INDEX_AGAIN, None)], migrations.RunSQL.noop)]
