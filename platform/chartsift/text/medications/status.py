"""Whether a drug is taken, stopped, an allergy, or only talked about: by its heading, and by the words around it."""

import re

from chartsift.text.tokens import Mention

TAKING, STOPPED, ALLERGY = "taking", "stopped", "allergy"
GIVEN = "given"
"""At some time in the past, so it may have ended."""
NOT_TAKEN = "not_taken"


def _cues(**cues: str) -> re.Pattern[str]:
    groups = "|".join(f"(?P<{status.rstrip('_')}_{at}>{words})" for at, (status, words) in enumerate(cues.items()))
    return re.compile(rf"\b(?:{groups})(?!\w)".replace(" ", r"\s"), re.IGNORECASE)


_DISCONTINUED = (
    r"stopped|discontinued|dc'?d|d/c'?e?d|held|on hold|ceased|withheld|withdrawn|suspended|paused"
    r"|completed|(?:tapered|weaned) off"
)
_BEFORE = _cues(
    taking=r"(?:do not|don't|never|not to|without) (?:stop|discontinue|hold|miss)\w*|no (?:change"
    r"|need to change)s?(?: to| in)?|(?<!we )(?<!\bi )may (?:now )?(?:restart|resume|continue|take|use)",
    not_taken=r"(?:not|never|n't) (?:been )?(?:on|start\w*|prescrib\w+|given|taken|used?|tried|allergic|a candidate)"
    r"|(?:no|denies)(?: known)?(?: drug)? allerg\w+|hold\w* off(?: on)?(?: \w+ing)?"
    r"|(?:mother|father|sister|brother|wife|husband|son|daughter) (?:takes|uses|is on|was on)"
    r"|no(?! longer)|(?:consider|discuss|avoid|declin|refus|den[iy])\w*(?: \w+ing)?|(?:may|might|could"
    r"|would)(?! not tolerate)(?: \w+){1,2}|options?|candidate|contraindicat\w+|without|versus|(?:sensitive"
    r"|susceptible|resistant)|such as|e\.g|against|defer\w*|interact\w*|do not (?:take|use) with|tolerate[sd]",
    allergy=r"allerg(?:y|ies|ic)|intoleran(?:t|ce)|not tolerate|(?:reaction|anaphylaxis|hives|angioedema|rash) (?:to"
    r"|with|from)",
    stopped=rf"(?:{_DISCONTINUED}|(?:stop|discontinu|hold|withhold|ceas|finish|paus)(?:e|ed|ing)?"
    r"|stopping)(?: (?:taking|using))?|d/c|(?<!-)off|ran out of|quit(?: taking)?|no longer(?: \w+)?|(?:not"
    r"|n't) (?:currently )?(?:take|taking|using|resume|restart)|(?:previously|formerly|used to)(?: \w+)?|(?:switch"
    r"|chang|transition|convert)\w*(?: \w+)? from|failed|tried|in place of|instead of|replac(?:es|ing|e|ed)(?! (?:by"
    r"|with))",
    taking_=r"(?:re)?start\w*|beg[aiu]n|commenc\w+|introduc\w+|try|give|initiat\w+|continu\w+|cont|resum\w+|(?:in"
    r"|de)creas\w+|reduc\w+|(?:up)?titrat\w+|add(?:ed|ing)?|tak(?:es?|ing)|us(?:es?|ing)|(?<!was )on|prescrib\w+"
    r"|refill\w*|renew\w*|rx|new|medications?|meds|regimen|remains?|(?:switch|chang|transition|convert)\w*(?: \w+)? to"
    r"|replaced (?:by|with)|(?:controlled|managed|anticoagulated) with",
    given=r"received|given|treated with|administered|was on|course of",
)
_AFTER = _cues(
    taking=r"(?:not|never) (?:be )?(?:stopped|discontinued|held)|(?:was|were|been|be|is) (?:then )?(?:re)?(?:started"
    r"|added|continued|resumed|initiated|increased|reduced|decreased)",
    not_taken=r"(?:not|never) (?:been )?(?:started|given|indicated|prescribed)|(?:was|were|is|be|being) (?:considered"
    r"|discussed|declined|avoided|contraindicated|deferred)",
    allergy=r"caused (?:an? )?(?:rash|hives|angioedema|anaphylaxis)|allerg(?:y|ic)(?! (?:sympt|rhin"
    r"|relief))(?<!for allergy)|intolerance",
    stopped=rf"{_DISCONTINUED}|do not (?:resume|restart|continue)|d/c(?= (?:on |date\W+)?\d|[.,;]|$)|not taking"
    r"|no longer|ran out|ended"
    r"|(?:was|were|been) (?:switched|changed|replaced)(?= (?:to|by|with) (?:[a-z]|$))",
)
_IN_LIST = _cues(
    stopped=r"(?:stop|discontinue|hold|d/c|dc)(?: taking)?(?! (?:if|for|when|after|on|in|date|before|\d))|inactive"
    r"|expired|ended|omit|cease|withhold|suspend|pause|cancell?ed|finished",
    taking=r"active|continued?|new|current|taking|start|resume|changed?|unchanged",
)
_CONDITION = re.compile(
    r"\b(?:if|unless)\b(?!\s+(?:needed|required|necessary|tolerated))"
    r"|\bshould\s(?=(?:s?he|you|they|it|this|the|there|her|his|your|symptoms|pain)\b)",
    re.IGNORECASE,
)
_MEDICATIONS = r"(?:medications?|medicines?|meds|drugs?|prescriptions?|rx|pharmacy|therapy)"
_HEADING = _cues(
    allergy=r"a[l1i]{2}erg(?!ist)\w+|adverse (?:drug )?reactions?|intolerances?|sensitivities|adrs?|drug reactions",
    not_taken="avoid",
    stopped=rf"stop(?:ped)?|discontinued?|ceased?|withheld|held|hold|pause|do not take|no longer|inactive|not[- ]taking"
    rf"|(?:past|previous|prior|former|historical|expired|completed|ended) {_MEDICATIONS}",
    taking=rf"{_MEDICATIONS}(?<!therapy)|(?:start|continue|keep) taking|change how|take(?= these)"
    r"|start|continue|new|active|current|unchanged|changed",
)
_HEADING_WORDS = re.compile(
    rf"\b(?:{_MEDICATIONS}|taking|take|these|this|the|following|your?|how|which|that|have|has|not|changed?|on|at|to|of"
    r"|and|or|in|for|as|are|is|were|was|list|home|discharge|admission|outpatient|inpatient|hospital|scheduled|prn"
    r"|needed|known|food|during|stay|visit|today|recently|recent|repeat|acute|regular|prior|reviewed|reconciliation"
    r"|reconciled|history|profile|orders?|non|va|otc|other|reactions?|alerts?|patient|reported|continued|include[sd]?"
    r"|summary|record|administration|with|no|changes|dose|supplements|until|further|notice|now|from|please|temporarily"
    r"|transfer|long|term|maintenance|side|effects|currently|present|using|s|be|should|will|all|am|i|my|usual|daily"
    r"|ongoing|prescribed|administered|given|ordered|active|after|before|when|leaving|some|over|counter|vitamins)\b"
    r"|[\W\d_]",
    re.IGNORECASE,
)
_OWN_WORDS = re.compile(
    r"(?=[A-Z])(?i:(?!.*\b(?:if|take (?:this|with)|levels?|screen|management|education|clinic|center|associates)\b)"
    r"(?:[a-z']+ ){0,4}(?:medications|medicines|meds|drugs|allergies)(?: [a-z']+){0,6})"
)
_MAY_END = _cues(
    allergy=r"allerg(?:y|ies|ic|ens?)(?! (?:sympt|rhin|relief))(?<!for allergy)(?<!for allergies)|intoleran\w+|adverse"
    r"|react(?:ions?|s|ed)|(?:hyper)?sensitivit\w+|anaphyla\w+|(?:cannot|can't|unable to) (?:take|tolerate)",
    stopped=r"stop\w*|discont\w*|disc|d/c\w*|dc'?d?|held|hold|withh\w+|ceas\w+|cancel\w*|paus\w+|suspend\w*"
    r"|inactive|expired|completed|finished|ended|removed|deleted|void\w*|no longer|never|ran out|quit"
    r"|(?<!-)off(?!-)|tried|trials|failed|refus\w+|declin\w+"
    r"|not? (?:\w+ )?(?:tak|us|start|fill|giv|continu|resum|restart|want)\w*|(?:past|previous|prior|former|old"
    r"|historical)(?! (?:to|auth|medical|surg))",
)
_ONLY_IF = re.compile(r"(?i)\s(?:\w+ ){0,2}(?:if|after \d|for (?:sbp|hr|bp|sys|pulse|heart|loose|sed)|when|unless)\b")
MAX_HEADING_LENGTH = 80


