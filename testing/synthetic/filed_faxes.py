"""SQL that fills a project with filed faxes, to see how the mail room scales."""

ON_FILE = """
    INSERT INTO mailroom_fax (project_id, document_id, received_at, state, version, filing_hash, expires_at, signature)
    SELECT project_id, document_id, now(), 'filed', 0, '', now(),
        array(SELECT hashint8extended(n * 32 + key, 0) FROM generate_series(1, 31) key)
        || CASE WHEN mod(n, 10) = 0 THEN %s::bigint ELSE n END
    FROM mailroom_fax, generate_series(1, %s::bigint) n
"""
