"""Plants synthetic identifiers in reports. Names and places come from Faker, as some of the tagger's training names do.

The wordings and spellings here are the `tuning` half. People's and towns' names are split between the halves too.
"""

import datetime as dt
import random
import re
import zlib
from dataclasses import dataclass

from faker import Faker

from benchmarks import synthetic_identifiers_held_out
from chartsift.deid.known_identifiers import Known

HALVES = ("tuning", "held-out")
LOCALES = ["en_US"] * 6 + ["en_GB", "en_IN", "en_IE", "es_MX", "de_DE", "fr_FR", "pt_BR", "it_IT", "tr_TR", "yo_NG"]
WORDINGS_IN_A_REPORT = 10
SHARE_IN_CAPITALS = 0.25

WORDINGS = {
    "labelled": """
        Patient: {patient}   MRN: {mrn}   DOB: {birth}
        NAME {patient}  Unit No. {mrn}  Born {birth}
        Pt. Name: {patient} Acct#: {number} Age: {age}
        Re: {patient} (chart {mrn})
        Ordering Provider: {person}  Phone: {phone}
        Attending: {person}, MD   Pager {phone}
        Electronically signed by {person}, M.D. on {date}
        Verified: {person} {date} 14:32
        Copies to: {person}; {person}
        Next of kin: {person}, tel. {phone}
        Emergency contact - {person} - {phone}
        Guarantor: {person}  Policy {number}
        Address: {street}, {town}, OH {zip}
        Home: {street} {town} TX {zip}
        Mail to {street}, {town}, Oregon {zip}
        Collected: {date}  Received: {date}
        Date of service {date}
        Accession: {accession}  Case type: routine
        Surgical Path No {accession}
        SSN {ssn}
        Soc. Sec. # {ssn}
        Health plan beneficiary {number}
        Driver's licence {licence}
        State certificate no. {licence}
        Vehicle plate {plate}, VIN {vin}
        Car registration {plate}
        Pacemaker serial {device}
        Implant UDI {device}
        E-mail: {email}
        FAX {phone}
        Portal link: {url}
        Sent from workstation {ip}
        Performed at {hospital}, {street}
        Facility: {hospital}
        Dr. {surname} was notified on {date}.
        Mrs. {surname} tolerated this well.
        Case shown to Drs. {surname} and {surname}.
        Her daughter, {person}, gave the history.
        His brother {given} will drive him home.
        This {age}-year-old was admitted on {date}.
        {age} y.o. woman, last seen {day}.
        She is aged {age} and lives in {town}.
    """,
    "unlabelled": """
        {patient} {mrn} {birth}
        {patient} - page 2 of 3 - {accession}
        {patient_given} says that the pain has eased.
        We saw {patient} again today.
        It was a pleasure to look after {patient_given}.
        The {patient_surname} family asked for a meeting.
        Container is labeled "{patient}, {mrn}".
        The jar is marked {patient_surname} and holds formalin.
        {person} agrees with this reading.
        I went over the slides with {person} this morning.
        {person} / {person}
        A message was left for {person} at {phone}.
        The consent was witnessed by {person}.
        According to {person}, the fall happened {date}.
        {given} will bring the old films.
        He is staying with {given} until the wound heals.
        Thanks to {surname} for the second opinion.
        Per {surname}, no further levels are needed.
        She was flown in from {town} overnight.
        He farms outside {town} with two sons.
        The family has a house at {street} in {town}.
        {street}, {town} {zip}
        Transferred from {hospital} after two nights.
        Outside films ({hospital}, {date}) were compared.
        Compared with {date}, there is no change.
        The tumor board of {date} advised resection.
        Chemotherapy ran from {month} to {month}.
        First noticed in {month}.
        Sutures come out {day}.
        A repeat scan is booked for {day}.
        {date} {phone} P.002
        Questions go to {phone} or {email}.
        She wrote from {email} with a photograph.
        Pictures are at {url} for the family.
        See also {accession} and {accession}.
        The earlier biopsy ({accession}) was benign.
        {number} {ssn}
        The pump ({device}) was refilled.
        At {age}, he still walks a mile.
        A frail man of {age} years.
    """,
    "Korean": """
        환자명: {korean_patient}  등록번호: {mrn}  생년월일: {birth}
        성명 {korean_patient} ({resident})
        {korean_patient}님은 {korean_date} 복통으로 내원하였다.
        상기 환자 {korean_patient}, {age}세 여자, HTN 및 DM 병력 있음.
        판독의: {korean_person} / 확인: {korean_person}
        {korean_person} 교수에게 consult 의뢰함.
        보호자 {korean_person}({korean_phone})에게 결과를 설명함.
        아들 {korean_person}과 함께 외래 방문 예정.
        {korean_date} 시행한 chest CT와 비교하여 이상 소견은 없음.
        {date}에 Rt. hemicolectomy 시행받고 경과 관찰 중임.
        주소: {korean_address}
        현재 {korean_address}에 거주하며 전이성 병변은 보이지 않음.
        연락처 {korean_phone} 주민등록번호 {resident}
        병리번호 {accession}의 조직에서 adenocarcinoma 진단됨.
        Reported by {korean_person}, 영상의학과
        {korean_person} 작성, 만 {age}세, 정상 범위의 신기능.
    """,
}
DAYS = ["%m/%d/%Y", "%-m/%-d/%y", "%Y-%m-%d", "%d.%m.%Y", "%B %-d, %Y", "%-d %B %Y", "%d-%b-%y", "%b. %-d %Y"]
DAYS += ["%m-%d-%Y", "%d/%m/%y", "%Y%m%d", "%d%b%Y", "%Y/%m/%d", "%Y.%m.%d", "%b %d, %Y", "%-m-%-d-%y"]
# In a mask, # is a digit and ? a capital letter.
SPELLINGS = {
    "date": DAYS,
    "month": ["%B %Y", "%b %Y", "%m/%Y", "%B of %Y", "%b '%y", "%-m/%Y"],
    "day": ["%B %-d", "%-d %B", "%m/%d", "%-m/%-d", "%-d %b", "%b %-d"],
    "korean_date": ["%Y년 %-m월 %-d일", "%y년 %m월 %d일", "%Y. %-m. %-d", "%-m월 %-d일"],
    "phone": ["(%##) ###-####", "%##-###-####", "%##.###.####", "+1 %## ### ####", "%##-####", "0#### ######"],
    "korean_phone": ["010-####-####", "02-###-####", "031) ###-####", "010########"],
    "mrn": ["%#######", "00%####", "###-##-##", "?#######", "##-##-##-#", "%#####"],
    "number": ["%#########", "???#########", "?##-###-####", "#??#-??#-??##", "####-####-##", "%###### ##"],
    "accession": ["S##-#####", "SP-##-####", "??##-####", "##-??-######", "S-##-###", "C##:####"],
    "ssn": ["###-##-####", "### ## ####", "#########", "###-##-####"],
    "licence": ["?###-####-####", "??######", "?#######", "##-######"],
    "plate": ["#???###", "???-####", "??? ###", "??## ???"],
    "vin": ["#????##?#??######"] * 2,
    "device": ["???######?", "##-?###-####", "(01)##############", "?#?##?###"],
    "resident": ["######-%######", "######-%******"],
    "zip": ["#####", "#####", "#####-####", "#####-####"],
    "person": ["{0} {1}", "{0} {1}", "{1}, {0}", "{0} {2}. {1}", "{0[0]}. {1}", "{1}, {0} {2}"],
    "hospital": ["{0} Memorial Hospital", "{0} Regional Medical Center", "{0} Clinic", "{0} General"],
}
KINDS = {
    "name, known": "patient patient_given patient_surname",
    "name, unknown": "person given surname",
    "Korean name, known": "korean_patient",
    "Korean name, unknown": "korean_person",
    "date": "birth date month day korean_date",
    "age over 89": "age",
    "phone or fax": "phone korean_phone",
    "record number, known": "mrn",
    "other number": "number accession ssn licence plate vin device resident",
    "e-mail, URL or IP": "email url ip",
    "street or ZIP": "street zip korean_address",
    "town or hospital": "town hospital",
}
KIND_OF = {slot: kind for kind, slots in KINDS.items() for slot in slots.split()}
MISREAD = {"0": "OD", "1": "lI", "5": "S", "8": "B3", "2": "Z", "6": "G", "3": "8", "7": "1", "O": "0Q", "I": "l1"}
MISREAD |= {"S": "5", "B": "8", "E": "F", "l": "1I", "i": "l", "o": "0a", "e": "c", "a": "o", "n": "r", "h": "b"}
MISREAD |= {"m": ["rn"], "d": ["cl"], "t": "f", "u": "v", "/": "1", ".": ",", ",": ".", ":": ";", "-": "~"}


