"""Every record here is synthetic."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.ml.extraction import learner as learner_module
from chartsift.ml.extraction.field import FieldSettings
from chartsift.ml.extraction.learner import FieldLearner
from chartsift.ml.extraction.repeating_groups import GroupExample, GroupLearner
from chartsift.ml.protocol import Example, Item, Task, TaskOption
from chartsift.ml.registry import load_learner, save_learner

DRUGS = ["cisplatin", "tamoxifen", "letrozole", "imatinib", "rituximab", "aspirin", "heparin", "warfarin"]
SIZE = Task("extent", "number", unit="mm")


def item(text):
    return Item(text, text)


def options(*names):
    return tuple(TaskOption(name, name) for name in names)


def taught(task, answers, settings=None):
    learner = FieldLearner(task, settings)
    learner.fit([Example(item(text), tuple(values)) for text, *values in answers])
    return learner


def suggestion(learner, text):
    return learner.predict([item(text)])[0]


def values(learner, text):
    return [found.value for found in suggestion(learner, text).chosen]


def sized(size, margin):
    return f"History: seen 3 times.\nFindings: The lesion measures {size} across. The margin is {margin} away."


def sizes(count=10):
    return [(sized(f"{n + 11} mm", f"{40 - n % 9} mm"), str(n + 11)) for n in range(count)]


def treatments():
    return [(f"She was treated with {drug} for a year. Her sister is well.", drug) for drug in DRUGS]


@pytest.mark.parametrize("many", [False, True])
def test_the_first_form_is_empty(many):
    assert values(taught(Task("disease", "text", many), []), "Disease: lymphoma\nHeart disease") == []


@pytest.mark.parametrize(("written", "wanted"), [("2,5 cm", "25"), ("S.O cm", "50"), ("3.1 em", "31"), ("7 mm", "7")])
def test_a_number_is_learned_from_values_alone_and_given_in_the_fields_unit(written, wanted):
    text = sized(written, "9 mm")
    prediction = suggestion(taught(SIZE, sizes()), text)
    assert [(found.value, text[slice(*found.evidence[0])]) for found in prediction.chosen] == [
        (wanted, written.split()[0])
    ]


def test_a_number_in_a_unit_that_does_not_fit_is_not_offered():
    prediction = suggestion(taught(SIZE, sizes()), sized("12 g", "9 mm"))
    assert "12" not in [found.value for found in prediction.chosen + prediction.runners_up]


def test_spans_say_which_of_two_equal_values_was_meant():
    texts = [f"Opening {n} today. Closing {n} today." for n in range(10, 18)]
    for start, wanted in ((8, "31"), (26, "47")):
        learner = FieldLearner(Task("count", "number"))
        learner.fit([Example(item(text), (text[8:10],), ((start, start + 2),)) for text in texts])
        assert values(learner, "Opening 31 today. Closing 47 today.") == [wanted]


def test_the_fields_name_is_a_feature():
    text = "Slides made: 4. Blocks taken: 9. Jars sent: 2."
    for name, wanted in (("blocks_taken", "9"), ("Jars sent", "2")):
        assert values(taught(Task(name, "number"), []), text) == [wanted]


def test_a_count_given_part_by_part_is_added_up():
    def report(a, b):
        return f"First jar: clear (0/{a}). Second jar: clear (0/{b})."

    learner = taught(Task("count", "number"), [(report(n, n * 2 + 1), str(n * 3 + 1)) for n in range(1, 9)])
    assert values(learner, report(20, 13)) == ["33"]


def test_not_stated_is_learned():
    blanks = [(f"Findings: Nothing is seen. The margin is {n} mm away.",) for n in range(20, 26)]
    prediction = suggestion(taught(SIZE, sizes() + blanks), "Findings: Nothing is seen. The margin is 14 mm away.")
    assert not prediction.chosen
    assert prediction.confidence > 0.6


def test_answers_teach_the_order_of_day_and_month_and_the_doubt_is_flagged():
    answers = [(f"Born 1 May 1950. Taken 0{n}/11/2024.", f"2024-11-0{n}") for n in range(1, 8)]
    learner = taught(Task("when", "date"), answers)
    prediction = suggestion(learner, "Born 2 June 1961. Taken 03/04/2025.")
    assert [(found.value, found.uncertain) for found in prediction.chosen] == [("2025-04-03", True)]
    assert prediction.runners_up[0].value == "2025-03-04"
    assert values(learner, "Born 2 June 1961. Taken 3 Mar 25.") == ["2025-03-03"]


@pytest.mark.parametrize(
    ("names", "text", "wanted"),
    [
        (("G1", "G2", "G3"), "Block 2 shows a grade III tumour.", "G3"),
        (("N0", "N1", "N1a"), "No change. Stage pT2N1aMX.", "N1a"),
        (("N0", "N1", "N1a"), "Stage pT2 pNO", "N0"),
        (("T1a", "T1b", "T2"), "Stage: pTlb", "T1b"),
        (("Ductal carcinoma", "Lobular carcinoma"), "Invasive lobular carcinorna.", "Lobular carcinoma"),
    ],
)
def test_an_option_is_found_however_it_is_written(names, text, wanted):
    assert values(taught(Task("Grade" if "G1" in names else "Kind", options=options(*names)), []), text) == [wanted]


def test_a_choice_is_inferred_from_words_that_imply_it():
    ways = {"Surgery": "The mass was resected in theatre", "Radiation": "Sixty gray were delivered in fractions"}
    answers = [(f"Visit {n}. {said}.", key) for n in range(6) for key, said in ways.items()]
    learner = taught(Task("treatment", options=options(*ways)), answers)
    assert values(learner, "Fractions were delivered daily.") == ["Radiation"]
    assert values(learner, "It was resected.") == ["Surgery"]


def test_a_new_phrase_is_found_by_its_context_and_a_known_one_despite_misreading():
    learner = taught(Task("drug", "text", many=True), treatments())
    assert values(learner, "He was treated with gefitinib for a month.") == ["gefitinib"]
    assert values(learner, "He was treated with tarnoxifen for a month.") == ["tamoxifen"]


def test_a_negated_mention_never_fills_a_field_and_a_hedged_one_is_flagged():
    for task in (Task("disease", "text"), Task("disease", options=options("lymphoma", "sarcoma"))):
        learner = taught(task, [(f"Biopsy {n} shows lymphoma.", "lymphoma") for n in range(8)])
        assert values(learner, "Biopsy 9 shows no evidence of lymphoma.") == []
        for text, hedged in (("Biopsy 9 shows possible lymphoma.", True), ("Biopsy 9 shows lymphoma.", False)):
            assert [(c.value, c.uncertain) for c in suggestion(learner, text).chosen] == [("lymphoma", hedged)]


def test_a_seeded_term_is_offered_by_its_code_until_people_keep_passing_it_over():
    task = Task(
        "drug", "code", True, (TaskOption("D1", "paracetamol", examples=("acetaminophen",)), TaskOption("D2", "saline"))
    )
    text = "Given acetaminophen and saline."
    assert sorted(values(taught(task, []), text)) == ["D1", "D2"]
    answers = [(f"Day {n}: saline, then paracetamol.", "D1") for n in range(3)]
    learner = taught(task, answers)
    assert values(learner, text) == ["D1"]
    assert [(term.value, term.retired) for term in learner.learned().terms] == [("D1", False), ("D2", True)]


def test_a_fixed_vocabulary_does_not_grow_and_a_blocked_value_is_not_offered():
    task, text = Task("drug", "text", True, options("aspirin")), "She was treated with heparin for a year."
    assert values(taught(task, treatments()), text) == ["heparin"]
    assert values(taught(task, treatments(), FieldSettings(adaptive=False)), text) == []
    assert values(taught(task, treatments(), FieldSettings(blocked=("Heparin",))), text) == []


def test_mappings_and_signs_are_kept_apart():
    answers = [
        (f"Case {n}. Marker: {marker} on staining.", marker) for n, marker in enumerate(["ER+", "PR-", "ALK"] * 3)
    ]
    learner = taught(Task("marker", "text"), answers, FieldSettings(mappings={"HER2/neu": "HER2"}))
    for written, wanted in (("her-2/neu", "HER2"), ("ER-", "ER-"), ("PR+", "PR+")):
        assert values(learner, f"Case 20. Marker: {written} on staining.") == [wanted]


def printed(weight, pulse, swapped):
    """The reading order says nothing of which label a number stands under."""
    cells = [
        ("Mass", 0.1, 0.1),
        ("Pulse", 0.5, 0.1),
        *[(str(weight), 0.1, 0.13), (str(pulse), 0.5, 0.13)][:: -1 if swapped else 1],
    ]
    text, boxes = "", []
    for word, left, top in cells:
        boxes.append((len(text), len(text) + len(word), 1, left, top, left + 0.1, top + 0.02))
        text += f"{word} "
    return Item(f"{text}{swapped}", text, boxes=lambda: boxes)


def test_a_value_is_found_below_its_printed_label():
    learner = FieldLearner(Task("figure", "number"))
    learner.fit([Example(printed(60 + n, 71 - n, n % 2), (str(60 + n),)) for n in range(12)])
    found = learner.predict([printed(81, 75, False), printed(75, 81, True), printed(81, 75, True)])
    assert [prediction.chosen[0].value for prediction in found] == ["81", "75", "81"]
    assert learner.learned().above == ["mass"]


def test_what_was_learned_is_listed_and_survives_saving(tmp_path):
    learner = taught(SIZE, [*sizes(), ("Nothing seen.",)])
    assert "measures" in learner.learned().before[:2]
    assert learner.learned().sections == ["findings"]
    for number, original in enumerate((learner, taught(Task("drug", "text", True, options("saline")), treatments()))):
        save_learner(original, tmp_path / str(number))
        loaded = load_learner(tmp_path / str(number))
        asked = [item(sized("2 cm", "1 cm")), item("She was treated with tarnoxifen and saline.")]
        assert loaded.predict(asked) == original.predict(asked)
        assert loaded.learned() == original.learned()


def test_a_withdrawn_answer_leaves_no_word_behind(tmp_path):
    examples = [Example(item(text), (drug,)) for text, drug in treatments()]
    learner = FieldLearner(Task("drug", "text"))
    learner.fit(examples)
    learner.fit(examples[1:])
    learner.save(tmp_path)
    saved = (tmp_path / "field.json").read_text()
    assert DRUGS[1] in saved
    assert DRUGS[0] not in saved


def test_old_batches_still_teach_and_can_be_corrected(monkeypatch):
    monkeypatch.setattr(learner_module, "BATCH", 6)
    monkeypatch.setattr(learner_module, "_MAX_CACHED", 8)
    old = [Example(item(text), (value,)) for text, value in sizes(6)]
    new = [Example(item(f"Weighed {n} times. Span: {n + 30} mm."), (str(n + 30),)) for n in range(12)]
    learner, text = FieldLearner(SIZE), sized("22 mm", "23 mm")
    learner.fit(old + new)
    assert values(learner, text) == ["22"]
    learner.fit([replace(example, values=(str(40 - n),)) for n, example in enumerate(old)] + new)
    assert values(learner, text) == ["23"]


def test_confidence_follows_how_often_suggestions_are_right():
    chance = random.Random(0)
    pairs = [chance.sample(range(100, 999), 2) for _ in range(80)]
    answers = [(f"Alpha {a}. Beta {b}.", str(a if n % 4 else b)) for n, (a, b) in enumerate(pairs)]
    found = taught(Task("figure", "number"), answers[:60]).predict([item(text) for text, _ in answers[60:]])
    assert sum(prediction.confidence for prediction in found) / len(found) == pytest.approx(0.75, abs=0.1)


def test_a_groups_values_stay_paired(tmp_path):
    def report(rows):
        heads = [f"{'ABC'[n]}. {side} biopsy: tumour, grade {grade[1]}." for n, (side, _, grade) in enumerate(rows)]
        gross = [f"{'ABC'[n]}. The tumour is {size} mm wide, in 2 jars." for n, (_, size, _) in enumerate(rows)]
        return item("\n".join(["Seen 14 days ago.", *heads, "Gross description", *gross]))

    chance = random.Random(0)
    tasks = [Task("side", options=options("Left", "Right")), SIZE, Task("grade", options=options("G1", "G2", "G3"))]
    tables = [
        tuple(
            (chance.choice(["Left", "Right"]), str(chance.randint(5, 60)), f"G{chance.randint(1, 3)}")
            for _ in range(n % 3 + 1)
        )
        for n in range(9)
    ]
    group = GroupLearner(tasks)
    group.fit([GroupExample(report(rows), rows) for rows in tables])
    group.save(tmp_path)
    wanted = [("Left", "12", "G3"), ("Left", "31", "G1"), ("Right", "12", "G3")]
    asked = report(wanted)
    rows = GroupLearner.load(tmp_path).predict([asked])[0]
    assert [tuple(cell.chosen[0].value for cell in row) for row in rows] == wanted
    assert rows[2][1].chosen[0].evidence == ((asked.text.rindex("12"), asked.text.rindex("12") + 2),)


MARKS = ["ER", ":", "\t", "☒", "☐", "no", "nodes", "(0/3)", "+", "Left", "grade 2", "."]
KINDS = [
    SIZE,
    Task("n", "number", True),
    Task("Nodes positive", "number"),
    Task("ER", options=options("Yes", "No")),
    Task("d", "date"),
    Task("t", "text"),
    Task("c", options=options("T1", "no go", "+")),
]


@pytest.mark.parametrize("task", KINDS, ids=lambda task: task.name)
@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    text=st.lists(
        st.text(max_size=4)
        | st.sampled_from(["T1", " ", "\n", "1,234", "2 cm", "²", "1/2/23", "폐렴", "9" * 30, *MARKS])
    ).map("".join)
)
def test_any_text_gives_evidence_inside_it(task, text):
    prediction = suggestion(taught(task, [(text, "T1"), (text + " 1", "1"), ("",)]), text)
    assert 0 <= prediction.confidence <= 1
    for found in prediction.chosen + prediction.runners_up:
        assert all(0 <= start < end <= len(text) for start, end in found.evidence)


def test_a_yes_or_no_is_learned_from_the_words_around_the_fields_name():
    said = {
        "Yes": ["Necrosis is extensive", "Necrosis: present"],
        "No": ["Necrosis: not identified", "Without necrosis"],
    }
    other = ["Invasion: present", "Invasion: not identified", "Invasion is extensive"]
    answers = [(f"{rest}. {words}.", key) for key, ways in said.items() for words in ways for rest in other]
    learner = taught(Task("Necrosis", options=options(*said)), answers)
    assert values(learner, "Bleeding: not identified. Necrosis: present.") == ["Yes"]
    assert values(learner, "Bleeding: present. Necrosis: not identified.") == ["No"]


def test_unanswered_documents_show_what_a_measurement_implies():
    def report(size, stage=""):
        return item(f"The mass is {size} cm across. {stage}")

    learner = FieldLearner(Task("stage", options=options("T1", "T2")))
    pool = [report(size + n / 10, f"Stage pT{stage}.") for size, stage in ((2, 1), (9, 2)) for n in range(10)]
    learner.fit([Example(report(5, "Stage pT1."), ("T1",)), Example(report(5.1, "Stage pT2."), ("T2",))], pool)
    assert [found.chosen[0].value for found in learner.predict([report(2.45), report(9.45)])] == ["T1", "T2"]


def test_a_very_long_text_is_learned_from_and_read():
    filler = "Seen in the clinic, and well.\n" * 3500
    learner = taught(SIZE, [*sizes(), (filler + sized("33 mm", "4 mm"), "33")])
    text = filler * 2 + sized("2 cm", "4 mm") + "\n" + filler[:9000]
    (found,) = suggestion(learner, text).chosen
    assert (found.value, text[found.evidence[0][0] :][:4]) == ("20", "2 cm")


def test_a_field_of_short_answers_still_finds_a_somewhat_longer_one():
    answers = [(f"Seen on day {day}. Drug: {drug}.\nWill return.", drug) for day, drug in enumerate(DRUGS[:6] * 3)]
    learner = taught(Task("Drug", "text"), answers)
    assert values(learner, "Seen on day 30. Drug: cyclophosphamide.\nWill return.") == ["cyclophosphamide"]


@pytest.mark.parametrize("many", [False, True])
def test_a_part_of_a_value_that_is_longer_than_any_answer_is_not_confident(many, tmp_path):
    answers = [(f"Seen on day {day}. Drug: {drug}.\nWill return.", drug) for day, drug in enumerate(DRUGS[:6] * 3)]
    save_learner(taught(Task("Drug", "text", many=many), answers), tmp_path)
    learner = load_learner(tmp_path)
    assert suggestion(learner, "Seen on day 30. Drug: heparin.\nWill return.").confidence > 0.6
    cut = suggestion(learner, "Seen on day 30. Drug: heparin sodium with dextrose injection.\nWill return.")
    assert cut.values == ["heparin"]
    assert max(cut.confidence, cut.chosen[0].confidence) <= 0.5
