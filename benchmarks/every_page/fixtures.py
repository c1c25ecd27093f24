"""One of each thing that an address can name."""

import time
from pathlib import Path

from benchmarks.every_page.visitor import API, Visitor
from chartsift.accounts.models import Member, User
from chartsift.apps.annotation.models import Option, Subject
from chartsift.apps.documents.models import Page
from chartsift.jobs.models import Job

RULE = {"name": "Pneumonia", "query": "pneumonia:positive", "action": "urgent"}


def upload(send: Visitor, name: str, content: bytes, **data: str) -> int:
    return send.wait(f"uploads/{send('POST', 'uploads/', data=data, files={'file': (name, content)})['id']}/")["id"]


def dataset(send: Visitor, **recipe: object) -> dict:
    return send.wait(
        f"datasets/{send('POST', 'datasets/', {'name': 'All', 'provenance': 'suggested', **recipe})['id']}/"
    )


def create_fixtures(send: Visitor, data: Path) -> dict[str, object]:
    """Returns a value for each part of an address."""
    User.objects.filter(username="manager").update(is_superuser=True)
    send("PATCH", "settings/learning/", {"learner": "default"})
    scan, *_, faxed = sorted(data.glob("ocr/forms/*.png"))
    page = Page.objects.get(document__upload=upload(send, scan.name, scan.read_bytes()))
    upload(send, faxed.name, faxed.read_bytes(), mail="true")
    while not (fax := send("POST", "mail/next/", {})):
        time.sleep(0.5)
    terms = {"file": ("terms.csv", b"name\nmass\n")}
    vocabulary = send("POST", "vocabularies/", data={"name": "Terms"}, files=terms)["id"]
    disputed = Subject.objects.filter(facts__state="disputed", facts__question__key="type").first()
    return {
        "project": "benchmark",
        "upload_id": page.document.upload_id,
        "fax_id": fax["id"],
        "document_id": page.document_id,
        "reading_id": page.reading_id,
        "earlier_id": dataset(send)["id"],
        "dataset_id": dataset(send)["id"],
        "vocabulary_id": vocabulary,
        "term_id": send("POST", f"vocabularies/{vocabulary}/terms/", {"name": "nodule"})["id"],
        "rule_id": send("POST", "triage-rules/", RULE)["id"],
        "search_id": send("POST", "search/saved/", {"name": "Labs", "query": "type:lab"})["id"],
        "batch_id": send("POST", "search/batches/", {"name": "Labs", "query": "type:lab"})["id"],
        "assignment_id": send("POST", "queue/next/")["next"]["id"],
        "subject_id": disputed.pk,
        "patient_id": disputed.document.patient_id,
        "option_id": Option.objects.filter(question__key="type")[0].pk,
        "member_id": Member.objects.last().pk,
        "job_id": Job.objects.last().pk,
    }


def unmapped_table(send: Visitor) -> int:
    """The corpus's own table, sent again, waits for its columns to be mapped."""
    return upload(send, "again.csv", send.client.get(f"{API}uploads/1/file/").content)
