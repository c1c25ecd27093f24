"""What filed documents teach about finding patients. Every person here is made up."""

import datetime as dt

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.linkage.page_text.captions import find_captions
from chartsift.linkage.page_text.labels import label_page
from chartsift.linkage.patients.aliases import LinkageModel
from chartsift.linkage.patients.index import CandidateIndex, IndexedPatient
from chartsift.linkage.patients.matching import find_patient, names_another_patient
from chartsift.linkage.training_examples import FilingExample
from tests.linkage.test_patient_matching import JOHN, MARIA, MARIO, MINJUN, MINSEO, OTHER_JOHN, PEOPLE, PIECES, RUTH

HANA = IndexedPatient(8, "5120077", "박하나", dt.date(1975, 6, 18))
ODILE = IndexedPatient(9, "8830461", "Odile Ferrand", dt.date(1966, 2, 17))
NAMES = ["Ann", "Bert", "Cleo", "Dirk", "Edna", "Finn", "Gwen", "Hugo", "Iris", "Joel"]
ADULTS = [
    IndexedPatient(20 + n, f"61{n}00{n}7", f"{name} Quist", dt.date(1960 + n, 1, 20)) for n, name in enumerate(NAMES)
]
REGISTER = CandidateIndex([*PEOPLE, HANA, ODILE])
OTHERS_NUMBERS = [
    ("Patient: Odile Ferrand\tMRN: 55507777\tDOB: 17 Feb 1966", ODILE),
    ("Patient: Mario Garcia Lopez\tMRN: 55508888\tDOB: 14 Mar 1980", MARIO),
]


def model(*filings):
    """Each page and its patient, in a fax of its own."""
    examples = [FilingExample(page, dt.date(2025, 1, 1), None, who.id, fax) for fax, (page, who) in enumerate(filings)]
    return LinkageModel(REGISTER, examples, lambda ids: [one for one in examples if one.patient in ids])


def chosen(page, *filings):
    match = find_patient([page], model(*filings)).chosen
    return match and match.id


def filled(form, who, payer=None):
    payer, (given, *_, surname) = payer or who, who.name.replace(",", "").split()
    born = {key: f"{one.birth_date:%d %b %Y}" for key, one in (("born", who), ("payer_born", payer))}
    return form.format(name=who.name, given=given, surname=surname, number=who.record_number, payer=payer.name, **born)


@pytest.mark.parametrize(
    "form",
    [
        "Harbor Dental\nInsured: {name}\tDOB: {born}\nPlan: Basic",
        "Harbor Dental\nInsured ...... {name}\nGeboortedag ...... {born}",
        "Harbor Dental\nInsured\t{name}\nFodd\t{born}",
        "Harbor Dental\nInsured\tFodd\tPlan\n{name}\t{born}\tBasic",
        "Harbor Dental\nSukunimi: {surname}\tPlan: 7\tEtunimi: {given}\nFodd: {born}",
        "Harbor Dental\nFolio {number}\nPlan: Basic",
        "Harbor Dental\nAccount: {number}\nPlan: Basic",
    ],
)
def test_two_patients_teach_a_form_and_one_does_not(form):
    page, filings = filled(form, OTHER_JOHN), [(filled(form, who), who) for who in (ODILE, MARIA)]
    assert [chosen(page), chosen(page, filings[0], filings[0])] == [None, None]
    found = find_patient([page], model(*filings)).chosen
    assert (found.id, found.learned) == (OTHER_JOHN.id, "Its labels were learned from earlier faxes")


def test_a_learned_label_is_known_through_an_ocr_error_and_only_on_its_own_form():
    form = "Harbor Dental\nInsured: {name}\tDOB: {born}\nPlan: Basic"
    filings = [(filled(form, who), who) for who in (ODILE, MARIA)]
    assert chosen(filled(form, JOHN).replace("Insured", "Insred"), *filings) == JOHN.id
    assert (
        chosen(filled("Lake School\nPupil: Tim Quist\nClass: 3\nInsured: {name}\tDOB: {born}", JOHN), *filings) is None
    )
    assert chosen(filled(f"{form}\nPatient: Tim Quist", JOHN), *filings) is None


def test_a_senders_own_number_stops_pointing_at_whoever_has_it_here():
    form = "Harbor Lab\nPatient: {name}\nMRN: 2299{number}\nWard: East"
    filings = [(filled(f"{form}\nDOB: {{born}}", who), who) for who in (ODILE, MARIA)]
    page = "Harbor Lab\nPatient: 최유리\nMRN: 7700312\nWard: East"
    assert [chosen(page), chosen(page, *filings)] == [JOHN.id, None]


def test_learned_labels_do_not_make_a_name_alone_enough():
    form = "Harbor Lab\nPatient: {name}\nMRN: 2299{number}\nWard: East"
    filings = [(filled(f"{form}\nDOB: {{born}}", who), who) for who in (ODILE, MARIA)]
    found = find_patient([filled(form, RUTH._replace(record_number="5501"))], model(*filings))
    assert (found.chosen, found.runners_up[0].id) == (None, RUTH.id)


