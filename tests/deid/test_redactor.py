"""Redaction with the default model and nothing on file. Every name and number here is synthetic."""

import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.deid.known_identifiers import Known
from chartsift.deid.patterns import is_measurement
from chartsift.deid.redactor import BUILT_IN, OFF, Redactor
from chartsift.deid.replacements import Span, label, replace

# Each identifier is written as {kind:words}.
MARKED = re.compile(r"\{([a-z 90+]+):([^}]+)\}")
FOUND_BY_THE_TAGGER = [
    "The scan of {date:March 5th, 2021} was repeated on {date:January 1st, 2023} and on {date:May 30th}.",
    *(f"Surgeon: {{name:{surname}}}" for surname in ("Tyson", "Dyson", "Polyakov", "Lipovsky")),
    "Attached: {name:okonkwob}_wound2.png.",
    "She is {age 90+:ninety-four} and lives alone.",
    "{name:Agnes Thorsby} ({age 90+:96}) fell at home.",
    "He was transferred from {place:NYU Langone} for surgery.",
    "Her postal code is {place:K1A 0B1}.",
    "The card ends with {id:4409}.",
    "Seen by Dr. {name:Ana de Souza} today.",
    "Mr. {name:Gross} and Dr. {name:Colon} met.",
    "Surgeon: {name:Quill, Marta}  Date: {date:3/4/21}",
    "{name:Tobias Wrenfield}, M.D. agrees. Ask {name:Wrenfield}.",
    "Her son {name:Ifeoma} called.",
    "Seen on {date:3/12}, again {date:O4/l5/2O19}.",
    "Seen on {date:3 March 2019}, {date:4 April 2019} and {date:2019-05-03}.",
    "She was born on {date:April 2nd nineteen forty-six} and married on {date:5 May, two thousand and one}.",
    "On {date:March 5} twenty nodes were removed.",
    "Age at diagnosis: {age 90+:94}, on {date:Friday, May 3, 2019}",
    "Case {id:S19-4412}, plate {id:KA21 WVP}",
    "She lives at {place:12 Elm Street, Apt 4, Decatur, GA 30030}.",
    "Sent to {place:Larkspur General Hospital}.",
]
FOUND_BY_PATTERNS = [
    "A {age 90+:93}-year-old, aged {age 90+:101}, {age 90+:ninety-two} years",
    "Call {phone:(404) 555-0199} or {phone:+44 20 7946 0958}.",
    "Write to {email:a.b@example.org}, see {url:https://example.org/p?id=4}.",
    "Write to {email:a.b@north\nclinic.test} or {email:c@mail.\nclinic.test}\nThanks",
    "From {id:192.0.2.14}, SSN {id:000-12-3456}, number {id:8812034455}",
    "판독의: {name:박서연}, {date:2019년 3월 5일} CT",
    "{name:이상훈}님은 {age 90+:92}세, {phone:010-1234-5678}로 연락",
    "{place:서울특별시 종로구 대학로 101} 거주",
    "MRN {id:１２３４５６７}",
]
CLINICAL = [
    "Fuhrman grade 3, Gleason 3+4=7, Nottingham 8/9, Hodgkin lymphoma, Clark level IV.",
    "White matter is normal. She has Graves disease and a white, firm nodule.",
    "3/12 nodes, pT3N1M0, pT2 pN1a (1/26), ypT1cN0, stage IIIB, ICD-O 8140/3",
    "Metastases in 3/12 axillary lymph nodes. Lymph nodes:\nStation seven 2/15",
    "3.2 x 1.5 x 0.8 cm, 120x80x45mm, 10.5-12.5 mm, weighing 1250 g, cassettes A10-A15, B1-B12",
    "BP 120/80, pulse 92, SpO2 98%, temperature 98 F, strength 5/5, pain 7/10, a 2/6 murmur, vision 20/20",
    "Platelets 250000, WBC 12500/uL, 50000 units, 5040 cGy, 500-1000 mg, titre 1/1280, epinephrine 1:100000",
    "BRAF V600E, c.1799T>A, S100, CD117, CK7, HER2 3+, Ki-67 20%, CA-125, CA 19-9, vitamin B12, L4-L5, t(9;22)",
    "An 89-year-old woman, 95 kg, was treated in 2019 for 90 days. It may recur 2 weeks later.",
    "MR imaging and CT show MS plaques. 2 sentinel LN. 12 French Foley catheter in place. Hospital course was good.",
    "Invasive ductal carcinoma, ER positive, PR negative. Discussed with patient. Reviewed by pathologist.",
    "Vitals\nHeight: 170 cm\nBMI: 25.14\nPulse: 72",
    "Sodium: 140 mmol/L\nINR: 1.05\nPotassium: 4.1",
    "PSA was 11.69 in clinic, and is stable. Score: 26.51.",
    "PSA <0.01, post op d2, pt w pain. Trop <0.04",
    "Patient Name:\nDOB:\nRef. Physician:\nSpecimen: Kidney",
    "No. 15 blade, #2-0 Vicryl, 4-0 Monocryl, specimen #1, 1/2 inch, q.4-6 h, FEV1/FVC 70",
    "이상은 없음. 정상인 간. 전이성 병변과 조영제 부작용 없음.",
    "고혈압 환자는 3개월 후 추적. 우하엽 결절 1.2 cm, 65세 남자 환자",
]
CASES = [str, str.lower, str.upper]


