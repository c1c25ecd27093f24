"""Label Studio's JSON export."""

import json
from collections.abc import Callable
from typing import Any

from chartsift.apps.annotation.models import Kind
from chartsift.workflows.interchange.marks import Mark, Task, storable

NO_TEXT = "(The export holds no text for this task.)"
OUR_REGIONS = "chartsift_spans"
OUR_RATERS = "chartsift_raters"
VALUES: dict[str, tuple[str, Callable[[Any], list[Any]]]] = {
    "choices": (Kind.CHOICE, list),
    "labels": (Kind.CHOICE, list),
    "taxonomy": (Kind.CHOICE, lambda paths: [" / ".join(path) for path in paths]),
    "rating": (Kind.NUMBER, lambda number: [number]),
    "number": (Kind.NUMBER, lambda number: [number]),
    "datetime": (Kind.DATE, lambda day: [day]),
    "text": (Kind.TEXT, lambda texts: texts if isinstance(texts, list) else [texts]),
}


def is_task(written: dict[str, Any]) -> bool:
    return isinstance(written.get("data"), dict) or "completions" in written or _has_results(written)


def read_task(line: int, written: dict[str, Any]) -> Task:
    data = dict(written.get("data") or {})
    annotations = written.get("annotations") or written.get("completions") or []
    raters = data.pop(OUR_RATERS, None)
    name = _text_key(data, annotations)
    task = Task(line, storable(written.get("id", "")), storable(data.pop(name, NO_TEXT)))
    task.title = storable(data.pop("title")) if isinstance(data.get("title"), str) else ""
    task.metadata = {storable(k): storable(v if isinstance(v, str) else json.dumps(v)) for k, v in data.items()}
    if not name:
        task.lost.append("The task has no text, so a note stands in its place.")
    task.lost += [f"Its {part} were left out." for part in ("predictions", "drafts") if written.get(part)]
    if isinstance(raters, list) and len(raters) > len(annotations):
        raters = None
        task.lost.append("An annotation was deleted, so the others could not be matched to their raters' names.")
    for number, annotation in enumerate(annotations):
        if annotation.get("was_cancelled"):
            continue
        rater = storable(raters[number]) if isinstance(raters, list) and number < len(raters) else _rater(annotation)
        if rater in task.marks:
            task.lost.append(f"{rater} annotated it more than once. The last annotation was kept.")
        task.marks[rater] = []
        task.lost += [f"Its {part} could not be kept." for part in ("reviews", "history") if annotation.get(part)]
        if annotation.get("ground_truth"):
            task.lost.append("Its ground truth came as one rater's answer, not as a ruling.")
        for result in annotation.get("result") or []:
            _read_result(task, rater, result, name)
    return task


def _read_result(task: Task, rater: str, result: dict[str, Any], text_key: str) -> None:
    value, question = result.get("value") or {}, storable(result.get("from_name") or "label")
    is_placed = "start" in value
    elsewhere = str(result.get("to_name", "")).lstrip("$") in task.metadata.keys() - {text_key}
    if is_placed and (elsewhere or not isinstance(value["start"], int) or "labels" not in value):
        task.lost.append(f"A region of “{question}” is not a labelled span of the task's text, and was left out.")
    elif "labels" in value and (is_placed or value.get("text")):
        places = [(value["start"], value["end"])] if is_placed else []
        meant = (result.get("meta") or {}).get("text") if question == OUR_REGIONS else None
        for label in value["labels"]:
            task.add_region(rater, label, places, value.get("text") or "", meant[0] if meant else "")
    elif part := next((part for part in VALUES if part in value and not is_placed), None):
        kind, values_in = VALUES[part]
        task.marks[rater] += [Mark(question, kind, storable(each)) for each in values_in(value[part])]
    else:
        task.lost.append(f"A result of type “{storable(result.get('type', 'unknown'))}” was left out.")


def _has_results(written: dict[str, Any]) -> bool:
    annotations = written.get("annotations")
    return isinstance(annotations, list) and any(isinstance(each, dict) and "result" in each for each in annotations)


def _text_key(data: dict[str, Any], annotations: list[dict[str, Any]]) -> str:
    """The field that the labels point at, or else the one called text, or else the longest."""
    texts = {name: text for name, text in data.items() if isinstance(text, str) and text.strip()}
    pointed = [str(r.get("to_name", "")).lstrip("$") for each in annotations for r in each.get("result") or []]
    longest = max(texts, key=lambda name: len(texts[name]), default="")
    return next((name for name in (*pointed, "text") if name in texts), longest)


def _rater(annotation: dict[str, Any]) -> str:
    who = annotation.get("completed_by")
    if isinstance(who, dict):
        who = who.get("email") or who.get("id")
    return f"Label Studio user {who}" if isinstance(who, int) else storable(who or "Label Studio")
