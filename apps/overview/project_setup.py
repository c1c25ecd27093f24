"""What a new project starts with, and what its manager has yet to do, for each purpose."""

from dataclasses import dataclass
from typing import Any

from chartsift.accounts.models import Member, Purpose
from chartsift.apps.annotation.questions.files import add_template
from chartsift.apps.annotation.team.settings import change_settings

# A study reports κ, so it needs more overlap than a registry's spot checks. A clinic labels each document once.
OVERLAP: dict[str, float] = {Purpose.STUDY: 0.2, Purpose.REGISTRY: 0.1, Purpose.CLINIC: 0}


@dataclass(frozen=True)
class SetupStep:
    title: str
    advice: str
    page: str
    feature: str
    """The key of `features_in_use` that shows it done."""


TEAM = "team"
_UPLOAD = SetupStep(
    "Upload documents", "Documents can be scans, faxes, text files, or a table of reports.", "uploads", "documents"
)
_LABEL = SetupStep(
    "Start labelling", "A model learns from each answer, and soon suggests the next.", "label", "answers"
)
_STUDY = (
    SetupStep(
        "Add questions", "Write your questions, load a file, or start from a template.", "questions", "questions"
    ),
    _UPLOAD,
    SetupStep("Invite annotators", "Annotators join by a link. Agreement needs at least two.", "people", TEAM),
    _LABEL,
)
STEPS: dict[str, tuple[SetupStep, ...]] = {
    "": _STUDY,
    Purpose.STUDY: _STUDY,
    Purpose.REGISTRY: (
        SetupStep("Add the registry's fields", "Write the fields, or start from a template.", "questions", "questions"),
        _UPLOAD,
        SetupStep("Invite abstractors", "Abstractors join by a link, with the annotator role.", "people", TEAM),
        _LABEL,
    ),
    Purpose.CLINIC: (
        SetupStep("Import patients", "A table of patients lets faxes be matched to charts.", "uploads", "patients"),
        SetupStep("Receive faxes", "The mail room proposes each fax's splits and patients.", "mail", "faxes"),
        SetupStep("Add a triage rule", "Say which reports go to the top of the inbox.", "new-triage-rule", "triage"),
        SetupStep("Invite clerks and clinicians", "Clerks and clinicians join by a link.", "people", TEAM),
    ),
}


def set_up_project(member: Member, **_: Any) -> None:
    purpose = member.project.purpose
    if purpose:
        change_settings(member, overlap_share=OVERLAP[purpose])
    if purpose == Purpose.CLINIC:
        for template in ("document-types", "lab-results", "medications"):
            add_template(member, template)
