"""JSON Lines: an object for each row, with ISO dates."""

import json
from pathlib import Path

from chartsift.apps.datasets.formats import ExportTable

_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def as_json(value: object) -> str:
    # Some readers end a line at these, though JSON does not.
    return _encode(value).replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def write(path: Path, source: ExportTable) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for batch in source.batches:
            file.writelines(f"{as_json(row)}\n" for row in batch.to_pylist())
