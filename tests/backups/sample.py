"""Makes the small backups of synthetic records that every later version must restore.

For each release whose tables or saved models differ, run this with that release installed, and commit both files:

    export CHARTSIFT_DATA=$(mktemp -d) CHARTSIFT_SECRET_KEY=sample-key CHARTSIFT_ENCODER=off CHARTSIFT_PAGE_NETWORK=off
    python -m tests.backups.sample fill
    python -m tests.backups.sample show > tests/backups/released/VERSION.json
    chartsift backup - | xz > tests/backups/released/VERSION.tar.xz
"""

import hashlib
import io
import json
import os
import sys
import tempfile

from django.db import transaction

from chartsift.launcher.environment import start_django

APP_SECRET = "SAMPLE22" * 4
QUESTIONS = b"""
questions:
- {key: type, name: Type, options: [Chest, Pathology]}
- {key: desk, name: Desk, options: [Imaging, Laboratory]}
- {key: pneumonia, name: Pneumonia, kind: finding, terms: [pneumonia]}
- {key: size, name: Size, kind: number, unit: mm}
- {key: site, name: Site, kind: code, vocabulary: Sites}
- {key: drug, name: Drug, kind: text, group: Drugs}
- {key: dose, name: Dose, kind: number, group: Drugs}
- {key: ever, name: Ever had pneumonia, rolls_up: {question: pneumonia, by: any}}
"""


def report(number):
    """Its text, and for each question its value and the words that show it."""
    is_chest, size, dose = number % 2 == 0, 11 + number, 100 + 25 * number
    opening = "Chest radiograph of both lungs" if is_chest else "Surgical pathology specimen in formalin"
    finding = "There is pneumonia" if number % 3 == 0 else "No pneumonia"
    site, drug = ("lung", "aspirin") if is_chest else ("kidney", "heparin")
    text = f"Synthetic 😀 {opening}.\n{finding}.\nSite: {site}\nSize: {size} mm\nMedication: {drug} {dose}\n"
    plain = {"size": str(size), "site": site, "drug": drug, "dose": str(dose)}
    return text, {
        "type": ("chest" if is_chest else "pathology", opening),
        "desk": ("imaging" if is_chest else "laboratory", opening),
        "pneumonia": ("positive" if number % 3 == 0 else "negative", finding),
        **{key: (value, value) for key, value in plain.items()},
    }


def fill():
    from chartsift.accounts.models import Member, Project, User
    from chartsift.apps.annotation.questions import files
    from chartsift.apps.annotation.validation import InputValue
    from chartsift.apps.datasets.definitions import DatasetDefinition
    from chartsift.apps.datasets.versions import create_dataset
    from chartsift.apps.documents.importing.uploads import receive
    from chartsift.apps.documents.models import Document
    from chartsift.apps.documents.text import ReadingSpan
    from chartsift.apps.models.versions import change_model, choose_learner
    from chartsift.jobs.worker import drain
    from chartsift.parsers.questions import read_question_file
    from testing.factories import answer
    from tests.backups import legacy_imports
    from tests.documents.sample_files import scan, table

    project = Project.objects.create(name="Sample", slug="sample", key="sample", is_synthetic=True)
    manager = Member.objects.create(project=project, user=User.objects.create_user("manager"), roles=["manager"])
    files.load_file(manager, read_question_file(QUESTIONS))
    change_model(manager, "desk", method="whole")
    choose_learner(manager, "logistic-regression")
    rows = [(n, f"S{n // 2}", f"Synthetic Patient{n // 2}", f"2025-01-{n + 1:02}", report(n)[0]) for n in range(10)]
    content = table(("id", "mrn", "name", "date", "text"), *rows).encode()
    receive(manager, io.BytesIO(content), name="reports.csv", mapping={"source_id": "id"})
    receive(manager, io.BytesIO(scan("Synthetic scan of the chest\nNo pneumonia")), name="scan.png")
    drain()
    for document in Document.objects.exclude(source_id="").order_by("pk"):
        (text, truth), reading = report(int(document.source_id)), document.pages.get().reading_id
        spans = {
            key: ReadingSpan(reading, text.rindex(seen), text.rindex(seen) + len(seen))
            for key, (_, seen) in truth.items()
        }
        answer(manager, document, **{key: InputValue(value, spans=(spans[key],)) for key, (value, _) in truth.items()})
    create_dataset(manager, name="Sample", definition=DatasetDefinition(questions=["type", "size"], columns=["date"]))
    drain()
    fill_other_apps()
    legacy_imports.fill()
    receive(manager, io.BytesIO(b"A synthetic note whose job has not run."), name="waiting.txt")


