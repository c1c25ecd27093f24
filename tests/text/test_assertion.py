"""Every sentence here is synthetic and model-labelled. The mention is in «»."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.text.assertion.rules import LABELS, AssertionDetector

ENGLISH = {
    "negative": """
        No evidence of «pneumonia».
        There was no evidence of abscess, granuloma or «malignancy».
        Fluid was negative for «malignancy».
        She denies fever, chills, chest pain with exertion, nausea, or «vomiting».
        Denies headache, severe «chest pain», or dyspnea.
        Denies any «change in vision».
        Denies change in vision, «headache» or nausea.
        He ate without «difficulty swallowing».
        Lymphovascular «invasion»: not identified
        Perineural «invasion»: No
        «Necrosis» - absent
        «Pneumothorax»: none.
        «Effusion» and pneumothorax are not seen.
        The «effusion» has completely resolved.
        Possible «pneumonia» was ruled out.
        No opacity is seen to suggest «pneumonia».
        No suspicious «mass».
        Nodes with «metastasis»: 0/12
        0 of 3 lymph nodes positive for «carcinoma».
        «Regurgitation» is not present.
        The abdomen is not tender, distended or «rigid».
        I do not think that this is «pneumonia».
        There are no findings consistent with «appendicitis».
        Denies dyspnea when walking, «orthopnea», or edema.
        Resolved «pneumonia».
        The scan did not show «bleeding».
        Margins are free of «tumor».
        He is «pain»-free.
        No effusion or «pneumothorax» is present.
        No type I «diabetes».
        No reports of «bleeding».
        «Pneumonia» is unlikely.
        «Wheezing» (-), rales (+)
        Abdomen: soft, negative «rebound».
        No evidence of. «carcinoma».
        No ev1dence of «pneumonia».
        Not seen: «effusion», edema.
        Abdomen soft, non-«tender».
        There is no significant «aortic stenosis» or regurgitation.
        He was ruled out for «myocardial infarction».
        The patient is not in acute «distress».
        She does not have any «fever».
        No evidence of acute\\n«pneumonia».
        The lungs are well expanded and there is no focal airspace\\n«consolidation».
        Negative for:\\n- fever\\n- «cough»
        «Invasion»:\\nNot identified
    """,
    "uncertain": """
        «Pneumonia» cannot be excluded.
        «Pneumonia» cannot be entirely ruled out.
        Cannot rule out «pneumonia».
        Opacity may represent atelectasis or «pneumonia».
        «Atelectasis» versus pneumonia.
        Atelectasis vs. «pneumonia».
        No effusion, possible «pneumonia».
        R/O «pneumonia»
        ?«pneumonia»
        «Pneumonia» is suspected.
        Return if you develop «fever».
        Invasion: «perineural»: indeterminate
        The differential diagnosis includes edema and «pneumonia».
    """,
    "positive": """
        No change in the «pneumonia».
        No significant interval increase in the «effusion».
        No cause for the «pain» was found.
        No effusion but there is «pneumonia».
        No effusion, mild «edema».
        No MR. Mild «TR».
        He had no fever, and «pneumonia» was found.
        She had a «fever», and cultures were negative.
        «Pneumonia» without effusion.
        «Opacity», possibly pneumonia.
        «Opacity» likely represents atelectasis.
        The «pneumonia» has not resolved.
        Partial resolution of the «pneumonia».
        Gram-negative «sepsis».
        CT without contrast shows a «mass».
        «Non-small cell carcinoma».
        Nodes with «metastasis»: 2/12
        Invasive «carcinoma» with 0/12 nodes involved.
        «Carcinoma», margins are negative.
        The «nodule» was not seen on the prior study.
        No more than mild «regurgitation».
        Non-small cell «carcinoma».
        «Carcinoma», not otherwise specified.
        pT2 N0 «carcinoma»
        «Pneumonia»: no change.
        «Mass» (no necrosis seen) in the liver.
        A mass (no necrosis) and «edema».
        Wheezing (-), «rales» (+)
        ER-negative «carcinoma».
        «Carcinoma» is present and necrosis is not seen.
        Not only «pneumonia» but also edema.
        No pneumothorax\\nRight lower lobe «pneumonia»
        Invasion: No\\n«Necrosis»: present
        «Necrosis»: present\\nInvasion: not identified
        1. No effusion\\n2. «Pneumonia»
        No effusion\\n\\n«pneumonia»
    """,
}
KOREAN = {
    "negative": """
        «Pneumonia»는 보이지 않음.
        양측 폐에 «consolidation»이나 effusion 없음.
        «Consolidation», effusion 은 관찰되지 않습니다.
        «Pneumonia»를 시사하는 소견은 없음.
        «폐렴» 의심되는 병변 보이지않음
        «Pneumonia»의 가능성은 낮음.
        이전에 보이던 «GGO»는 소실됨.
        Atelectasis 있으나 «pneumonia»는 없음.
        «Infiltration»은 뚜렷하지 않다.
    """,
    "uncertain": """
        «Pneumonia» 의심됨.
        «Pneumonia»의 가능성을 배제할 수 없음.
        «Pneumonia»를 배제하기 어려움.
        «Pneumonia» 의심되며 effusion은 없음.
        «Pneumonia»와 edema의 감별이 필요함.
        RLL에 r/o «pneumonia».
    """,
    "positive": """
        RLL에 «consolidation»이 관찰됨.
        «Pneumonia»는 큰 변화 없음.
        «Pneumonia» 있고 effusion은 없음.
        «Consolidation»이 보이며 effusion은 보이지 않음.
        «Pneumonia»는 호전되지 않음.
        «GGO»는 일부 소실됨.
        Effusion은 없고 «pneumonia»가 있음.
        «Consolidation» 증가함\\nEffusion 없음
    """,
}


def assertion_of(marked):
    marked = marked.replace("\\n", "\n")
    span = marked.index("«"), marked.index("»") - 1
    return AssertionDetector(marked.replace("«", "").replace("»", "")).assertion_at(span)


def cases(table):
    return [(line.strip(), label) for label, lines in table.items() for line in lines.strip().splitlines()]


@pytest.mark.parametrize(("marked", "label"), cases(ENGLISH) + cases(KOREAN))
def test_label_in_any_case_and_with_any_line_ending(marked, label):
    marked = marked.replace("\\n", "\n")
    assert [assertion_of(form).label for form in (marked, marked.upper(), marked.replace("\n", "\r\n"))] == [label] * 3


@pytest.mark.parametrize(
    ("marked", "past", "relative"),
    [
        ("Mother had breast «cancer».", False, True),
        ("«Cancer» in her maternal aunt.", False, True),
        ("Her mother reports a «fever».", False, False),
        ("Her father is well, but the patient has «cancer».", False, False),
        ("Family history:\nDiabetes.\nBreast «cancer».", False, True),
        ("FAMILY HISTORY: Diabetes.\nHOSPITAL COURSE: Treated for «pneumonia».", False, False),
        ("Family history: Diabetes.\nHospital Course: Treated for «pneumonia».", False, False),
        ("FAMILY HISTORY: Reviewed.\nMOTHER: «cancer».", False, True),
        ("History of asthma and «pneumonia».", True, False),
        ("«Pneumonia» ten years ago.", True, False),
        ("Past medical history is significant for «asthma».", True, False),
        ("A 3-day history of «cough».", False, False),
        ("A 60-year-old with «pneumonia».", False, False),
        ("A man with a history of asthma presents with «pneumonia».", False, False),
        ("Compared with the prior study, «pneumonia» is worse.", False, False),
        ("Compared to prior, «pneumonia» is worse.", False, False),
        ("Clinical history: «cough».", False, False),
        ("어머니가 breast «cancer» 진단받음.", False, True),
        ("«Tuberculosis» 과거력 있음.", True, False),
    ],
)
def test_past_and_relatives(marked, past, relative):
    assertion = assertion_of(marked)
    assert (assertion.past, assertion.relative, assertion.present) == (past, relative, not (past or relative))


def test_the_trigger_is_given_in_code_points():
    text = "😀 İ pneumonia cannot be excluded"
    assert text[slice(*AssertionDetector(text).assertion_at((4, 13)).trigger)] == "cannot be excluded"


PIECES = ["no", "not seen", "possible", "mass", ":", ",", "(", ")", "\n", ".", "?", "없음", "-", "and", "was", "İ", "’"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=14), st.data())
def test_any_span_is_classified_and_other_sentences_do_not_matter(pieces, data):
    text = " ".join(pieces)
    start = data.draw(st.integers(0, len(text)))
    assert AssertionDetector(text).assertion_at((start, data.draw(st.integers(start, len(text))))).label in LABELS
    assert assertion_of(f"{text.replace('«', '').replace('»', '')} end. Large «mass» here.").label == "positive"


def test_assertion_detection_imports_no_learning_library():
    code = f"import sys, {AssertionDetector.__module__}; sys.exit(bool({{'numpy', 'django'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
