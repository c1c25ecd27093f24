"""A data folder with one large project, `benchmark`, to time searches on.

    python -m benchmarks.search_corpus --data DIR --folder FOLDER               # 100,000 documents
    python -m benchmarks.search_corpus --data DIR --folder FOLDER --copies 10   # grows it tenfold

The first 100,000 go through the real import and the real index. Their facts, birth dates and sexes are drawn at random
and written straight to the tables, with the work of twenty annotators behind a fifth of the facts. Copies are made in
SQL, each with a word of its own, such as `acc1234567`. It asks three questions, or with `--long-form` the 23 of
`benchmarks.prediction`.
"""

import argparse
import contextlib
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import harness, prediction
from chartsift.launcher.environment import start_django

TYPES = ("radiology", "pathology", "note", "letter", "lab", "consent", "insurance", "order")
FINDING = ("positive", "negative", "uncertain", "not_mentioned")
FACTS = """
    INSERT INTO annotation_fact (subject_id, document_id, question_id, state, status, row, option_id, text, key, code,
        number, date, spans, confidence, is_uncertain)
    SELECT id, document_id, question, CASE WHEN by_model THEN 'suggested' ELSE 'one_person' END, 'given', 0,
        options[1 + floor(draw * draw * cardinality(options))], text, text, '',
        CASE kind WHEN 'number' THEN text::float END, CASE kind WHEN 'date' THEN text::date END, '[]',
        CASE WHEN by_model THEN 0.5 + random() / 2 END, false
    FROM (
        SELECT s.id, s.document_id, q.id AS question, q.options, kind, random() AS draw, by_model,
            CASE kind WHEN 'number' THEN (1 + floor(random() * 90))::text WHEN 'text' THEN 'v' || floor(random() * 500)
                WHEN 'date' THEN (date '2020-01-01' + (random() * 2000)::int)::text ELSE '' END AS text
        FROM (SELECT *, random() < 0.8 AS by_model FROM annotation_subject) s, (
            SELECT q.id, kind, array(SELECT o.id FROM annotation_option o WHERE question_id = q.id ORDER BY id) options
            FROM annotation_question q
        ) q WHERE random() < 0.95 ORDER BY s.id, q.id
    ) drawn
"""
# For each table, the columns that differ in a copy. `{shift}` is added to every id.
COPIED = {
    "documents_patient": {"record_number": "record_number || '-' || {shift}"},
    "documents_document": {
        "identity": "gen_random_uuid()",
        "plain_identity": "NULL",
        "source_id": "source_id || '-' || {shift}",
    },
    "documents_page": {},
    "documents_reading": {"text": "text || ' acc' || (id + {shift})"},  # it has its document's id
    "annotation_subject": {},
    "annotation_fact": {},
    "search_indexentry": {
        "words": "words || (document_id + {shift})::int",
        "sequence": "sequence || to_hex(document_id + {shift}) || ' '",
    },
}
SHIFTED = ("id", "patient_id", "document_id", "page_id", "reading_id", "subject_id", "newest_reading")
STEP = 1_000_000


def load(data: Path, count: int) -> None:
    from chartsift.accounts.models import Member, Project, User
    from chartsift.apps.documents.importing.uploads import receive
    from chartsift.jobs.worker import drain

    project = Project.objects.create(name="Benchmark", slug="benchmark")
    for role in ("clinician", "manager"):
        user = User.objects.create_user(role, password=harness.PASSWORD)
        member = Member.objects.create(project=project, user=user, roles=[role])
    with tempfile.TemporaryDirectory() as scratch:
        table = harness.write_table(Path(scratch, "reports.csv"), harness.documents(data, count))
        began, used = time.perf_counter(), time.process_time()
        with table.open("rb") as file:
            receive(member, file, name=table.name, mapping={})
        drain()
    seconds = {"seconds": time.perf_counter() - began, "python_seconds": time.process_time() - used}
    harness.report(operation="import and index", documents=count, **seconds)


def add_facts(*, long_form: bool) -> None:
    from django.db import connection

    from benchmarks.history import add_history
    from chartsift.accounts.models import Project
    from chartsift.apps.annotation.form import changing_form
    from chartsift.apps.annotation.models import Question

    project = Project.objects.get()
    questions = [("type", "choice", TYPES, ""), ("pneumonia", "finding", FINDING, ""), ("size", "number", (), "mm")]
    for one in prediction.form(23) if long_form else ():
        if one["name"] not in ("Type", "Pneumonia", "Tumour size"):
            kind = one.get("kind", "choice")
            options = FINDING if kind == "finding" else [name.lower() for name in one.get("options", ())]
            questions.append((one["name"].lower().replace(" ", "_"), kind, options, ""))
    with changing_form(project.pk):
        for place, (key, kind, options, unit) in enumerate(questions):
            name = key.replace("_", " ").capitalize()
            question = Question.objects.create(
                project=project, key=key, name=name, kind=kind, unit=unit, position=place
            )
            for position, option in enumerate(options):
                question.options.create(key=option, name=option.replace("_", " ").capitalize(), position=position)
    with connection.cursor() as cursor:
        cursor.execute("SET session_replication_role = replica; SELECT setseed(0)")
        cursor.execute(FACTS)
        cursor.execute(
            "UPDATE documents_patient SET birth_date = date '1930-01-01' + (random() * 30000)::int,"
            " sex = CASE WHEN random() < 0.5 THEN 'female' ELSE 'male' END"
        )
        add_history(project)
        cursor.execute("VACUUM ANALYZE")


def multiply(copies: int) -> None:
    from django.db import connection

    with ThreadPoolExecutor(len(COPIED)) as pool:
        list(pool.map(partial(_copy, copies=copies), COPIED))
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO search_indexedword (id, project_id, text, stem, lookalike_key)"
            f" SELECT id, project_id, 'acc' || id, '', '' FROM documents_document WHERE id > {STEP} ORDER BY id"
        )
        for table in {*COPIED, "search_indexedword"} - {"search_indexentry"}:
            cursor.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), {copies * STEP})")
        cursor.execute("VACUUM ANALYZE search_indexedword")


def _copy(table: str, copies: int) -> None:
    """Its indexes are built again afterwards, which is quicker than keeping them up."""
    from django.db import connection

    with contextlib.closing(connection), connection.cursor() as cursor:
        cursor.execute("SET session_replication_role = replica; SET maintenance_work_mem = '1GB'")
        cursor.execute(
            "SELECT indexname, indexdef FROM pg_indexes"
            " WHERE tablename = %s AND indexname NOT IN (SELECT conname FROM pg_constraint)",
            [table],
        )
        indexes = dict(cursor.fetchall())
        for name in indexes:
            cursor.execute(f"DROP INDEX {name}")
        names = [column.name for column in connection.introspection.get_table_description(cursor, table)]
        values = ", ".join(COPIED[table].get(n, f"{n} + {{shift}}" if n in SHIFTED else f'"{n}"') for n in names)
        for shift in range(STEP, copies * STEP, STEP):
            originals = f"{'id' if 'id' in names else 'document_id'} < {STEP}"
            cursor.execute(f"INSERT INTO {table} SELECT {values.format(shift=shift)} FROM {table} WHERE {originals}")
        for definition in indexes.values():
            cursor.execute(definition)
        cursor.execute(f"VACUUM ANALYZE {table}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--long-form", action="store_true")
    options = parser.parse_args()
    start_django(options.folder)
    from chartsift.accounts.models import Project

    if not Project.objects.exists():
        load(options.data, options.documents)
        add_facts(long_form=options.long_form)
    if options.copies > 1:
        multiply(options.copies)


if __name__ == "__main__":
    main()
