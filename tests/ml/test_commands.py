"""`classify` and `simulate`."""

import json

import pytest

from chartsift.cli import main
from tests.ml.synthetic import KEYWORDS, examples, without_networks

ROWS = [{"id": e.item.id, "text": e.item.text, "label": e.values[0]} for e in examples([*KEYWORDS] * 6)]
TEST = [{"id": key, "text": " ".join(words)} for key, words in KEYWORDS.items()]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    without_networks(monkeypatch)

    def table(name, rows):
        if isinstance(rows, bytes):
            (path := tmp_path / f"{name}.csv").write_bytes(rows)
        else:
            (path := tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(path)

    def run(*words, train=ROWS, asked=TEST):
        status = main([*words, *(["--train", table("train", train)] if train else []), table("asked", asked)])
        printed = capsys.readouterr()
        return status, [json.loads(line) for line in printed.out.splitlines()], printed.err

    return run


@pytest.mark.parametrize("model", ["default", "svm"])
def test_classify_labels_every_row(run, model):
    status, lines, _ = run("classify", "--model", model)
    assert (status, [(line["id"], line["label"]) for line in lines]) == (0, [(key, key) for key in KEYWORDS])
    assert sum(lines[0]["probabilities"].values()) == pytest.approx(1)
    assert set(lines[0]["words"]) & set(KEYWORDS["ct"])


def test_a_spreadsheets_table_gives_the_same_as_a_clean_one(run):
    cells = [f"{r['id']};{r['text']};{r['label'].upper() if i < 4 else r['label']} " for i, r in enumerate(ROWS)]
    assert run("classify", train="\r\n".join(["ID;Text;Label", *cells, ";;"]).encode("utf-16")) == run("classify")


def test_several_labels_in_a_cell_and_rows_without_any(run):
    labels = ["ct", "lab", "ct lab", "bill"] * 6
    rows = [{"text": e.item.text, "label": "; ".join(e.values)} for e in examples(labels)]
    asked = [{"id": 1, "text": e.item.text} for e in examples(["ct lab"], seed=1)]
    _, (line,), _ = run("classify", "--separator", ";", train=[*rows, {"text": "new", "label": ""}], asked=asked)
    assert sorted(line["label"]) == ["ct", "lab"]
    assert set(line["probabilities"]) == {"ct", "lab", "bill"}


def test_names_alone_are_enough(run):
    assert run("classify", "--options", "Invoice, Serum", train=None)[1][3]["label"] == "Invoice"


def test_files_are_found_beside_the_table_and_one_that_is_missing_fails_alone(run, tmp_path):
    (tmp_path / "bill.txt").write_text(" ".join(KEYWORDS["bill"]))
    status, lines, errors = run("classify", asked=[{"id": "a", "file": "lost.pdf"}, {"id": "b", "file": "bill.txt"}])
    assert (status, lines[1]["label"]) == (1, "bill")
    assert "lost.pdf" in lines[0]["error"]
    assert "lost.pdf" in errors


@pytest.mark.parametrize(
    ("words", "train", "cause"),
    [
        (["classify"], [{"text": "a", "label": " "}], "no label"),
        (["classify"], [{"text": "a"}], "no column “label”"),
        (["classify"], [{"text": "a", "label": {"a": 1}}], "row 1"),
        (["classify", "--model", "magic"], ROWS, "svm"),
        (["simulate", "--budgets", "5,x"], ROWS, "whole numbers"),
        (["simulate"], [{"text": "a", "label": ""}], "no labelled row"),
    ],
)
def test_mistakes_are_named(run, words, train, cause):
    status, lines, errors = run(*words, train=train)
    assert (status, lines) == (1, [])
    assert cause in errors


def test_simulate_repeats_itself_and_stops_at_the_end_of_the_pool(run):
    _, lines, _ = run("simulate", "--budgets", "999,2")
    assert [line["budget"] for line in lines] == [2] * 4 + [999] * 4
    assert [line["label"] for line in lines[4:]] == [*KEYWORDS]
    assert run("simulate", "--budgets", "2")[1] == lines[:4]


def test_simulate_sees_no_label_that_it_has_not_asked_for(run):
    own_labels = [row | {"label": row["text"]} for row in ROWS]
    _, lines, _ = run("simulate", "--budgets", "3", train=own_labels, asked=ROWS)
    assert len({line["label"] for line in lines}) == 3


def test_simulate_takes_spellings_and_multi_label_only_from_the_rows_it_asked_for(run):
    def simulate(rows):
        return run("simulate", "--budgets", "1", train=rows)[1]

    numbered = [row | {"label": row["id"]} for row in ROWS]
    queried = simulate(numbered)[0]["label"]
    for hidden in ("LAB", ["ct", "mri"]):
        rows = [row | {"label": "Lab" if row["id"] == queried else hidden} for row in ROWS]
        assert [line["label"] for line in simulate(rows)] == ["Lab"] * len(TEST)


def test_simulate_merges_spellings_and_becomes_multi_label_as_answers_arrive(run):
    rows = [row | {"label": [row["label"].upper() if i % 3 else row["label"]]} for i, row in enumerate(ROWS)]
    rows[0]["label"] = ["ct", "CT", "lab"]
    _, lines, _ = run("simulate", "--budgets", "999", "--options", "Ct,Mri,Lab,Bill", train=rows)
    assert [line["label"] for line in lines] == [[key.title()] for key in KEYWORDS]
