import pytest

from chartsift.parsers.vocabularies import read_vocabulary
from chartsift.text.medications.reader import find_medications
from chartsift.text.term_matcher import TermMatcher


def read(text, site_terms=None):
    return [
        " | ".join(part.value for part in (one.drug, one.dose, one.route, one.frequency, one.status) if part)
        + " ?" * one.is_doubtful
        for one in find_medications(text.replace("¦", "\t"), site_terms)
    ]


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (
            "furosemide (LASIX) 40 MG tablet\nTake 1 tablet (40 mg total) PO 2 (two) times daily.",
            "Furosemide | 40 mg | oral | twice daily",
        ),
        (
            "Tylenol 500 mg\nTake 2 tablets every 6 hours prn. Max 3 g/day.",
            "Acetaminophen | 1000 mg | every 6 hours as needed",
        ),
        ("ATORVASTATIN CALCIUM 80MG TAB TAKE ONE-HALF TABLET AT\n   BEDTIME", "Atorvastatin | 40 mg | at bedtime"),
        (
            "Lantus 100 unit/mL\nInject 20 Units under the skin nightly",
            "Insulin glargine | 20 units | subcutaneous | at bedtime",
        ),
        ("albuterol 90 mcg/actuation  Inhale 2 puffs q4-6h", "Albuterol | 2 puffs | inhaled | every 4-6 hours"),
        ("sacubitril-valsartan 49-51 mg b.i.d.", "Sacubitril/valsartan | 49-51 mg | twice daily"),
        ("Lasix 40 mg BD (increased from 20 mg daily)", "Furosemide | 40 mg | twice daily"),
        ("Vitamin D3 1,000 IU  Qty: 90\nSig: one tablet daily", "Cholecalciferol | 1000 units | daily"),
        ("Alendronic acid 70mg¦One to be taken once a week¦4 tablet", "Alendronate | 70 mg | weekly"),
        ("metformin (metformin 500 mg tablet) 1,000 mg = 2 tab(s), BID", "Metformin | 1000 mg | twice daily"),
        ("GABAPENTIN 300MG CAP¦TK 2 CS PO TID", "Gabapentin | 600 mg | oral | three times daily"),
        ("Omeprazole 20mg capsules¦Take two each morning", "Omeprazole | 40 mg | in the morning"),
        ("Enoxaparin: inject 0.4 mL (40 mg) daily", "Enoxaparin | 40 mg | daily"),
        ("Ferrous sulfate 325 mg (65 mg iron) daily", "Ferrous sulfate | 325 mg | daily"),
        ("Novolog 6 units with breakfast, lunch and dinner", "Insulin aspart | 6 units | three times daily"),
        ("Acyclovir 800 mg five times a day", "Acyclovir | 800 mg | five times daily"),
        ("Tab. Atorvastatin 10 mg¦0-0-1", "Atorvastatin | 10 mg | at bedtime"),
        ("Drug¦Dose (mg)¦Route¦Freq\nAmlodipine¦5¦PO¦Morning", "Amlodipine | 5 mg | oral | in the morning"),
        ("Medicine¦Breakfast¦Lunch¦Dinner\nMetformin 500 mg¦1¦¦1", "Metformin | 500 mg | twice daily"),
        ("Drug¦Dose¦Status¦Comment\nAspirin¦81 mg¦Active¦New stent", "Aspirin | 81 mg"),
        ("Drug¦Sig¦Status\nLosartan 50 MG¦Take 1 tablet¦Active\nTablet¦daily¦", "Losartan | 50 mg | daily"),
        ("LOSARTAN 50 MG TAB\nNDC 00378-1811-70 Mfr: Roe\nTAKE 1 TABLET DAILY", "Losartan | 50 mg | daily"),
        ("1) LOSARTAN 50MG TAB\n·TAKE ONE TABLET DAILY", "Losartan | 50 mg | daily"),
        ("Medication 1: Lisinopril\nStrength: 20 mg", "Lisinopril | 20 mg"),
        ("Metformin 500 mg daily. Hold if fasting.", "Metformin | 500 mg | daily"),
    ],
)
def test_an_item_of_a_list(item, expected):
    assert read(f"Current medications\n{item}") == [f"{expected} | taking"]


