"""The compiler against a plain evaluator. Each generated query carries its own meaning, as a Python function."""

import datetime as dt
import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytest

from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Fact, Subject
from chartsift.apps.charts.triage.matching import matches
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.search.engine import Search
from chartsift.apps.search.facets import facets_of
from chartsift.apps.search.filters import with_values
from chartsift.apps.search.index.indexing import index_slice
from chartsift.apps.search.missing_values import count_missing_values
from testing.factories import add_document, add_question

WORDS = ["mass", "lobe", "left", "cyst", "node"]
KINDS = {"imaging": {"imaging", "ct", "mri"}, "ct": {"ct"}, "mri": {"mri"}, "note": {"note"}}
GRADES = ["low", "mid", "high"]
ONE_DOCUMENT = "mass age>40 smoker:yes has:size same:document"
TICKED = "type:imaging grade:mid,high sex:male,female confidence>0.7"
STATES = ["suggested", "auto_accepted", "one_person", "agreed"]


@dataclass
class Row:
    key: str
    value: Any
    """None is "not stated"."""
    state: str
    confidence: float
    place: int = 0


@dataclass
class Paper:
    document: Document
    words: list[str]
    rows: list[Row] = field(default_factory=list)


@pytest.fixture
def papers(project, outsider):
    draw = random.Random(1)
    add_question(project, "type", "imaging", "imaging/ct", "imaging/mri", "note")
    add_question(project, "grade", *GRADES, is_ordered=True)
    add_question(project, "size", kind="number", unit="mm", takes_many=True)
    add_question(project, "marker", "er", "her2", group="markers")
    add_question(project, "result", "up", "down", group="markers")
    add_question(project, "sheet", "cover", "body", level="page")
    add_question(project, "smoker", "yes", "no", level="patient")
    born = [None, dt.date(1950, 6, 15), dt.date(1960, 6, 15), dt.date(1960, 6, 16)]
    patients = [
        Patient.objects.create(
            project=project, record_number=f"P{n}", birth_date=born[n % 4], sex=draw.choice(["", "male", "female"])
        )
        for n in range(8)
    ]
    made = []
    for _ in range(30):
        words = draw.choices(WORDS, k=4)
        document = add_document(
            project,
            " ".join(words[:2]),
            " ".join(words[2:]),
            patient=draw.choice([None, *patients]),
            clinical_date=draw.choice([None, dt.date(2024, 12, 31), dt.date(2025, 6, 15), dt.date(2025, 7, 1)]),
            metadata=draw.choice([{}, {"Bed No": "7"}, {"Bed No": "12"}, {"Bed No": "hall"}]),
        )
        Document.objects.filter(pk=document.pk).update(received_at="2026-01-01T12:00Z")
        made.append(Paper(document, words))
    form = form_of(project.pk)

    def tell(subject, key, values, place=0):
        if draw.random() < 0.25:
            return []
        state, value, question = draw.choice(STATES), draw.choice([None, *values, *values]), form.question(key)
        confidence = draw.choice([0.6, 0.9]) if state in Fact.BY_MODEL else None
        stored = {"number": value, "text": str(value)} if key == "size" and value else {}
        Fact.objects.create(
            subject=subject,
            document_id=subject.document_id,
            question=question,
            state=state,
            status="given" if value else "not_stated",
            confidence=confidence,
            **stored,
            option=form.find_options(question, value)[0] if isinstance(value, str) else None,
            row=place if question.group else 0,
        )
        return [Row(key, value, state, confidence or 1, place)]

    personal = {
        s.patient_id: tell(s, "smoker", ["yes", "no"]) for s in Subject.objects.filter(level="patient").order_by("pk")
    }
    for paper in made:
        whole, *pages = paper.document.subjects.order_by("level", "page")
        paper.rows += (
            tell(whole, "type", KINDS) + tell(whole, "grade", GRADES) + personal.get(paper.document.patient_id, [])
        )
        for place, page in enumerate(pages):
            paper.rows += tell(whole, "size", [5, 10, 20]) + tell(page, "sheet", ["cover", "body"], place)
            paper.rows += tell(whole, "marker", ["er", "her2"], place) + tell(whole, "result", ["up", "down"], place)
    add_document(project, " ".join(WORDS), patient=patients[0], superseded_at="2026-01-01T00:00Z")
    add_document(outsider.project, " ".join(WORDS))
    index_slice(project.pk), index_slice(outsider.project_id)
    return made