def test_the_guarantor_is_not_taken_for_the_patient():
    form = "Harbor Lab\nPotilas: {name}\tFodd: {born}\nMaksaja: {payer}\tFodd: {payer_born}"
    own = [(filled(form, who), who) for who in (ODILE, MARIA, JOHN, RUTH)]
    children = [(filled(form, who, RUTH), who) for who in (MARIO, OTHER_JOHN)]
    stranger = filled(form, IndexedPatient(0, "1", "Tim Quist", dt.date(2020, 4, 25)), ODILE)
    assert [chosen(stranger, *filings) for filings in ([], own, own + children)] == [None] * 3
    assert chosen(filled(form, MARIA, ODILE), *own, *children) == MARIA.id


def test_two_filings_under_the_payer_among_many_right_ones_do_not_reverse_a_forms_labels():
    form = "Harbor Lab\nPatient: {name}\tDOB: {born}\nMaksaja: {payer}"
    filings = [(filled(form, who), who) for who in ADULTS] + [(filled(form, MARIA, who), who) for who in (RUTH, ODILE)]
    examples = [FilingExample(page, dt.date(2025, 1, 1), None, who.id) for page, who in filings]
    knowing = LinkageModel(CandidateIndex([*PEOPLE, ODILE, *ADULTS]), examples)
    assert find_patient([filled(form, MARIO, RUTH)], knowing).chosen.id == MARIO.id


@pytest.mark.parametrize("label", ["Patient", "Potilas"])
def test_patients_who_go_by_another_name_and_pay_by_the_one_on_file_do_not_reverse_a_forms_labels(label):
    form = f"Harbor Lab\n{label}: {{name}}\tWard: 4\nMaksaja: {{payer}}\tFodd: {{payer_born}}"
    renamed = ((ODILE, "Odile Marchand"), (HANA, "Hana Park"))
    filings = [(filled(form, who._replace(name=name), who), who) for who, name in renamed]
    assert chosen(filled(form, JOHN, RUTH), *filings) != RUTH.id


def test_a_guarantor_who_is_mostly_the_patient_does_not_outweigh_a_twins_number():
    form = "Harbor Lab\nMRN: {number}\tDOB: {born}\nGuarantor: {payer}"
    filings = [(filled(form, who), who) for who in (ODILE, JOHN, RUTH)]
    assert chosen(filled(form, MARIO, MARIA), *filings) == MARIO.id


def test_an_unknown_label_of_the_guarantor_is_not_learned_on_a_form_that_names_no_patient():
    form = "Harbor Lab\nMRN: {number}\tDOB: {born}\nMaksaja: {payer}"
    filings = [(filled(form, who), who) for who in (ODILE, JOHN, RUTH)]
    twin = ODILE._replace(record_number="8830462")
    assert chosen(filled(form, twin, ODILE), *filings) is None


@pytest.mark.parametrize(("name", "who"), [("Odile Marchand", ODILE), ("Hana Park", HANA)])
def test_another_name_is_offered_after_one_filing_and_proposed_after_two(name, who):
    page = f"Patient: {name}\tDOB: {who.birth_date:%d %b %Y}"
    once = find_patient([page], model((page, who)))
    assert (once.chosen, once.runners_up[0].id) == (None, who.id)
    turned = page.replace(name, ", ".join(reversed(name.upper().split())))
    assert [chosen(turned, (page, who), (page, who)), chosen(page, (f"{page}\tMRN: {who.record_number}", who))] == [
        who.id
    ] * 2
    others = f"Patient: {name}", f"Patient: {name}\tDOB: 1 Jan 2001", page.replace(name, f"Z{name}")
    assert [chosen(other, (page, who), (page, who)) for other in others] == [None] * 3


def test_a_page_with_their_other_name_is_not_flagged():
    page = "Patient: Odile Marchand\tDOB: 17 Feb 1966"
    head, knowing = "Patient: Odile Marchand\nPage 2", model((page, ODILE), (page, ODILE))
    assert [names_another_patient(head, ODILE.id, one) for one in (model(), knowing)] == [True, False]
    assert names_another_patient("Patient: Odile Marchand\tDOB: 1 Jan 2001", ODILE.id, knowing)


def test_two_documents_of_one_fax_are_one_filing():
    page = "Patient: Odile Marchand\tDOB: 17 Feb 1966"
    examples = [FilingExample(text, dt.date(2025, 1, 1), None, ODILE.id, fax=1) for text in (page, f"{page}\nMore")]
    assert find_patient([page], LinkageModel(REGISTER, examples, lambda _: examples)).chosen is None