@pytest.mark.parametrize(
    ("dose", "counts"),
    [
        ("7.5", ["1 1/2", "1½", "1-1/2", "1 & 1/2", "1,5", "one and a half", "one and one-half"]),
        ("2.5", ["1/2", ".5", "one-half", "half of a", "1/2 of a"]),
        ("1.25", ["1/4", "¼", "a quarter"]),
        ("3.75", ["3/4", "three quarters of a"]),
        ("40", ["8", "eight"]),
        ("2.5-5", ["1/2-1", "half to one"]),
        ("5-7.5", ["1 to 1 1/2"]),
    ],
)
def test_the_strength_is_multiplied_by_the_count_of_tablets(dose, counts):
    for count in counts:
        assert read(f"Take warfarin 5 mg, {count} tablets daily") == [f"Warfarin | {dose} mg | daily | taking"], count


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Medicines that you should stop\nibuprofen\n\nAllergies\nSulfa (rash)\nStrawberries - itching",
            ["Ibuprofen | stopped", "Sulfonamides | allergy", "Strawberries | allergy ?"],
        ),
        ("Medicines stopped\n\nDrug¦Reason\nSIMVASTATIN¦Myalgia", ["Simvastatin | stopped"]),
        ("Valcyte 450 mg d/c 3/5/25 for leukopenia.", ["Valganciclovir | 450 mg | stopped"]),
        ("Change Norvasc to nifedipine 30 mg.", ["Amlodipine | stopped", "Nifedipine | 30 mg | taking"]),
        ("Name¦Dose¦Still taking?\nZocor¦20 mg¦☐ Yes ☒ No", ["Simvastatin | 20 mg | stopped"]),
        ("Medicine¦Morning¦Evening\nMetformin 500 mg¦X¦X", ["Metformin | 500 mg | twice daily | taking"]),
        ("All: PCN, morphine. Tolerates cephalexin.", ["Penicillin | allergy", "Morphine | allergy"]),
        ("Medication: Lisinopril\nDose: 10 mg\nStatus: Discontinued", ["Lisinopril | 10 mg | stopped"]),
        ("Drug¦Dose¦Continue¦Stop\nWarfarin¦5 mg¦¦X\nDigoxin¦¦X¦", ["Warfarin | 5 mg | stopped", "Digoxin | taking"]),
        ("Medications¦Allergies\nAspirin 81 mg¦Codeine", ["Aspirin | 81 mg | taking", "Codeine | allergy"]),
        ("Medications:\n☐ Aspirin\n☒ Warfarin", ["Warfarin | taking"]),
        (
            "Allergies: NKDA\nLisinopril 10 mg\nAspirin daily",
            ["Lisinopril | 10 mg | taking", "Aspirin | daily | taking"],
        ),
        (
            "Allergies: PCN\nCodeine\nAspirin daily",
            ["Penicillin | allergy", "Codeine | allergy", "Aspirin | daily | taking"],
        ),
        (f"Allergies: penicillin{' (hives)' * 6}.\nHe takes Plavix.", ["Penicillin | allergy", "Clopidogrel | taking"]),
        (
            "Allergies: PCN. Medications: Plavix, Lasix",
            ["Penicillin | allergy", "Clopidogrel | taking", "Furosemide | taking"],
        ),
        ("Allergies: PCN. On Plavix daily.", ["Penicillin | allergy", "Clopidogrel | daily | taking"]),
        ("Are you allergic to:¦Yes¦No\nPenicillin¦¦X\nCodeine¦X¦\nAspirin¦☐¦☒\nLatex¦¦", ["Codeine | allergy"]),
        ("Do you take any of these?\n¦Yes¦No\nWarfarin¦¦X\nAspirin¦☒¦☐", ["Aspirin | taking"]),
        ("Gabapentin 300 mg 1 cap in AM and 2 caps at night", ["Gabapentin | 300 mg | twice daily | taking ?"]),
        ("DRUG ALLERGIES\n[ ] None [X] Yes: Vancomycin - hives", ["Vancomycin | allergy"]),
        ("Drug¦Action\nPlavix¦[ ] Continue [X] Stop", ["Clopidogrel | stopped"]),
        ("Status¦Medication¦Directions\nStopped¦Atenolol¦daily", ["Atenolol | daily | stopped"]),
        ("Drugs to be ceased prior to surgery\nPlavix", ["Clopidogrel | stopped"]),
        ("Medications:\n☐ Aspirin\nPlavix\n☒ Warfarin", ["Clopidogrel | taking ?", "Warfarin | taking"]),
        (
            "Take these¦Do not take these\nAspirin¦Naproxen\nPlavix¦",
            ["Aspirin | taking", "Naproxen | stopped", "Clopidogrel | taking"],
        ),
        (
            "Problems¦Medications\nDiabetes without complications¦Metformin\nAllergies¦Plavix\nCodeine¦",
            ["Metformin | taking", "Clopidogrel | taking", "Codeine | allergy"],
        ),
        (
            "Allergies¦Codeine\nRecently stopped¦Zocor, Lasix",
            ["Codeine | allergy", "Simvastatin | stopped", "Furosemide | stopped"],
        ),
        (
            "Allergen¦Reaction\nCodeine¦Rash\nCONTINUE these\nPlavix¦daily",
            ["Codeine | allergy", "Clopidogrel | daily | taking"],
        ),
        ("Allergies\nMedication¦What happened\nCodeine¦Rash", ["Codeine | allergy"]),
        ("Recently discontinued by physician\nAtenolol 50 mg daily", ["Atenolol | 50 mg | daily | stopped ?"]),
        ("Previous DMARDs: Sulfasalazine", ["Sulfasalazine | stopped ?"]),
        ("Medications\nPlavix\nShelved by her doctor\nAtenolol", ["Clopidogrel | taking", "Atenolol | taking ?"]),
        ("Medications\nAtenolol 50 mg, patient refuses it", ["Atenolol | 50 mg | taking ?"]),
        (
            "Medications\nGabapentin 300 mg\nSigned: A. Roe\nResults\nNone\nNotes\n\nTake 600 mg at bedtime.",
            ["Gabapentin | 300 mg | taking ?"],
        ),
        ("He had a bleed on naproxen.", ["Naproxen | taking ?"]),
        ("Tacrolimus 2 mg every morning and 1 mg every evening.", ["Tacrolimus | 2 mg | twice daily | taking ?"]),
        ("You should stop aspirin. You may restart Lasix.", ["Aspirin | stopped", "Furosemide | taking"]),
        ("Should it recur, start colchicine. Latex allergy: No", []),
        ("Drug allergies / latex¦Codeine", ["Codeine | allergy"]),
        ("No side effects from metformin 500 mg BID.", ["Metformin | 500 mg | twice daily | taking ?"]),
        ("MEDICATIONS TO AVOID\nIbuprofen", []),
        ("Medications for the journey\nIbuprofen", ["Ibuprofen | taking ?"]),
        ("Stop amlodipine and commence indapamide.", ["Amlodipine | stopped", "Indapamide | taking"]),
        ("Stop amlodipine and retrial indapamide.", ["Amlodipine | stopped", "Indapamide | stopped ?"]),
        ("Completed a course of cephalexin.", ["Cephalexin | stopped"]),
        ("Drug¦Dose¦End\nCefdinir¦300 mg¦3/19/2024", ["Cefdinir | 300 mg | stopped ?"]),
        ("Lisinopril was switched to losartan.", ["Lisinopril | stopped", "Losartan | taking"]),
        ("She stopped taking ibuprofen and uses Tylenol.", ["Ibuprofen | stopped", "Acetaminophen | taking"]),
        ("HCTZ and losartan were held.", ["Hydrochlorothiazide | stopped", "Losartan | stopped"]),
        ("We switched from Zocor to Crestor 20 mg.", ["Simvastatin | stopped", "Rosuvastatin | 20 mg | taking"]),
        ("Increase amlodipine from 5 mg to 10 mg daily.", ["Amlodipine | 10 mg | daily | taking"]),
        ("Do not stop Plavix. She is allergic to latex.", ["Clopidogrel | taking", "Latex | allergy"]),
        ("Consider spironolactone. Avoid NSAIDs. Not on warfarin. If it recurs, start colchicine.", []),
        ("No known allergy to penicillin. Her mother takes warfarin. Allergies: NKDA", []),
        ("Digoxin level 1.2 ng/mL. Vitamin D 22 ng/mL. CT with contrast. Iron deposition.\nCeftriaxone¦<=1¦S", []),
    ],
)
def test_status(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ("Zorbitrex 15 mg daily", "Zorbitrex | 15 mg | daily"),
        ("Metormin 500 ing by moth daly", "Metformin | 500 mg | oral | daily"),
        ("Prednisone 40 mg daily for 3 days, then 20 mg daily", "Prednisone | 40 mg | daily"),
        ("Metformin 5OO mg BlD", "Metformin | 500 mg | twice daily"),
        ("Levothyroxine 112 mg daily", "Levothyroxine | 112 mg | daily"),
        ("Aspirin 81 mg orally once a", "Aspirin | 81 mg | oral"),
        ("Drug¦Strength¦Number¦Frequency\nMetformin¦500 mg¦2¦daily", "Metformin | 500 mg | daily"),
        ("Drug¦Dose¦Continue at home?\nHeparin¦5000 units¦No", "Heparin | 5000 units"),
        ("Medication¦Sig\nturmeric¦Take daily", "Turmeric | daily"),
        ("Atorvastatin.20 mg ghs", "Atorvastatin | 20 mg | at bedtime"),
        ("Lasix 20 mg QUS", "Furosemide | 20 mg"),
        ("Lasix 20 mg 1-2 times daily", "Furosemide | 20 mg | twice daily"),
        ("Adalimumab 40 mg bi-weekly", "Adalimumab | 40 mg | weekly"),
        ("Warfarin 5 mg daily on weekdays", "Warfarin | 5 mg | daily"),
        ("Warfarin 6 mg take 1/3 tablet daily", "Warfarin | 6 mg | daily"),
        ("Warfarin 5 1/2 tab daily", "Warfarin | 0.5 tablet | daily"),
    ],
)
def test_what_is_unknown_misread_or_only_partly_held_is_in_doubt(item, expected):
    assert read(f"Medications\n{item}") == [f"{expected} | taking ?"]