def age(paper):
    born = paper.document.patient and paper.document.patient.birth_date
    day = paper.document.clinical_date or dt.date(2026, 1, 1)
    return born and day.year - born.year - ((day.month, day.day) < (born.month, born.day))


def value_test(draw, key=None):
    """A condition's text, and what it asks of a row."""
    kind, grade = draw.choice(list(KINDS)), draw.choice(GRADES)
    tests = [
        (f"type:{kind}", "type", lambda v: v in KINDS[kind]),
        ("type:NOTE,ct", "type", lambda v: v in ("note", "ct")),
        ("type:not_stated", "type", lambda v: v is None),
        ("has:size", "size", lambda v: v is not None),
        ("size>1cm", "size", lambda v: v and v > 10),
        ("size:0.5..1 cm", "size", lambda v: v and 5 <= v <= 10),
        (f"grade>{grade}", "grade", lambda v: v and GRADES.index(v) > GRADES.index(grade)),
        (f"grade<={grade}", "grade", lambda v: v and GRADES.index(v) <= GRADES.index(grade)),
        (f"grade<{grade}", "grade", lambda v: v and GRADES.index(v) < GRADES.index(grade)),
        *((f"{k}:{o}", k, o.__eq__) for k, o in PLAIN),
    ]
    text, asked, test = draw.choice([each for each in tests if key in (None, each[1])])
    return text, lambda row: row.key == asked and test(row.value) is True


PLAIN = [
    ("marker", "er"),
    ("marker", "her2"),
    ("result", "up"),
    ("sheet", "cover"),
    ("sheet", "body"),
    ("smoker", "yes"),
]
QUALIFIERS = [
    ("source:model", lambda row: row.state in ("suggested", "auto_accepted")),
    ("-source:model", lambda row: row.state in ("one_person", "agreed")),
    ("confidence>=90%", lambda row: row.confidence >= 0.9),
    ("(source:agreed OR confidence<0.7)", lambda row: row.state == "agreed" or row.confidence < 0.7),
]
PLAIN_LEAVES = [
    ("age>=65", lambda p: (age(p) or 0) >= 65),
    ("age<65", lambda p: (age(p) or 99) < 65),
    ("age:64", lambda p: age(p) == 64),
    ("age>65", lambda p: (age(p) or 0) > 65),
    ("sex:F", lambda p: p.document.patient and p.document.patient.sex == "female"),
    ("has:sex", lambda p: p.document.patient and p.document.patient.sex),
    ("has:age", age),
    ("patient:p1,P2", lambda p: p.document.patient and p.document.patient.record_number in ("P1", "P2")),
    ("has:date", lambda p: p.document.clinical_date),
    ("date:2025-01..2025-06", lambda p: p.document.clinical_date == dt.date(2025, 6, 15)),
    ("date>2024", lambda p: p.document.clinical_date and p.document.clinical_date.year > 2024),
    ("meta.bed_no>9", lambda p: p.document.metadata == {"Bed No": "12"}),
    ("meta.bed_no:HALL", lambda p: p.document.metadata == {"Bed No": "hall"}),
    ("has:meta.bed_no", lambda p: p.document.metadata),
    ("type.source:person", lambda p: any(r.key == "type" and r.state in STATES[2:] for r in p.rows)),
]


