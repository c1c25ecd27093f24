"""Synthetic lab reports, notes and medication lists in random layouts, each with the results and drugs that it states.

A record is a list of lines and tables. It can be written as text, as a PDF or as a fax.
"""

import datetime as dt
import random
import textwrap
from itertools import accumulate

from PIL import Image, ImageDraw, ImageFont

from testing.synthetic.faxes import faxed, save_fax

# The printed names, of which the first is the full one, then the unit and the reference range.
PANELS = {
    "Chemistry": """
        Sodium/Na/SODIUM|mmol/L|135-145; Potassium/K/Potassium, Serum|mmol/L|3.5-5.1; Chloride/Cl|mmol/L|98-107;
        Bicarbonate/CO2/Carbon Dioxide, Total|mmol/L|22-29; Urea nitrogen/BUN/UREA NITROGEN (BUN)|mg/dL|7-20;
        Creatinine/CREAT/Cr|mg/dL|0.60-1.20; Glucose/GLU/Glucose, Fasting|mg/dL|70-99; Calcium/Ca|mg/dL|8.6-10.2;
        eGFR/GFR, Estimated|mL/min/1.73m2|>60; ALT/ALT (SGPT)|U/L|7-45;
        Total bilirubin/T Bili/Bilirubin, Total|mg/dL|0.2-1.2; Hemoglobin A1c/HbA1c/A1c|%|4.0-5.6;
        LDL cholesterol/LDL/LDL Chol Calc|mg/dL|<100; TSH|mIU/L|0.40-4.50""",
    "Hematology": """
        White blood cells/WBC|x10E3/uL|4.0-10.5; Red blood cells/RBC|M/uL|4.10-5.60;
        Hemoglobin/Hgb/HGB|g/dL|12.0-15.5; Hematocrit/Hct|%|36.0-46.0; MCV|fL|80-100;
        Platelets/PLT/Platelet Count|K/uL|150-400; Neutrophils/Neut|%|40-70;
        Absolute neutrophils/Neut #/ANC|10^9/L|1.8-7.7""",
    "Urine chemistry": """
        Creatinine/CREAT|mg/dL|20-275; Sodium/Na|mmol/L|20-110; Albumin/Microalbumin|mg/L|<20;
        Specific gravity/Sp Gravity||1.005-1.030; Nitrite||Negative; Protein||Negative; Ketones||Negative""",
}
# The generic name, the printed names, and the doses.
DRUGS = """
    lisinopril/Zestril|10 mg,20 mg; furosemide/Lasix/furosemide (LASIX)|20 mg,40 mg;
    metformin/Metformin HCl|500 mg,1000 mg; metoprolol succinate/Toprol XL|25 mg,50 mg;
    atorvastatin/Lipitor|40 mg,80 mg; levothyroxine/Synthroid|75 mcg,112 mcg; apixaban/Eliquis|2.5 mg,5 mg;
    gabapentin/Neurontin|300 mg; hydrochlorothiazide/HCTZ|12.5 mg; sertraline/Zoloft|50 mg;
    potassium chloride/KCl|20 mEq; acetaminophen/Tylenol|650 mg; digoxin|0.125 mg;
    pantoprazole/Protonix|40 mg"""
FREQUENCIES = {
    "once daily": ("daily", "QD", "once a day"),
    "twice daily": ("BID", "twice daily", "2 times a day", "b.i.d."),
    "at bedtime": ("QHS", "at bedtime", "nightly"),
    "every morning": ("QAM", "every morning"),
    "every 8 hours as needed": ("q8h PRN", "every 8 hours as needed"),
}
ALLERGENS = {"penicillin": ("Penicillin", "PCN"), "sulfonamides": ("Sulfa drugs",), "codeine": ("Codeine",)}
FLAGS = (("H", "L"), ("High", "Low"), ("(H)", "(L)"), ("HI", "LO"))
DATE_FORMATS = ("%m/%d/%Y", "%m/%d/%y", "%Y-%m-%d", "%d-%b-%Y", "%b %d, %Y")
DISTRACTORS = (
    "BP 132/78, pulse 72, weight 81.4 kg, pain 3/10.",
    "Her goal A1c is under 7. Call if potassium is above 5.5.",
    "Consider spironolactone if her pressure allows. Avoid NSAIDs.",
    "Recheck creatinine in 2 weeks. The ejection fraction was 55%.",
)
FONTS = {
    "Helvetica": "LiberationSans-Regular",
    "Times-Roman": "LiberationSerif-Regular",
    "Courier": "LiberationMono-Regular",
}
WIDTH, HEIGHT, MARGIN = 612, 792, 36  # points


