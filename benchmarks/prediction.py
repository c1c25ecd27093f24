"""What suggestions cost on a real form, and how long an urgent report waits, through the running product.

    python -m benchmarks.prediction --data DIR [--peer PROGRAM]

The form has 10 findings, a tree of types and 12 fields, or with `--questions` as many of each in that proportion. It
learns from 30 labelled pathology reports. Settings are the defaults, so the encoder is on. `--peer` measures the pass
with the `chartsift` program of another installation too.

pass      processor time of ChartSift and PostgreSQL, from sending `--documents` reports until all have suggestions,
          less that of sending them to a project with no questions. A first upload loads the models.
command   processor time of `chartsift extract` on the same form and reports, less that on the first upload's alone.
urgent    from sending one text report until it is in the urgent tray, by a rule on a finding or on a word, while
          `--backlog` reports and one of 2 MB are imported, indexed and scored, and a deep model is trained.
answer    from sending a form in which one suggestion is corrected, until the item that the annotator holds next has
          another value or confidence for that question, if it gets one, and until all its questions are rescored. It
          is timed again after `--answered` more answers.
"""

import argparse
import gzip
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import psycopg

from benchmarks import harness
from testing.server import CHARTSIFT

FINDINGS = ("pneumothorax", "pneumonia", "effusion", "cardiomegaly", "emphysema", "atelectasis", "fracture")
FINDINGS += ("metastasis", "necrosis", "lymphovascular invasion")
TYPES = [
    {"name": "Pathology", "options": ["Breast", "Colon", "Kidney"]},
    {"name": "Radiology", "options": ["Chest X-ray", "CT"]},
    {"name": "Other", "options": ["Case report", "Letter", "Receipt"]},
]
FIELDS = [
    {"name": "Laterality", "options": ["Left", "Right", "Bilateral"]},
    {"name": "pT", "kind": "text"},
    {"name": "pN", "kind": "text"},
    {"name": "Nodes examined", "kind": "number"},
    {"name": "Nodes positive", "kind": "number"},
    {"name": "Tumour size", "kind": "number", "unit": "mm"},
    {"name": "Age", "kind": "number"},
    {"name": "Grade", "options": ["G1", "G2", "G3"]},
    {"name": "Margins", "options": ["Positive", "Negative"]},
    {"name": "Diagnosis", "kind": "text"},
    {"name": "Procedure", "kind": "text"},
    {"name": "Report date", "kind": "date"},
]
LABELS = {"laterality": "laterality", "pT": "pt", "pN": "pn", "nodes_examined": "nodes_examined"}
LABELS |= {"nodes_positive": "nodes_positive", "type": "type"}
SCORING = "('models.learn', 'models.rescore', 'models.greet', 'models.sweep', 'models.score_share')"
BUSY = "SELECT count(*) FROM jobs_job WHERE state IN ('waiting', 'running') AND kind IN {}"
LEARNING = "('models.learn')"
SUGGESTIONS = """
    SELECT "values", confidence FROM annotation_suggestion JOIN annotation_assignment held USING (subject_id)
    WHERE held.id = %s AND question_id IN (SELECT id FROM annotation_question WHERE key = 'diagnosis')
"""
DIAGNOSES = ("invasive ductal carcinoma", "pneumonia")
MAPPING = {"text": ["text"], "source_id": "report_id"}
URGENT = {"pneumothorax:positive": "Large right tension pneumothorax.", "affirmed:volvulus": "Sigmoid volvulus."}
QUIETLY = {"check": True, "stdout": subprocess.DEVNULL}
LONG = 2_000_000  # characters


def form(count):
    findings = [{"name": name.capitalize(), "kind": "finding", "terms": [name]} for name in FINDINGS]
    mixed = [one for pair in itertools.zip_longest(findings, FIELDS) for one in pair if one]
    repeated = (one | {"name": f"{one['name']} {turn}"} for turn in itertools.count(2) for one in mixed)
    return [{"name": "Type", "options": TYPES}, *itertools.islice(itertools.chain(mixed, repeated), count - 1)]


