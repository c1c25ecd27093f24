"""Keeps the index in step with the readings, a slice at a time, in the background."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable
from itertools import accumulate, chain

from django.db import connection, transaction
from django.db.models import QuerySet

from chartsift.apps.documents.intake.bulk_writes import copy_rows, new_ids
from chartsift.apps.documents.models import Document, Upload
from chartsift.apps.documents.text import texts_of
from chartsift.apps.search.index import sequences, word_forms
from chartsift.apps.search.models import Unindexed, Word, Wording
from chartsift.jobs.queue import Priority, enqueue
from chartsift.text.assertion import hyphenation
from chartsift.text.assertion.rules import POSITIVE, AssertionDetector
from chartsift.text.ocr_confusions import lookalike_key

JOB = "search.index"
PAGES_IN_A_SLICE = 1000
WAIT_FOR_IMPORT = 3.0  # seconds


def queue_documents(project_id: int, document_ids: list[int], **_: object) -> None:
    """Runs inside an import's transaction, so it only takes note."""
    if document_ids:
        with connection.cursor() as cursor:
            cursor.execute(
                "INSERT INTO search_unindexed (project_id, document_id) SELECT %s, unnest(%s::bigint[])",
                [project_id, list(document_ids)],
            )
        schedule_indexing(project_id)


def schedule_indexing(project_id: int, delay: float = 0.0) -> None:
    enqueue(JOB, project_id=project_id, key=f"index:{project_id}", priority=Priority.LOW, delay=delay)


def pending_documents(project_id: int) -> QuerySet[Unindexed]:
    return Unindexed.objects.filter(project=project_id)


def would_slow_an_import(project_id: int) -> bool:
    """A large table that is still being filed gets the processor first."""
    filing = Upload.objects.filter(project=project_id, state=Upload.State.READING, is_opened=False)
    return filing.filter(added__gt=PAGES_IN_A_SLICE).exists()


@transaction.atomic
def index_slice(project_id: int) -> int:
    """Index the newest of the documents that wait, and return how many. Only one may run in a project at a time."""
    rows = list(pending_documents(project_id).order_by("-pk").values_list("pk", "document")[:PAGES_IN_A_SLICE])
    pages = dict(Document.objects.filter(pk__in=[row[1] for row in rows]).values_list("pk", "page_count"))
    before = accumulate((pages.get(document_id, 0) for _, document_id in rows), initial=0)
    rows = [row for row, earlier in zip(rows, before, strict=False) if earlier < PAGES_IN_A_SLICE]
    texts = texts_of(sorted({document_id for _, document_id in rows} & pages.keys()))
    found, doubted, broken = {}, {}, {}
    for document_id, text in texts.items():
        words = list(word_forms.words_in(text.text))
        breaks = hyphenation.broken_words(text.text, words)
        found[document_id] = list(map(re.Match.groups, words))
        doubted[document_id] = _doubted(text.text, words)
        broken[document_id] = {parts: word_forms.fold(hyphenation.whole_word(words, parts)) for parts in breaks}
    folded = {token: word_forms.fold(token[0]) for token in set(chain(*found.values()))}
    ids = _ids_of(project_id, set(folded.values()).union(*(each.values() for each in broken.values())))
    id_of = {token: ids[word] for token, word in folded.items()}
    codes = {token: sequences.code(pk, (token[1] or "").replace("−", "-")) for token, pk in id_of.items()}
    wholes = {pk: {parts: ids[word] for parts, word in each.items()} for pk, each in broken.items()}
    wordings = [
        (
            document_id,
            sorted({*map(id_of.__getitem__, tokens), *wholes[document_id].values()}),
            sequences.sequence(map(codes.__getitem__, tokens), doubted[document_id], wholes[document_id]),
            max((page.reading_id for page in texts[document_id].pages), default=0),
        )
        for document_id, tokens in found.items()
    ]
    Wording.objects.filter(pk__in=list(texts)).delete()
    copy_rows(Wording, ("document_id", "words", "sequence", "newest_reading"), wordings)
    Unindexed.objects.filter(pk__in=[pk for pk, _ in rows]).delete()
    with connection.cursor() as cursor:
        # Every search reads the whole of a GIN index's pending list.
        cursor.execute("SELECT gin_clean_pending_list('wording_words')")
    return len(rows)


def refresh_statistics() -> None:
    """So that the first searches after a large import are planned well, without waiting for autovacuum."""
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE (SKIP_LOCKED) search_wording, search_word, search_unindexed, documents_document")


def remove_documents(project_id: int, document_ids: Collection[int]) -> None:
    """For an erasure: drop these documents from the index, and every word that no other document has."""
    Wording.objects.filter(pk__in=document_ids).delete()
    pending_documents(project_id).filter(document__in=document_ids).delete()
    with connection.cursor() as cursor:
        cursor.execute(
            "DELETE FROM search_word WHERE id IN (SELECT id FROM search_word WHERE project_id = %(project)s EXCEPT"
            " SELECT DISTINCT unnest(words) FROM search_wording JOIN documents_document d ON d.id = document_id"
            " WHERE d.project_id = %(project)s)",
            {"project": project_id},
        )


def _ids_of(project_id: int, words: Iterable[str]) -> dict[str, int]:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT wanted, (SELECT id FROM search_word WHERE project_id = %s AND text = wanted)"
            " FROM string_to_table(%s, '|') wanted",
            [project_id, "|".join(words)],
        )
        ids = dict(cursor.fetchall())
    new = sorted(word for word, pk in ids.items() if pk is None)
    ids.update(zip(new, new_ids(Word, len(new)), strict=True))
    rows = [
        (ids[word], project_id, word, *("" if other == word else other for other in (stem, lookalike_key(word))))
        for word, stem in zip(new, word_forms.stems(new), strict=True)
    ]
    copy_rows(Word, ("id", "project_id", "text", "stem", "outline"), rows)
    return ids


def _doubted(text: str, words: list[re.Match[str]]) -> set[int]:
    """The positions of the words that are denied, doubted, or said of a relative."""
    passage = AssertionDetector(text)
    stretches = (range(*(bisect_left(words, end, key=re.Match.start) for end in span)) for span in passage.qualified())
    judged = ((place, passage.assertion_at(words[place].span())) for place in set(chain(*stretches)))
    return {place for place, said in judged if said.label != POSITIVE or said.relative}
