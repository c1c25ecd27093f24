"""Every record here is synthetic."""

import json

import pytest

from chartsift.cli import main

FORM = {"Total": {"type": "number"}, "side": {"type": "choice", "options": ["Left", "Right"]}, "day": {"type": "date"}}


def text(n):
    return f"Seen {n + 10}/03/2024 in room {n % 3}. {['Left', 'Right'][n % 2]} knee. Pay ${n}.50 today."


@pytest.fixture
def extract(tmp_path, capsys):
    def run(train, name="train.jsonl", form=FORM):
        asked = json.dumps({"id": "x", "text": "Seen 02/05/2024 in room 1. Right knee. Pay $77.25 today."})
        for file, content in (("form.json", json.dumps(form)), (name, train), ("asked.jsonl", asked)):
            (tmp_path / file).write_text(content)
        paths = [str(tmp_path / file) for file in ("form.json", name, "asked.jsonl")]
        status = main(["extract", "--fields", paths[0], "--train", *paths[1:]])
        out, err = capsys.readouterr()
        return status, [json.loads(line)["fields"] for line in out.splitlines()], err

    return run


def test_json_lines_and_a_registrys_spreadsheet_teach_the_same(extract):
    answers = [(text(n), f"${n}.50", ["left", "RIGHT"][n % 2], f"{n + 10}/03/2024") for n in range(8)]
    lines = [json.dumps({"text": t, "fields": {"Total": [a], "side": [b], "day": [c]}}) for t, a, b, c in answers]
    sheet = ["Text;total;Side;DAY", *map(";".join, answers)]
    wanted = (0, [{"Total": ["77.25"], "side": ["Right"], "day": ["2024-05-02"]}], "")
    assert extract("\n".join(lines)) == wanted
    assert extract("\n".join(sheet), "train.csv") == wanted


def test_a_projects_question_file_fills_in_the_same_form(extract):
    questions = [
        {"name": "Total", "kind": "number", "stems": ["pay"]},
        {"name": "side", "options": [{"name": "Left"}, "Right", {"name": "Both", "retired": True}]},
        {"name": "Pneumonia", "kind": "finding"},
        {"name": "Old", "kind": "text", "retired": True},
    ]
    rows = [{"text": text(n), "Total": f"{n}.50", "side": ["Left", "Right"][n % 2]} for n in range(8)]
    status, lines, err = extract("\n".join(map(json.dumps, rows)), form={"questions": questions})
    assert (status, lines) == (0, [{"Total": ["77.25"], "side": ["Right"], "Pneumonia": ["not_mentioned"]}])
    assert "without its stems" in err


def test_a_finding_is_read_by_its_terms_and_learned_from_answers(extract):
    form = {"Joint": {"type": "finding", "terms": ["knee"]}, "Fever": {"type": "finding"}}
    row = {"text": "No fever. Swollen knee.", "fields": {"Joint": ["Positive"], "Fever": ["not mentioned"]}}
    assert extract(json.dumps(row), form=form) == (0, [{"Joint": ["positive"], "Fever": ["not_mentioned"]}], "")


def test_an_unclear_answer_is_named_and_not_learned(extract):
    status, lines, err = extract(json.dumps({"text": text(1), "fields": {"Total": ["5 or 6"]}}))
    assert (status, len(lines)) == (0, 1)
    assert "row 1" in err
    assert "5 or 6" in err


@pytest.mark.parametrize(
    ("form", "row", "cause"),
    [
        ([], {}, "as an object"),
        ({"a": {"type": "colour"}}, {}, "needs a type"),
        ({"a": {"type": "choice"}}, {}, "list of options"),
        ({"a": {"type": "text", "many": "several"}}, {}, "true or false"),
        (FORM, {"fields": [1]}, "row 1: “fields” must be a JSON object"),
        (FORM, {"spans": [{"field": "side", "start": 0, "end": 99}]}, "row 1: Each span"),
    ],
)
def test_bad_input_is_refused_with_its_cause(extract, form, row, cause):
    status, lines, err = extract(json.dumps({"text": "Left", "fields": {}} | row), form=form)
    assert (status, lines) == (1, [])
    assert cause in err


def test_many_cores_give_the_same_lines_as_one(tmp_path, capsys, monkeypatch):
    rows = [
        {"id": n, "text": text(n), "fields": {"Total": [f"{n}.50"], "day": [f"{n + 10}/03/2024"]}} for n in range(9)
    ]
    (table := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (form := tmp_path / "form.json").write_text(
        json.dumps(FORM | {"place": {"type": "text"}, "Knee": {"type": "finding"}})
    )
    monkeypatch.setattr("chartsift.ml.extraction.batch_prediction.TEXTS_WORTH_A_PROCESS", 4)
    printed = []
    for cores in (1, 2):
        monkeypatch.setattr("chartsift.cli.commands.extract.usable_cores", lambda cores=cores: cores)
        assert main(["extract", "--fields", str(form), "--train", str(table), str(table)]) == 0
        printed.append(capsys.readouterr().out.splitlines())
    assert printed[0] == printed[1]
    assert [json.loads(line)["fields"]["Total"] for line in printed[1]] == [[f"{n}.5"] for n in range(9)]


def test_a_forms_formulas_are_calculated_with_their_inputs_evidence(tmp_path, capsys):
    form = {
        "Nodes": {"type": "number", "group": "Specimen"},
        "Total": {"type": "number", "formula": "sum(nodes)"},
        "Enough": {"type": "choice", "options": ["Yes", "No"], "formula": 'if total >= 12 then "Yes" else "No"'},
    }
    report = "A. Axilla: {} nodes.\nB. Neck: {} nodes.".format
    train = [{"text": report(n, n + 3), "fields": {"Nodes": [n, n + 3]}} for n in range(1, 9)]
    for name, rows in (("form.json", [form]), ("t.jsonl", train), ("x.jsonl", [{"id": 1, "text": report(7, 7)}])):
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
    main(["extract", "--fields", f"{tmp_path}/form.json", "--train", f"{tmp_path}/t.jsonl", f"{tmp_path}/x.jsonl"])
    line = json.loads(capsys.readouterr().out)
    assert line["fields"] == {"Nodes": ["7", "7"], "Total": ["14"], "Enough": ["Yes"]}
    [total] = line["details"]["Total"]
    assert ([report(7, 7)[a:b] for a, b in total["evidence"]], total["calculated_from"]) == (["7", "7"], ["Nodes"])