def wait(database, kinds=SCORING, pause=0.5):
    while database.execute(BUSY.format(kinds)).fetchone()[0]:
        time.sleep(pause)


def write_rows(scratch, rows):
    path = Path(scratch, f"{time.monotonic_ns()}.jsonl")
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def send_rows(project, scratch, rows, mapping=MAPPING):
    harness.finished(project, harness.send(project, write_rows(scratch, rows), mapping), pause=0.5)


def labelled_rows(options, start=0):
    with gzip.open(options.data / "extract/breast.jsonl.gz", "rt") as lines:
        reports = [json.loads(line) for line in itertools.islice(lines, start, start + 30)]
    return [
        {"report_id": one["id"], "text": one["text"], "type": "Breast"}
        | {name: "".join(one["fields"].get(name, [])[:1]) for name in LABELS if name != "type"}
        for one in reports
    ]


def trained_project(ours, database, scratch, options):
    project = ours.new_project()
    project.patch("settings/labelling/", json={"overlap_share": 0, "audit_turns": 0})
    keys = {project.post("questions/", json=question).json()["key"] for question in form(options.questions)}
    for query in URGENT:
        project.post("triage-rules/", json={"name": query, "query": query, "action": "urgent"})
    labels = {name: key for name, key in LABELS.items() if key in keys}
    send_rows(project, scratch, labelled_rows(options), MAPPING | {"labels": labels})
    wait(database, "('models.freeze', 'models.study', " + SCORING[1:])
    return project


def percentiles(seconds):
    return {"median": statistics.median(seconds), "p95": statistics.quantiles(seconds, n=20, method="inclusive")[-1]}


def time_urgent(project, database, scratch, count):
    waits, backlog, training = [], 0, 0
    for number in range(count):
        backlog += bool(database.execute(BUSY.format(SCORING)).fetchone()[0])
        training += bool(database.execute(BUSY.format("('models.train')")).fetchone()[0])
        path = Path(scratch, f"urgent{number}.txt")
        path.write_text(f"Synthetic report {number}.\nIMPRESSION: {list(URGENT.values())[number % 2]}\n")
        began = time.perf_counter()
        with path.open("rb") as file:
            project.post("uploads/", files={"file": file}, data={"mail": "false"})
        while not any(path.stem in row["title"] for row in urgent_rows(project, number % 2)):
            time.sleep(0.2)
        waits.append(time.perf_counter() - began)
    harness.report(operation="urgent", **percentiles(waits), reports=count, in_backlog=backlog, in_training=training)


def urgent_rows(project, rule):
    """A rule's tray is oldest first, so page to its end."""
    tray = project.get("inbox/").json()["trays"][rule]
    while tray["cursor"]:
        tray = project.get("inbox/", params={"tray": tray["key"], "cursor": tray["cursor"]}).json()["trays"][0]
    return tray["documents"]


def answer(project, item, holding=(), **corrected):
    """Accept every other suggestion, and return the next item."""
    values = {key: [one["value"] for one in found["values"]] for key, found in item["suggestions"].items()}
    answers = {key: values[key][0] if values.get(key) else {"status": "not_stated"} for key in item["questions"]}
    sent = {"version": item["version"], "shown": item["shown"], "answers": answers | corrected, "holding": holding}
    return project.post(f"assignments/{item['id']}/answers/", json=sent | {"want_next": True}).json()["next"]


def time_answers(project, database, count, earlier=0):
    item = project.post("queue/next/", json={}).json()["next"]
    for _ in range(earlier):
        item = answer(project, item)
    wait(database, LEARNING)
    held = project.post("queue/next/", json={"holding": [item["id"]]}).json()["next"]
    changed, finished = [], []
    for number in range(count):
        time.sleep(3)
        item = project.get(f"assignments/{item['id']}/").json()  # as the workbench does while it is untouched
        suggestions = partial(database.execute, SUGGESTIONS, [held["id"]])
        before, began = suggestions().fetchall(), time.perf_counter()
        item, held = held, answer(project, item, [held["id"]], diagnosis=DIAGNOSES[number % 2])
        while suggestions().fetchall() == before and database.execute(BUSY.format(LEARNING)).fetchone()[0]:
            time.sleep(0.02)
        if suggestions().fetchall() != before:
            changed.append(time.perf_counter() - began)
        wait(database, LEARNING, pause=0.02)
        finished.append(time.perf_counter() - began)
    harness.report(operation="answer, corrected", **percentiles(changed), answers=len(changed), earlier=earlier)
    harness.report(operation="answer, all questions", **percentiles(finished), answers=count, earlier=earlier)


