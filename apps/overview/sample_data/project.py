"""Fills a project with reports, answers, triage rules, a dataset and faxes."""

import csv
import io
import itertools
from collections.abc import Mapping, Sequence
from importlib import resources

from django.db import transaction

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Role
from chartsift.apps.annotation.labelling import assignments, queue
from chartsift.apps.annotation.models import Answer
from chartsift.apps.annotation.questions import files
from chartsift.apps.annotation.team.settings import change_settings
from chartsift.apps.annotation.validation import AnswerInput, InputValue
from chartsift.apps.charts.triage.rules import rules_of, save_rule
from chartsift.apps.charts.triage.sign_offs import follow
from chartsift.apps.datasets.definitions import DatasetDefinition
from chartsift.apps.datasets.models import Dataset
from chartsift.apps.datasets.versions import create_dataset, release
from chartsift.apps.documents.importing.uploads import receive
from chartsift.apps.documents.models import Document, Patient, Upload
from chartsift.apps.overview.sample_data.faxes import fax
from chartsift.apps.overview.sample_data.reports import MARK, REGULARS, Report, synthetic_reports
from chartsift.apps.search.saved_searches import save_search
from chartsift.parsers.questions import read_question_file

REPORTS, FAXES = 450, 10
TURNS = 80
MISTAKES = {"xray": "ct", "ct": "xray", "insurance": "consent", "uncertain": "positive"}
TRIAGE = (
    ("Pneumonia", "pneumonia:positive,uncertain", "urgent"),
    ("Weak heart", "ejection_fraction<35", "urgent"),
    ("Cancer in the nodes", "nodes_positive>0", "raise"),
    ("Paperwork", "type:paperwork", "fold"),
)
SEARCHES = {
    "Older patients with pneumonia": "pneumonia:positive age>=65",
    "Large kidney tumours": '"renal cell carcinoma" size>=4cm',
    "Effusions that are present": 'affirmed:"pleural effusion"',
}
COVER = (
    f"FAX COVER SHEET\n\nTo: Demo clinic, medical records\nFrom: Demo Imaging and Laboratory\nFax: 555-0100\n\n"
    f"{MARK}\n\nThis transmission is confidential. If you have received it in error, please tell the sender."
)
CONTINUED = f"(continued)\n\nReviewed and signed electronically.\n\n{MARK}"
TABLE, DAMAGED_FAX = "synthetic-reports.csv", "synthetic-fax-cut-short.pdf"
COLUMNS = {
    "text": ["text"],
    "source_id": "id",
    "record_number": "mrn",
    "patient_name": ["name"],
    "birth_date": "born",
    "sex": "sex",
    "clinical_date": "date",
    "title": "title",
}


def fill_project(team: Mapping[str, Member]) -> bool:
    """Add what the project lacks, given a member for each role. False means: call again after the workers have run."""
    manager = team[Role.MANAGER]
    reports = synthetic_reports(REPORTS + 10 * FAXES)
    typed = reports[:REPORTS]
    uploads = Upload.objects.filter(project=manager.project)
    if not uploads.filter(name=TABLE).exists():
        files.load_file(manager, read_question_file((resources.files(__package__) / "questions.yaml").read_bytes()))
        change_settings(manager, overlap_share=0.3, audit_turns=0.4)
        receive(manager, _table(typed), name=TABLE, mapping=COLUMNS)
    if uploads.filter(name=TABLE).active().exists():
        return False
    if not Answer.objects.filter(subject__project=manager.project).exists():
        _label([team[Role.ANNOTATOR], team[Role.REVIEWER]], {report.id: report for report in typed})
    if uploads.filter(name=DAMAGED_FAX).exists():
        return True
    _set_up_the_clinic(team)
    if not _release_a_dataset(team):
        return False
    on_file = {report.patient for report in typed}
    drawable = [report for report in reports[REPORTS:] if report.text.isascii()]
    faxed = [report for report in drawable if report.patient in on_file]
    _send_mail(team[Role.CLERK], faxed[FAXES:], next(one for one in drawable if one.patient not in on_file))
    _send_faxes(team[Role.CLERK], faxed[:FAXES])
    return True


