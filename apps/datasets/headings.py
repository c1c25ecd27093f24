"""What the name of a question or an imported column says about its values."""

import re
from functools import lru_cache

from chartsift.text.folding import fold
from chartsift.text.tokens import WORD

_ROLE = (
    "doctor|physician|provider|author|kin|surgeon|pathologist|radiologist|guardian|sender|referrer|attending"
    "|consultant|clinician|nurse"
)
_DONE_BY = "(ordered|referred|reported|dictated|verified|requested|seen|read|sent|signed) by"
# As in "Referring doctor", but not "Reason given by doctor" or "Days in hospital".
_QUALIFIERS = r"(name of (the )?)?((?!(to|in|at|from|of|by|for|with) )\w+ ){0,2}"
_STREET = "address|street|주소"
_NUMBER = r"(tele)?phone|tel|mobile|fax|ssn|mrn|npi|id|accession|account|passport|licen[cs]e|전화\w*|\w*번호"

NAME = re.compile(
    rf"\b((?<!test )(?<!exam )(?<!drug )(?<!procedure )(sur|first|last)?name|{_ROLE}|{_DONE_BY}|signed)\b|이름|성명"
)
"""May hold a person's name."""
_PERSON = re.compile(
    rf"{_QUALIFIERS}({_ROLE}|{_DONE_BY}|oncologist|gp|pcp|next of kin|emergency contact)(( s)? name)?|이름|성명"
    r"|(mother|father|spouse|partner|caregiver|carer|guarantor)( s)? (maiden )?name"
    r"|((patient|pt|full|first|last|given|family|maiden|contact)( s)? )?(sur)?name|(name of (the )?)?patient"
)
_PLACE = re.compile(
    rf"{_QUALIFIERS}({_STREET}|facility|hospital|institution|practice|city|(home)?town|county|zip|post(al)?"
    r"|zipcode|postcode|birthplace|employer|(place|city|town|county) of (birth|residence))( name| code|( line)? ?\d)?"
)
NUMBER = re.compile(rf"\b({_NUMBER}|(record|case|chart|order|visit|policy|member|insurance|nhs) (number|num|no))\b")
POSTCODE = re.compile(r"\b(zip(code)?|post(code|al))\b")
IDENTIFYING = re.compile(
    rf"{NAME.pattern}|{NUMBER.pattern}|{POSTCODE.pattern}|\b({_STREET}|city|town|county|e ?mail)\b|주소|전화|번호"
)
AGE = re.compile(
    r"(?<!gestational )\b(aged?|how old|(y|yrs?|years?) old|(pt|pat|patient|dx)age|age(at\w+|dx|yrs?|years|diag\w*)"
    r"|(days|weeks|months|years|time) (to|since|from|after) birth|(days|weeks|months) old|day of life"
    r"|edad|idade|leeftijd)\b|^(alter|eta)$|나이|연령"
)
YEAR = re.compile(r"(?<!per )(?<!\ba )\b(year|yr|yo[bd]|\w{2,}(year|yr)|dob|date|born|ano|annee|jahr)\b|연도|년도|생년")
YEARS = re.compile(r"(?<!pack )\b(years|yrs)\b")
"""A length of time. One of 90 years or more shows an age over 89."""

_UNITS_PER_YEAR = {"y|yrs?|years?|세": 1, "mos?|months?|개월": 12, "wks?|weeks?": 52, "d|days?": 365}
_UNIT_OF_AGE = re.compile(
    r"\bin (months|weeks|days)\b|(?<!\d )\b(months|weeks|days|day(?= of life))(?=$| old| of life| \w+ birth)"
)


@lru_cache(maxsize=1024)
def heading_words(heading: str) -> str:
    """The form that the patterns match: "AgeAt_entry" gives "age at entry"."""
    return " ".join(WORD.findall(fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))))


@lru_cache(maxsize=1024)
def identifier_kind(heading: str) -> str:
    """The kind of identifier that each value is, or an empty string. It is stricter than `IDENTIFYING`."""
    words = heading_words(heading)
    if re.search(r"\be ?mail( address)?$", words):
        return "email"
    if NUMBER.search(words):
        return "phone" if re.search(r"phone|\b(tel|mobile|fax)\b|전화", words) else "id"
    return "name" if _PERSON.fullmatch(words) else "place" if _PLACE.fullmatch(words) else ""


def units_per_year(written: str, heading: str) -> int:
    """How many of an age's units make a year. The unit is read from "120 days", or else from "Age in months".

    In doubt, as with "Age at 30 days", the unit is years, so that no age over 89 gets through.
    """
    for names, length in _UNITS_PER_YEAR.items():
        if re.fullmatch(rf"[\d ]*({names})( old)?", heading_words(written)):
            return length
    named = _UNIT_OF_AGE.search(heading_words(heading))
    return units_per_year(named[1] or named[2], "") if named else 1