def time_pass(ours, project, database, scratch, first, rows):
    """Processor seconds and elapsed seconds."""
    for batch in (first, rows):
        before, began = harness.processor_seconds(ours), time.perf_counter()
        send_rows(project, scratch, batch)
        wait(database, "('search.index', " + SCORING[1:])
    return harness.processor_seconds(ours) - before, time.perf_counter() - began


def time_command(project, scratch, options, first, rows):
    questions = Path(scratch, "questions.json")
    questions.write_bytes(project.get("question-file/").content)
    train = write_rows(scratch, labelled_rows(options))
    seconds = []
    for batch in (first, first + rows):
        table = write_rows(scratch, [{"id": row["report_id"], "text": row["text"]} for row in batch])
        before = sum(os.times()[2:4])
        subprocess.run([*CHARTSIFT, "extract", table, "--fields", questions, "--train", train], **QUIETLY)
        seconds.append(sum(os.times()[2:4]) - before)
    return seconds[1] - seconds[0]


def run(options, first, rows, backlog, peer=None):
    with (
        tempfile.TemporaryDirectory() as scratch,
        harness.chartsift([peer] if peer else CHARTSIFT) as ours,
        psycopg.connect(ours.server.database_url, autocommit=True) as database,
    ):
        importing, _ = time_pass(ours, ours.new_project("Empty"), database, scratch, first, rows)
        project = trained_project(ours, database, scratch, options)
        spent, elapsed = time_pass(ours, project, database, scratch, first, rows)
        spent -= importing
        scored = database.execute("SELECT count(*) FROM annotation_suggestion").fetchone()[0]
        assert scored >= 0.99 * (len(first) + len(rows)) * options.questions, scored
        each = 1000 * spent / len(rows)
        harness.report(operation="pass", peer=bool(peer), seconds=spent, elapsed=elapsed, ms_a_document=each)
        if not peer and options.timed:
            command = time_command(project, scratch, options, first, rows)
            harness.report(operation="command", seconds=command, platform_over_command=spent / command)
            send_rows(project, scratch, labelled_rows(options, 30), MAPPING | {"labels": {"laterality": "laterality"}})
            long = backlog[0] | {"report_id": "long", "text": "\n".join(row["text"] for row in backlog[:2000])[:LONG]}
            harness.send(project, write_rows(scratch, [*backlog, long]), MAPPING)
            project.post("models/laterality/trainings/", json={"architecture": "bilstm-attention", "epochs": 100})
            time_urgent(project, database, scratch, options.timed)
            project.post("jobs/cancel/", json={"kind": "models.train"})
            for earlier in (0, options.answered):
                time_answers(project, database, options.timed, earlier)
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, default=2000)
    parser.add_argument("--questions", type=int, default=23, help="at least 2")
    parser.add_argument("--timed", type=int, default=20, help="urgent reports, and answers")
    parser.add_argument("--answered", type=int, default=250, help="answers between the two timings of answers")
    parser.add_argument("--backlog", type=int, default=20_000)
    parser.add_argument("--peer", type=Path, metavar="PROGRAM")
    options = parser.parse_args()
    sizes = (min(options.documents // 5, 2000), options.documents, options.backlog if options.timed else 0)
    made = harness.documents(options.data, sum(sizes))
    parts = [list(itertools.islice(made, size)) for size in sizes]
    ours = run(options, *parts)
    if options.peer:
        harness.report(operation="pass", times_faster=run(options, *parts, options.peer) / ours)


if __name__ == "__main__":
    main()
