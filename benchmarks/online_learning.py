"""How soon an answer changes the suggestions on the next documents, through the running product.

    python -m benchmarks.online_learning --data ../shared/data --documents 10000 --answers 1000

An annotator answers at a steady pace and holds their next item, while background jobs run. `leased` is the time
from sending an answer until the model has learned it and the held item is rescored.
`candidates` is the time until the head of the queue is too: up to 300, for a second at most.
Memory is that of the largest process.
`core_share` is how much of a core the learn worker used. While it scores the pool, much under 1 means a busy machine.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import psutil
import psycopg

from benchmarks import harness

LAST_RUN = """
    SELECT count(*) FILTER (WHERE state IN ('waiting', 'running')), extract(epoch FROM max(finished_at))::float
    FROM jobs_job WHERE kind = %s AND NOT payload ? 'subjects'
"""


def finished_at(database: psycopg.Connection, kind: str) -> float:
    """When the last job of this kind ended, once none is left."""
    while (row := database.execute(LAST_RUN, [kind]).fetchone())[0]:
        time.sleep(0.05)
    return row[1]


def learn_worker(ours: harness.Installation) -> psutil.Process:
    family = psutil.Process(ours.server.process.pid).children(recursive=True)
    return max((one for one in family if one.cmdline()[-1:] == ["learn"]), key=lambda one: one.memory_info().rss)


def report_delays(operation: str, delays: list[float], **more: object) -> None:
    p95 = statistics.quantiles(delays, n=20, method="inclusive")[-1]
    harness.report(operation=operation, median=statistics.median(delays), p95=p95, worst=max(delays), **more)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, default=10_000)
    parser.add_argument("--answers", type=int, default=1000, help="to learn from before the timing starts")
    parser.add_argument("--timed", type=int, default=60)
    parser.add_argument("--pace", type=float, default=1.5, help="seconds between answers")
    parser.add_argument("--warm", type=float, default=1.0, help="the share of the pool to have scored beforehand")
    options = parser.parse_args()
    rows = list(harness.documents(options.data, options.documents))
    labelled = round(options.answers / 0.9)  # a tenth falls in the evaluation sample
    with (
        tempfile.TemporaryDirectory() as scratch,
        harness.chartsift() as ours,
        harness.peak_memory(ours.server.process.pid) as peaks,
        psycopg.connect(ours.server.database_url, autocommit=True) as database,
    ):
        project = ours.new_project()
        project.patch("settings/labelling/", json={"overlap_share": 0, "audit_turns": 0})
        project.post("questions/", json={"name": "Source", "options": sorted({row["source"] for row in rows})})
        began = time.time()
        for part, mapping in ((rows[:labelled], {"labels": {"source": "source"}}), (rows[labelled:], None)):
            harness.finished(project, harness.send(project, harness.write_table(Path(scratch, "r.csv"), part), mapping))
        wanted = options.warm * (options.documents - labelled)
        scored = "SELECT count(*) FROM annotation_fact WHERE state = 'suggested'"
        finished_at(database, "models.learn")
        while database.execute(scored).fetchone()[0] < wanted:
            time.sleep(2)
        answers = project.get("models/source/").json()["answers"]
        harness.report(operation="first suggestions", seconds=time.time() - began, scored=wanted, answers=answers)

        truth = dict(database.execute("SELECT id, metadata ->> 'source' FROM documents_document"))
        item = project.post("queue/next/", json={}).json()["next"]
        held = project.post("queue/next/", json={"holding": [item["id"]]}).json()["next"]
        leased, candidates, worker = [], [], learn_worker(ours)
        worked, started = sum(worker.cpu_times()[:2]), time.time()
        for _ in range(options.timed):
            sent = {"version": item["version"], "answers": {"source": truth[item["document"]]}}
            began = time.time()
            reply = project.post(
                f"assignments/{item['id']}/answers/", json=sent | {"want_next": True, "holding": [held["id"]]}
            )
            leased.append(finished_at(database, "models.learn") - began)
            candidates.append(finished_at(database, "models.rescore") - began)
            item, held = held, reply.json()["next"]
            time.sleep(max(began + options.pace - time.time(), 0))
        core_share = (sum(worker.cpu_times()[:2]) - worked) / (time.time() - started)
        report_delays("leased", leased, core_share=core_share)
        report_delays("candidates", candidates)
        model = project.get("models/source/").json()
        harness.report(
            operation="memory", peak_mib=max(peaks.values()), answers=model["answers"], notices=model["notices"]
        )


if __name__ == "__main__":
    main()
