import json
import random

import pytest

from chartsift.cli import main
from chartsift.ml.findings.learner import FindingLearner
from chartsift.ml.protocol import Example, Item, Task, TaskOption

PNEUMONIA = Task("Pneumonia", "finding")
FILLER = [
    "Heart size is normal.",
    "No effusion.",
    "Mild scoliosis.",
    "Tube in place.",
    "Old rib fracture.",
    "Calcified aorta.",
]


def item(text):
    return Item(text, text)


def reports(sentence, answer, count):
    chance = random.Random(sentence)
    texts = [f"{' '.join(chance.sample(FILLER, 2))} {sentence} Film {number}." for number in range(count)]
    return [Example(item(text), (answer,)) for text in texts]


def taught(examples, task=PNEUMONIA):
    learner = FindingLearner(task)
    learner.fit(examples)
    return learner


def answer(learner, text):
    return learner.predict([item(text)])[0].chosen[0].value


USUAL = reports("Right lower lobe pneumonia.", "positive", 8) + reports("No pneumonia.", "negative", 8)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Left pneurnonia.", "positive"),
        ("No pneumonia on the left. Pneumonia on the right.", "positive"),
        ("History: pneumonia.\nImpression: No pneumonia.", "negative"),
        ("Findings: Possible pneumonia.\nImpression: Pneumonia.", "positive"),
        ("Findings: Pneumonia.\nImpression: See above.", "positive"),
        ("Indication: rule out pneumonia.\nImpression: Clear lungs.", "not_mentioned"),
        ("Pneumonia cannot be excluded.", "uncertain"),
        ("Mother had pneumonia. History of pneumonia.", "not_mentioned"),
        ("", "not_mentioned"),
    ],
)
def test_mentions_are_aggregated_with_no_examples(text, expected):
    assert answer(taught([]), text) == expected


def test_stems_match_inside_words_and_evidence_shows_mention_and_trigger():
    text = "Heart is normal. Bronchopneumonia는 보이지 않음. No GGOs."
    learner = FindingLearner(Task("Study", "finding", terms=("pneumoni-", "GGO")))
    chosen = learner.predict([item(text)])[0].chosen[0]
    assert chosen.value == "negative"
    assert [text[start:end] for start, end in chosen.evidence] == ["Bronchopneumonia", "보이지 않", "No", "GGOs"]


def test_no_mention_is_negative_where_the_options_or_the_answers_say_so():
    three = tuple(TaskOption(key, key) for key in ("positive", "negative", "uncertain"))
    assert answer(taught([], Task("Pneumonia", "finding", options=three)), "Clear.") == "negative"
    assert answer(taught(USUAL + reports("Clear lungs.", "negative", 5)), "Clear.") == "negative"


def test_it_learns_a_projects_own_rule_and_keeps_the_rest():
    learner = taught(USUAL + reports("Right organizing pneumonia.", "negative", 3))
    assert answer(learner, "Findings of organizing pneumonia in the left lung.") == "negative"
    assert answer(learner, "Findings of pneumonia in the left lung.") == "positive"
    assert ("organizing pneumonia", "negative") in learner.learned()["rules"]


def test_it_learns_a_term_from_answers_alone_and_negates_it():
    learner = taught(
        USUAL + reports("There is consolidation.", "positive", 4) + reports("There is a line.", "not_mentioned", 4)
    )
    assert learner.learned()["terms"] == ["consolidation"]
    assert [answer(learner, text) for text in ("New consolidation.", "No consolidation.")] == ["positive", "negative"]


def test_it_learns_a_term_from_one_highlight_and_forgets_it_with_the_answer():
    learner = taught([Example(item("Left airspace disease."), ("positive",), spans=((5, 21),))])
    assert answer(learner, "Possible airspace disease.") == "uncertain"
    learner.fit([])
    assert answer(learner, "Possible airspace disease.") == "not_mentioned"


def test_random_answers_teach_no_terms_and_lower_the_confidence():
    chance = random.Random(1)
    texts = [example.item for example in reports("Pneumonia.", "", 60) + reports("Clear.", "", 60)]
    learner = taught([Example(text, (chance.choice(["positive", "negative"]),)) for text in texts])
    assert learner.learned()["terms"] == []
    assert learner.predict([item("Pneumonia.")])[0].confidence < 0.7
    assert taught(USUAL * 4).predict([item("Pneumonia.")])[0].confidence > 0.95


