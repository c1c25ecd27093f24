"""Every sentence here is synthetic and model-labelled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.ml.findings.learner import FindingLearner
from chartsift.ml.findings.reports import AnalysedReport, analyse
from chartsift.ml.findings.term_proposals import propose_terms
from chartsift.ml.findings.terms import FindingTerms
from chartsift.ml.protocol import Item, Task

# A term, then texts by the answer that they give.
CASES = {
    "emphysema": {"positive": ["Emphysematous lungs."], "not_mentioned": ["Subcutaneous emphysema."]},
    "subcutaneous emphysema": {"positive": ["Subcutaneous emphysema.", "Gas in the subcutaneous tissues."]},
    "pneumonia": {
        "positive": ["Bronchopneumonia.", "A pneumonic focus.", "Pulmonary infection."],
        "negative": ["No bronchopneumonias."],
        "not_mentioned": [
            "INDICATION: Pneumonia\nFINDINGS: Lungs are clear.",
            "Reason for exam: pneumonia. The lungs are clear.",
            "Pneumonia vaccine given.",
            "Klebsiella pneumoniae.",
            "Pneumonitis.",
        ],
    },
    "aneurysms": {"positive": ["A microaneurysm.", "The aorta is aneurysmal."], "not_mentioned": ["Pseudoaneurysm."]},
    "oedema": {"positive": ["Edema.", "Oedematous mucosa."]},
    "hepatitis": {"not_mentioned": ["Hepatic cyst."]},
    "diabetes": {"positive": ["She is diabetic."], "not_mentioned": ["Diabetes insipidus.", "A non-diabetic man."]},
    "enlarged heart": {
        "positive": [
            "The heart is mildly enlarged.",
            "Moderate enlargement of the cardiac silhouette.",
            "Heart: enlarged.",
            "The cardiac silhouette remains enlarged.",
            "The heart and mediastinum are enlarged.",
            "Cardiomegaly.",
        ],
        "negative": ["The heart is not significantly enlarged.", "No enlargement of the heart.", "No cardiomegaly."],
        "uncertain": ["The heart may be enlarged."],
        "not_mentioned": [
            "Normal heart, enlarged hila.",
            "The aorta is enlarged and the heart is normal.",
            "Heart normal\nEnlarged liver",
            "Enlarged nodes behind the heart.",
        ],
    },
    "splenomegaly": {"positive": ["The spleen is enlarged.", "Hepatosplenomegaly."]},
    "rib fracture": {
        "positive": ["Fractures of the left sixth and 7th ribs."],
        "not_mentioned": ["Fracture of the clavicle with intact ribs."],
    },
    "lung cancer": {"positive": ["Carcinoma of the right lung."], "not_mentioned": ["Breast cancer lung metastases."]},
    "pleural effusion": {
        "positive": ["Pleural and pericardial effusions.", "Pleural fluid.", "Clear lungs. Small left effusion."],
        "not_mentioned": ["Knee: small effusion.", "Pleural thickening and pericardial effusion."],
    },
    "transient ischemic attack": {
        "positive": ["A TIA.", "Transient ischaemic attack."],
        "not_mentioned": ["Tia came."],
    },
    "stroke": {"positive": ["Cerebral infarction."]},
    "cerebral infarct": {"not_mentioned": ["Stroke."]},
    '"cardiomegaly"': {"positive": ["Cardiomegaly."], "not_mentioned": ["The heart is enlarged."]},
    "ER+": {"positive": ["ER+ tumour."], "not_mentioned": ["ER- tumour."]},
}


def suggest(term, text):
    return FindingLearner(Task("Study", "finding", terms=(term,))).predict([Item(text, text)])[0].chosen[0]


@pytest.mark.parametrize("term", CASES)
def test_forms_order_and_synonyms_match_and_other_meanings_do_not(term):
    expected = {text: answer for answer, texts in CASES[term].items() for text in texts}
    assert {text: suggest(term, text).value for text in expected} == expected


def test_a_suggestion_has_the_words_of_its_name_and_the_most_pressing_change():
    text = "The heart is not enlarged."
    assert [text[start:end] for start, end in suggest("cardiomegaly", text).evidence] == ["heart", "not", "enlarged"]
    text = "FINDINGS: Stable left nodule. A new right nodule.\nIMPRESSION: Nodules."
    assert suggest("nodule", text).change == "new"


def test_findings_share_the_analysis_of_a_batch():
    first = id(analyse("The first."))
    for number in range(200):
        analyse(f"Report {number}.")
    assert id(analyse("The first.")) == first


WORDS = ["heart", "enlarged", "is", "not", "pleural", "effu-\nsion", "and", ",", ".", "\n", "İ", "-", "*", '"', "of"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(*[st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=size).map(" ".join) for size in (12, 3)])
def test_mentions_lie_in_order_inside_the_text_whatever_the_terms(text, term):
    found = FindingTerms(["enlarged heart", "pleural effusion", term]).find(AnalysedReport(text))
    edges = [0, *(edge for parts in found for span in parts for edge in span), len(text)]
    assert edges == sorted(edges)


def test_terms_are_proposed_by_spelling_abbreviation_and_cooccurrence():
    texts = ["The bowel is normal."] * 40 + ["No intussusception. No target sign."] * 5
    texts += ["There is a target sign. The bowel is dilated. Intussusception (ISS)."] * 4
    texts += ["A target sign is seen."] * 2 + ["Recurrent ISS.", "Intususception.", "No intusussception."]
    survey = propose_terms(["intussusception"], texts)
    assert survey.matched["intussusception"] == 9
    assert [(one.term, one.reason, one.documents) for one in survey.proposals] == [
        ("ISS", "abbreviation", 1),
        ("target sign", "cooccurrence", 2),
    ]
    [typo] = propose_terms(["appendicitis"], ["Apendicitis.", "Appendix."]).proposals
    assert (typo.term, typo.example) == ("apendicitis", (0, (0, 11)))
