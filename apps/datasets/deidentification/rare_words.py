"""The list of suspect words that remain in a draft, so that a manager can clear them without reading every row."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.datasets import versions
from chartsift.apps.datasets.deidentification import marks, phrases
from chartsift.apps.datasets.exposure import record_exposure
from chartsift.apps.datasets.models import Dataset, DatasetFile

MAX_WORDS = 50_000
CONTEXT_LENGTH = 50


@dataclass
class RareWord:
    word: str
    score: float
    rows: int
    before: str
    after: str
    """With `before`, the context of its likeliest occurrence."""
    row_id: str


@dataclass(frozen=True)
class RareWordPage:
    words: list[RareWord]
    remaining: int
    """How many have no verdict yet, including these."""


def write_rare_words(dataset: Dataset, table: Path, path: Path) -> None:
    """Collects the suspects in the Parquet file `table`: the likeliest first, and then those in most rows."""
    from chartsift.apps.datasets.formats import parquet

    words: dict[str, RareWord] = {}
    questions, start = marks.text_questions(dataset), 0
    with table.open("rb") as file:
        for batch in parquet.read_batches(file, marks.text_columns(dataset)):
            risky = dataset.redacted_rows.filter(position__range=(start, start + len(batch) - 1), risk__gt=0)
            rows = batch.to_pylist()
            for position, stored in risky.order_by("position").values_list("position", "marks"):
                _add_row(words, marks.mark_row(rows[position - start], questions, stored))
            start += len(batch)
    ranked = sorted(words.values(), key=lambda word: (-word.score, -word.rows, word.word))
    path.write_text(json.dumps([asdict(word) for word in ranked[:MAX_WORDS]]))


def _add_row(words: dict[str, RareWord], row: marks.MarkedRow) -> None:
    counted = set()
    for one in row.texts:
        for start, end, _, score in (mark for mark in one.marks if mark.kind == marks.SUSPECT):
            written = " ".join(one.text[start:end].split())[: phrases.MAX_PHRASE_LENGTH]
            known = words.get(key := phrases.word_key(written))
            if not known or score > known.score:
                before, after = one.text[max(start - CONTEXT_LENGTH, 0) : start], one.text[end : end + CONTEXT_LENGTH]
                words[key] = RareWord(written, score, known.rows if known else 0, before, after, row.id)
            words[key].rows += key not in counted
            counted.add(key)


def list_rare_words(member: Member, dataset_id: int, *, limit: int = 100) -> RareWordPage:
    """The first words without a verdict. Marking or clearing them brings up the next."""
    member.require(Right.MANAGE)
    dataset = versions.require_preview(versions.get_dataset(member, dataset_id))
    stored = dataset.files.filter(format=DatasetFile.RARE_WORDS).first()
    entries = []
    if stored:
        with stored.file.open("rb") as file:
            entries = json.load(file)
    project = dataset.project
    decided = phrases.cleared_digests(project) | {phrases.word_digest(project, one) for one in dataset.phrases}
    undecided = [entry for entry in entries if phrases.word_digest(project, entry["word"]) not in decided]
    words = [RareWord(**entry) for entry in undecided[:limit]]
    if marks.text_questions(dataset):
        record_exposure(member, dataset, [word.row_id for word in words])
    if words:
        audit.record(member, "dataset.previewed", dataset, checksum=dataset.checksum, words=len(words))
    return RareWordPage(words, len(undecided))
