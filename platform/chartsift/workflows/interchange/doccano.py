"""doccano's JSON Lines export, which has a file for each rater."""

import json
from typing import Any

from chartsift.apps.annotation.models import Kind
from chartsift.errors import UserError
from chartsift.workflows.interchange.marks import Mark, Task, storable

LABELS = ("label", "labels", "cats", "entities")
LEFT_OUT = ("relations", "Comments")


def read_task(line: int, written: dict[str, Any], rater: str) -> Task:
    text = written.get("text", written.get("data"))
    if not isinstance(text, str) or not text.strip():
        raise UserError("It has no text. Export from Label Studio as JSON, or from doccano as JSONL.")
    if any(isinstance(part, list) and any(map(_is_label_studios, part)) for part in written.values()):
        raise UserError("This looks like Label Studio's JSON-MIN, which drops too much. Export it as JSON.")
    task = Task(line, storable(written.get("id", "")), storable(text), marks={rater: []})
    extra = {name: part for name, part in written.items() if name not in ("id", "text", "data", *LABELS, *LEFT_OUT)}
    task.metadata = {storable(k): storable(v if isinstance(v, str) else json.dumps(v)) for k, v in extra.items()}
    task.lost += [f"Its {name.lower()} were left out." for name in LEFT_OUT if written.get(name)]
    for name in LABELS:
        given = written.get(name) or []
        for label in given if isinstance(given, list) else [given]:
            if isinstance(label, dict):
                label = [label["start_offset"], label["end_offset"], label["label"]]
            if isinstance(label, list):
                start, end, label = label
                task.add_region(rater, label, [(int(start), int(end))])
            else:
                task.marks[rater].append(Mark("label", Kind.CHOICE, storable(label)))
    if any(mark.spans for mark in task.marks[rater]) and max(task.text) > "\uffff":
        task.lost.append("Its offsets were read as code points. Check any span that follows an emoji.")
    return task


def _is_label_studios(part: object) -> bool:
    return isinstance(part, dict) and {"start", "labels"} <= part.keys()
