"""Synthetic patients, and synthetic clinical faxes about them, as text with OCR's slips or as drawn pages.

The layouts and the noise here are the `tuning` half. In a layout, `|` parts two cells and `{body}` is where the results
or the prose go. `{service}` is the date that should be proposed.
"""

import datetime as dt
import random
import re
import unicodedata
from dataclasses import dataclass
from itertools import accumulate

from faker import Faker
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from chartsift.linkage.patients.index import IndexedPatient
from testing.synthetic import faxes_held_out

RECEIVED = dt.date(2025, 10, 20)
LOCALES = {"en_US": 60, "es_MX": 12, "ko_KR": 8, "de_DE": 4, "fr_FR": 4, "en_IN": 4, "pt_BR": 3, "tr_TR": 3, "pl_PL": 2}
TWINS, NAMESAKES, CHILDREN = 0.03, 0.03, 0.01  # shares of the register, beyond those that chance makes
UNREGISTERED = 0.1
ANALYTES = """Sodium Potassium Chloride Creatinine Glucose Calcium Albumin Bilirubin Hemoglobin Platelets Ferritin
Magnesium Phosphate Cholesterol Triglycerides Urea Lipase Amylase Cortisol Folate""".split()  # noqa: SIM905
PROSE = """The patient was comfortable at rest and in no distress. There is no evidence of acute disease in the chest.
The wound has healed well and the sutures were removed. We discussed the risks and benefits of further treatment.
Blood pressure remains above target despite good adherence. The liver and spleen are of normal size and texture.
Sections show fragments of benign mucosa with mild inflammation. I have asked for the tests to be done again in spring.
Range of movement is limited by pain in the left shoulder. The dose was halved because of nausea and poor appetite."""

LAYOUTS = [
    """{clinic} Laboratories
    {street}|Tel {phone}
    LABORATORY REPORT
    Patient: {name}|MRN: {number}
    DOB: {birth}|Sex: F|Accession: {code}
    Ordering physician: {doctor}, MD
    Collected: {service} {time}|Received: {service}|Reported: {reported}
    {results}
    Printed: {printed} {time}""",
    """{clinic} Imaging Center
    RADIOLOGY REPORT
    Patient Name|Date of Birth|Patient ID|Exam Date
    {name}|{birth}|{number}|{service}
    Referring: Dr. {doctor}
    Comparison: {earlier}
    {body}
    Electronically signed by {doctor} on {reported}""",
    """{clinic} Clinic
    {street}
    {reported}
    Dear Dr. {doctor},
    Re: {name}, born {birth}
    I saw this patient in clinic on {service}, together with her mother, {relative}.
    {body}
    Next appointment: {later}
    Yours sincerely,
    {doctor}, MD""",
    """{clinic} Hospital|DISCHARGE SUMMARY
    Last name: {surname}|First name: {given}
    Birth date: {birth}|Medical record no. {number}
    Admitted: {earlier}|Discharged: {service}
    Emergency contact
    Name: {relative}|DOB: {relative_birth}
    Phone: {phone}

    {body}
    Dictated by {doctor} {reported}""",
    """SURGICAL PATHOLOGY REPORT|{clinic} Pathology
    {name}|{number}|{birth}
    Case #: {code}|Date of procedure: {service}
    Surgeon: {doctor}|Date of report: {reported}
    {body}
    Pathologist: {doctor}, M.D.""",
    """REFERRAL FORM
    Print date: {printed}
    Date of visit: {service}
    Name: {name}|D.O.B. {birth}
    Chart #: {foreign}|Phone: {phone}
    Guarantor: {relative}|DOB: {relative_birth}
    {body}
    Signature: {doctor}""",
    """{clinic} 병원 검사 결과 보고서
    환자명: {name}|등록번호: {number}
    생년월일: {birth}|담당의: {doctor}
    채취일시: {service} {time}|보고일: {reported}
    {results}
    출력일: {printed}""",
    """{clinic} Family Practice|Progress Note
    Pt: {name} (MR# {number})
    Date of service: {service}|Provider: {doctor}, NP
    Last seen {earlier}
    {body}
    Signed {reported} {time}""",
]
TUNING = {
    "layouts": LAYOUTS,
    "names": ["{given} {surname}", "{SURNAME}, {GIVEN}", "{surname}, {given} {initial}", "{given} {middle} {surname}"],
    "dates": ["%m/%d/%Y", "%m/%d/%y", "%d/%m/%Y", "%Y-%m-%d", "%B %-d, %Y", "%d-%b-%Y", "%d.%m.%Y"],
    "fax lines": [
        "{sent:%m/%d/%Y %H:%M} FAX {phone}|{clinic}|P.{page:03}/{pages:03}",
        "{sent:%b. %d. %Y %I:%M%p}|{clinic}|No. 4411|P. {page}",
        "From: {phone}|To: Records|{sent:%m/%d/%y %H:%M}|Page {page} of {pages}",
    ],
    "covers": [
        """{clinic} Medical Group
        FAX COVER SHEET
        To: Medical Records|From: {doctor}
        Fax: {phone}|Date: {printed}
        Pages (including cover): 6
        If you have received this fax in error, please tell the sender."""
    ],
    "running heads": ["{name}|MRN: {number}", "{clinic}|{name}", ""],
    "page numbers": ["Page {page} of {pages}", "- {page} -", "", ""],
    "slips": "0O O0 1l 1I l1 Il 5S S5 8B 83 38 65 08 17 ec ce ao nh uv il ti :; ,. /1".split(),  # noqa: SIM905
    "rates": [0, 0.005, 0.01, 0.02, 0.03],
    "shares": {"lookalike": 70, "lost": 10, "space": 10, "other": 10},
}
HALVES = {"tuning": TUNING, "held-out": faxes_held_out.HELD_OUT}


