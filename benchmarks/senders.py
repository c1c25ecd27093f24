"""Synthetic senders, each with forms of its own whose labels the general list lacks, or reads the wrong way.

A form is drawn at random from a vocabulary. The `tuning` and `held-out` halves share no wording, layout seed or noise.
"""

import dataclasses
import random
import unicodedata

from testing.synthetic.faxes import RECEIVED

WORDINGS = {
    "tuning": {
        "name": ["Insured", "Service user", "Examinee", "Beneficiary", "Potilas", "Enrollee"],
        "surname": ["Sukunimi", "Efternamn"],
        "given": ["Etunimi", "Tilltalsnamn"],
        "birth": ["Syntynyt", "B-day", "Fodd", "Nacido"],
        "ours": ["Folio", "Chart ID", "Dossier", "Account", "File ref"],
        "theirs": ["MRN", "Chart #", "Kortti", "Local key"],
        "doctor": ["Name", "Seen with", "Laakari", "Physician"],
        "payer": ["Bill to", "Maksaja", "Insured", "Guarantor"],
        "constant": ["Site code", "Client #"],
        "date": ["Collected", "Date of service"],
    },
    "held-out": {
        "name": ["Subscriber", "Claimant", "Pacjent", "Hasta", "Person served", "Individual", "Donor", "Utente"],
        "surname": ["Nazwisko", "Soyadi", "Cognome"],
        "given": ["Imie", "Adi", "Known as"],
        "birth": ["Urodzony", "Dogum tarihi", "Nato il", "D/B", "F. Nac."],
        "ours": ["Kartoteka", "Dosya", "HRN", "Cartella", "Case no", "Facility key", "Expediente"],
        "theirs": ["Patient ID", "Record no", "Our ref", "Protokol", "Clinic index", "PID"],
        "doctor": ["Lekarz", "Hekim", "Name", "Under care of", "Attending", "Re"],
        "payer": ["Platnik", "Account holder", "Payor", "Subscriber", "Head of household"],
        "constant": ["Licence", "Branch", "Customer no"],
        "date": ["Exam date", "Visit date", "Drawn"],
    },
}
# What a form says of the patient. `theirs` is the sender's own number, which is often someone else's with us.
CONTENTS = {
    ("name", "birth", "ours"): 3,
    ("name", "birth", "theirs"): 3,
    ("name", "ours"): 2,
    ("name", "birth"): 2,
    ("birth", "ours"): 1,
    ("name", "theirs"): 1,
}
STYLES = ("{}: {}", "{}: {}", "{}: {}", "{}:|{}", "{}|{}", "{} ...... {}", "columns")
RENAMED, REGULARS, RETURNING = 0.08, 60, 0.4
"""The share who go by another name; how many patients keep coming back, and their share of the documents."""


@dataclasses.dataclass(frozen=True)
class Sent:
    pages: list[str]
    patient: object
    payer: object
    is_telling: bool
    """Whether it gives two of our record number, the birth date and the name on file."""


