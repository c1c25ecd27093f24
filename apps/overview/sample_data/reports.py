"""Synthetic patients and reports, each with the values that it was written from."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

DESCRIPTION = "Synthetic faxes and reports. No real patient is in them."
MARK = "SYNTHETIC RECORD - NOT A REAL PATIENT"
# Trees and birds, so that nobody takes a name for a person's.
FAMILY_NAMES = ("Alder", "Birch", "Cedar", "Hazel", "Juniper", "Larch", "Maple", "Rowan", "Spruce", "Willow")
GIVEN_NAMES = ("Avocet", "Dunlin", "Linnet")
# Evaluation leaves out reports that share a patient or much text with the training set. So only a few patients have
# long charts, most have one report, and each report ends in unique ids.
NAMESAKES, REGULARS, REGULARS_SHARE = 40, 6, 0.15
DIAGNOSES = {
    "Clear cell renal cell carcinoma": "kidney, nephrectomy",
    "Papillary renal cell carcinoma": "kidney, partial nephrectomy",
    "Invasive ductal carcinoma": "breast, wide excision",
    "Squamous cell carcinoma": "lung, lobectomy",
}
LUNGS = {
    "positive": (
        "There is dense consolidation in the {side} lower lobe, in keeping with pneumonia.",
        "New airspace opacity at the {side} base represents pneumonia, with a small pleural effusion.",
        "RLL에 consolidation이 새로 보이며 pneumonia 소견임.",
    ),
    "negative": (
        "The lungs are clear. No evidence of pneumonia or pleural effusion.",
        "No focal consolidation. The {side} costophrenic angle is sharp.",
        "양측 폐에 pneumonia 소견 없음.",
    ),
    "uncertain": (
        "Patchy {side} basal opacity may be atelectasis, but pneumonia cannot be excluded.",
        "Faint {side} perihilar haziness, possibly early pneumonia.",
    ),
}
Written = tuple[str, str, dict[str, str]]


@dataclass(frozen=True)
class Person:
    record_number: str
    name: str
    birth_date: date
    sex: str


@dataclass(frozen=True)
class Report:
    id: str
    patient: Person
    day: date
    title: str
    text: str
    truth: dict[str, str]


def _chest(draw: random.Random) -> Written:
    kind, title, technique = draw.choice(
        [
            ("xray", "Chest radiograph", "Frontal and lateral views of the chest."),
            ("ct", "CT of the chest", "Axial computed tomography after intravenous contrast."),
        ]
    )
    [status] = draw.choices(list(LUNGS), [3, 5, 2])
    lungs = draw.choice(LUNGS[status]).format(side=draw.choice(["left", "right"]))
    history = draw.choice(["Cough and fever. Query pneumonia.", "Day two after surgery.", "Short of breath."])
    heart = draw.choice(
        ["The heart is normal in size.", "The heart is mildly enlarged.", "The mediastinum is central."]
    )
    advice = "Nothing acute." if status == "negative" else "As described. Repeat imaging in six weeks."
    body = f"HISTORY: {history}\nTECHNIQUE: {technique}\n\nFINDINGS: {lungs} {heart}\n\nIMPRESSION: {advice}"
    return title, body, {"type": kind, "pneumonia": status}


def _echo(draw: random.Random) -> Written:
    fraction = draw.randrange(25, 70)
    stated = draw.choice(
        ["The ejection fraction is {}%.", "LVEF {}% by the biplane method.", "Ejection fraction: {} %."]
    )
    body = (
        f"FINDINGS: The left ventricle measures {draw.randrange(42, 62)} mm in diastole. {stated.format(fraction)} "
        f"There is {draw.choice(['no', 'trace', 'mild'])} mitral regurgitation. The aortic valve opens well.\n\n"
        f"IMPRESSION: {'Reduced' if fraction < 50 else 'Preserved'} systolic function."
    )
    return "Echocardiogram", body, {"type": "echo", "ejection_fraction": str(fraction)}


def _pathology(draw: random.Random) -> Written:
    diagnosis, specimen = draw.choice(list(DIAGNOSES.items()))
    size, examined = draw.randrange(8, 75), draw.randrange(3, 24)
    positive = draw.choice([0, 0, 1, 2, 3])
    measured = draw.choice([f"{size} mm", f"{size / 10:.1f} cm"])
    body = (
        f"SPECIMEN: {draw.choice(['Left', 'Right'])} {specimen}.\n\n"
        f"GROSS DESCRIPTION: Received in formalin, weighing {draw.randrange(40, 400)} g. "
        f"The tumour measures {measured} in greatest dimension.\n\n"
        f"DIAGNOSIS: {diagnosis}, grade {draw.randrange(1, 4)}. The margins are clear.\n"
        f"Lymph nodes examined: {examined}. Lymph nodes positive: {positive}."
    )
    values = {
        "diagnosis": diagnosis,
        "size": measured,
        "nodes_examined": str(examined),
        "nodes_positive": str(positive),
    }
    return "Surgical pathology", body, {"type": "pathology", **values}


def _laboratory(draw: random.Random) -> Written:
    tests = {"Sodium": (132, 146, "mmol/L"), "Creatinine": (55, 140, "umol/L"), "Haemoglobin": (95, 160, "g/L")}
    lines = [f"{name}: {draw.randrange(low, high)} {unit}" for name, (low, high, unit) in tests.items()]
    return "Blood tests", "\n".join(["Specimen: venous blood.", *lines]), {"type": "laboratory"}


def _letter(draw: random.Random) -> Written:
    complaint = draw.choice(["breathlessness on stairs", "a cough of two months", "pain in the left flank"])
    history = draw.choice(["Their mother had breast cancer.", "They had pneumonia as a child.", "They never smoked."])
    body = (
        f"Dear colleague,\n\nPlease see this patient, who reports {complaint}. {history}\n\nWith thanks,\nDemo practice"
    )
    return "Referral", body, {"type": "letter"}


def _paperwork(draw: random.Random) -> Written:
    if draw.random() < 0.5:
        body = f"Demo Health Plan\nMember ID: X{draw.randrange(10**7)}\nGroup: {draw.randrange(10**4)}\nCopay: $20"
        return "Member card", body, {"type": "insurance"}
    procedure = draw.choice(["a biopsy", "a scan with contrast", "an operation"])
    body = f"I agree to {procedure}. Its risks and benefits were explained to me.\n\nSignature: ______________"
    return "Consent to treatment", body, {"type": "consent"}


WRITERS: dict[Callable[[random.Random], Written], int] = {
    _chest: 7,
    _echo: 3,
    _pathology: 4,
    _laboratory: 2,
    _letter: 2,
    _paperwork: 2,
}


def synthetic_reports(count: int) -> list[Report]:
    draw = random.Random(0)
    people = [
        Person(
            f"{number:08}",
            f"{given} {family} (synthetic)",
            date(1935, 1, 1) + timedelta(days=draw.randrange(22_000)),
            draw.choice(["female", "male"]),
        )
        for number, (family, given) in enumerate([(f, g) for f in FAMILY_NAMES for g in GIVEN_NAMES] * NAMESAKES, 4101)
    ]
    reports = []
    for number in range(1, count + 1):
        person = draw.choice(people[:REGULARS] if draw.random() < REGULARS_SHARE else people)
        day = date(2025, 1, 1) + timedelta(days=draw.randrange(540))
        title, body, truth = draw.choices(list(WRITERS), list(WRITERS.values()))[0](draw)
        head = (
            f"{MARK}\n\n{title.upper()}\nPatient: {person.name}\nMRN: {person.record_number}\n"
            f"Date of birth: {person.birth_date:%d %b %Y}\nDate of service: {day:%d %b %Y}"
        )
        foot = f"Document ID: {draw.randbytes(20).hex()}\nVisit ID: {draw.randbytes(20).hex()}"
        reports.append(Report(f"R{number:04}", person, day, title, f"{head}\n\n{body}\n\n{foot}", truth))
    return reports