@dataclass(frozen=True)
class Someone:
    id: int
    number: str
    given: str
    middle: str
    surname: str
    birth: dt.date
    relative: int | None = None

    @property
    def is_korean(self):
        return "가" <= self.surname[0] <= "힣"

    @property
    def row(self):
        names = f"{self.given} {self.middle} {self.surname}", f"{self.surname}, {self.given}"
        name = self.surname + self.given if self.is_korean else " ".join(names[self.id % 2].split())
        return IndexedPatient(self.id, self.number, name, self.birth)


@dataclass(frozen=True)
class Paper:
    """A document before it is faxed. `recipe` makes it again."""

    pages: list[str]
    patient: Someone
    service: dt.date
    day_first: bool
    layout: int
    recipe: int


def make_people(count, seed=0):
    """Record numbers are given out in turn, so a misread one is usually someone else's."""
    chance, pools = random.Random(seed), {}
    for locale, share in LOCALES.items():
        faker = Faker(locale)
        faker.seed_instance(seed)
        size = min(count, 60 * share)
        pools[locale] = [faker.first_name() for _ in range(size)], [faker.last_name() for _ in range(size)]
    people, shares = [], list(accumulate(LOCALES.values()))
    for at in range(count):
        locale = chance.choices(list(LOCALES), cum_weights=shares)[0]
        given, middle, surname = map(chance.choice, (pools[locale][0], *pools[locale]))
        middle = middle if locale != "ko_KR" and chance.random() < 0.3 else ""
        surname += f" {chance.choice(pools[locale][1])}" if locale == "es_MX" and chance.random() < 0.6 else ""
        birth, relative = RECEIVED - dt.timedelta(chance.randrange(400, 33_000)), None
        kind = chance.random() if people else 1
        if kind < TWINS:
            last = people[-1]
            pool = pools["ko_KR" if last.is_korean else "en_US"][0]
            # Parents like names that are alike.
            alike = [name for name in chance.choices(pool, k=40) if name != last.given]
            given = max(alike, key=lambda name: (name[0] == last.given[0]) * chance.random(), default=given)
            surname, middle, birth, relative = last.surname, "", last.birth, last.id
        elif kind < TWINS + NAMESAKES + CHILDREN:
            other = people[-1] if kind < TWINS + CHILDREN else chance.choice(people)
            given, middle, surname, relative = other.given, other.middle, other.surname, other.id
        people.append(Someone(at, f"{4_100_000 + at:08}", given, middle, surname, birth, relative))
    return people


def is_registered(someone):
    return random.Random(someone.id).random() >= UNREGISTERED


