"""Answer-and-next through the running product, with the learner at work beside it.

python -m benchmarks.answering --data DIR [--documents 100000] [--label-studio VENV]
"""

import argparse
import statistics
import tempfile
import time
import uuid
from pathlib import Path

from benchmarks import harness
from benchmarks.label_studio import add_option, label_studio

WARM_UP = 10


def ours(project, labels, answers, pause):
    item, seconds = project.post("queue/next/").json()["next"], []
    for turn in range(WARM_UP + answers):
        body = {"version": item["version"], "answers": {"source": labels[turn % len(labels)]}, "want_next": True}
        start = time.perf_counter()
        reply = project.post(f"assignments/{item['id']}/answers/", json={**body, "request_id": str(uuid.uuid4())})
        seconds.append(time.perf_counter() - start)
        item = reply.json()["next"]
        time.sleep(pause)
    return seconds[WARM_UP:]


def theirs(studio, number, labels, answers, pause):
    task, seconds = studio.api.get(f"projects/{number}/next/").json(), []
    for turn in range(WARM_UP + answers):
        choice = {"choices": [labels[turn % len(labels)]]}
        result = [{"from_name": "label", "to_name": "text", "type": "choices", "value": choice}]
        start = time.perf_counter()
        studio.api.post(f"tasks/{task['id']}/annotations/", json={"result": result})
        task = studio.api.get(f"projects/{number}/next/").json()
        seconds.append(time.perf_counter() - start)
        time.sleep(pause)
    return seconds[WARM_UP:]


def summary(seconds):
    return {
        "median_ms": round(1000 * statistics.median(seconds), 1),
        "p95_ms": round(1000 * statistics.quantiles(seconds, n=20)[-1], 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--answers", type=int, default=80)
    parser.add_argument("--pauses", type=float, nargs="+", default=[0.5, 0.05], help="seconds between two answers")
    add_option(parser)
    options = parser.parse_args()
    rows = list(harness.documents(options.data, options.documents))
    labels = sorted({row["source"] for row in rows})
    with harness.chartsift() as running, tempfile.TemporaryDirectory() as scratch:
        project = running.new_project("Benchmark")
        harness.finished(project, harness.send(project, harness.write_table(Path(scratch) / "reports.csv", rows)))
        project.post("jobs/cancel/", json={"kind": "search.index"})  # minutes of work that the queue never reads
        harness.wait_until_idle(project)
        if options.label_studio:
            # First, while nothing of ours is learning.
            with label_studio(options.label_studio, running.server.database_url) as studio:
                number = studio.new_project(labels)
                studio.import_rows(number, rows)
                peer = summary(theirs(studio, number, labels, options.answers, min(options.pauses)))
            harness.report(operation="answer", product="Label Studio", documents=options.documents, **peer)
        project.post("questions/", json={"name": "Source", "options": labels})
        for pause in options.pauses:
            found = summary(ours(project, labels, options.answers, pause))
            harness.report(operation="answer", product="ChartSift", documents=options.documents, pause=pause, **found)


if __name__ == "__main__":
    main()