def _mention(found: re.Match[str]) -> Mention:
    return Mention((found.lastgroup or "").rpartition("_")[0], *found.span())


def heading_status(text: str, start: int, end: int) -> Mention | None:
    """What a heading such as "STOP taking these medications" says of the drugs under it."""
    cues = list(map(_mention, _HEADING.finditer(text, start, end))) if end - start <= MAX_HEADING_LENGTH else []
    rest = _HEADING_WORDS.sub("", _HEADING.sub("", re.sub(r"\([^()]*\)", "", text[start:end]))) if cues else ""
    if cues and len(rest) > 2 and not _OWN_WORDS.fullmatch(text, start, end):
        return None
    if not cues:
        return Mention(ALLERGY, start, end) if text[start : end + 1].upper() == "ALL:" else None
    statuses = {one.value: one for one in cues}
    if ALLERGY in statuses and re.search(
        r"(?i)medications\W+(?:and\W+)?allerg|allergies\W+(?:and\W+)?medications", text[start:end]
    ):
        return statuses[TAKING]
    found = next(statuses[one] for one in (ALLERGY, STOPPED, NOT_TAKEN, TAKING) if one in statuses)
    # A word that is not understood may say that they are not taken.
    return found._replace(value=GIVEN) if found.value == TAKING and len(rest) > 2 else found