@dataclass(frozen=True)
class Planted:
    text: str
    known: Known
    identifiers: list[tuple[int, int, str, str]]
    """The start, the end, the kind, and the group of wordings."""


class Planter:
    def __init__(self, half: str, noise: float, seed: int = 0) -> None:
        self.side, self.noise = HALVES.index(half), noise
        self.random = random.Random(f"{half} {seed}")
        self.fakers = {locale: Faker(locale) for locale in sorted({*LOCALES, "ko_KR"})}
        for faker in self.fakers.values():
            faker.seed_instance(self.random.random())
        wordings = (WORDINGS, synthetic_identifiers_held_out.WORDINGS)[self.side]
        self.spellings = (SPELLINGS, synthetic_identifiers_held_out.SPELLINGS)[self.side]
        self.wordings = [(group, line.strip()) for group in wordings for line in wordings[group].strip().splitlines()]

    def plant(self, report: str) -> Planted:
        given, surname = self._name()
        korean, mrn, birth = self._ours(self.fakers["ko_KR"].name), self._masked("mrn"), self._day(1935, 2000)
        patient = {"patient_given": given, "patient_surname": surname, "korean_patient": korean, "mrn": mrn}
        patient |= {"patient": self._person(given, surname), "birth": birth.strftime(self._spelling("date"))}
        breaks = [0, *(match.end() for match in re.finditer(r"\n|(?<=\w\w\.) ", report))]
        pieces, copied = [], 0
        for place in sorted(self.random.choices(breaks, k=WORDINGS_IN_A_REPORT)):
            group, wording = self.random.choice(self.wordings)
            pieces.append((report[copied:place], "", ""))
            for at, part in enumerate(re.split(r"[{}]", wording + self.random.choice("\n\n "))):
                pieces.append(
                    (patient.get(part) or self._value(part), KIND_OF[part], group) if at % 2 else (part, "", "")
                )
            copied = place
        text, identifiers = "", []
        in_capitals = self.random.random() < SHARE_IN_CAPITALS
        for piece, kind, group in [*pieces, (report[copied:], "", "")]:
            seen = "".join(map(self._misread, piece.upper() if in_capitals else piece))
            identifiers += [(len(text), len(text) + len(seen), kind, group)] if kind else []
            text += seen
        return Planted(text, Known([f"{given} {surname}", korean], [mrn], [birth]), identifiers)

    def _misread(self, character: str) -> str:
        if self.random.random() >= self.noise:
            return character
        if self.random.random() < 0.8:
            return self.random.choice(MISREAD.get(character, [character]))
        return self.random.choice(["", character + " "])

    def _value(self, slot: str) -> str:
        english = self.fakers["en_US"]
        makers = {
            "person": lambda: self._person(*self._name()),
            "given": lambda: self._name()[0],
            "surname": lambda: self._name()[1],
            "korean_person": lambda: self._ours(self.fakers["ko_KR"].name),
            "korean_address": self.fakers["ko_KR"].road_address,
            "age": lambda: str(self.random.randint(90, 104)),
            "street": english.street_address,
            "town": lambda: self._ours(english.city),
            "hospital": lambda: self._spelling("hospital").format(self._ours(english.last_name)),
            "email": lambda: english.email(safe=False),
            "url": english.uri,
            "ip": english.ipv4,
        }
        if slot in makers:
            return makers[slot]()
        return self._day(1995, 2025).strftime(self._spelling(slot)) if KIND_OF[slot] == "date" else self._masked(slot)

    def _spelling(self, slot: str) -> str:
        return self.random.choice(self.spellings[slot])

    def _masked(self, slot: str) -> str:
        return self.fakers["en_US"].bothify(self._spelling(slot), letters="ABCDEFGHJKLMNPRSTUVWXYZ")

    def _day(self, first: int, last: int) -> dt.date:
        return dt.date(first, 1, 1) + dt.timedelta(self.random.randrange((last - first) * 365))

    def _name(self) -> tuple[str, str]:
        faker = self.fakers[self.random.choice(LOCALES)]
        return self._ours(faker.first_name), self._ours(faker.last_name)

    def _person(self, given: str, surname: str) -> str:
        return self._spelling("person").format(given, surname, self.random.choice("ABCDEFGHJKLMNPRSTW"))

    def _ours(self, make) -> str:
        while zlib.crc32((value := make()).encode()) % 2 != self.side:
            pass
        return value
