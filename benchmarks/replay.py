"""Fills in a form for real reports through the API, as an annotator would, and scores the suggestions they see.

    python -m benchmarks.replay --reports ../shared/data/extract/breast.jsonl.gz

Reports go in the file's order, from an empty model, with values and no spans. F1 is over all fields' values, on the
reports that show a suggestion: the audit sample is blind. A field that a report's record lacks is left unanswered.
The delay runs from sending a correction until every field has learned it and the next report is rescored.
"""

import argparse
import gzip
import json
import tempfile
import time
from collections import Counter
from itertools import islice
from pathlib import Path

import psycopg

from benchmarks import harness
from benchmarks.online_learning import finished_at, learn_worker, report_delays

BANDS = ((1, 20), (21, 50), (51, 100))


def f1(counts: list[Counter]) -> float:
    total = sum(counts, Counter())
    return 2 * total["hits"] / max(total["suggested"] + total["true"], 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=Path, required=True, help="its fields are in NAME.fields.json")
    parser.add_argument("--count", type=int, default=100)
    options = parser.parse_args()
    fields = json.loads(options.reports.with_name(f"{options.reports.name.partition('.')[0]}.fields.json").read_text())
    with gzip.open(options.reports, "rt") as lines:
        reports = [json.loads(line) for line in islice(lines, options.count)]

    with (
        tempfile.TemporaryDirectory() as scratch,
        harness.chartsift() as ours,
        psycopg.connect(ours.server.database_url, autocommit=True) as database,
    ):
        project = ours.new_project()
        project.patch("settings/labelling/", json={"overlap_share": 0})
        for key, field in fields.items():
            question = {"key": key, "name": key.replace("_", " "), "kind": field["type"], "required": False}
            if field["type"] == "choice":
                question["options"] = sorted({value for one in reports for value in one["fields"].get(key, ())})
            project.post("questions/", json=question | {"many": field.get("many", False)})
        rows = [{"report_id": one["id"], "mrn": one["id"], "text": one["text"]} for one in reports]
        harness.finished(project, harness.send(project, harness.write_table(Path(scratch, "reports.csv"), rows)))
        harness.wait_until_idle(project)
        documents = dict(database.execute("SELECT source_id, id FROM documents_document"))

        def take(report: dict) -> dict:
            return project.post("queue/take/", json={"document": documents[report["id"]]}).json()

        counts, delays, item, worker = {}, [], take(reports[0]), learn_worker(ours)
        worked, started = sum(worker.cpu_times()[:2]), time.time()
        for number, report in enumerate(reports, 1):
            item = project.get(f"assignments/{item['id']}/").json()
            tallies = {}
            for key, values in report["fields"].items():
                shown = {one["label"].casefold() for one in item["suggestions"].get(key, {"values": []})["values"]}
                true = {value.casefold() for value in values}
                tallies[key] = Counter(hits=len(shown & true), suggested=len(shown), true=len(true))
            if not item["is_blind"]:
                counts[number] = tallies
            following = take(reports[number]) if number < len(reports) else item
            answers = {key: values or {"status": "not_stated"} for key, values in report["fields"].items()}
            began = time.time()
            sent = {"version": item["version"], "shown": item["shown"], "answers": answers}
            project.post(f"assignments/{item['id']}/answers/", json=sent)
            learned_at = finished_at(database, "models.learn")
            if not item["is_blind"] and f1(list(tallies.values())) < 1:
                delays.append(learned_at - began)
            item = following

        core_share = (sum(worker.cpu_times()[:2]) - worked) / (time.time() - started)
        for first, last in BANDS:
            band = [tallies for number, tallies in counts.items() if first <= number <= last]
            by_field = {key: f1([tallies[key] for tallies in band if key in tallies]) for key in fields}
            overall = f1([tally for tallies in band for tally in tallies.values()])
            harness.report(operation=f"reports {first} to {last}", shown=len(band), f1=overall, **by_field)
        report_delays("correction to suggestion", delays, corrections=len(delays), core_share=core_share)


if __name__ == "__main__":
    main()