class Faxes:
    def __init__(self, half, people, seed=0, prose=PROSE):
        self.style, self.people, self.chance = HALVES[half], people, random.Random(seed)
        self.sentences = re.split(r"(?<=[a-z]\.)\s+", prose)

    def paper(self, patient=None, *, recipe=None, visit=0, latin=False):
        """The same `recipe` gives the same form. Another `visit` gives other dates and results on it."""
        recipe = self.chance.getrandbits(32) if recipe is None else recipe
        form, own = random.Random(recipe), random.Random(f"{recipe} {visit}")
        patient = patient or self.patient(latin)
        layouts = self.style["layouts"]
        layout = form.choice([at for at, text in enumerate(layouts) if text.isascii() or not latin])
        service = RECEIVED - dt.timedelta(form.randrange(45, 300) - 7 * visit)
        spelling = form.choice(self.style["dates"])
        values = self._values(patient, service, spelling, form, own)
        head, footer = form.choice(self.style["running heads"]), form.choice(self.style["page numbers"])
        lines = [line.strip() for line in layouts[layout].splitlines()]
        middle = next(at for at, line in enumerate(lines) if line in ("{body}", "{results}"))
        count, pages = form.choice([1, 1, 1, 2, 2, 3]), []
        for page in range(1, count + 1):
            body = self._results(form, own) if lines[middle] == "{results}" else self.prose(form, page < count)
            top, end = lines[:middle] if page == 1 else [head], lines[middle + 1 :] if page == count else []
            filled = [line.format(**values, page=page, pages=count) for line in (*top, "{{}}", *end, footer)]
            pages.append("\n".join(filled).replace("{}", body).replace("|", "\t").strip())
        day_first = 0 <= spelling.replace("-", "").find("%d") < spelling.replace("-", "").find("%m")
        return Paper(pages, patient, service, day_first, layout, recipe)

    def patient(self, latin=False):
        """A third are twins or namesakes, which is several times their share."""
        while True:
            found, is_hard = self.chance.choice(self.people), self.chance.random() < 1 / 3
            while is_hard and found.relative is None:
                found = self.chance.choice(self.people)
            found = self.people[found.relative] if is_hard and self.chance.random() < 0.5 else found
            if not (latin and found.is_korean):
                return found

    def cover(self):
        values = self._values(self.patient(), RECEIVED, "%m/%d/%Y", self.chance, self.chance)
        lines = self.chance.choice(self.style["covers"]).format(**values).replace("|", "\t").splitlines()
        return "\n".join(line.strip() for line in lines)

    def stamped(self, pages):
        """With the line that the fax machine adds."""
        line, chance = self.chance.choice(self.style["fax lines"]).replace("|", "\t"), self.chance
        sent = dt.datetime.combine(RECEIVED, dt.time(chance.randrange(24), chance.randrange(60)))
        values = {"sent": sent, "phone": _phone(chance), "clinic": "NORTHSIDE", "pages": len(pages)}
        return [f"{line.format(**values, page=at)}\n{page}" for at, page in enumerate(pages, 1)]

    def sent(self, pages):
        """As OCR would give them. One fax in five is clean, and one in five very poor."""
        rate = self.chance.choice(self.style["rates"])
        return [self.misread(page, rate) for page in self.stamped(pages)]

    def misread(self, text, rate):
        chance, letters = self.chance, list(text)
        slips = [slip.split(">") if ">" in slip else slip for slip in self.style["slips"]]
        for at in (at for at in range(len(letters)) if chance.random() < rate and text[at] != "\n"):
            (kind,), old = chance.choices(list(self.style["shares"]), list(self.style["shares"].values())), text[at]
            if "가" <= old <= "힣":
                letters[at] = chr(min(ord("힣"), ord(old) + chance.choice([1, 4, 28])))
            elif kind == "lookalike":
                letters[at] = chance.choice([new for seen, new in slips if seen == old] or [old])
            elif kind == "other":
                letters[at] = chance.choice("0123456789" if old.isdigit() else "abcdefghijklmnopqrstuvwxyz")
            elif kind == "blot":
                letters[at : at + 3] = [chance.choice("#%~m ") if one != "\n" else one for one in text[at : at + 3]]
            else:
                letters[at] = {"lost": "", "space": " " if old == "\t" else "" if old == " " else f"{old} "}[kind]
        return "".join(letters)

    def _values(self, patient, service, spelling, form, own):
        def other():
            someone = form.choice(self.people)
            return someone, someone.row.name if someone.is_korean else f"{someone.given} {someone.surname}"

        (parent, relative), names = other(), {"given": patient.given, "surname": patient.surname}
        if patient.relative is not None and patient.id % 2:
            parent = self.people[patient.relative]
            relative = parent.row.name if parent.given != patient.given else relative
        if form.random() < 0.4:  # Many systems have no accents.
            names = {
                key: re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", name)) for key, name in names.items()
            }
        names |= {key.upper(): name.upper() for key, name in names.items()}
        name = form.choice(self.style["names"]).format(**names, middle=patient.middle, initial=patient.middle[:1])
        days = {"service": 0, "reported": own.randrange(5), "earlier": -own.randrange(2, 90), "later": 30}
        dates = {key: service + dt.timedelta(shift) for key, shift in days.items()}
        dates |= {"birth": patient.birth, "relative_birth": parent.birth, "printed": RECEIVED}
        return {key: day.strftime(spelling) for key, day in dates.items()} | {
            "name": patient.row.name if patient.is_korean else " ".join(name.split()),
            "given": patient.given,
            "surname": patient.surname,
            "number": patient.number.lstrip(form.choice(["0", ""])),
            "foreign": str(random.Random(patient.id).randrange(10**6, 10**7)),
            "code": f"S25-{own.randrange(10**4, 10**5)}",
            "doctor": other()[1],
            "relative": relative,
            "clinic": form.choice(["Northside", "Lakeview", "St. Anne", "Mercy Valley", "Harbor", "Cedar Hill"]),
            "street": f"{form.randrange(1, 999)} Mill Road, Fairview, OH {form.randrange(43000, 45999)}",
            "phone": _phone(form),
            "time": f"{own.randrange(7, 18):02}:{own.randrange(60):02}",
        }

    def _results(self, form, own):
        rows = ["Test|Result|Reference range"]
        for name in form.sample(ANALYTES, form.choice([1, 4, 10, 18])):
            low = random.Random(name).randrange(3, 140)
            rows.append(f"{name}|{low * own.uniform(1, 1.2):.1f}|{low} - {round(low * 1.3)}")
        return "\n".join(rows)

    def prose(self, form, is_full):
        first = form.randrange(len(self.sentences))
        count = 22 if is_full else form.randrange(3, 14)
        text = " ".join(self.sentences[(first + at) % len(self.sentences)] for at in range(count))[:2400]
        return "\n".join(line.strip() for line in re.findall(r".{1,88}(?:\s|$)", text))