def _entries(listed):
    return [[names.split("/"), *rest] for names, *rest in (one.strip().split("|") for one in listed.split(";"))]


class Record:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.results, self.medications = [], []
        self.flags, self.date_format = rng.choice(FLAGS), rng.choice(DATE_FORMATS)
        self.day = dt.date(2024, 1, 1) + dt.timedelta(rng.randrange(500))
        self.blocks = [
            "LARKFIELD CLINIC, 12 Bramble Street, Alder, OH 44101",
            "Patient: Jan Roe (synthetic)  DOB: 03/17/1951",
        ]
        results = (
            self._report,
            self._split_report,
            self._compared,
            self._cumulative,
            self._by_date,
            self._list,
            self._note,
        )
        self.layout = results[seed % len(results)].__name__.strip("_")
        results[seed % len(results)]()
        self.blocks.append("")
        rng.choice((self._drug_list, self._drug_table, self._drug_prose))()

    def _written(self, day):
        return day.strftime(self.date_format)

    def _tests(self, panel, count):
        tests = _entries(PANELS[panel])
        chosen = sorted(self.rng.sample(range(len(tests)), min(count, len(tests))))
        return [(panel, self.rng.choice(tests[at][0]), *tests[at]) for at in chosen]

    def _result(self, test, day, *, shown=("unit", "range", "flag")):
        """A random value and its printed flag."""
        panel, printed, names, unit, reference = test
        if reference == "Negative":
            value, flag = self.rng.choice(("Negative", "Negative", "Positive" if names[0] == "Nitrite" else "2+")), None
        else:
            low, _, high = reference.replace("<", "5-").replace(">60", "60-110").partition("-")
            places, spread = len(high.partition(".")[2]), (float(high) - float(low)) / 4
            lowest = max(float(low) - spread, 0.8 * float(low), 1 if places == 3 else 0)
            value = f"{self.rng.uniform(lowest, float(high) + spread):.{places}f}"
            flag = "high" if float(value) > float(high) and ">" not in reference else None
            flag = "low" if float(value) < float(low) and "<" not in reference else flag
        parts = {"unit": unit or None, "range": reference, "flag": flag}
        is_urine = panel.startswith("Urine")
        self.results.append(
            {"test": "Urine " * is_urine + names[0], "printed": printed, "value": value}
            | {name: part if name in shown else None for name, part in parts.items()}
            | {"specimen": "urine" if is_urine else "blood", "date": day and str(day)}
        )
        return value, self.flags[flag == "low"] if flag and "flag" in shown else ""

    def _collected(self):
        label, later = self.rng.choice(("Collected:", "Date collected:", "Drawn")), self.day + dt.timedelta(2)
        self.blocks += [f"Reported: {self._written(later)}    {label} {self._written(self.day)} 08:10", ""]

    def _panels(self, header, row):
        for panel in self.rng.sample(list(PANELS), 2):
            self.blocks += [panel.upper(), [header, *map(row, self._tests(panel, 7))], ""]

    def _report(self):
        self._collected()
        columns = self.rng.choice(("VFUR", "VURF", "FVRU", "RVUF", "VUR"))
        headings = {"V": "Result", "F": "Flag", "U": "Units", "R": self.rng.choice(("Reference Range", "Normal"))}

        def row(test):
            value, flag = self._result(test, self.day)
            cells = {"V": value if "F" in columns else f"{value} {flag}".strip(), "F": flag, "U": test[3], "R": test[4]}
            return [test[1], *map(cells.get, columns)]

        self._panels([self.rng.choice(("Test", "Component", "Analyte")), *map(headings.get, columns)], row)

    def _split_report(self):
        def row(test):
            value, flag = self._result(test, self.day)
            return [test[1], *(("", f"{value} {flag}") if flag else (value, "")), f"{test[4]} {test[3]}".strip(), "EN"]

        self._collected()
        self._panels(["Test Name", "In Range", "Out Of Range", "Reference Range", "Lab"], row)

    def _compared(self):
        def row(test):
            current, day = " ".join(self._result(test, self.day)).strip(), self.day - dt.timedelta(90)
            earlier = self.rng.random() < 0.7 and " ".join(self._result(test, day)).strip()
            return [test[1], current, f"{earlier} {self._written(day)}" if earlier else "", *test[3:]]

        self._collected()
        self._panels(["Test", "Current Result", "Previous Result and Date", "Units", "Reference Interval"], row)

    def _days(self):
        days = [self.day - dt.timedelta(37 * at) for at in range(self.rng.randint(2, 4))]
        return days[:: self.rng.choice((1, -1))]

    def _cell(self, test, day, **options):
        is_empty = self.rng.random() < 0.25
        return self.rng.choice(("", "--")) if is_empty else " ".join(self._result(test, day, **options)).strip()

    def _cumulative(self):
        days, order = self._days(), self.rng.choice((1, -1))

        def arranged(name, values, reference):
            return [name, *(cell for cells in (values, reference)[::order] for cell in cells)]

        self._panels(
            arranged("Test", list(map(self._written, days)), ["Ref Range", "Units"]),
            lambda test: arranged(test[1], [self._cell(test, day) for day in days], [test[4], test[3]]),
        )

    def _by_date(self):
        tests = self._tests("Chemistry", 4)
        rows = [[self._written(day), *(self._cell(one, day, shown=("flag",)) for one in tests)] for day in self._days()]
        self.blocks += ["", "Flowsheet", [["Date", *(test[1] for test in tests)], *rows]]

    def _list(self):
        self._collected()
        form = self.rng.choice(("{0}: {1} {3} ({4}) {2}", "{0} ..... {1} {2} {3} [{4}]", "{0} {1} {3} {2} Ref: {4}"))
        for panel in self.rng.sample(list(PANELS), 2):
            tests = self._tests(panel, 6)
            self.blocks += [
                panel,
                *(" ".join(form.format(one[1], *self._result(one, self.day), *one[3:]).split()) for one in tests),
            ]

    def _note(self):
        day, earlier = self.day - dt.timedelta(6), self.day - dt.timedelta(80)
        first, *others = self._tests("Chemistry", 4) + self._tests("Hematology", 2)
        listed = ", ".join(f"{test[1]} {self._result(test, day, shown=())[0]}" for test in others)
        now, then = (self._result(first, one, shown=("unit",))[0] for one in (self.day, earlier))
        self.blocks += [f"Date of visit: {self._written(self.day)}", ""]
        self._paragraph(
            f"{self.rng.choice(('Labs from', 'Blood work on'))} {self._written(day)} showed {listed}."
            f" Today her {first[1]} is {now} {first[3]}, compared with {then} {first[3]} on {self._written(earlier)}."
        )

    def _paragraph(self, text):
        self.blocks += textwrap.wrap(f"{text} {self.rng.choice(DISTRACTORS)}", 90)

    def _drugs(self, statuses):
        """For each, the printed name, dose, route and frequency."""
        for status, (names, doses) in zip(statuses, self.rng.sample(_entries(DRUGS), len(statuses)), strict=True):
            printed, dose = self.rng.choice(names), self.rng.choice(doses.split(","))
            route, frequency = self.rng.choice(("PO", "by mouth", "")), self.rng.choice(list(FREQUENCIES))
            self._medication(names[0], printed, status, dose, "oral" if route else None, frequency)
            yield printed, dose, route, self.rng.choice(FREQUENCIES[frequency])

    def _medication(self, drug, printed, status, dose=None, route=None, frequency=None):
        parts = {"dose": dose, "route": route, "frequency": frequency, "status": status}
        self.medications.append({"drug": drug, "printed": printed, **parts})

    def _allergies(self):
        printed = {drug: self.rng.choice(ALLERGENS[drug]) for drug in self.rng.sample(list(ALLERGENS), 2)}
        for drug, name in printed.items():
            self._medication(drug, name, "allergy")
        self.blocks += ["", "Allergies: " + ", ".join(f"{name} (rash)" for name in printed.values())]

    def _drug_list(self):
        form = self.rng.choice(
            ("{4}. {0} {1} {2} {3}", "- {0} {1} {2} {3}", "{0} {1} tablet\n    Take 1 tablet {2} {3}.")
        )
        headings = self.rng.choice(
            (("Current Medications", "Discontinued"), ("CONTINUE taking these", "STOP taking these"))
        )
        items = list(self._drugs(["taking"] * 4 + ["stopped"] * 2))
        for heading, some in zip(headings, (items[:4], items[4:]), strict=True):
            self.blocks += [
                heading,
                *(line for at, one in enumerate(some, 1) for line in form.format(*one, at).split("\n")),
            ]
        self._allergies()

    def _drug_table(self):
        statuses = self.rng.choices(("taking", "taking", "stopped"), k=6)
        words = ({"taking": "Active", "stopped": "Discontinued"}[status] for status in statuses)
        rows = [[*one, word] for one, word in zip(self._drugs(statuses), words, strict=True)]
        self.blocks.append([["Medication", "Dose", "Route", "Frequency", "Status"], *rows])
        self._allergies()

    def _drug_prose(self):
        drugs = [" ".join(filter(None, one)) for one in self._drugs(("taking", "taking", "stopped", "taking"))]
        forms = (
            "She takes {} and {}, but we stopped {} and started {} instead.",
            "Plan: continue {} and {}; discontinue {}; start {} with follow-up.",
            "He remains on {} as well as {}; {} was held, and he began {} last week.",
        )
        self._paragraph(self.rng.choice(forms).format(*drugs))

    @property
    def text(self):
        return "\n".join(block if isinstance(block, str) else "\n".join(map("\t".join, block)) for block in self.blocks)

    def _typeset(self):
        """The font, its size, and each piece of text with its left edge and baseline in points."""
        name, size, pieces, y = self.rng.choice(list(FONTS)), self.rng.choice((9, 10, 11)), [], MARGIN
        font = ImageFont.truetype(f"{FONTS[name]}.ttf", 100)
        for block in self.blocks:
            rows = [[block]] if isinstance(block, str) else block
            widths = [max(map(font.getlength, column)) / 100 + 1.8 for column in zip(*rows, strict=True)]
            fitted = min(size, (WIDTH - 2 * MARGIN) / (sum(widths) - 1.8 or 1))
            edges = list(accumulate((width * fitted for width in widths), initial=MARGIN))
            for row in rows:
                y += 1.4 * size
                pieces += [(cell, x, y, fitted) for cell, x in zip(row, edges, strict=False) if cell]
        return name, pieces

    def save_pdf(self, path):
        font, pieces = self._typeset()
        escaped = str.maketrans({"(": r"\(", ")": r"\)"})
        content = "\n".join(
            f"BT /F {size:.2f} Tf {x:.1f} {HEIGHT - y:.1f} Td ({text.translate(escaped)}) Tj ET"
            for text, x, y, size in pieces
        )
        objects = (
            "<</Type/Catalog/Pages 2 0 R>>",
            "<</Type/Pages/Kids[3 0 R]/Count 1>>",
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {WIDTH} {HEIGHT}]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
            f"<</Length {len(content)}>>stream\n{content}\nendstream",
            f"<</Type/Font/Subtype/Type1/BaseFont/{font}/Encoding/WinAnsiEncoding>>",
        )
        body = "".join(f"{number} 0 obj\n{one}\nendobj\n" for number, one in enumerate(objects, 1))
        path.write_text(f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF")

    def save_fax(self, path, *, fine):
        (font, pieces), scale = self._typeset(), 1728 / WIDTH
        page = Image.new("L", (1728, 2200), 255)
        for text, x, y, size in pieces:
            face = ImageFont.truetype(f"{FONTS[font]}.ttf", size * scale)
            ImageDraw.Draw(page).text((x * scale, y * scale), text, 0, face, "ls")
        save_fax(path, [faxed(page, self.rng, fine=fine)])
