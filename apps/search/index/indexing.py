"""Keeps the word index up to date with the documents' text, in a background job.

Assertions, which only `affirmed:` and `change.` need, take several times as long as all else. So a large backlog
is indexed in two passes: first the words of every document, then each document again with its assertions.
"""

from collections.abc import Collection
from itertools import accumulate

from django.db import connection, transaction
from django.db.models import Func, IntegerField, QuerySet, Sum

from chartsift.apps.documents.bulk_writes import copy_rows, new_ids
from chartsift.apps.documents.models import Document
from chartsift.apps.documents.signals import FEW_DOCUMENTS
from chartsift.apps.documents.text import texts_of
from chartsift.apps.search.index import word_forms
from chartsift.apps.search.models import IndexedWord, IndexEntry, PendingDocument
from chartsift.compiled_queries import among
from chartsift.jobs.queue import Priority, enqueue
from chartsift.sql import execute, fetch_rows, lock_until_commit
from chartsift.text.ocr_confusions import lookalike_key

JOB = "search.index"
FEW = {"few": True}
# Bytes of text in one slice of each pass. Either takes about a second, after which more urgent jobs go first.
WORDS_SLICE, ASSERTIONS_SLICE = 10_000_000, 1_500_000
MAX_SLICE_DOCUMENTS = 7000
SINGLE_PASS_SIZE = 200_000


def queue_documents(project_id: int, document_ids: list[int], **_: object) -> None:
    """Runs inside an import's transaction, so it leaves the work to the job."""
    if document_ids:
        is_few = len(document_ids) <= FEW_DOCUMENTS
        execute(
            "INSERT INTO search_pendingdocument (project_id, is_priority, document_id)"
            " SELECT %s, %s, unnest(%s::bigint[])",
            [project_id, is_few, list(document_ids)],
        )
        if is_few:  # A triage rule on words may be waiting for them, so they go ahead of OCR and imports.
            enqueue(JOB, project_id=project_id, key=f"index:{project_id}:few", priority=Priority.URGENT, payload=FEW)
        else:
            schedule_indexing(project_id)


def schedule_indexing(project_id: int) -> None:
    enqueue(JOB, project_id=project_id, key=f"index:{project_id}", priority=Priority.LOW)


def pending_documents(project_id: int, *, words_only: bool = False) -> QuerySet[PendingDocument]:
    """With `words_only`, documents that wait only for the second pass are left out."""
    pending = PendingDocument.objects.filter(project=project_id)
    return pending.filter(has_words=False) if words_only else pending


@transaction.atomic
def index_slice(project_id: int) -> int:
    """Index the newest pending documents, and return how many."""
    lock_until_commit(f"index:{project_id}")
    waiting = pending_documents(project_id, words_only=True)
    first = waiting.filter(is_priority=True)
    rows, size = _next_slice(first if first.exists() else waiting, WORDS_SLICE, MAX_SLICE_DOCUMENTS)
    with_assertions = size <= SINGLE_PASS_SIZE
    if not rows:
        rows, _ = _next_slice(
            pending_documents(project_id).filter(has_words=True), ASSERTIONS_SLICE, MAX_SLICE_DOCUMENTS // 5
        )
    _write_entries(project_id, sorted({pk for pk in rows.values() if pk}), with_assertions)
    done = PendingDocument.objects.filter(among("pk", rows))
    if with_assertions:
        done.delete()
    else:
        done.update(has_words=True)
    return len(rows)


def clean_up(*, quick: bool) -> None:
    """Free the space of replaced entries without waiting for autovacuum. Unless quick, refresh the statistics too."""
    if not connection.in_atomic_block:
        options = "INDEX_CLEANUP OFF" if quick else "ANALYZE"
        execute(f"VACUUM (SKIP_LOCKED, TRUNCATE OFF, {options}) search_indexentry, search_pendingdocument")
        if not quick:
            execute("ANALYZE (SKIP_LOCKED) search_indexedword, documents_document")


@transaction.atomic
def remove_unused_words(project_id: int) -> None:
    """For an erasure, once the patient's documents are deleted."""
    lock_until_commit(f"index:{project_id}")
    execute(
        "DELETE FROM search_indexedword WHERE id IN ("
        " SELECT id FROM search_indexedword WHERE project_id = %(project)s EXCEPT"
        " SELECT DISTINCT abs(unnest(words)) FROM search_indexentry JOIN documents_document d ON d.id = document_id"
        " WHERE d.project_id = %(project)s)",
        {"project": project_id},
    )


def _next_slice(pending: QuerySet[PendingDocument], max_size: int, max_rows: int) -> tuple[dict[int, int | None], int]:
    """Each chosen row's document (None if it has been deleted), and the size of their text."""
    rows = dict(pending.order_by("-pk").values_list("pk", "document")[:max_rows])
    page_size = Func("pages__reading__text", function="octet_length", output_field=IntegerField())
    documents = Document.objects.filter(among("pk", rows.values()))
    sizes = dict(documents.values_list("pk").annotate(size=Sum(page_size, default=0)))
    before = accumulate((sizes.get(pk, 0) for pk in rows.values()), initial=0)
    chosen = {row: pk for (row, pk), earlier in zip(rows.items(), before, strict=False) if earlier < max_size}
    return {row: pk if pk in sizes else None for row, pk in chosen.items()}, sum(sizes.values())


def _write_entries(project_id: int, document_ids: list[int], with_assertions: bool) -> None:
    from chartsift.apps.search.index.encoding import encode, mark_assertions  # The web process has no use for Arrow.

    joined = texts_of(document_ids)
    texts = {pk: text.text for pk, text in joined.items()}
    encoded = list(encode(list(texts.values()), lambda words: _word_ids(project_id, words)))
    IndexEntry.objects.filter(among("pk", document_ids)).delete()
    # In COPY's text format, because the driver takes ten times as long to write arrays in binary.
    statement = "COPY search_indexentry (document_id, words, sequence, has_assertions, newest_reading) FROM STDIN"
    with connection.cursor() as cursor:
        with connection.wrap_database_errors, cursor.copy(statement) as copy:
            for (pk, text), plain in zip(texts.items(), encoded, strict=True):
                words, sequence = mark_assertions(*plain, text) if with_assertions else plain
                newest_reading = max((page.reading_id for page in joined[pk].pages), default=0)
                copy.write_row((pk, words, sequence, with_assertions, newest_reading))
        # Otherwise every search would read the whole pending list of the GIN index.
        cursor.execute("SELECT gin_clean_pending_list('index_entry_words')")


def _word_ids(project_id: int, words: Collection[str]) -> dict[str, int]:
    """Adds the words that are new."""
    known = fetch_rows(
        "SELECT wanted, (SELECT id FROM search_indexedword WHERE project_id = %s AND text = wanted)"
        " FROM string_to_table(%s, '|') wanted",
        [project_id, "|".join(words)],
    )
    ids = dict(known)
    new = sorted(word for word, pk in ids.items() if pk is None)
    ids.update(zip(new, new_ids(IndexedWord, len(new)), strict=True))
    rows = [
        (ids[word], project_id, word, *("" if other == word else other for other in (stem, lookalike_key(word))))
        for word, stem in zip(new, word_forms.stems(new), strict=True)
    ]
    copy_rows(IndexedWord, ("id", "project_id", "text", "stem", "lookalike_key"), rows)
    return ids
