"""The list of suspect words that remain in a draft, so that a manager can clear them without reading every row."""

import json
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from django.db import transaction
from django.db.models import F

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.datasets import versions
from chartsift.apps.datasets.deidentification import marks, phrases
from chartsift.apps.datasets.exposure import record_exposure
from chartsift.apps.datasets.models import ClearedWord, Dataset, DatasetFile

MAX_WORDS = 50_000
CONTEXT_LENGTH = 50


@dataclass
class RareWord:
    word: str
    score: Annotated[float, "From 0 to 1: how likely it is to be an identifier."]
    rows: int
    before: Annotated[str, "With `after`, the context of one occurrence."]
    after: str
    row_id: str
    removed_from: Annotated[int, "Rows in which it was replaced as a name or a place."] = 0


@dataclass(frozen=True)
class RareWordPage:
    words: list[RareWord]
    remaining: int
    """How many have no verdict yet, including these."""
    cleared: int
    """In the whole project."""


def write_rare_words(dataset: Dataset, table: Path, path: Path) -> None:
    """Collects the suspects in the Parquet file `table`: the likeliest first, and then those in most rows.

    A word that was replaced in most rows was probably missed in the others, so it and those rows move up.
    """
    from chartsift.apps.datasets.formats import parquet

    words: dict[str, RareWord] = {}
    removed = _rows_by_removed_word(dataset)
    left_in: dict[str, list[int]] = defaultdict(list)
    questions, start = marks.text_questions(dataset), 0
    with table.open("rb") as file:
        for batch in parquet.read_batches(file, marks.text_columns(dataset)):
            risky = dataset.redacted_rows.filter(position__range=(start, start + len(batch) - 1), risk__gt=0)
            rows = batch.to_pylist()
            for position, stored in risky.order_by("position").values_list("position", "marks"):
                for key in _add_row(words, marks.mark_row(rows[position - start], questions, stored)):
                    if marks.word_checksum(key) in removed:
                        left_in[key].append(position)
            start += len(batch)
    for key, positions in left_in.items():
        word = words[key]
        word.removed_from = removed[marks.word_checksum(key)]
        if word.removed_from >= word.rows:
            word.score = round(word.removed_from / (word.removed_from + word.rows), 3)
            dataset.redacted_rows.filter(position__in=positions).update(risk=F("risk") + word.score)
    ranked = sorted(words.values(), key=lambda word: (-word.score, -word.rows, word.word))
    path.write_text(json.dumps([asdict(word) for word in ranked[:MAX_WORDS]]))


def _rows_by_removed_word(dataset: Dataset) -> Counter[int]:
    found: Counter[int] = Counter()
    for stored in dataset.redacted_rows.values_list("marks", flat=True).iterator():
        found.update({word for text in stored.values() for mark in text for word in marks.Mark(*mark).checksums})
    return found


def _add_row(words: dict[str, RareWord], row: marks.MarkedRow) -> set[str]:
    """Returns the keys of the row's suspects."""
    counted: set[str] = set()
    for one in row.texts:
        for start, end, _, score, _ in (mark for mark in one.marks if mark.kind == marks.SUSPECT):
            written = " ".join(one.text[start:end].split())[: phrases.MAX_PHRASE_LENGTH]
            known = words.get(key := phrases.word_key(written))
            if not known or score > known.score:
                before, after = one.text[max(start - CONTEXT_LENGTH, 0) : start], one.text[end : end + CONTEXT_LENGTH]
                words[key] = RareWord(written, score, known.rows if known else 0, before, after, row.id)
            words[key].rows += key not in counted
            counted.add(key)
    return counted


def list_rare_words(member: Member, dataset_id: int, *, limit: int = 100) -> RareWordPage:
    """The first words without a verdict. Marking or clearing them brings up the next."""
    member.require(Right.MANAGE)
    dataset = versions.require_preview(versions.get_dataset(member, dataset_id))
    undecided = undecided_words(dataset)
    words = undecided[:limit]
    if marks.text_questions(dataset):
        record_exposure(member, dataset, [word.row_id for word in words])
    if words:
        audit.record(member, "dataset.previewed", dataset, checksum=dataset.checksum, words=len(words))
    return RareWordPage(words, len(undecided), ClearedWord.objects.filter(project=member.project_id).count())


def undecided_words(dataset: Dataset) -> list[RareWord]:
    entries, project = [], dataset.project
    if stored := dataset.files.filter(format=DatasetFile.RARE_WORDS).first():
        with stored.file.open("rb") as file:
            entries = json.load(file)
    decided = phrases.cleared_digests(project) | {phrases.word_digest(project, one) for one in dataset.phrases}
    return [RareWord(**entry) for entry in entries if phrases.word_digest(project, entry["word"]) not in decided]


@transaction.atomic
def restore_cleared_words(member: Member, dataset_id: int) -> Dataset:
    """Undoes every clearing in the project. A word that was cleared before this draft was made needs another pass."""
    dataset = versions.require_preview(versions.lock_dataset(member, dataset_id))
    count, _ = ClearedWord.objects.filter(project=member.project_id).delete()
    dataset.needs_redaction |= bool(count)
    dataset.save(update_fields=["needs_redaction"])
    audit.record(member, "dataset.words_restored", dataset, words=count)
    return dataset