def fill_other_apps():
    """A second project, with a deep model, faxes, deliveries and an erasure, and a person who signs on with an app."""
    from chartsift.accounts.auth import totp
    from chartsift.accounts.models import Member, Project, User
    from chartsift.apps.documents.importing.uploads import receive
    from chartsift.apps.erasure.actions import erase
    from chartsift.apps.mailroom.models import Fax
    from chartsift.apps.mailroom.settings import change_settings
    from chartsift.apps.models.deep.trainings import start_training
    from chartsift.jobs.worker import drain
    from testing.factories import add_question
    from tests.accounts.auth_helpers import totp_code
    from tests.documents.sample_files import pdf
    from tests.mailroom import fax_factories
    from tests.ml.neural.factories import tiny_encoder
    from tests.models.deep.factories import label_notes

    project = Project.objects.create(name="Clinic", slug="clinic", key="clinic", is_synthetic=True)
    user = User.objects.create_user("signs-on", sso_identity="https://sso.example.org 7")
    totp.turn_on(user, APP_SECRET, totp_code(APP_SECRET))
    member, people = (
        Member.objects.create(project=project, user=user, roles=["manager"]),
        fax_factories.add_patients(project),
    )
    with tempfile.TemporaryDirectory() as outbound:
        os.environ["CHARTSIFT_OUTBOUND"] = outbound
        change_settings(member, folder=outbound)
        receive(
            member,
            io.BytesIO(pdf(fax_factories.COVER, *map(fax_factories.report, ("ada", "bo")))),
            name="two.pdf",
            mail=True,
        )
        drain()
        parts = fax_factories.part([2], people["ada"]), fax_factories.part([3], people["bo"])
        fax_factories.file(member, Fax.objects.get(), *parts, aside={1: "cover"})
        drain()
        erase(member, people["bo"].pk, record_number=people["bo"].record_number)
        drain()
    receive(member, io.BytesIO(pdf(fax_factories.report("cy"))), name="unsorted.pdf", mail=True)
    label_notes(add_question(project, "order", "before", "after"), count=80, audited=4)
    drain()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CHARTSIFT_ALLOWED_ENCODERS"] = encoder = tiny_encoder(folder)
        start_training(member, "order", architecture="transformer", encoder=encoder, learning_rate=0.01, epochs=40)
        drain()


