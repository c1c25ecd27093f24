"""Streets, towns, postal codes and the names of hospitals."""

from chartsift.deid.ocr_confusions import any_of
from chartsift.deid.patterns import LINK, NO_UNIT, Pattern

_STATE_CODES = (
    "AL AK AZ AR CA CO CT DE DC FL GA HI ID IL IN IA KS KY LA ME MD MA MI MN MS MO MT NE NV NH NJ NM NY NC ND OH OK OR "
    "PA RI SC SD TN TX UT VT VA WA WV WI WY PR"
)
# After a comma, these are more often a degree, a test or a word.
_UNCLEAR_CODES = "CA CO CT ID IN MD ME MI MS OR PA PR AL AR DC LA NC ND SC SD VT"
_STATES = (
    "alabama alaska arizona arkansas california colorado connecticut delaware florida georgia hawaii idaho illinois "
    "indiana iowa kansas kentucky louisiana maine maryland massachusetts michigan minnesota mississippi missouri "
    "montana nebraska nevada new_hampshire new_jersey new_mexico new_york north_carolina north_dakota ohio oklahoma "
    "oregon pennsylvania rhode_island south_carolina south_dakota tennessee texas utah vermont virginia washington "
    "west_virginia wisconsin wyoming"
)
_STREETS = (
    "street avenue road boulevard lane drive court circle terrace highway parkway trail place way square crescent"
)
_SHORT_STREETS = "st ave rd blvd ln dr ct cir ter hwy pkwy pl sq close row loop pike plaza"
_INSTITUTIONS = (
    "hospital medical_center medical_centre health_center health_system cancer_center cancer_institute clinic "
    "surgical_center surgery_center care_center imaging_center "
    "infirmary hospice nursing_home healthcare medical_group university county township"
)
_FILLER = r"(?!(?i:the|an?|at|to|in|of|from|by|and|or|for|with|on|was|is|this|his|her|x|[cm]m|outside|brief)\b)"
_WORD = rf"\b{_FILLER}[A-Zl][A-Za-z'-]{{1,24}}(?<!\bl[a-z]{{3}})(?:(?<=\b[SMF][tT])\.)?"
_TOWN = rf"(?=[A-Z]){_WORD}(?: {_WORD}){{0,2}}"
_STATE = rf"(?:{_STATE_CODES.replace(' ', '|')}|{any_of(_STATES, may_break=True)})\b"
_CLEAR_STATE = rf"(?!(?:{_UNCLEAR_CODES.replace(' ', '|')})\b){_STATE}"
_ZIP = r"\d(?: ?\d){4}(?:-\d{4})?\b"
_POSTCODE = r"(?:[A-Z]{1,2}\d[A-Z\d]? \d(?![CM]M)[ABD-HJLNP-UW-Z]{2}|[ABCEGHJ-NPRSVXY]\d[A-Z] \d[A-Z]\d)\b"
FLAT = (
    rf"(?:[ ,.]{{1,3}}(?:{any_of('apartment apt ap suite ste unit floor')}[., ]{{0,3}}#?|# ?)[A-Z]?\d{{1,5}}[A-Z]?\b)?"
)
_THEN_TOWN = rf"(?:\.?,\s{{1,2}}{_TOWN}(?![A-Za-z]|:))?"
_STREET_NAME = rf"(?:(?:[NSEW]{{1,2}}\.?|\d{{1,3}}(?i:st|nd|rd|th)|{_WORD})\s){{1,4}}"
_LIVES = any_of("lives living resides residing resident moved native relocated")

PLACES = [
    Pattern("place", source)
    for source in (
        rf"(?<![\d./])\b\d{{1,6}}[A-Z]?,?\s{_STREET_NAME}(?:{any_of(_STREETS)}|"
        rf"(?!CT|LN|DR\. [A-Z]|Dr\. [A-Z])(?=[A-Z]){any_of(_SHORT_STREETS)})\b(?: [NS][EW]\b)?{FLAT}{_THEN_TOWN}",
        rf"\b\d{{1,6}} (?:{_FILLER}[a-z]{{3,20}} ){{1,2}}(?:street|avenue|road|boulevard|lane|drive|ave|rd|blvd)\b",
        rf"(?:\b\d{{1,6}}\s{_STREET_NAME})?\b{any_of('apt suite')}[., ]{{0,3}}#?\d{{1,5}}[A-Z]?\b{_THEN_TOWN}",
        rf"(?<![\d./-])\b\d{{3,5}} {_WORD} {_WORD}(?=, {_TOWN})",
        rf"(?:\b(?i:at|from|to) |\()(?P<it>{_TOWN} {{1,2}}"
        rf"(?=[A-Z]){any_of('general regional health')})\b(?!:| (?i:an|surg))",
        rf", (?P<it>{_TOWN} {_ZIP}){NO_UNIT}",
        rf"{_TOWN} (?=[A-Z]){any_of('street avenue road boulevard')}\b",
        rf"\b{any_of('p_o_box post_office_box')} ?#?\d{{1,6}}{_THEN_TOWN}",
        rf"{_TOWN}[,.]?\s{{1,2}}{_STATE}[,.]?\s{{1,3}}{_ZIP}",
        rf"(?P<it>{_TOWN}), {_CLEAR_STATE}",
        rf"(?:{_TOWN},? )?\b{_POSTCODE}",
        rf"\b{any_of('zip zip_code postcode postal_code')}{LINK}(?P<it>\d{{3,6}}(?:-\d{{3,4}})?)",
        rf"(?:\b{any_of('address addr residence city birthplace employer facility')}|주소) ?:[ \t]{{0,40}}"
        r"(?P<it>(?:(?!\S{1,30} ?:|  |(?<=[a-z]{4})\. )[^\n\f]){3,100})",
        rf"\b{_LIVES}(?: (?i:alone))? (?i:in|at|of|to|near)\s(?!{_STATE})(?P<it>{_TOWN})",
        rf"(?=[A-Z])(?:{_WORD} ){{1,4}}(?=[A-Z]){any_of(_INSTITUTIONS, may_break=True)}\b"
        rf"(?! (?i:course|stay|day|visit|note))",
        rf"{_TOWN} (?=[A-Z]){any_of('memorial', may_break=True)}(?: [A-Za-z]{{0,3}} ?(?i:[a-z]{{0,4}}tal)\b)?",
        rf"\b(?=[A-Z]){any_of('university hospital')} (?i:of) {_TOWN}",
    )
]