def check(marked, model=BUILT_IN, change_case=str):
    text = change_case(MARKED.sub(r"\2", marked))
    expected = MARKED.sub(lambda mark: label(mark[1]), marked)
    assert Redactor(model).redact(text).text.lower() == expected.lower()


@pytest.mark.parametrize("change_case", CASES)
@pytest.mark.parametrize("marked", FOUND_BY_THE_TAGGER)
def test_identifiers_are_replaced_in_any_case_and_the_rest_stays(marked, change_case):
    check(marked, change_case=change_case)


@pytest.mark.parametrize("model", [BUILT_IN, OFF])
@pytest.mark.parametrize("marked", FOUND_BY_PATTERNS)
def test_exact_forms_are_replaced_with_or_without_the_tagger(marked, model):
    check(marked, model)


@pytest.mark.parametrize("change_case", CASES)
@pytest.mark.parametrize("text", CLINICAL)
def test_clinical_content_is_kept(text, change_case):
    check(text, change_case=change_case)


@pytest.mark.parametrize(
    "marked",
    [
        *(f"Surgery: {{date:{day}}}" for day in ("24.12", "12.24", "3.19", "19.03", "03.45", "3.2021", "2021.03")),
        *("{date:13.14}.2021", "2021.{date:13.14}", "{date:13.15 March}", "INR on {date:12.03}", "Mg {date:12.03}"),
        *("Date of PSA: {date:24.12}", "Repeat INR {date:12.03}", "Seen {date:24.12} L knee"),
        *("INR {date:12.03}: 2.4", "PSA {date:3.19} was 4", "Creatinine {date:24.12} 1.3", "INR\n{date:24.12}"),
    ],
)
def test_what_may_be_a_date_is_never_taken_for_a_measurement(marked):
    start, words = marked.index("{"), MARKED.search(marked)[2]
    assert not is_measurement(MARKED.sub(r"\2", marked), Span(start, start + len(words), "date"))


def test_a_name_is_found_wherever_it_falls_among_the_taggers_windows():
    for sentences in range(50, 64):
        check("No change. " * sentences + "Her son {name:Kofi Wrenfield} called. " + "No change. " * 20)


def test_doubtful_spans_and_rare_words_that_stay_are_listed_for_review():
    text = "A zorblax mass near Quill, Ives and Thorsby."
    tagged = [Span(20, 25, "name", 0.05), Span(27, 31, "name", 0.2), Span(36, 43, "name", 0.9)]
    found = Redactor().find(text, tagged=tagged)
    assert [text[span.start : span.end] for span in found.spans] == ["Thorsby"]
    assert [text[span.start : span.end] for span in found.candidates] == ["Ives", "Quill"]
    rare = {text[span.start : span.end] for span in found.rare_words}
    assert "zorblax" in rare
    assert not rare & {"mass", "Thorsby"}


@pytest.mark.parametrize("piece", ["a", "1", "1-", "a@", "a.", "3/4/21 ", " ", "김", "www."])
def test_time_grows_no_faster_than_a_repetitive_text(piece):
    started = time.process_time()
    Redactor(OFF).redact(piece * (30_000 // len(piece)), Known(["Aaaaaa Aa"], ["1111"]))
    assert time.process_time() - started < 3


PIECES = ["Dr. Quill", "3/4/21", "\f", " ", "\n", "Okafor", "김민수", "İß\ud800", "e\u0301", "😀", "aged 94", "a@b.org"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters()).map("".join)


def check_offsets(text, done):
    replaced = {at for found in done.replacements for at in range(found.start, found.end)}
    assert len(replaced) == sum(found.end - found.start for found in done.replacements)
    assert done.text.count("\f") == text.count("\f")
    for at in set(range(len(text))) - replaced:
        assert done.text[slice(*done.move(at, at + 1))] == text[at]
    for found in done.replacements:
        assert 0 <= found.start < found.end <= len(text)
        assert done.text[slice(*done.move(found.end - 1, found.end))] == label(found.kind)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(TEXTS)
def test_every_other_character_and_every_page_break_survives_where_move_says(text):
    done = Redactor().redact(text, Known(["Okafor, José", "김민수"]))
    check_offsets(text, done)
    assert "김민수" not in done.text


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.text("ab \f", min_size=1, max_size=20), st.data())
def test_overlapping_spans_are_each_replaced_in_full(text, data):
    ranges = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
    spans = [
        Span(*ends, kind) for ends, kind in data.draw(st.lists(st.tuples(ranges, st.sampled_from(["id", "name"]))))
    ]
    done = replace(text, spans)
    check_offsets(text, done)
    left = set(range(len(text))).difference(*(range(found.start, found.end) for found in done.replacements))
    assert all(text[at] == "\f" for span in spans for at in left.intersection(range(span.start, span.end)))