class Senders:
    def __init__(self, half, faxes, count, seed=0):
        self.faxes, self.wording, chance = faxes, WORDINGS[half], random.Random(f"{half}{seed or ''}")
        self.forms = [form for sender in range(count) for form in self._forms(sender, chance)]
        self.regulars = [(faxes.patient(), chance.randrange(count)) for _ in range(REGULARS)]

    def document(self):
        chance, people = self.faxes.chance, self.faxes.people
        patient, sender = chance.choice(self.regulars) if chance.random() < RETURNING else (self.faxes.patient(), None)
        form = chance.choice([one for one in self.forms if sender in (None, one["sender"])])
        relative = people[patient.relative] if patient.relative is not None else chance.choice(people)
        payer = patient if random.Random(patient.id).random() < 0.6 else relative
        known_as, day = self._known_as(patient), form["date"]
        values = {
            "name": _spelt(known_as, form["name"]),
            "surname": known_as.surname,
            "given": known_as.given,
            "birth": patient.birth.strftime(day),
            "ours": patient.number,
            "theirs": random.Random(f"{form['sender']} {patient.id}").randrange(4_000_000, 4_400_000),
            "doctor": _spelt(chance.choice(people), "{given} {surname}"),
            "payer": _spelt(payer, form["name"]),
            "payer_birth": payer.birth.strftime(day),
            "constant": 70_000 + form["sender"],
            "date": RECEIVED.replace(month=chance.randrange(1, 10), day=chance.randrange(1, 29)).strftime(day),
        }
        page = f"{form['layout'].format(**values)}\n{self.faxes.prose(chance, False)}".replace("|", "\t")
        telling = {"birth", "ours", *(["name"] if known_as == patient else [])}.intersection(form["contents"])
        return Sent(self.faxes.sent([page]), patient, payer, len(telling) > 1)

    def _known_as(self, patient):
        """A married name, a nickname, or a Korean name in Latin letters."""
        own = random.Random(f"name {patient.id}")
        if patient.is_korean:
            latin = {part: _romanised(getattr(patient, part)) for part in ("given", "surname")}
            return dataclasses.replace(patient, **latin) if own.random() < 0.4 else patient
        other, part = own.choice(self.faxes.people), own.choice(["given", "surname"])
        is_renamed = own.random() < RENAMED and not other.is_korean
        return dataclasses.replace(patient, middle="", **{part: getattr(other, part)}) if is_renamed else patient

    def _forms(self, sender, chance):
        """One that gives only a name and the sender's number comes with a fuller one, as a referral is."""
        [contents] = chance.choices(list(CONTENTS), list(CONTENTS.values()))
        labels = {field: chance.choice(choices) for field, choices in self.wording.items()}
        labels["payer"] = chance.choice([label for label in self.wording["payer"] if label != labels["name"]])
        for field, usual in (("name", "Patient"), ("birth", "DOB")):
            labels[field] = usual if chance.random() < 0.3 else labels[field]
        labels["payer_birth"] = labels["birth"]
        spellings = {"name": chance.choice(self.faxes.style["names"]), "date": chance.choice(self.faxes.style["dates"])}
        head = f"{chance.choice(self.faxes.people).surname} {chance.choice(['Clinic', 'Practice', 'Imaging'])}"
        for fields in [contents, *[("name", "birth", "theirs")] * (contents == ("name", "theirs"))]:
            layout = _layout(fields, labels, chance)
            yield {"sender": sender, "contents": fields, "layout": f"{head}\n{layout}", **spellings}


def _layout(contents, labels, chance):
    is_apart = chance.random() < 0.2
    own = [one for field in contents for one in (("surname", "given") if field == "name" and is_apart else (field,))]
    rest = ["date", *(field for field in ("doctor", "constant") if chance.random() < 0.6)]
    groups = [own, chance.sample(rest, len(rest))]
    chance.shuffle(groups)
    groups += chance.choice([[], [], [["payer"]], [["payer", "payer_birth"]]])
    style, width, lines = chance.choice(STYLES), chance.choice([1, 2, 2, 3]), []
    for group in groups:
        if style == "columns" and len(group) > 2:
            lines += ["|".join(labels[field] for field in group), "|".join(f"{{{field}}}" for field in group)]
            continue
        cells = [style.replace("columns", "{}: {}").format(labels[field], f"{{{field}}}") for field in group]
        lines += ["|".join(cells[at : at + width]) for at in range(0, len(cells), width)]
    return "\n".join(lines)


def _spelt(someone, spelling):
    names = {"given": someone.given, "surname": someone.surname}
    names |= {key.upper(): name.upper() for key, name in names.items()}
    name = spelling.format(**names, middle=someone.middle, initial=someone.middle[:1])
    return someone.row.name if someone.is_korean else " ".join(name.split())


def _romanised(hangul):
    return "".join(unicodedata.name(syllable).split()[-1] for syllable in hangul).capitalize()
