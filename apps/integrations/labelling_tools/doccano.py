"""doccano's JSON Lines export, which has a file for each rater."""

import json
from itertools import compress
from typing import Any

from chartsift.apps.annotation.models import Kind
from chartsift.apps.integrations.labelling_tools import offsets
from chartsift.apps.integrations.labelling_tools.imported_task import ImportedTask, ImportedValue, sanitise
from chartsift.errors import UserError

LABELS = ("label", "labels", "cats", "entities")
LEFT_OUT = ("relations", "Comments")
Candidate = tuple[offsets.OffsetPair | None, ...]
"""A text's spans under one way of counting. None is a span that does not fit."""


def read_task(line: int, written: dict[str, Any], rater: str) -> ImportedTask:
    text = written.get("text", written.get("data"))
    if not isinstance(text, str) or not text.strip():
        raise UserError("It has no text. Export from Label Studio as JSON, or from doccano as JSONL.")
    if any(isinstance(part, list) and any(map(_is_label_studios, part)) for part in written.values()):
        raise UserError("This looks like Label Studio's JSON-MIN, which drops too much. Export it as JSON.")
    task = ImportedTask(line, sanitise(written.get("id", "")), sanitise(text), values_by_rater={rater: []})
    extra = {name: part for name, part in written.items() if name not in ("id", "text", "data", *LABELS, *LEFT_OUT)}
    task.metadata = {sanitise(k): sanitise(v if isinstance(v, str) else json.dumps(v)) for k, v in extra.items()}
    task.warnings += [f"Its {name.lower()} were left out." for name in LEFT_OUT if written.get(name)]
    regions: list[tuple[str, offsets.OffsetPair]] = []
    for name in LABELS:
        given = written.get(name) or []
        for label in given if isinstance(given, list) else [given]:
            if isinstance(label, dict):
                label = [label["start_offset"], label["end_offset"], label["label"]]
            if isinstance(label, list):
                start, end, label = label
                regions.append((sanitise(label), (int(start), int(end))))
            else:
                task.values_by_rater[rater].append(ImportedValue("label", Kind.CHOICE, sanitise(label)))
    if regions:
        _add_regions(task, rater, regions)
    task.drop_if_unlabelled(rater)
    return task


def _add_regions(task: ImportedTask, rater: str, regions: list[tuple[str, offsets.OffsetPair]]) -> None:
    """doccano counts UTF-16 units, or graphemes if the project says so. Spans that a script loaded into it count code
    points. It stores no span text, so the counting that puts the spans around whole words is chosen."""
    text = task.text
    usual, *_ = candidates = [
        tuple(offsets.convert(place, counting) for _, place in regions)
        for counting in (offsets.utf16_units(text), offsets.code_points(text), offsets.graphemes(text))
    ]
    is_doubtful = [len(set(spans)) > 1 for spans in zip(*candidates, strict=True)]
    chosen = _best_candidate(text, candidates, is_doubtful)
    if chosen is None and usual == candidates[1]:
        chosen = usual
        task.warnings.append("Its spans are shifted if doccano counted grapheme clusters as one character. Check them.")
    for number, (label, _) in enumerate(regions):
        if chosen is None and is_doubtful[number]:
            task.skipped_regions.add((rater, label))
            task.warnings.append(
                f"A “{label}” span was left out: it is unclear how an emoji or rare character was counted."
            )
        else:
            task.add_region(rater, label, [(chosen or usual)[number] or (0, 0)])


def _best_candidate(text: str, candidates: list[Candidate], is_doubtful: list[bool]) -> Candidate | None:
    """The only one that fits the text, or else the one that clearly does best."""
    doubtful = {candidate: list(compress(candidate, is_doubtful)) for candidate in candidates}
    possible = {candidate: [*filter(None, spans)] for candidate, spans in doubtful.items() if all(spans)}
    if len(possible) < 2:
        return next(iter(possible), None)
    scores = {
        candidate: sum(offsets.covers_whole_words(text, span) for span in spans)
        for candidate, spans in possible.items()
    }
    best = [candidate for candidate, score in scores.items() if score == max(scores.values())]
    words = {tuple(text[start:end].strip() for start, end in possible[candidate]) for candidate in best}
    return best[0] if len(words) == 1 and 2 * scores[best[0]] > sum(is_doubtful) else None


def _is_label_studios(part: object) -> bool:
    return isinstance(part, dict) and {"start", "labels"} <= part.keys()