def leaf(draw):
    """Its text, and its truth of a list of papers: one document, or all of a patient's."""
    (text, test), (other, other_test) = value_test(draw), value_test(draw)
    (marker, is_marker), (result, is_result) = value_test(draw, "marker"), value_test(draw, "result")
    (qualifier, qualifies), (plain, holds) = draw.choice(QUALIFIERS), draw.choice(PLAIN_LEAVES)
    word, second = draw.choices(WORDS, k=2)

    def has(papers, *tests):
        return any(all(test(row) for test in tests) for paper in papers for row in paper.rows)

    def paired(paper, is_wanted):
        rows = [[row for row in paper.rows if row.place == place] for place in (0, 1)]
        return any(any(map(is_marker, row)) and any(map(is_result, row)) == is_wanted for row in rows)

    return draw.choice(
        [
            (word, lambda ps: any(word in p.words for p in ps)),
            (f'"{word} {second}"', lambda ps: any(f"{word} {second}" in " ".join(p.words) for p in ps)),
            ("zebra", lambda ps: False),
            *[(plain, lambda ps: any(map(holds, ps)))] * 3,
            *[(text, lambda ps: has(ps, test))] * 3,
            (f"({text} {qualifier})", lambda ps: has(ps, test, qualifies)),
            (f"({qualifier} {text} -{other})", lambda ps: has(ps, test, qualifies) and not has(ps, other_test)),
            (
                f"(({text} OR {other}) {qualifier})",
                lambda ps: has(ps, test, qualifies) or has(ps, other_test, qualifies),
            ),
            (f"{{{marker} {result}}}", lambda ps: any(paired(p, True) for p in ps)),
            (f"{{{marker} {word} -{result}}}", lambda ps: any(paired(p, False) and word in p.words for p in ps)),
            (f"{{{plain} -{word}}}", lambda ps: any(holds(p) and word not in p.words for p in ps)),
        ]
    )


def generated(draw, depth):
    if not depth or draw.random() < 0.2:
        return leaf(draw)
    (one, first), (other, second) = generated(draw, depth - 1), generated(draw, depth - 1)
    return draw.choice(
        [
            (f"({one} {other})", lambda ps: first(ps) and second(ps)),
            (f"({one} OR {other})", lambda ps: first(ps) or second(ps)),
            (f"NOT {one}", lambda ps: not first(ps)),
        ]
    )


def test_generated_queries_find_what_a_plain_evaluator_finds(papers, clinician):
    draw, selective = random.Random(2), 0
    charts = {p.document.patient_id: [q for q in papers if q.document.patient == p.document.patient] for p in papers}
    ids = np.array([paper.document.pk for paper in papers])
    for _ in range(250):
        query, holds = generated(draw, 3)
        search = Search(clinician, query)
        documents = sorted(search.documents().values_list("pk", flat=True))
        assert documents == [paper.document.pk for paper in papers if holds([paper])], query
        assert ids[matches(search, search.tree, ids)].tolist() == documents, query
        patients = sorted(search.patients().values_list("pk", flat=True))
        assert patients == sorted(pk for pk, chart in charts.items() if pk and holds(chart)), query
        selective += 0 < len(documents) < len(papers)
    assert selective > 180


@pytest.mark.parametrize("of_patients", [False, True])
def test_a_facet_s_count_is_what_choosing_it_finds(papers, clinician, of_patients):
    def count(query):
        search = Search(clinician, query)
        return (search.patients() if of_patients else search.documents()).count()

    for query in (
        "",
        "mass size>=10",
        "-source:model",
        "(left OR age>65) has:sheet confidence>0.7",
        TICKED,
        ONE_DOCUMENT,
    ):
        search = Search(clinician, query)
        counted = [
            (choice.count, with_values(search, facet.name, (choice.value,)))
            for facet in facets_of(search, of_patients=of_patients)
            for choice in facet.choices
            if choice.count is not None
        ]
        counted += [(gap.count, gap.query) for gap in count_missing_values(search, of_patients=of_patients)]
        assert len(counted) > 6
        for tally, refined in counted:
            assert tally.number == count(refined), (query, refined)