def test_a_saved_learner_suggests_the_same(tmp_path):
    learner = taught(USUAL + reports("Organizing pneumonia.", "negative", 3) + reports("Consolidation.", "positive", 5))
    learner.save(tmp_path)
    items = [item(text) for text in ("Organizing pneumonia.", "Consolidation.", "Clear.")]
    loaded = FindingLearner.load(tmp_path)
    assert (loaded.task, loaded.predict(items)) == (learner.task, learner.predict(items))


def labels(capsys, *arguments):
    assert main(["findings", *map(str, arguments)]) == 0
    return [json.loads(line)["label"] for line in capsys.readouterr().out.splitlines()]


def test_the_command_classifies_and_learns(tmp_path, capsys):
    asked, known = tmp_path / "asked.csv", tmp_path / "known.jsonl"
    asked.write_text('ID;Text;Span\n1;No fever.;"[3, 8]"\n2;Sans fever today.;5-10\n3;High fever.;5,10\n')
    rows = [{"text": f"Sans {word}.", "span": [5, 9], "label": "Negative"} for word in ("rash", "pain", "mass", "lump")]
    rows += [{"text": f"Bad {word}.", "span": [4, 8], "label": "positive"} for word in ("rash", "pain", "mass", "lump")]
    known.write_text("\n".join(map(json.dumps, rows)))
    assert labels(capsys, asked) == ["negative", "positive", "positive"]
    assert labels(capsys, "--train", known, asked) == ["negative", "negative", "positive"]


def test_labels_that_do_not_carry_over_leave_the_rules_alone(tmp_path, capsys):
    table = tmp_path / "table.csv"
    rows = ["0,Sans rash.,5-9,negative"] * 20 + ["1,Sans pain.,5-9,positive"] * 5 + ["2,No fever.,3-8,negative"] * 75
    table.write_text("\n".join(["id,text,span,label", *rows]))
    assert labels(capsys, "--train", table, table)[0] == "positive"


@pytest.mark.parametrize(
    ("span", "label", "message"),
    [("3-80", "negative", "row 1: The span 3 to 80"), ("x", "negative", "start and end"), ("3-8", "maybe", "“maybe”")],
)
def test_the_command_names_what_is_wrong(tmp_path, capsys, span, label, message):
    table = tmp_path / "table.csv"
    table.write_text(f"id,text,span,label\n1,No fever.,{span},{label}\n")
    assert main(["findings", "--train", str(table), str(table)]) == 1
    assert message in capsys.readouterr().err


def test_the_command_keeps_rows_and_labels_together_in_a_long_table(tmp_path, capsys):
    rows = [f"{n},{'No' if n % 3 else 'Hi'} fever {n}.,3-8" for n in range(1100)]
    (table := tmp_path / "table.csv").write_text("\n".join(["id,text,span", *rows]))
    assert labels(capsys, table) == ["negative" if n % 3 else "positive" for n in range(1100)]


@pytest.mark.parametrize(
    ("text", "expected", "evidence"),
    [
        ("Right lower lobe pneu-\nmonia.", "positive", "pneu-\nmonia"),
        ("IMPRESSION: CON-\r\n   SOLI-\fDATION.", "positive", "CON-\r\n   SOLI-\fDATION"),
        ("Left air-\nspace opa\u00ad\ncities.", "positive", "air-\nspace opa\u00ad\ncities"),
        ("An infiltra-\ntive process.", "positive", "infiltra-\ntive"),
        ("Community-\nacquired pneumonia.", "positive", "pneumonia"),
        ("An infiltrate-\nlike shadow.", "positive", "infiltrate"),
        ("Clear lungs, with-\nout pneumonia.", "negative", "pneumonia"),
        ("No pneu-\nmonia.", "negative", "pneu-\nmonia"),
        ("Pos-\nsible pneu-\nmonia.", "uncertain", "pneu-\nmonia"),
        ("Left pneumo-\nthorax.", "not_mentioned", None),
    ],
)
def test_a_word_hyphenated_across_lines_is_read_whole(text, expected, evidence):
    task = Task("Pneumonia", "finding", terms=("pneumoni-", "consolid-", "airspace opac-", "infiltrate"))
    [chosen] = FindingLearner(task).predict([item(text)])[0].chosen
    assert chosen.value == expected
    assert not evidence or evidence in [text[start:end] for start, end in chosen.evidence]


def test_one_slip_or_two_doubtful_reports_do_not_silence_a_flag():
    slips = reports("Stable pneumonia.", "negative", 1) + reports("Possible pneumonia.", "negative", 1)
    learner = taught(USUAL + slips + reports("Pneumonia is suspected.", "negative", 1))
    assert [answer(learner, text) for text in ("Stable pneumonia.", "Probable pneumonia.")] == ["positive", "uncertain"]