def _phone(chance):
    return f"{chance.randrange(200, 999)}-555-{chance.randrange(10**4):04}"


def drawn(text, chance, fonts=(), *, fine=False):
    size = chance.choice([26, 28, 30])  # 9 to 11 points
    font = ImageFont.truetype(chance.choice(fonts), size) if fonts else ImageFont.load_default(size)
    page = Image.new("L", (1728, 2200), 255)
    pen, top = ImageDraw.Draw(page), 30
    for at, line in enumerate(text.splitlines()):
        cells, left = line.split("\t"), 110.0
        for column, cell in enumerate(cells):
            left = max(left, 110 + column * 1500 / len(cells))
            pen.text((left, top), cell, font=font, fill=0)
            left += font.getlength(cell) + 60
        top += 110 if at == 0 else round(size * 1.55)
    return faxed(page, chance, fine=fine)


def faxed(page, chance, *, fine):
    """A little askew, in black and white and with specks, at 204 dots an inch across and 98 or 196 down."""
    page = page.rotate(chance.uniform(-1.2, 1.2), Image.Resampling.BILINEAR, fillcolor=255)
    page = page.filter(ImageFilter.BoxBlur(chance.uniform(0.3, 1))).resize((1728, 2156 if fine else 1078))
    level = chance.randrange(135, 185)
    page = page.point(lambda light: 255 * (light > level), "1")
    for _ in range(400):
        page.putpixel((chance.randrange(page.width), chance.randrange(page.height)), 0)
    return page


def save_fax(path, pages):
    down = 196 if pages[0].height > 2000 else 98
    pages[0].save(path, save_all=True, append_images=pages[1:], compression="group4", dpi=(204, down))
