"""`chartsift redact`. Every name and number here is synthetic."""

import datetime as dt
import json
import re
import subprocess
import sys

from chartsift.cli import main

ROWS = [
    {"id": "a", "text": "okonkwob_wound2.png, 2021-03-05", "name": "Bea Okonkwo", "mrn": "7001", "birth_date": "?!"},
    {"id": "b", "text": "Seen 2021-03-15. File 7001.", "name": "Bea Okonkwo", "mrn": "7001", "birth_date": "3/4/51"},
    {"id": "c", "text": ""},
]


def write(tmp_path):
    (table := tmp_path / "notes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    return str(table)


def test_each_row_gets_its_text_and_spans_without_torch_or_django(tmp_path):
    script = "import sys; from chartsift.cli import main; main(); sys.exit(bool({'torch', 'django'} & {*sys.modules}))"
    done = subprocess.run([sys.executable, "-c", script, "redact", write(tmp_path)], capture_output=True, check=True)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["text"] for line in lines] == ["[NAME]_wound2.png, [DATE]", "Seen [DATE]. File [ID].", ""]
    assert lines[0]["spans"] == [{"start": 0, "end": 8, "kind": "name"}, {"start": 21, "end": 31, "kind": "date"}]
    assert b"birth date cannot be read" in done.stderr


def test_surrogates_keep_the_time_between_one_patients_dates(tmp_path, capsys):
    assert main(["redact", "--surrogates", write(tmp_path)]) == 0
    printed = capsys.readouterr().out
    first, second = map(dt.date.fromisoformat, re.findall(r"\d{4}-\d\d-\d\d", printed))
    assert (second - first).days == 10
    assert first < dt.date(2021, 3, 5)
    assert "okonkwo" not in printed.lower()


def test_a_table_without_text_is_refused(tmp_path, capsys):
    (table := tmp_path / "notes.csv").write_text("id,body\n1,hello\n")
    assert main(["redact", str(table)]) == 1
    assert "no column “text”" in capsys.readouterr().err