def is_neutral_heading(title: str) -> bool:
    """Whether it has only words such as "Over the counter", which say nothing of a drug's status."""
    return len(_HEADING_WORDS.sub("", title)) <= 2


def status_before(text: str, start: int, end: int) -> Mention | None:
    """The last cue in this part of a sentence. Under a condition, nothing has happened yet."""
    cues = list(map(_mention, _BEFORE.finditer(text, start, end)))
    # A weak word does not undo a strong one: "stop her home medication", "discussed starting on".
    while (
        len(cues) > 1
        and cues[-1].start - cues[-2].end < 12
        and re.fullmatch(r"(?i)on|new|med\w+|course of", text[cues[-1].start : cues[-1].end])
    ):
        cues.pop()
    return cues[-1] if cues else None


def ending_words(text: str, start: int, end: int) -> list[Mention]:
    """Every word that can say that a drug is not taken, whatever its sentence. "Hold if ..." does not."""
    return [_mention(one) for one in _MAY_END.finditer(text, start, end) if not _ONLY_IF.match(text, one.end(), end)]


def is_conditional(text: str, start: int, end: int) -> bool:
    return bool(_CONDITION.search(text, start, end))


def status_after(text: str, start: int, end: int, *, in_list: bool) -> Mention | None:
    """In a list, a cell or a last word such as "STOP" counts too."""
    condition = _CONDITION.search(text, start, end)
    end = max(text.rfind(" ", start, condition.start() - 1), start) if condition else end
    if found := _AFTER.search(text, start, end):
        return _mention(found)
    for cue in _IN_LIST.finditer(text, start, end) if in_list else ():
        if cue[0][0].isupper() or re.search(r"(?:[\t(\[]|[:-] )$", text[cue.start() - 2 : cue.start()]):
            return _mention(cue)
    return None