def show_other_apps():
    from chartsift.accounts.auth.totp import TotpBackend
    from chartsift.accounts.models import Member
    from chartsift.apps.documents.models import Patient
    from chartsift.apps.erasure.models import Erasure
    from chartsift.apps.erasure.reimports import on_file_again
    from chartsift.apps.mailroom import plans
    from chartsift.apps.mailroom.models import Delivery, Fax
    from chartsift.apps.models.learners import load_stored_learner
    from chartsift.apps.models.loading import load_version
    from chartsift.apps.models.models import DeepPrediction, Training
    from chartsift.apps.models.scopes import project_models
    from chartsift.ml.protocol import Item
    from tests.accounts.auth_helpers import totp_code
    from tests.mailroom.fax_factories import PEOPLE
    from tests.models.deep.factories import note

    if not (member := Member.objects.filter(project__slug="clinic").first()):
        return {}
    (scope, _), erasure = project_models(member.project_id)[0], Erasure.objects.get()
    alone, joined = (training := Training.objects.get()).versions.order_by("number")
    unseen = [Item(answer, note(answer, "unseen")) for answer in ("before", "after")]
    with transaction.atomic():
        back = Patient.objects.create(project=member.project, record_number=PEOPLE["bo"][0])
        is_known_again = on_file_again(member.project, [erasure]) == {erasure.pk: [back.pk]}
        type(member.user).objects.update(totp_used=0)
        let_in = TotpBackend().authenticate(None, username="signs-on", code=totp_code(APP_SECRET))
        transaction.set_rollback(True)
    return {
        "sign-on": [member.user.sso_identity, let_in == member.user, len(member.user.recovery_digests)],
        "faxes": [
            [fax.state, [[sheet.aside, sheet.page.reading.text[:40]] for sheet in plans.sheets_of(fax)]]
            for fax in Fax.objects.order_by("pk")
        ],
        "deliveries": [[one.kind, one.state, one.patient.name] for one in Delivery.objects.order_by("pk")],
        "erasure": [erasure.state, erasure.counts, is_known_again],
        "deep": {
            "training": [
                training.state,
                alone.learner,
                load_version(scope, joined) is not None,
                DeepPrediction.objects.count(),
            ],
            "network": [
                [one.value for one in found.chosen] for found in load_stored_learner(scope, alone).predict(unseen)
            ],
        },
    }


def show():
    """Everything that was put in, as the product reads it."""
    from chartsift.accounts.models import Member
    from chartsift.apps.annotation.answer_values import Reply, format_reply
    from chartsift.apps.annotation.form import form_of
    from chartsift.apps.annotation.models import Answer, Fact
    from chartsift.apps.datasets.exports import read_batches
    from chartsift.apps.datasets.models import Dataset
    from chartsift.apps.documents.models import Page, Reading, Upload
    from chartsift.apps.models.loading import load_version
    from chartsift.apps.models.scopes import project_models
    from chartsift.apps.models.versions import usable_versions
    from chartsift.apps.search.engine import Search
    from chartsift.ml.protocol import Item

    manager = Member.objects.get(project__slug="sample")
    form, texts = form_of(manager.project_id), dict(Reading.objects.values_list("pk", "text"))
    unseen = [Item(f"unseen {number}", report(number)[0]) for number in (30, 31)]

    def digest(file):
        with file.open("rb"):
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    def said(answer):
        reply = Reply.of(form, answer)
        marked = [texts[span.reading][span.start : span.end] for value in reply.values for span in value.spans]
        return f"{answer.subject_id} {answer.question.key}: {format_reply(form, answer.question, reply)} {marked}"

    return {
        "uploads": {upload.name: digest(upload.file) for upload in Upload.objects.filter(project=manager.project_id)},
        "pages": [
            [page.reading.text, digest(page.image) if page.image else ""]
            for page in Page.objects.filter(document__project=manager.project_id).order_by("pk")
        ],
        "answers": [
            said(answer) for answer in Answer.objects.filter(question__project=manager.project_id).order_by("pk")
        ],
        "facts by people": Fact.objects.filter(question__project=manager.project_id, state__in=Fact.BY_PEOPLE).count(),
        "models": {
            f"{scope.question.key} {version.learner}": [
                [chosen.value for chosen in found.chosen] for found in load_version(scope, version).predict(unseen)
            ]
            for scope, _ in project_models(manager.project_id)
            for version in usable_versions(scope)
        },
        "dataset": [str(row) for batch in read_batches(Dataset.objects.get()) for row in batch.to_pylist()],
        "found": Search(manager, "radiograph size>12").documents().count(),
        "pseudonym": manager.project.keyed_hash("sample", "S1").hex(),
        **show_other_apps(),
    }


if __name__ == "__main__":
    start_django()
    if sys.argv[1] == "fill":
        fill()
    else:
        print(json.dumps(show(), indent=1, sort_keys=True, ensure_ascii=False))
