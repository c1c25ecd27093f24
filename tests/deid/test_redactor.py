"""Redaction without the model. Every name and number here is synthetic."""

import datetime as dt
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.deid.known_identifiers import Known
from chartsift.deid.redactor import Redactor

redact = Redactor("off").redact
PATIENT = Known(["Okafor, José", "김민수"], ["004417"], [dt.date(1951, 3, 12)])
CLINICAL = [
    "Fuhrman grade 3, Gleason 3+4=7, Nottingham 8/9, Hodgkin lymphoma, Clark level IV.",
    "3/12 nodes, pT3N1M0, pT2 pN1a (1/26), ypT1cN0, stage IIIB, ICD-O 8140/3, M8500/3",
    "Metastases in 3/12 axillary lymph nodes. Carcinoma on 3/12 slides. Lymph nodes:\nStation seven 2/15",
    "3/12",
    "3.2 x 1.5 x 0.8 cm, 120x80x45mm, 10.5-12.5 mm, 1.2.3 cm, weighing 1250 g, cassettes A10-A15, B1-B12",
    "BP 120/80, pulse 92, SpO2 98%, temperature 98 F, strength 5/5, pain 7/10, a 2/6 murmur, vision 20/20",
    "Platelets 250000, WBC 12500/uL, 50000 units, 5040 cGy, 500-1000 mg, titre 1/1280, epinephrine 1:100000",
    "BRAF V600E, c.1799T>A, S100, CD117, CK7, HER2 3+, Ki-67 20%, CA-125, CA 19-9, vitamin B12, L4-L5, t(9;22)",
    "An 89-year-old woman, 95 kg, was treated in 2019 for 90 days. It may 2 weeks later recur.",
    "MR imaging and CT show MS plaques. 2 SENTINEL LN. 12 French Foley catheter in place. Hospital course was good.",
    "INVASIVE DUCTAL CARCINOMA, ER POSITIVE, PR NEGATIVE. DISCUSSED WITH PATIENT. REVIEWED BY PATHOLOGIST.",
    "Patient Name:\nDOB:\nRef. Physician:\nSpecimen: Kidney",
    "No. 15 blade, #2-0 Vicryl, 4-0 Monocryl, specimen #1, 1/2 inch, q.4-6 h, FEV1/FVC 70",
    "이상은 없음. 정상인 간. 전이성 병변과 조영제 부작용 없음. 고혈압 "
    "환자, 당뇨 환자는 3개월 후 추적. 우하엽 결절 1.2 cm, 65세 남자 환자",
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Seen by Dr. Ana de Souza today.", "Seen by Dr. [NAME] today."),
        ("Mr. Gross and Dr. Colon met.", "Mr. [NAME] and Dr. [NAME] met."),
        ("SURGEON: QUILL, MARTA J.  DATE: 3/4/21", "SURGEON: [NAME].  DATE: [DATE]"),
        ("Tobias Wrenfield, M.D. agrees. Ask Wrenfield.", "[NAME], M.D. agrees. Ask [NAME]."),
        ("Her son Ifeoma called.", "Her son [NAME] called."),
        ("on 3 March 2019 or March 3rd and 2019-03-03", "on [DATE] or [DATE] and [DATE]"),
        ("Seen on 3/12, again O4/l5/2O19.", "Seen on [DATE], again [DATE]."),
        ("Age at diagnosis: 94, on Friday, May 3, 2019", "Age at diagnosis: [AGE 90+], on [DATE]"),
        ("Case C84:2896, plate KA21 WVP", "Case [ID], plate [ID]"),
        ("born in 1929", "born in [DATE]"),
        ("A 93-year-old, aged 101, ninety-two years", "A [AGE 90+]-year-old, aged [AGE 90+], [AGE 90+] years"),
        ("Call (404) 555-0199 or +44 20 7946 0958.", "Call [PHONE] or [PHONE]."),
        ("Write to a.b@example.org, see https://example.org/p?id=4.", "Write to [EMAIL], see [URL]."),
        ("From 192.0.2.14, SSN 000-12-3456, case S19-4412", "From [ID], SSN [ID], case [ID]"),
        ("Numbers 8812034455 and 7ABC123.", "Numbers [ID] and [ID]."),
        ("At 12 Elm Street, Apt 4, Decatur, GA 30030.", "At [PLACE]."),
        ("Sent to Larkspur General Hospital.", "Sent to [PLACE]."),
        ("판독의: 박서연, 2019년 3월 5일 CT", "판독의: [NAME], [DATE] CT"),
        ("이상훈님은 92세, 010-1234-5678로 연락", "[NAME]님은 [AGE 90+]세, [PHONE]로 연락"),
        ("서울특별시 종로구 대학로 101 거주", "[PLACE] 거주"),
        ("ＭＲＮ １２３４５６７", "ＭＲＮ [ID]"),
    ],
)
def test_identifiers_are_replaced_and_the_rest_stays(text, expected):
    assert redact(text).text == expected


@pytest.mark.parametrize("text", CLINICAL)
def test_clinical_content_is_kept(text):
    assert redact(text, PATIENT).text == text


@pytest.mark.parametrize(
    "written",
    ["OKAF0R", "okafor", "Okafer", "Oka for", "JoseOkafor", "J. Okafor", unicodedata.normalize("NFD", "José"), "민수"],
)
def test_the_patients_name_is_found_without_a_cue(written):
    assert redact(f"then {written} left", PATIENT).text == "then [NAME] left"


def test_a_file_name_loses_the_patients_name_number_and_birth_date():
    assert redact("okafor_4417_12mar1951.pdf", PATIENT).text == "[NAME]_[ID]_[DATE].pdf"
    assert "[NAME]" in redact(unicodedata.normalize("NFD", "김민수.pdf"), PATIENT).text


def test_a_patient_keeps_the_disease_and_the_colour_of_their_name():
    text = "Hodgkin has Hodgkin lymphoma. White has a white mass."
    assert redact(text, Known(["White Hodgkin"])).text == "[NAME] has Hodgkin lymphoma. [NAME] has a white mass."


def test_added_phrases_are_found_in_any_case_and_spacing_but_not_inside_words():
    known = Known(phrases=["the old mill", "Li", "a.*"])
    assert (
        redact("At THE OLD\nMILL, Li had 11 liver cysts", known).text == "At [REDACTED], [REDACTED] had 11 liver cysts"
    )


def test_the_end_of_a_long_text_is_covered():
    assert redact("No change. " * 5000 + "Okafor, 3/4/21", PATIENT).text.endswith("No change. [NAME], [DATE]")


def test_a_range_moves_with_its_words_and_takes_a_whole_label():
    text = "Dr. Wrenfield saw a 3 cm mass on 3/4/21."
    done = redact(text)
    for words, shown in (("3 cm mass", "3 cm mass"), ("field saw", "[NAME] saw"), ("on 3/4", "on [DATE]")):
        assert done.text[slice(*done.move(text.index(words), text.index(words) + len(words)))] == shown


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.sampled_from(["Dr. Quill", "3/4/21", "\f", " ", "Okafor", "김민수", "İß\ud800"]) | st.text(max_size=4))
)
def test_every_other_character_and_every_page_break_survives_where_move_says(pieces):
    text = "".join(pieces)
    done = redact(text, PATIENT)
    replaced = {at for found in done.replacements for at in range(found.start, found.end)}
    assert done.text.count("\f") == text.count("\f")
    for at in set(range(len(text))) - replaced:
        assert done.text[slice(*done.move(at, at + 1))] == text[at]