def test_an_item_that_lacks_what_the_others_have_is_in_doubt():
    found = read("Medications\nLasix 40 mg mane\nRamipril 10 mg od\nAtorvastatin 20 mg nonte")
    assert [one.endswith("?") for one in found] == [False, False, True]


def test_a_drug_in_a_reordered_table_keeps_its_place_in_the_text():
    text = "Drug\tSig\nLosartan 50 MG\tTake 1 tablet by\nOral Tablet\tmouth daily\n\nPlavix\tZocor 20 mg\nLasix\t"
    quoted = [
        [text[part.start : part.end] for part in (one.drug, one.dose, one.frequency) if part]
        for one in find_medications(text)
    ]
    assert quoted == [["Losartan", "50 MG", "daily"], ["Plavix"], ["Zocor", "20 mg"], ["Lasix"]]


def test_rxnorm_adds_its_ingredients_and_brands(tmp_path):
    names = [("1", "IN", "zorbitrex"), ("2", "IN", "water"), ("3", "SCD", "zorbitrex 15 MG Oral Tablet")]
    path = tmp_path / "RXNCONSO.RRF"
    path.write_text("".join(f"{code}|ENG||||||||||RXNORM|{kind}|{code}|{name}||N||\n" for code, kind, name in names))
    terms = read_vocabulary(path)
    assert [(term.code, term.name) for term in terms] == [("1", "zorbitrex"), ("2", "water")]
    assert read("The water was cold. Start zorbitrex 15 mg.", TermMatcher(terms)) == ["zorbitrex | 15 mg | taking"]
