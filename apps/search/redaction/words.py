"""Tells clinical and everyday words from those that may be names."""

import re

WORD = re.compile(r"(?:[OD]')?[A-Za-z]++(?:'(?![sS]\b)[A-Za-z]*+){0,4}")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


NEVER_NAMES = _set("""
    a about after also and are as at be been before but by for from had has have her here his if in into is it its no
    not of on or our per she that the their then there these they this to today was we were when which who with would
    md rn np phd mbbs facs dr mr mrs ms prof doctor nurse patient pt physician surgeon pathologist radiologist resident
    attending staff signed electronically signature reviewed name date dob mrn age sex gender male female phone fax tel
    address account accession med rec ref number id room page report result results final diagnosis history clinical
    specimen specimens received procedure findings impression comment comments note gross microscopic description
    none unknown normal negative positive left right tumor tumour lymph node nodes biopsy tissue margin margins frozen
    section consult hospital clinic department service medical surgery surgical ct mri er icu please thank dear
    monday tuesday wednesday thursday friday saturday sunday
""")
ALSO_WORDS = _set("""
    white black brown gray grey green tan pink long short small little young old may will mark bill rose hope best
    good low strong hand head foot back colon bone blood cord lung stone wall field day case page price fair sharp
    rich ray gene frank max min so do he an oh
""")
"""Names that reports use far more often as words."""
PARTICLES = _set("van von de del della der den di da dos du la le bin ibn al el")
EPONYMS = _set("""
    achilles addison adson allis alzheimer apgar auerbach babcock babinski baker barrett bartholin bell bence bethesda
    betadine billroth bloom bovie bowen bowman breslow brenner broca brugada brunner burkitt carlo castleman charcot
    clark coller congo coombs cooper crohn cushing descemet dexon doppler douglas down dukes dupuytren ehlers danlos
    ellis elston epstein barr esmarch ethibond ewing fallot fisher fogarty foley fontan fournier fuhrman gerota giemsa
    glasgow gleason glisson golgi gram graves guillain barre hartmann hashimoto hasson hickman hirschsprung hodgkin
    holter homans horner hounsfield huntington hurthle kaposi karnofsky kawasaki kelly kerley kerlix ki kirschner klatskin
    kocher krukenberg kupffer langerhans lauren leydig lewy lugol lyme lynch mallory marcaine marfan masson mayo mcburney
    meckel meniere merkel metzenbaum mohs monocryl morison murphy nissen nottingham oddi paget paneth pap papanicolaou
    parkinson penrose peyer pfannenstiel pratt prolene raynaud reed richardson romberg roux scarff scarpa schatzki
    schwann seldinger sertoli sjogren spitz sternberg swan ganz takayasu tanner treitz trendelenburg valsalva vater
    veress vicryl virchow waldenstrom warthin wegener weiss wernicke whipple willebrand willis wilms wilson zenker astler
""")
"""With the makers' names that operation notes use in the same way."""
EPONYM_HEAD = re.compile(
    r"(?i)(?:'s?)?(?:-[a-z]{2,20}){0,2}\s{1,2}(?:nuclear |histologic(?:al)? )?(?:disease|syndrome|signs?|lymphoma|"
    r"sarcoma|tumou?r|cells?|grade|grading|score|scale|stage|staging|level|depth|thickness|class|classification|criteria|"
    r"index|fascia|capsule|ligament|glands?|duct|cyst|pouch|ulcer|palsy|o?esophagus|fracture|reflex|man(?:eu|oeu)v\w\w|"
    r"position|procedure|operation|technique|incision|repair|stain|virus|catheter|drain|tube|clamps?|forceps|"
    r"retractor|scissors|needle|sutures?|bod(?:y|ies)|thyroiditis|diverticulum|phenomenon|anomaly|malformation)\b"
)
DOSE = re.compile(r"(?i) \(?\d[\d.,]{0,6} ?(?:mg|mcg|ml|units)\b")
_CLINICAL_ENDING = re.compile(
    r"[a-z]{3}(?:omas?|itis|osis|tomy|oscopy|plasty|plasia|opathy|emia|olog(?:y|ic)|graphy|gram|cytes?|cytic|genic|"
    r"[ai]tions?|ctions?|ative|ular|eous|ious|ical|atic|astic|thelial|eral|inal|onal|oidal|ary|ated|ized|ified|ically|"
    r"mycin|cillin|azole|statin|olol|pril|sartan|mab|tinib|platin|taxel|rubicin|caine|coccus|bacter|keratin)$"
)
_NAMES_WITH_SUCH_ENDINGS = _set("hilary hillary rosemary zachary mcleary o'leary ingram cardinal")


def is_clinical(word: str) -> bool:
    """`word` is in lower case."""
    return word in NEVER_NAMES or (bool(_CLINICAL_ENDING.search(word)) and word not in _NAMES_WITH_SUCH_ENDINGS)
