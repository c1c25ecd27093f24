"""Compares an installation with the writes that it acknowledged. Each check yields what is wrong."""

import hashlib
import io
import re
import subprocess
import tarfile
from collections import Counter

import psutil
import psycopg
import pyarrow.parquet
import pypdfium2

from testing.faults.workload import SURNAME
from testing.server import CHARTSIFT

PAGES = """
    SELECT coalesce(upload.archive_id, upload.id), page.document_id, page.number, page.image, reading.text
    FROM documents_page AS page
    JOIN documents_document AS document ON document.id = page.document_id
    JOIN documents_upload AS upload ON upload.id = document.upload_id
    JOIN documents_reading AS reading ON reading.page_id = page.id
    WHERE document.superseded_at IS NULL
"""
ANSWERS = """
    SELECT subject.document_id, option.key FROM annotation_answer AS answer
    JOIN annotation_subject AS subject ON subject.id = answer.subject_id
    LEFT JOIN annotation_option AS option ON option.id::text = answer.values -> 0 ->> 'option'
    WHERE answer.question_id IN (SELECT id FROM annotation_question WHERE key = 'type')
"""
FACTS = """
    SELECT fact.document_id, option.key FROM annotation_fact AS fact
    JOIN annotation_option AS option ON option.id = fact.option_id WHERE fact.state <> 'suggested'
        AND fact.question_id IN (SELECT id FROM annotation_question WHERE key = 'type')
"""
# New documents schedule an evaluation five minutes later, which a trial does not wait for.
NOT_DEFERRED = "(started_at IS NOT NULL OR run_after < created_at + '4 minutes')"
UNFINISHED = f"SELECT FROM jobs_job WHERE finished_at IS NULL AND {NOT_DEFERRED}"


def query(server, statement, *values):
    with psycopg.connect(server.database_url, autocommit=True) as database:
        return database.execute(statement, values or None).fetchall()


def differences(kind, acknowledged, found):
    acknowledged, found = Counter(acknowledged), Counter(found)
    yield from (f"The {kind} {one} was lost." for one in acknowledged - found)
    yield from (f"The {kind} {one} was doubled." for one in found - acknowledged)


def uploads(server, team):
    found = query(
        server, "SELECT id, name, state, added, skipped, failed FROM documents_upload WHERE archive_id IS NULL"
    )
    sent = team.writes.uploads
    yield from differences("upload", [one.name for one in sent.values()], [row[1] for row in found])
    for upload, _, state, added, skipped, failed in found:
        if (state, skipped, failed) != ("done", 0, 0):
            yield f"The upload {upload} is {state}: {added} added, {skipped} skipped, {failed} failed."
        if upload in sent and team.api.get(f"uploads/{upload}/file/").content != sent[upload].content:
            yield f"The upload {upload} does not give back its file."


def pages(server, team):
    rows = query(server, PAGES)
    read = [(upload, "".join(re.findall(r"\d", text))) for upload, *_, text in rows]
    sent = [(upload, mark) for upload, one in team.writes.uploads.items() for mark in one.pages]
    yield from differences("reading", sent, read)
    for _, document, number, image, _ in rows:
        if image and not team.api.get(f"documents/{document}/pages/{number}/image/").is_success:
            yield f"The page {number} of document {document} has no image."


def answers(server, team):
    yield from differences("answer", team.writes.answers, query(server, ANSWERS))
    yield from differences("fact", team.writes.answers, query(server, FACTS))


def models(server, team):
    for version in team.read("models/type/versions/").json():
        file = team.api.get(f"models/type/versions/{version['number']}/file/")
        if not (file.is_success and tarfile.is_tarfile(io.BytesIO(file.content))):
            yield f"The model version {version['number']} has no sound file."
    for errors in query(server, "SELECT error, evaluation_error FROM models_questionmodel"):
        yield from (f"The model shows an error: {error}" for error in errors if error)


def datasets(server, team):
    found = query(server, "SELECT id, state, checksum FROM datasets_dataset")
    yield from differences("dataset", list(team.writes.datasets), [row[0] for row in found])
    for dataset, state, checksum in found:
        file = team.api.get(f"datasets/{dataset}/data.parquet").content
        if state != "frozen" or hashlib.sha256(file).hexdigest() != checksum:
            yield f"The dataset {dataset} is {state}, and has no sound file."
            continue
        texts = pyarrow.parquet.read_table(io.BytesIO(file))["text"].to_pylist()
        if len(set(texts)) != len(texts) or len(texts) < team.writes.datasets.get(dataset, 0):
            yield f"The dataset {dataset} has lost or doubled rows."
        if team.writes.downloads.get(dataset) != team.read(f"datasets/{dataset}/data.csv").content:
            yield f"The dataset {dataset} was downloaded cut short."


def deliveries(server, team):
    team.receive()
    received = [(int(row["document"]), marks_in(pdf)) for row, pdf in team.writes.received if row["kind"] == "new"]
    yield from differences("delivery", [(one, "".join(marks)) for one, marks in team.writes.filed.items()], received)
    for row, pdf in team.writes.received:
        if hashlib.sha256(pdf).hexdigest() != row["sha256"]:
            yield f"The delivery {row['delivery']} has another PDF than its index says."
    # Labelling a filed document changes its type, which the record system may be told.
    labelled = [(document, "correction") for document, _ in team.writes.answers if document in team.writes.filed]
    others = [(int(row["document"]), row["kind"]) for row, _ in team.writes.received if row["kind"] != "new"]
    yield from (f"The delivery {one} has no cause." for one in Counter(others) - Counter(labelled))
    arrived = [(int(row["delivery"]), "sent") for row, _ in team.writes.received]
    yield from differences("note of delivery", arrived, query(server, "SELECT id, state FROM mailroom_delivery"))


def marks_in(pdf):
    with pypdfium2.PdfDocument(pdf) as pages:
        return "".join(re.findall(r"\d", " ".join(page.get_textpage().get_text_bounded() for page in pages)))


def trainings(server, team):
    found = query(server, "SELECT number FROM models_training WHERE trained_at IS NOT NULL")
    yield from differences("training", list(team.writes.trainings), [number for (number,) in found])
    for number, versions in team.writes.trainings.items():
        if versions != 2:  # alone, and joined to the default
            yield f"The training {number} gave {versions} versions."


def jobs(server, team):
    for job in query(server, f"SELECT id, kind, state, error FROM jobs_job WHERE state <> 'done' AND {NOT_DEFERRED}"):
        yield "The job {} ({}) is {}. {}".format(*job)


def verified(server, team):
    settings = psutil.Process(server.process.pid).environ()
    done = subprocess.run([*CHARTSIFT, "verify", "--data", server.data], env=settings, capture_output=True, text=True)
    if done.returncode:
        yield f"`chartsift verify` says: {done.stdout}{done.stderr}"


def logs(server, team):
    for log in (server.log, *server.data.glob("run/postgres.log")):
        if SURNAME in log.read_text(errors="replace"):
            yield f"The log {log.name} holds a patient's name."


def problems(server, team):
    checks = (jobs, uploads, pages, answers, models, trainings, datasets, deliveries, verified, logs)
    return [problem for check in checks for problem in check(server, team)]
