"""What a new project starts with, and what its manager has yet to do, for each purpose."""

from dataclasses import dataclass
from typing import Any

from chartsift.accounts.models import Member, Purpose
from chartsift.apps.annotation.questions.files import add_template
from chartsift.apps.annotation.team.settings import change_settings

# A study reports κ, so it needs more overlap than a registry's spot checks. A clinic labels each document once.
OVERLAP: dict[str, float] = {Purpose.STUDY: 0.2, Purpose.REGISTRY: 0.1, Purpose.CLINIC: 0}


@dataclass(frozen=True)
class Step:
    title: str
    advice: str
    page: str
    feature: str
    """The key of `features_in_use` that shows it done."""


TEAM = "team"
_UPLOAD = Step("Upload documents", "Scans, faxes, text files, or a table of reports.", "uploads", "documents")
_LABEL = Step("Start labelling", "A model learns from each answer, and soon suggests the next.", "label", "answers")
_STUDY = (
    Step("Add questions", "Write your own, load a file, or start from a template.", "questions", "questions"),
    _UPLOAD,
    Step("Invite annotators", "Each joins by a link. Agreement needs at least two.", "people", TEAM),
    _LABEL,
)
STEPS: dict[str, tuple[Step, ...]] = {
    "": _STUDY,
    Purpose.STUDY: _STUDY,
    Purpose.REGISTRY: (
        Step("Add the registry's fields", "Write your own, or start from a template.", "questions", "questions"),
        _UPLOAD,
        Step("Invite abstractors", "Give them the annotator role. Each joins by a link.", "people", TEAM),
        _LABEL,
    ),
    Purpose.CLINIC: (
        Step("Import patients", "Upload a table of them, so that faxes are matched to charts.", "uploads", "patients"),
        Step("Receive faxes", "The mail room proposes where to split them, and whose they are.", "mail", "faxes"),
        Step("Add a triage rule", "Say which reports go to the top of the inbox.", "new-triage-rule", "triage"),
        Step("Invite clerks and clinicians", "Each joins by a link.", "people", TEAM),
    ),
}


def set_up_project(member: Member, **_: Any) -> None:
    purpose = member.project.purpose
    if purpose:
        change_settings(member, overlap_share=OVERLAP[purpose])
    if purpose == Purpose.CLINIC:
        for template in ("document-types", "lab-results", "medications"):
            add_template(member, template)
