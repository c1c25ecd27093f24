"""Learners by name. The web process lists the names, so no learner is imported before it is used."""

import json
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name

from chartsift.apps.models.learning.protocol import Learner, Task
from chartsift.errors import UserError

DEFAULT = "default"
_ROOM = "chartsift.apps.models.learning"
_KINDS = {
    "choices": f"{_ROOM}.choices.learner:ChoiceLearner",
    "papers": f"{_ROOM}.papers.learner:PaperLearner",
    "findings": f"{_ROOM}.findings.learner:FindingLearner",
    "fields": f"{_ROOM}.fields.learner:FieldLearner",
}
_KIND_FILE = "kind.json"


def learner_names() -> tuple[str, ...]:
    """The learners on offer for a choice. The papers' names also take options."""
    return (DEFAULT, *resolve_name(f"{_ROOM}.papers:LEARNERS"))


def check_name(name: str) -> None:
    """Raises UserError, which lists the choices, unless a learner has this name."""
    if name.strip().lower() != DEFAULT:
        resolve_name(f"{_ROOM}.papers.names:Recipe").parse(name)


def make_learner(name: str, task: Task, *, cache: Path | None = None) -> Learner:
    """A new learner. `cache` is a folder for slow features, and must be guarded like the documents."""
    if name.strip().lower() != DEFAULT:
        if task.kind != "choice":
            raise UserError(f"The model {name!r} only answers choices. Use {DEFAULT!r} for {task.name!r}.")
        factory: Callable[[Task], Learner] = resolve_name(f"{_ROOM}.papers:parse")(name)
        return factory(task)
    if task.kind == "choice":
        return resolve_name(_KINDS["choices"])(task, cache=cache)
    return resolve_name(_KINDS["findings" if task.kind == "finding" else "fields"])(task)


def save_learner(learner: Learner, folder: Path) -> None:
    """Save any learner so that `load_learner` knows it again."""
    kind = type(learner).__module__.removeprefix(f"{_ROOM}.").partition(".")[0]
    folder.mkdir(parents=True, exist_ok=True)
    learner.save(folder)
    (folder / _KIND_FILE).write_text(json.dumps(kind))


def load_learner(folder: Path, *, cache: Path | None = None) -> Learner:
    try:
        kind = json.loads((folder / _KIND_FILE).read_text())
        address = _KINDS[kind]
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{folder} does not hold a saved model.") from None
    learner_class = resolve_name(address)
    return learner_class.load(folder, cache=cache) if kind == "choices" else learner_class.load(folder)
