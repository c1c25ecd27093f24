"""Pages a second through the platform beside `chartsift read`, and a long bundle whose workers are killed on the way.

    python -m benchmarks.platform_reading speed ../shared/data/bundles/0.tif
    python -m benchmarks.platform_reading bundle --pages 2565

Both sides of `speed` start cold, and use every core. Processor seconds count every process, PostgreSQL too. The
bundle is a synthetic fax of small pages, with two lines on each.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import psycopg
from PIL import Image, ImageDraw, ImageFont, TiffImagePlugin

from benchmarks import harness
from testing.server import CHARTSIFT


def speed(files: list[Path]) -> None:
    began = time.perf_counter()
    lines = subprocess.check_output([*CHARTSIFT, "read", *files]).count(b"\n")
    alone, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    harness.report(by="chartsift read", pages=lines, pages_a_second=lines / alone, processor_seconds=sum(used[:2]))
    with harness.chartsift() as ours:
        project = ours.new_project()
        began, before = time.perf_counter(), harness.processor_seconds(ours)
        sent = [harness.send(project, file) for file in files]
        pages = sum(harness.finished(project, upload, pause=0.5)["counts"]["pages_read"] for upload in sent)
        seconds, spent = time.perf_counter() - began, harness.processor_seconds(ours) - before
    figures = {"pages": pages, "pages_a_second": pages / seconds, "processor_seconds": spent}
    harness.report(by="platform", **figures, ratio=alone / seconds)


def write_bundle(path: Path, pages: int) -> Path:
    font = ImageFont.load_default(26)
    with path.open("w+b") as file, TiffImagePlugin.AppendingTiffWriter(file) as tiff:
        for number in range(1, pages + 1):
            page = Image.new("1", (400, 128), 1)
            ImageDraw.Draw(page).multiline_text((20, 24), f"Synthetic fax\nPage {number}", font=font, spacing=12)
            page.save(tiff, "TIFF", compression="group4", dpi=(200, 200))
            tiff.newFrame()
    return path


def bundle(pages: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, harness.chartsift() as ours:
        file, project = write_bundle(Path(scratch, "bundle.tif"), pages), ours.new_project()
        with harness.peak_memory(ours.server.process.pid, with_reader=True) as peaks:
            began, upload = time.perf_counter(), harness.send(project, file)
            while project.get(f"uploads/{upload}/").json()["counts"]["pages_read"] < pages // 3:
                time.sleep(1)
            with psycopg.connect(ours.server.database_url, autocommit=True) as database:
                busy = database.execute("SELECT DISTINCT worker FROM jobs_job WHERE cluster = 'read' AND worker <> ''")
                killed = {int(name.split()[-1]) for (name,) in busy}
                for process in psutil.Process(ours.server.process.pid).children(recursive=True):
                    if process.pid in killed:
                        process.kill()
                counts = harness.finished(project, upload, pause=1)["counts"]
                seconds = time.perf_counter() - began
                readings = database.execute("SELECT count(*) FROM documents_reading").fetchall()[0][0]
    figures = {name: counts[name] for name in ("pages_read", "failed_pages")} | {"readings": readings}
    harness.report(**figures, workers_killed=len(killed), seconds=seconds, peak_mib=max(peaks.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)
    modes.add_parser("speed").add_argument("files", type=Path, nargs="+")
    modes.add_parser("bundle").add_argument("--pages", type=int, default=2565)
    options = parser.parse_args()
    speed(options.files) if options.mode == "speed" else bundle(options.pages)


if __name__ == "__main__":
    main()
