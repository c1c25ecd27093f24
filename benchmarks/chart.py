"""How soon a chart answers questions about a fax of 14 pages, and how fast a long chart opens.

    python -m benchmarks.chart [--reports 200]

The fax is `testing/synthetic/outside_fax.py`, drawn at each of a fax's two resolutions and uploaded to a chart of a new
clinic project. Its time runs until nothing is left to do. The long chart has lab reports of 20 results each.
"""

import argparse
import datetime as dt
import random
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks import harness
from chartsift.text.labs.vocabulary import shipped_tests
from testing.synthetic import outside_fax
from testing.synthetic.faxes import drawn, save_fax

REPEATS = 5


def clinic(ours: harness.Installation, name: str) -> httpx.Client:
    slug = ours.api.post("projects/", json={"name": name, "purpose": "clinic"}).json()["slug"]
    return harness.client(f"{ours.api.base_url}projects/{slug}/", ours.api.headers["Authorization"])


def read_fax(ours: harness.Installation, folder: Path, *, fine: bool) -> None:
    project, chance = clinic(ours, "Fine" if fine else "Coarse"), random.Random(0)
    save_fax(path := folder / "fax.tif", [drawn(text, chance, fine=fine) for text in outside_fax.PAGES])
    details = {"record_number": outside_fax.RECORD_NUMBER, "name": outside_fax.NAME, "birth_date": outside_fax.BORN}
    patient = project.post("patients/", json=details).json()["id"]
    before = harness.processor_seconds(ours)
    with path.open("rb") as file:
        harness.finished(
            project, project.post("uploads/", files={"file": file}, data={"patient": patient}).json()["id"]
        )
    harness.wait_until_idle(project)
    seconds = harness.processor_seconds(ours) - before
    [document] = project.get(f"patients/{patient}/").json()["documents"]
    # A tenth of documents are in the evaluation sample, whose values a manager sees only on asking.
    flowsheet = project.get(f"patients/{patient}/flowsheet/", params={"reveal": "true"}).json()
    entries = project.get(f"documents/{document['id']}/contents/").json()["entries"]
    harness.report(
        is_fine=fine,
        was_withheld=document["is_withheld"],
        missing_documents=flowsheet["missing_documents"],
        processor_seconds=seconds,
        latest={test["name"]: [result["value"] for result in test["latest"]] for test in flowsheet["tests"]},
        drugs=[drug["name"] for drug in project.get(f"patients/{patient}/medications/").json()["mentioned"]],
        contents=[(entry["first_page"], entry["title"], entry["date"]) for entry in entries],
    )


def open_long_chart(ours: harness.Installation, folder: Path, reports: int) -> None:
    project, chance = clinic(ours, "Long"), random.Random(0)
    tests = [test for test in shipped_tests().values() if test.limits and test.units][:20]

    def row(number: int) -> dict[str, str]:
        day = dt.date(2020, 1, 1) + dt.timedelta(days=7 * number)
        lines = [f"{t.name}\t{chance.uniform(*map(float, t.limits)):.1f}\t{t.units[0][0]}" for t in tests]
        text = "\n".join([f"Collected: {day}", "Test\tResult\tUnits", *lines])
        return {"report_id": str(number), "mrn": "1", "date": str(day), "source": "lab", "text": text}

    harness.finished(project, harness.send(project, harness.write_table(folder / "labs.csv", map(row, range(reports)))))
    harness.wait_until_idle(project)
    chart = f"patients/{project.get('patients/').json()['results'][0]['id']}/"
    flowsheet = project.get(f"{chart}flowsheet/", params={"reveal": "true"}).json()
    results = sum(len(test["results"]) for test in flowsheet["tests"])
    for path in ("", "flowsheet/", "search/?q=creatinine"):
        before, start = harness.processor_seconds(ours), time.monotonic()
        for _ in range(REPEATS):
            project.get(chart + path)
        used, elapsed = harness.processor_seconds(ours) - before, time.monotonic() - start
        harness.report(call=path, results=results, processor_seconds=used / REPEATS, seconds=elapsed / REPEATS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, default=200)
    reports = parser.parse_args().reports
    with harness.chartsift() as ours, tempfile.TemporaryDirectory() as folder:
        for fine in (True, False):
            read_fax(ours, Path(folder), fine=fine)
        open_long_chart(ours, Path(folder), reports)


if __name__ == "__main__":
    main()
