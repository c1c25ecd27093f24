"""The whole loop on real scans, through the API: read, answer half, see the other half suggested, and search.

python -m benchmarks.whole_loop --data ../shared/data
"""

import argparse
import csv
import time
from pathlib import Path

from benchmarks import harness

ANSWERED = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    with (data / "typed-scans/labels.csv").open() as file:
        truth = {row["file"]: row["label"] for row in csv.DictReader(file)}
    files = [*(data / "typed-scans" / name for name in truth), *sorted((data / "pathology-pdf").glob("*.pdf"))]

    with harness.chartsift() as running:
        project = running.new_project("Scans")
        project.patch("settings/labelling/", json={"overlap_share": 0})
        began = time.perf_counter()
        for upload in [harness.send(project, path) for path in files]:
            harness.finished(project, upload)
        seconds = time.perf_counter() - began
        documents = project.get("documents/", params={"limit": 1000}).json()["results"]
        harness.report(
            operation="read", files=len(files), pages=sum(d["page_count"] for d in documents), seconds=seconds
        )

        ids = {document["title"]: document["id"] for document in documents}
        project.post("questions/", json={"name": "Type", "options": sorted(set(truth.values()))})
        for name in list(truth)[:ANSWERED]:
            item = project.post("queue/take/", json={"document": ids[name]}).json()
            answers = {"type": truth[name]}
            project.post(f"assignments/{item['id']}/answers/", json={"version": item["version"], "answers": answers})
        harness.wait_until_idle(project)
        documents = project.get("documents/", params={"limit": 1000, "reveal": "true"}).json()["results"]
        said = {d["title"]: [v["label"] for f in d["facts"] if f["is_model"] for v in f["values"]] for d in documents}
        rest = list(truth)[ANSWERED:]
        harness.report(operation="suggest", right=sum(said[name] == [truth[name]] for name in rest), of=len(rest))

        found = project.get("documents/", params={"q": '"renal cell carcinoma"'}).json()["results"]
        harness.report(operation="search", found=sorted(document["title"] for document in found))


if __name__ == "__main__":
    main()
