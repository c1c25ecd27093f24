"""The commands, with a deep model."""

import json

import pytest

from chartsift.cli import main
from tests.ml.synthetic import FILLER, KEYWORDS, examples

ROWS = [{"id": e.item.id, "text": e.item.text, "label": e.values[0]} for e in examples([*KEYWORDS] * 12)]
TEST = [{"id": key, "text": " ".join(words)} for key, words in KEYWORDS.items()]
QUICK = ("--epochs", "8", "--batch-size", "8", "--learning-rate", "0.005")


@pytest.fixture
def run(tmp_path, capsys):
    def table(name, rows):
        (path := tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(path)

    def run(*words, train=ROWS, asked=TEST):
        tables = [*(["--train", table("train", train)] if train else []), *([table("asked", asked)] if asked else [])]
        status = main([*words, *QUICK, *tables])
        printed = capsys.readouterr()
        return status, [json.loads(line) for line in printed.out.splitlines()], printed.err

    return run


@pytest.mark.parametrize("model", ["Transformer", "default+transformer"])
def test_classify(run, model):
    status, lines, errors = run("classify", "--model", model)
    assert (status, errors, [line["label"] for line in lines]) == (0, "", [*KEYWORDS])
    assert set(" ".join(lines[0]["words"]).split()) & set(KEYWORDS["ct"])


def test_simulate_and_compare(run):
    _, lines, _ = run("simulate", "--model", "default+transformer", "--budgets", "12")
    assert [line["label"] for line in lines] == [*KEYWORDS]
    _, (line,), _ = run("compare", "--model", "transformer", asked=None)
    assert line["accuracy"] > 0.7


@pytest.mark.parametrize("model", ["transformer", "default+transformer"])
def test_findings_learns_a_cue_that_the_rules_do_not_know(run, model):
    cues = {"positive": "serum", "negative": "axial"}
    rows = [
        {"id": word, "text": f"{cue} fever {word}", "span": [6, 11], "label": label}
        for word in FILLER
        for label, cue in cues.items()
    ]
    _, lines, _ = run("findings", "--model", model, train=rows[4:], asked=rows[:4])
    assert [line["label"] for line in lines] == [row["label"] for row in rows[:4]]


@pytest.mark.parametrize("model", ["transformer", "default+transformer"])
def test_extract(run, tmp_path, model):
    (form := tmp_path / "form.json").write_text('{"size": {"type": "number"}}')
    rows = [{"id": i, "text": f"😀 {word} size {i % 9}.", "size": i % 9} for i, word in enumerate(FILLER)]
    _, lines, _ = run("extract", "--model", model, "--fields", str(form), train=rows[3:], asked=rows[:3])
    assert [line["fields"]["size"] for line in lines] == [["0"], ["1"], ["2"]]
    assert lines[0]["details"]["size"][0]["evidence"] == [[13, 14]]


@pytest.mark.parametrize(
    ("words", "train", "message"),
    [
        (("classify", "--model", "cnn", "--options", "a,b"), None, "only from labelled rows"),
        (("classify", "--model", "transformer", "--switch", "words=subwords"), ROWS, "no switches"),
        (("findings", "--model", "transformer"), None, "only from labelled rows"),
        (("findings", "--model", "svm"), None, "only answers choices"),
    ],
)
def test_mistakes_are_named(run, words, train, message):
    status, lines, errors = run(*words, train=train)
    assert status
    assert not lines
    assert message in errors
