"""The problems that `verify` and `backup` report, with their repairs."""

from dataclasses import dataclass

from chartsift.backups.stored_files import FileReference

MISSING, ALTERED, INCONSISTENT = "missing", "altered", "disagrees with its answers"
FROM_BACKUP = "Run `chartsift verify --repair --backup FILE`."
WITHOUT_BACKUP = {
    "upload": "What was imported from it is unharmed.",
    "scan": "Its pages that were read are unharmed.",
    "page image": "The page's text and answers are unharmed.",
    "model version": "Or save a new version on the model's page.",
    "dataset": "Or withdraw the dataset, and freeze another.",
}


@dataclass(frozen=True)
class IntegrityProblem:
    """It holds ids, and never a patient's text."""

    problem: str
    kind: str
    id: int
    file: str = ""
    repair: str = ""


def file_problem(file: FileReference, problem: str) -> IntegrityProblem:
    return IntegrityProblem(
        problem, file.kind, file.row, file.name, f"{FROM_BACKUP} {WITHOUT_BACKUP.get(file.kind, '')}".strip()
    )