def test_no_filing_gives_a_twin_the_others_name_or_one_that_fits_both():
    hers = "Patient: Maria Garcia Lopez\tDOB: 14 Mar 1980"
    assert chosen(hers, *[(hers, MARIO)] * 3) == MARIA.id
    baby = "Patient: Baby Kim\tDOB: 21 May 2019"
    assert [chosen(baby, *[(baby, twin)] * 3) for twin in (MINJUN, MINSEO)] == [None, None]


def test_a_senders_number_tells_namesakes_apart():
    slip = "Patient: John Smith\tMRN: 55501234"
    referral = f"{slip}\tDOB: 2 Nov 1955"
    found = find_patient([slip], model((referral, JOHN), *OTHERS_NUMBERS)).chosen
    assert (found.id, [slip[start:end] for _, start, end in found.evidence]) == (JOHN.id, ["John Smith", "55501234"])
    assert chosen(slip, (referral, OTHER_JOHN), *OTHERS_NUMBERS) is None
    assert [chosen(slip, *[(slip, OTHER_JOHN)] * times, *OTHERS_NUMBERS) for times in (1, 2)] == [None, OTHER_JOHN.id]
    assert chosen(slip, (referral, JOHN), (slip, OTHER_JOHN), *OTHERS_NUMBERS) is None
    assert chosen(slip.replace("John", "Jane"), (referral, JOHN), *OTHERS_NUMBERS) is None


@pytest.mark.parametrize("number", ["Our ref: 7001234", "In reply, please quote our ref 7001234"])
def test_a_number_that_is_on_all_of_a_senders_faxes_is_nobodys(number):
    form = f"Harbor Lab\nPatient: {{name}}\n{number}\nWard: East"
    filings = [(filled(f"{form}\nDOB: {{born}}", who), who) for who in (ODILE, JOHN)]
    assert chosen(filled(form, OTHER_JOHN), *filings) is None


def test_a_number_is_only_offered_until_its_label_has_been_seen_to_differ_between_patients():
    slip = "Patient: John Smith\tOur ref: 7001234"
    found = find_patient([slip], model((f"{slip}\tDOB: 2 Nov 1955", JOHN)))
    assert (found.chosen, found.runners_up[0].id) == (None, JOHN.id)


def test_the_same_digits_as_a_telephone_or_specimen_number_are_not_the_senders_number():
    earlier = "Patient: John Smith\tDOB: 2 Nov 1955\tAccession: 55501234"
    assert chosen("Patient: John Smith\tMRN: 55501234", (earlier, JOHN), *OTHERS_NUMBERS) is None


@pytest.mark.parametrize(
    "layout", ["Patient: {}\tMRN: 55501234\nMaksaja: {}", "Maksaja: {1}\nPatient: {0}\tMRN: 55501234"]
)
def test_a_familys_number_does_not_give_a_childs_report_to_the_parent_who_pays(layout):
    own = [(layout.format(one.name, one.name).replace("555", f"5{one.id}"), one) for one in ADULTS[:2]]
    hers = layout.format(RUTH.name, RUTH.name) + "\nDOB: 30 Dec 1948", RUTH
    examples = [
        FilingExample(page, dt.date(2025, 1, 1), None, who.id, fax) for fax, (page, who) in enumerate([*own, hers])
    ]
    knowing = LinkageModel(
        CandidateIndex([*PEOPLE, *ADULTS]), examples, lambda ids: [one for one in examples if one.patient in ids]
    )
    assert find_patient([layout.format("Zed Vole", RUTH.name)], knowing).chosen is None


def test_one_filing_under_the_parent_who_pays_does_not_give_them_the_childs_number():
    slip = "Patient: John Smith\tMRN: 55501234"
    assert chosen(slip, (f"{slip}\nMaksaja: John Smith\tDOB: 2 Nov 1955", JOHN), *OTHERS_NUMBERS) is None


def test_a_baby_who_was_filed_under_the_mothers_number_is_not_hers_once_registered():
    page, baby = "Patient: Ann Quist\tMRN: 8830461", IndexedPatient(20, "9100300", "Ann Quist", dt.date(2024, 12, 1))
    examples = [FilingExample(page, dt.date(2025, 1, 1), None, ODILE.id, fax) for fax in (1, 2)]
    found = [
        find_patient([page], LinkageModel(CandidateIndex(people), [], lambda ids: examples * (ODILE.id in ids))).chosen
        for people in ([ODILE], [ODILE, baby, baby._replace(id=21, record_number="3100300")])
    ]
    assert [match and match.id for match in found] == [ODILE.id, None]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "Smith", "....", "Folio", "2 Nov 1955"]), max_size=40).map("".join))
def test_any_text_can_be_filed_and_learned_from(text):
    assert all(0 <= one.start < one.end <= one.value_start <= one.value_end for one in find_captions(label_page(text)))
    found = find_patient([text], model((text, JOHN), (text, OTHER_JOHN), (text, JOHN)))
    places = [place for match in (found.chosen, *found.runners_up) if match for place in match.evidence]
    assert all(0 <= start < end <= len(text) for _, start, end in places)
