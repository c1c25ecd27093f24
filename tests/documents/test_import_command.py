import json
from contextlib import nullcontext

import pytest

from chartsift.apps.documents.importing import watched_folders
from chartsift.apps.documents.models import Document, Upload
from chartsift.cli import folder_imports, main
from chartsift.jobs.worker import drain
from tests.documents.sample_files import current_texts, pdf, table


@pytest.fixture
def run(manager, monkeypatch, capsys):
    """Runs the command, with this process as its worker."""
    monkeypatch.setattr(folder_imports, "workers", nullcontext)
    monkeypatch.setattr(folder_imports, "until_stopped", nullcontext)
    monkeypatch.setattr(folder_imports, "pause", lambda _: drain())

    def run(*words, project="study"):
        status = main(["import", project, *map(str, words), "--settle", "0"])
        out, err = capsys.readouterr()
        return status, [json.loads(line) for line in out.splitlines()], err

    return run


def test_a_folder_is_imported_with_a_summary(run, tmp_path):
    day = tmp_path / "day"
    (day / "scans").mkdir(parents=True)
    (day / "index.csv").write_text(table(("file", "mrn"), ("a.pdf", "007")))
    (day / "scans/a.pdf").write_bytes(pdf("Synthetic referral letter."))
    (tmp_path / "private.txt").write_text("Outside the folder.")
    (day / "link.txt").symlink_to(tmp_path / "private.txt")
    for clutter in (".DS_Store", "Thumbs.db", "b.pdf.part"):
        (day / clutter).write_text("No document.")
    status, rows, summary = run(day, project="STUDY")
    assert (status, [row["file"] for row in rows]) == (0, ["day/index.csv", "day/scans/a.pdf"])
    assert "1 added" in summary
    assert Document.objects.get().patient.record_number == "007"

    (day / "empty.pdf").touch()
    status, rows, summary = run(day)
    assert (status, rows[0]["problems"]) == (1, ["The file is empty."])
    assert "2 skipped" in summary


def test_a_table_is_previewed_and_mapped(run, tmp_path):
    (file := tmp_path / "a.csv").write_text(table(("date", "text"), ("03/04/2025", "One.")))
    status, (row,), _ = run(file, "--preview")
    assert (status, row["roles"]["clinical_date"], Upload.objects.count()) == (1, "date", 0)
    status, (row,), _ = run(file)
    assert (status, row["state"]) == (1, "mapping")
    assert "Choose the order" in row["problems"][0]
    assert run(file, "--mapping", '{"date_orders": {"date": "day_first"}}')[0] == 0
    assert Document.objects.get().clinical_date.month == 4


def test_mistakes_get_one_clear_line(run, tmp_path, annotator):
    assert "The projects are: study." in run(tmp_path, project="nope")[2]
    assert "no file or folder" in run(tmp_path / "nope")[2]
    assert "no files" in run(tmp_path)[2]
    assert "must be JSON" in run(tmp_path, "--mapping", "{")[2]
    assert "who may upload" in run(tmp_path, "--user", "annotator")[2]


def test_scans_go_to_the_mail_room_only_if_asked(run, tmp_path):
    for name, words in (("plain", ()), ("fax", ("--mail",))):
        (tmp_path / f"{name}.pdf").write_bytes(pdf(f"Synthetic {name} letter."))
        run(tmp_path / f"{name}.pdf", *words)
    assert dict(Document.objects.values_list("title", "mail")) == {"plain.pdf": "", "fax.pdf": "waiting"}


def test_a_file_is_given_only_once_it_has_stopped_growing(tmp_path, monkeypatch):
    clock = iter(range(0, 1000, 4))
    monkeypatch.setattr(watched_folders, "monotonic", lambda: next(clock))
    watcher, given = watched_folders.Watcher([tmp_path], 6), []
    for text in ("One", "One, two", "One, two, three", None, None, None, "Again", None, None):
        if text:
            (tmp_path / "fax.txt").write_text(text)
        given.append([found.path.read_text() for found in watcher.complete()])
    assert given == [[], [], [], [], ["One, two, three"], [], [], [], ["Again"]]


def test_a_watcher_that_starts_again_sends_only_what_is_new(run, tmp_path, monkeypatch):
    def watch(*texts):
        later = iter(texts)

        def pause(_):
            drain()
            if (text := next(later, "")) == "":
                raise KeyboardInterrupt
            if text:
                (tmp_path / f"{text}.txt").write_text(text)

        monkeypatch.setattr(folder_imports, "pause", pause)
        return [row["counts"] for row in run(tmp_path, "--watch")[1]]

    assert watch("One", None) == watch("Two", None) == [{"added": 1}]
    assert (current_texts(), Upload.objects.count()) == (["One", "Two"], 2)
