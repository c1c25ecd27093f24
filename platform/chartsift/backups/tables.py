"""Dumps and loads the rows. A backup has no schema: it names the migrations that rebuild it."""

import gzip
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from psycopg import sql

from chartsift.backups.archive import SEQUENCES, TABLES, ArchiveWriter, Backup
from chartsift.launcher.environment import fewer_collections
from chartsift.sql import execute, fetch_rows

CHUNK_BYTES = 4 * 2**20

_COLUMNS = """
    SELECT relname::text, array_agg(attname::text ORDER BY attnum) FROM pg_class JOIN pg_attribute ON attrelid = oid
    WHERE relnamespace = current_schema::regnamespace AND relkind = 'r' AND relname <> 'django_migrations'
        AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    GROUP BY relname ORDER BY relname
"""
_SEQUENCES = """
    SELECT sequencename::text, last_value FROM pg_sequences
    WHERE schemaname = current_schema AND last_value IS NOT NULL AND sequencename <> 'django_migrations_id_seq'
"""
# Foreign keys, indexes and triggers are faster to restore after loading. Each row has a drop and a create statement.
_DEFERRED_DDL = """
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
        format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE contype = 'f' AND connamespace = current_schema::regnamespace
    UNION ALL
    SELECT format('DROP INDEX %s', indexrelid::regclass), pg_get_indexdef(indexrelid)
    FROM pg_index JOIN pg_class ON oid = indrelid
    WHERE relnamespace = current_schema::regnamespace AND NOT indisunique AND indpred IS NULL
    UNION ALL
    SELECT format('ALTER TABLE %s DISABLE TRIGGER USER', oid::regclass),
        format('ALTER TABLE %s ENABLE TRIGGER USER', oid::regclass)
    FROM pg_class WHERE relnamespace = current_schema::regnamespace AND relkind = 'r'
"""


def columns() -> dict[str, list[str]]:
    return dict(fetch_rows(_COLUMNS))


def applied_migrations() -> list[str]:
    return sorted(f"{app}.{name}" for app, name in MigrationRecorder(connection).applied_migrations())


def unknown_migrations(migrations: list[str]) -> set[str]:
    on_disk = MigrationLoader(None).disk_migrations
    known = {*on_disk, *(replaced for migration in on_disk.values() for replaced in migration.replaces)}
    return set(migrations) - {f"{app}.{name}" for app, name in known}


@contextmanager
def snapshot() -> Iterator[None]:
    """Every query inside sees one instant, and blocks no reader or writer."""
    with transaction.atomic():
        execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def disable_timeouts() -> None:
    execute("SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0")


def dump(writer: ArchiveWriter, tables: dict[str, list[str]]) -> int:
    """Call it in a snapshot. Returns the number of rows."""
    count = 0
    with connection.cursor() as cursor, connection.wrap_database_errors:
        # A migration now waits, and cannot rewrite a table under the snapshot.
        cursor.execute(f"LOCK {', '.join(map(connection.ops.quote_name, tables))} IN ACCESS SHARE MODE")
        for table, names in tables.items():
            with cursor.copy(_copy_statement(table, names, "TO STDOUT")) as rows:
                for number, chunk in enumerate(_chunks(rows)):
                    writer.add_bytes(f"{TABLES}{table}/{number:06}.tsv.gz", gzip.compress(chunk, 1, mtime=0))
                    count += chunk.count(b"\n")
    writer.add_bytes(SEQUENCES, json.dumps(dict(fetch_rows(_SEQUENCES))).encode())
    return count


@transaction.atomic
def load(backup: Backup) -> list[str]:
    """Fill an empty database atomically. Returns the skipped tables, which no migration creates."""
    executor = MigrationExecutor(connection)
    wanted = [
        node
        for node, migration in executor.loader.graph.nodes.items()
        if all(".".join(name) in backup.manifest.migrations for name in migration.replaces or [node])
    ]
    with fewer_collections():
        executor.migrate(wanted, plan=_migration_plan(executor, wanted))
    tables, deferred = columns(), fetch_rows(_DEFERRED_DDL)
    with connection.cursor() as cursor, connection.wrap_database_errors:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        for drop, _ in deferred:
            cursor.execute(drop)
        # A migration may have added rows, which the backup holds too.
        cursor.execute(f"TRUNCATE {', '.join(map(connection.ops.quote_name, tables))}")
        for name, _, chunk in backup.members(TABLES):
            if (table := name.rpartition("/")[0]) in tables:
                with cursor.copy(_copy_statement(table, backup.manifest.columns[table], "FROM STDIN")) as rows:
                    rows.write(gzip.decompress(chunk.read()))
        for _, _, sequences in backup.members(SEQUENCES):
            # Never reuse the id of a deleted row, because the audit trail still refers to it.
            cursor.execute(
                "SELECT setval(to_regclass(quote_ident(key)), value::bigint) FROM json_each_text(%s)",
                [sequences.read().decode()],
            )
        for _, create in deferred:
            cursor.execute(create)
        cursor.execute(f"ANALYZE {', '.join(map(connection.ops.quote_name, tables))}")
    return sorted(backup.manifest.columns.keys() - tables.keys())


def _migration_plan(executor: MigrationExecutor, wanted: list[tuple[str, str]]) -> list[Any]:
    graph = executor.loader.graph
    needed = dict.fromkeys(node for target in wanted for node in graph.forwards_plan(target))
    return [(graph.nodes[node], False) for node in needed]


def _copy_statement(table: str, names: list[str], direction: str) -> sql.Composed:
    listed = sql.SQL(", ").join(map(sql.Identifier, names))
    return sql.SQL("COPY {} ({}) " + direction).format(sql.Identifier(table), listed)


def _chunks(rows: Any) -> Iterator[bytearray]:
    chunk = bytearray()
    for row in rows:
        chunk += row
        if len(chunk) >= CHUNK_BYTES:
            yield chunk
            chunk = bytearray()
    if chunk:
        yield chunk
