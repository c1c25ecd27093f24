"""Label Studio's JSON export."""

import json
import re
from collections.abc import Callable
from typing import Any

from chartsift.apps.annotation.models import Kind
from chartsift.apps.integrations.labelling_tools.imported_task import ImportedTask, ImportedValue, sanitise
from chartsift.errors import UserError

NO_TEXT = "(The export holds no text for this task.)"
OUR_REGIONS = "chartsift_spans"
OUR_RATERS = "chartsift_raters"
# Label Studio renumbers and reorders annotations, but keeps each result's id. Ours hold an index into OUR_RATERS.
OUR_RESULT_ID = "chartsift-{rater}-{number}"
_OUR_RESULT_ID = re.compile(r"chartsift-(\d{1,9})-\d+")
# A URL, a file in cloud storage, or one that Label Studio serves itself. A file's name may hold spaces.
_URL = re.compile(
    r"(?i)[a-z][a-z\d+.-]*://\S+|(?:(?:s3|gs|azure-blob|azure-spi|file)://|/?data/(?:upload|local-files)/).+"
    r"|(?:https?://|/)\S*/.*\.(?:txt|html?|xml|json|pdf|png|jpe?g|tiff?)|/(?:tasks|storage-data|static)/\S+"
)
_DATA_URL = re.compile(r"data:[\w.+-]+/[\w.+-]+[;,]")
MAX_URL_LENGTH = 4000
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


def read_task(line: int, written: dict[str, Any]) -> ImportedTask:
    data = dict(written.get("data") or {})
    annotations = written.get("annotations") or written.get("completions") or []
    raters = data.pop(OUR_RATERS, None)
    name = _text_key(data, annotations)
    if name and _is_url(data[name]):
        raise UserError(
            f"Its “{sanitise(name)}” is the address of a file, and the export does not hold that file's text."
            " Put the text in place of the address, and import it again."
        )
    task = ImportedTask(line, sanitise(written.get("id", "")), sanitise(data.pop(name, NO_TEXT)))
    task.title = sanitise(data.pop("title")) if isinstance(data.get("title"), str) else ""
    task.metadata = {sanitise(k): sanitise(v if isinstance(v, str) else json.dumps(v)) for k, v in data.items()}
    if not name:
        task.warnings.append("The task has no text, so a note stands in its place.")
    task.warnings += [f"Its {part} were left out." for part in ("predictions", "drafts") if written.get(part)]
    names = _our_raters(task, raters, annotations) if isinstance(raters, list) else {}
    for number, annotation in sorted(enumerate(annotations), key=lambda found: str(found[1].get("updated_at") or "")):
        # An empty annotation that nobody worked on came from our export.
        is_ours_and_empty = raters and not annotation.get("result") and not annotation.get("lead_time")
        if annotation.get("was_cancelled") or is_ours_and_empty:
            continue
        rater = names.get(number) or _rater(annotation)
        if rater in task.values_by_rater:
            task.warnings.append(f"{rater} annotated it more than once. The last annotation was kept.")
        task.values_by_rater[rater] = []
        task.warnings += [f"Its {part} could not be kept." for part in ("reviews", "history") if annotation.get(part)]
        if annotation.get("ground_truth"):
            task.warnings.append("Its ground truth came as one rater's answer, not as an adjudication.")
        for result in annotation.get("result") or []:
            _read_result(task, rater, result, name)
    return task


