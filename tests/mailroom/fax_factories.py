"""Synthetic faxes, put straight into the mail room, and a clerk's steps with them."""

import uuid
from datetime import date

from django.db import transaction

from chartsift.apps.documents import signals
from chartsift.apps.documents.models import Document, Page, Patient, Reading
from chartsift.apps.mailroom import filing, plans
from chartsift.apps.mailroom.models import Fax
from chartsift.jobs.worker import drain
from tests.browser_helpers import add_scan

PEOPLE = {
    "ada": ("40017731", "Avocet Alder", date(1950, 3, 14)),
    "bo": ("52296408", "Dunlin Birch", date(1961, 7, 22)),
    "cy": ("68853190", "Linnet Cedar", date(1972, 11, 30)),
    "di": ("79140262", "Plover Hazel", date(1983, 1, 19)),
    "ed": ("83562875", "Siskin Larch", date(1994, 5, 27)),
}
BODIES = {
    "lab": "LABORATORY RESULTS\nHaemoglobin 13.1 g/dL, sodium 139 mmol/L and potassium 4.2 mmol/L are in range.",
    "xray": "CHEST RADIOGRAPH\nFrontal and lateral views show clear lungs, with no effusion and a normal heart.",
}
COVER = "FAX COVER SHEET\nTo: Records\nFrom: Synthetic Clinic\nFax: 555-0100\nPages including cover: 8\nConfidential"
SECOND_PAGE = "Page 2 of 2\nand the remaining values were discussed with the ward, who will repeat them in a week."


def add_patients(project):
    fields = ("record_number", "name", "birth_date")
    return {k: Patient.objects.create(project=project, **dict(zip(fields, v, strict=True))) for k, v in PEOPLE.items()}


def report(who, kind="lab", day=4, of=1):
    number, name, born = PEOPLE[who]
    head = f"Page 1 of {of}\nPatient: {name}\nMRN: {number}\nDate of birth: {born:%d %b %Y}"
    return f"{head}\nDate of service: {day} Mar 2025\n{BODIES[kind]}"


def claim_form(who):
    """The general labels take "Insured" for a relative."""
    _, name, born = PEOPLE[who]
    return f"Harbor Dental\nInsured: {name}\tDOB: {born:%d %b %Y}\nPlan: Basic\nDate of service: 4 Mar 2025"


def add_fax(project, *texts, wait=True, is_mail=True, **columns):
    """A text of None could not be read."""
    identity = uuid.uuid4()
    columns = {"title": "incoming.tif", "file": "incoming.tif", "state": "ready", "is_audit": False, **columns}
    document = Document.objects.create(
        project=project, identity=identity, content_hash=identity, page_count=len(texts), **columns
    )
    for number, text in enumerate(texts, 1):
        trouble = {None: "failed", "": "blank"}.get(text, "")
        page = Page.objects.create(document=document, number=number, trouble=trouble)
        if text is not None:
            page.reading = Reading.objects.create(page=page, text=text, method="fast", is_blank=not text)
            page.save()
            add_scan(document, number)
    with transaction.atomic():
        for signal in (signals.mail_arrived, signals.documents_ready)[not is_mail :]:
            signal.send(None, project_id=project.pk, document_ids=[document.pk])
    if wait:
        drain()
    return Fax.objects.get(document=document) if is_mail else document


def part(pages, patient, **more):
    return {"pages": pages, "patient": patient and patient.pk, **more}


def plan(*parts, aside=None, turns=None):
    return {
        "parts": list(parts),
        "aside": [{"page": page, "reason": reason} for page, reason in (aside or {}).items()],
        "turns": [{"page": page, "quarters": quarters} for page, quarters in (turns or {}).items()],
    }


def file(member, fax, *parts, **more):
    """Returns the parts' documents."""
    fax.refresh_from_db()
    filing.file_fax(member, fax.pk, version=fax.version, plan=plan(*parts, **more))
    return list(dict.fromkeys(sheet.page.document for sheet in plans.sheets_of(fax) if not sheet.aside))


def prescription(amount):
    return f"{report('ada')}\nTake warfarin {amount} daily."
