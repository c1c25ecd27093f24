"""Tells clinical and everyday words from those that may be names."""

import re
from functools import lru_cache

from chartsift.deid.medical import is_medical

WORD = re.compile(r"(?:[OD]')?[A-Za-z]++(?:'(?![sS]\b)[A-Za-z]*+){0,4}")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


NEVER_NAMES = _set("""
    a about after also and are as at be been before but by for from had has have her here his if in into is it its no
    not of on or our per she that the their then there these they this to today was we were when which who with would
    md rn np phd mbbs facs dr mr mrs ms prof doctor nurse patient pt physician surgeon pathologist radiologist
    resident attending staff signed electronically signature reviewed name date dob mrn age sex gender male female
    phone fax tel address account accession med rec ref number id room report result results final diagnosis history
    clinical specimen specimens received procedure findings impression comment comments note microscopic description
    none unknown normal negative positive left right tumor tumour lymph node nodes biopsy tissue margin margins frozen
    section consult hospital clinic department service medical surgery surgical ct mri er icu please thank dear monday
    tuesday wednesday thursday friday saturday sunday o'clock vivo pager acct apt suite
""")
ALSO_WORDS = _set("""
    white black brown gray grey green tan pink long short small little young old may will mark bill rose hope best
    good low strong hand head foot back colon bone blood cord lung stone wall field day case page price fair sharp
    rich ray gene frank max min so do he an oh
""")
"""Names that reports use far more often as words."""
PARTICLES = _set("van von de del della der den di da dos du la le bin ibn al el")
_COMMON_EPONYMS = _set("""
    addison baker barr barrett bell bloom bowen bowman carlo clark cooper douglas ellis fisher graves french
    huntington kelly lauren lynch mallory mayo murphy pratt reed richardson tanner weiss willis wilson
""")
_RARE_EPONYMS = _set("""
    achilles adson allis alzheimer apgar auerbach babcock babinski bartholin bence bethesda betadine billroth bovie
    breslow brenner broca brugada brunner burkitt castleman charcot coller congo coombs crohn cushing descemet dexon
    doppler down dukes dupuytren ehlers danlos elston epstein esmarch ethibond ewing fallot fogarty foley fontan
    fournier fuhrman gerota giemsa glasgow gleason glisson golgi gram guillain barre hartmann hashimoto hasson hickman
    hirschsprung hodgkin holter homans horner hounsfield hurthle kaposi karnofsky kawasaki kerley kerlix ki kirschner
    klatskin kocher krukenberg kupffer langerhans leydig lewy lugol lyme marcaine marfan masson mcburney meckel
    meniere merkel metzenbaum mohs monocryl morison nissen nottingham oddi paget paneth pap papanicolaou parkinson
    penrose peyer pfannenstiel prolene raynaud romberg roux scarff scarpa schatzki schwann seldinger sertoli sjogren
    spitz sternberg swan ganz takayasu treitz trendelenburg valsalva vater veress vicryl virchow waldenstrom warthin
    wegener wernicke whipple willebrand wilms zenker astler
""")
"""With the makers' names that operation notes use in the same way."""
EPONYMS = _COMMON_EPONYMS | _RARE_EPONYMS
_EPONYM_HEAD = re.compile(
    r"(?i)(?:'s?)?(?:-[a-z]{2,20}){0,2}\s{1,2}(?:nuclear |histologic(?:al)? )?(?:disease|syndrome|signs?|lymphoma|"
    r"sarcoma|tumou?r|cells?|grade|grading|score|scale|stage"
    r"|staging|level|depth|thickness|class|classification|criteria|"
    r"index|fascia|capsule|ligament|glands?|duct|cyst|pouch|ulcer|palsy|o?esophagus|fracture|reflex|man(?:eu|oeu)v\w\w|"
    r"position|procedure|operation|technique|incision|repair|stain|virus|catheter|drain|tube|clamps?|forceps|"
    r"retractor|scissors|needle|sutures?|bod(?:y|ies)|thyroiditis|diverticulum|phenomenon|anomaly|malformation)\b"
)
_DOSE = re.compile(r"(?i) \(?\d[\d.,]{0,6} ?(?:mg|mcg|ml|units)\b")
_AS_A_THING = re.compile(r"(?i)\b(?:an?|the|pouch of|circle of|\d|french) \Z")


@lru_cache(50_000)
def is_clinical(word: str) -> bool:
    """`word` is in lower case."""
    return word in NEVER_NAMES or is_medical(word)


def is_eponym(text: str, start: int, end: int) -> bool:
    """Beyond doubt, even if someone in the text has that name: "Hodgkin lymphoma"."""
    return text[start:end].lower() in EPONYMS and bool(_EPONYM_HEAD.match(text, end))


def is_term(text: str, start: int, end: int) -> bool:
    """Whether a word that looks like a name is more likely that of a disease, a tool or a drug."""
    word = text[start:end].lower()
    if word in _COMMON_EPONYMS:
        is_thing = text[end : end + 2].lower() == "'s" or bool(_AS_A_THING.search(text, max(0, start - 12), start))
        is_thing = is_thing or any(
            near.lower() in _RARE_EPONYMS for near in WORD.findall(text, max(0, start - 16), end + 16)
        )
        return bool(is_thing or _EPONYM_HEAD.match(text, end))
    return word in EPONYMS or bool(_EPONYM_HEAD.match(text, end) or _DOSE.match(text, end))
