"""A synthetic outside record of 14 pages. Its last creatinine, 1.62, is neither first nor last in page order."""

NAME, RECORD_NUMBER, BORN = "Linnet Alder (synthetic)", "00481516", "1951-03-17"
_PATIENT = "Patient: Linnet Alder\tMRN: 00481516\tDOB: 03/17/1951"
_HOSPITAL, _CLINIC = "LARKFIELD MEDICAL CENTER", "BRAMBLE STREET CLINIC"


def _report(sender, title, dated, *bodies):
    head = f"{sender}\n{title}\n{_PATIENT}\n{dated}"
    return [
        f"{head if number == 1 else _PATIENT}\n\n{body}\n\nPage {number} of {len(bodies)}"
        for number, body in enumerate(bodies, 1)
    ]


def _table(*rows):
    return "\n".join(row.replace("|", "\t") for row in ("Test|Result|Flag|Units|Reference range", *rows))


_SIGNED = "Electronically signed by R. Osprey, MD"
PAGES = [
    "FAX COVER SHEET\nTo: Dr. Wren\nFrom: Larkfield Medical Center, Health Information\nFax: (555) 010-0142\n"
    "Pages including cover: 14\nConfidential. If you received this fax in error, please notify the sender.",
    *_report(
        _HOSPITAL,
        "DISCHARGE SUMMARY",
        "Admission date: 01/13/2025\tDischarge date: 01/17/2025",
        "HOSPITAL COURSE\nShe was admitted with dyspnea and edema, six years after a myocardial infarction.\n"
        "She lost four kilograms with diuresis. Her kidney injury improved, from a peak Cr 1.9\n"
        "on the second day. She walked without oxygen by the fourth day, and went home with",
        "her daughter.\n\nDISCHARGE MEDICATIONS\n1. Furosemide 40 mg PO daily\n"
        "2. Metoprolol succinate 50 mg PO daily\n3. Lisinopril 10 mg PO daily\n4. Aspirin 81 mg PO daily\n\n"
        "ALLERGIES\nPenicillin (hives)",
        f"FOLLOW-UP\nShe will see her own physician in two weeks, and weigh herself each morning.\n\n{_SIGNED}",
    ),
    *_report(
        _HOSPITAL,
        "TRANSTHORACIC ECHOCARDIOGRAM",
        "Date of study: 01/14/2025",
        "FINDINGS\nThe left ventricle is mildly dilated. The inferior wall is akinetic.\nEjection fraction: 35%",
        f"IMPRESSION\nModerately reduced systolic function. No pericardial effusion.\n\n{_SIGNED}",
    ),
    *_report(
        _CLINIC,
        "LABORATORY REPORT",
        "Collected: 06/18/2025 08:10",
        _table(
            "SODIUM|138||mmol/L|135-145",
            "POTASSIUM|5.3|H|mmol/L|3.5-5.1",
            "BUN|31|H|mg/dL|7-20",
            "CREAT|1.62|H|mg/dL|0.60-1.20",
            "GLUCOSE|104||mg/dL|70-110",
        ),
        "URINE CHEMISTRY\nSpecimen: Urine, random\n"
        + _table("Creatinine|88||mg/dL|20-275", "Sodium|42||mmol/L|20-110")
        + "\n\nEnd of report",
    ),
    *_report(
        _CLINIC,
        "OFFICE VISIT NOTE",
        "Date of service: 06/24/2025",
        "She feels well and walks a mile on most days. Her weight is steady.\n\n"
        "CURRENT MEDICATIONS\nLasix 20 mg by mouth daily\nMetoprolol succinate 50 mg by mouth daily\n"
        "Aspirin 81 mg by mouth daily",
        f"ASSESSMENT AND PLAN\nHer kidney function is worse, with Cr 1.62 last week. Stop lisinopril.\n\n{_SIGNED}",
    ),
    *_report(
        _HOSPITAL,
        "RADIOLOGY REPORT",
        "Exam date: 01/13/2025",
        "CHEST, TWO VIEWS\nThe heart is enlarged. There are small pleural effusions. No pneumothorax.",
        f"IMPRESSION\nCardiomegaly with mild pulmonary edema.\n\n{_SIGNED}",
    ),
    *_report(
        _HOSPITAL,
        "LABORATORY REPORT",
        "Collected: 01/14/2025 05:40",
        _table("Sodium|133|L|mmol/L|135-145", "Potassium|4.4||mmol/L|3.5-5.1", "Creatinine|1.9|H|mg/dL|0.6-1.2"),
    ),
    *_report(
        _CLINIC,
        "LABORATORY REPORT",
        "Collected: 03/19/2025 09:05",
        _table("Sodium|139||mmol/L|135-145", "Potassium|4.7||mmol/L|3.5-5.1", "Creatinine|1.3|H|mg/dL|0.6-1.2"),
    ),
]