def _table(reports: Sequence[Report]) -> io.BytesIO:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["id", "mrn", "name", "born", "sex", "date", "title", "text"])
    for report in reports:
        person = report.patient
        who = person.record_number, person.name, person.birth_date, person.sex
        writer.writerow([report.id, *who, report.day, f"Synthetic report {report.id}", report.text])
    return io.BytesIO(text.getvalue().encode())


@transaction.atomic
def _label(labellers: Sequence[Member], reports: dict[str, Report]) -> None:
    """Answer from the queue as two people would, so that there are facts, a κ, disputes and a model."""
    is_mistaken = itertools.cycle([True, False, False])
    for member in itertools.islice(itertools.cycle(labellers), 2 * TURNS):
        assignment = queue.next_assignment(member)
        if assignment is None:
            continue
        assignments.present_assignment(member, assignment)
        report = reports.get(Document.objects.get(pk=assignment.subject.document_id or 0).source_id)
        if report is None:
            assignments.skip(member, assignment.pk)
            continue
        can_err = assignment.subject.people_wanted > 1 and not MISTAKES.keys().isdisjoint(report.truth.values())
        mistakes: dict[str, str] = MISTAKES if can_err and next(is_mistaken) else {}
        entries = {key: AnswerInput([InputValue(mistakes.get(value, value))]) for key, value in report.truth.items()}
        assignments.submit(member, assignment.pk, version=assignment.version, entries=entries)


@transaction.atomic
def _set_up_the_clinic(team: Mapping[str, Member]) -> None:
    manager = team[Role.MANAGER]
    if rules_of(manager):
        return
    for name, query, action in TRIAGE:
        save_rule(manager, name=name, query=query, action=action)
    for name, query in SEARCHES.items():
        save_search(manager, name=name, query=query, is_shared=True)
    for patient in Patient.objects.filter(project=manager.project).order_by("record_number")[:REGULARS]:
        follow(team[Role.CLINICIAN], patient.pk, True)


def _release_a_dataset(team: Mapping[str, Member]) -> bool:
    manager, researcher = team[Role.MANAGER], team[Role.RESEARCHER]
    definition = DatasetDefinition(
        questions=["type", "pneumonia", "ejection_fraction", "size"], columns=["date", "age", "sex"]
    )
    dataset = Dataset.objects.visible_to(manager).first() or create_dataset(
        manager, name="Synthetic reports", definition=definition
    )
    if dataset.state == Dataset.State.FREEZING:
        return False
    if researcher != manager:
        release(manager, dataset.pk, [researcher.user.username])
    return True


def _send_mail(clerk: Member, known: Sequence[Report], unknown: Report) -> None:
    """Five documents; then two, of which one is for a patient who is not on file; then those two again."""
    first, *others = (report.text for report in known[:6])
    head, _, foot = first.rpartition("\n\n")
    five = [COVER, f"{head}\n\nPage 1 of 2", f"{CONTINUED}\n{foot}\n\nPage 2 of 2", *others[:4]]
    two = [others[4], unknown.text]
    for number, pages in enumerate((five, two, [COVER, *two]), 1):
        content = io.BytesIO(fax(pages, "tiff", seed=FAXES + number))
        receive(clerk, content, name=f"synthetic-mail-{number}.tiff", mail=True)


def _send_faxes(clerk: Member, reports: Sequence[Report]) -> None:
    for number, report in enumerate(reports, 1):
        kind = "pdf" if number % 3 == 0 else "tiff"
        content = fax([report.text], kind, seed=number, is_upside_down=number == 2)
        patient = Patient.objects.filter(project=clerk.project, record_number=report.patient.record_number).first()
        receive(clerk, io.BytesIO(content), name=f"synthetic-fax-{number:02}.{kind}", patient=patient)
    receive(clerk, io.BytesIO(b"%PDF-1.7\n"), name=DAMAGED_FAX)