def _our_raters(task: ImportedTask, raters: list[Any], annotations: list[dict[str, Any]]) -> dict[int, str]:
    """The names of the annotations that we exported, by their place in the list."""
    by_age = sorted(range(len(annotations)), key=lambda at: _number(annotations[at]))
    found: dict[int, int] = {}
    for at in by_age:
        ids = (_OUR_RESULT_ID.fullmatch(str(result.get("id"))) for result in annotations[at].get("result") or [])
        # A copy that someone made in Label Studio is newer than its original, and is that person's.
        if (ours := next(filter(None, ids), None)) and int(ours[1]) < len(raters):
            found.setdefault(int(ours[1]), at)
    if found:
        return {at: sanitise(raters[rater]) for rater, at in found.items()}
    # Releases up to 0.3 wrote no ids. Label Studio numbered their annotations in a row, under one user, with no time.
    oldest = [annotations[at] for at in by_age[: len(raters)]]
    numbers = [_number(one) - place for place, one in enumerate(oldest) if _number(one)]
    is_one_import = len(set(numbers)) < 2 and len(set(map(_rater, oldest))) < 2
    if len(oldest) == len(raters) and is_one_import and not any(one.get("lead_time") for one in oldest):
        return dict(zip(by_age, map(sanitise, raters), strict=False))
    task.warnings.append(
        "An annotation was deleted or changed, so the others could not be matched to their raters' names."
    )
    # They are by different people, though all have the name of whoever imported them.
    users = [_rater(one) for one in annotations]
    return {at: f"{user}, annotation {at + 1}" for at, user in enumerate(users) if users.count(user) > 1}


def _number(annotation: dict[str, Any]) -> int:
    number = str(annotation.get("id"))
    return int(number) if number.isdecimal() else 0


def _is_url(text: str) -> bool:
    return bool((len(text) < MAX_URL_LENGTH and _URL.fullmatch(text.strip())) or _DATA_URL.match(text))


def _read_result(task: ImportedTask, rater: str, result: dict[str, Any], text_key: str) -> None:
    value, question = result.get("value") or {}, sanitise(result.get("from_name") or "label")
    is_placed = "start" in value
    elsewhere = str(result.get("to_name", "")).lstrip("$") in task.metadata.keys() - {text_key}
    if is_placed and (elsewhere or not isinstance(value["start"], int) or "labels" not in value):
        task.warnings.append(f"A region of “{question}” is not a labelled span of the task's text, and was left out.")
        task.skipped_regions.update((rater, sanitise(label)) for label in value.get("labels") or [])
    elif "labels" in value and (is_placed or value.get("text")):
        places = [(value["start"], value["end"])] if is_placed and text_key else []
        meant = (result.get("meta") or {}).get("text") if question == OUR_REGIONS else None
        if is_placed and not text_key:
            task.warnings.append(f"A span of “{question}” was left out, since the task has no text.")
        for label in value["labels"]:
            task.add_region(rater, label, places, value.get("text") or "", meant[0] if meant else "")
    elif part := next((part for part in VALUES if part in value and not is_placed), None):
        kind, values_in = VALUES[part]
        values = map(sanitise, values_in(value[part]))
        task.values_by_rater[rater] += [ImportedValue(question, kind, each) for each in values]
    else:
        task.warnings.append(f"A result of type “{sanitise(result.get('type', 'unknown'))}” was left out.")


def _has_results(written: dict[str, Any]) -> bool:
    annotations = written.get("annotations")
    return isinstance(annotations, list) and any(isinstance(each, dict) and "result" in each for each in annotations)


def _text_key(data: dict[str, Any], annotations: list[dict[str, Any]]) -> str:
    """The field that the labels point at, or else the one called text, or else the longest, prose before addresses."""
    texts = {name: text for name, text in data.items() if isinstance(text, str) and text.strip()}
    pointed = [str(r.get("to_name", "")).lstrip("$") for each in annotations for r in each.get("result") or []]
    prose = [name for name, text in texts.items() if " " in text and not _is_url(text)]
    longest = max(prose or texts, key=lambda name: len(texts[name]), default="")
    return next((name for name in (*pointed, "text") if name in texts), longest)


def _rater(annotation: dict[str, Any]) -> str:
    who = annotation.get("completed_by")
    if isinstance(who, dict):
        who = who.get("email") or who.get("id")
    return f"Label Studio user {who}" if isinstance(who, int) else sanitise(who or "Label Studio")
