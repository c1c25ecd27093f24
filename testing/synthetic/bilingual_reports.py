"""SYNTHETIC chest reports in mixed Korean and English, model-written: no public set of real ones exists.

A report is a few sentences, each a pattern filled with a finding, a site, a quality and a cue. It is `positive` if its
cue affirms pneumonia, `uncertain` if it hedges, and else `negative`. Other findings have the same cues, so the label
depends on which finding a cue belongs to. A quarter of the patterns serve only tests, and tests use no others. A
quarter of the cues' wordings are kept out of training too.
"""

import random
import re
from dataclasses import dataclass

LABELS = {"negative": 4005, "positive": 895, "uncertain": 550}
"""As often as in the pneumonia paper."""
ENGLISH_NOUNS = 0.6
"""The share of terms that a Korean sentence writes in English."""
MISSPELLED = 0.02
RUN_TOGETHER = 0.1

SITES = {
    "lobe": "폐엽", "base": "폐저부", "apex": "폐첨부", "hilum": "폐문", "lingula": "설상엽", "pleura": "흉막",
    "fissure": "엽간열", "bronchus": "기관지", "mediastinum": "종격동", "diaphragm": "횡격막", "rib": "늑골",
    "periphery": "말초부",
}  # fmt: skip
QUALITIES = {
    "patchy": "반점상", "dense": "고밀도", "focal": "국소성", "multifocal": "다발성", "diffuse": "미만성",
    "linear": "선상", "small": "소량", "loculated": "소방형", "calcified": "석회화", "old": "진구성", "mild": "경도",
    "severe": "중증", "acute": "급성", "round": "원형",
}  # fmt: skip
SIDES = {"right": "우측", "left": "좌측", "bilateral": "양측"}
# Each finding's Korean name, its usual sites and its usual qualities.
PNEUMONIA = {
    "pneumonia": ("폐렴", "lobe base lingula", "acute focal severe"),
    "bronchopneumonia": ("기관지폐렴", "bronchus lobe", "multifocal patchy"),
    "consolidation": ("경화", "lobe lingula periphery", "dense focal round"),
    "infiltration": ("침윤", "hilum base", "patchy diffuse mild"),
}
OTHERS = {
    "atelectasis": ("무기폐", "base lingula", "linear mild"),
    "effusion": ("삼출", "pleura fissure", "small loculated"),
    "edema": ("부종", "hilum", "diffuse acute"),
    "nodule": ("결절", "apex periphery lobe", "calcified round"),
    "pneumothorax": ("기흉", "apex pleura", "small"),
    "fibrosis": ("섬유화", "apex base", "old linear"),
    "emphysema": ("폐기종", "apex lobe", "severe diffuse"),
    "fracture": ("골절", "rib", "old acute"),
    "lymphadenopathy": ("림프절병증", "mediastinum hilum", "calcified multifocal"),
    "thickening": ("비후", "pleura bronchus diaphragm", "mild focal"),
}
FINDINGS = PNEUMONIA | OTHERS
TERMS = SITES | QUALITIES | SIDES | {english: korean for english, (korean, _, _) in FINDINGS.items()}
CUES = {
    "없": "no without absent", "않": "not no", "관찰": "seen noted visible", "보이": "seen noted visible",
    "보임": "seen noted visible", "있": "present there is", "의심": "suspected suspicious",
    "배제": "excluded exclude", "감별": "versus differential", "증거": "evidence", "소견": "findings signs",
    "새로": "new newly", "증가": "increased", "악화": "worsened", "소실": "resolved", "검사": "study",
    "지속": "persists persistent", "이전": "prior previous", "뚜렷": "definite", "불확실": "equivocal uncertain",
    "가능성": "possible possibly",
}  # fmt: skip
"""How a Korean word starts, and the English words that count as its translation."""

# F is a finding, S a site and Q a quality. B, A and V are cues: before a finding, after it, and the Korean verb.
# A particle is written in the form that follows a consonant.
PATTERNS = {
    "english": """
        B Q F in the S | There is B F at the S | The S shows B Q F | In the S, B Q F | F of the S A
        | B F of the S since the prior study | At the S there is B Q F | This study shows B F in the S | S: B Q F
        | Q F A in the S | In the S, Q F A | Q F at the S A on this study | Compared with the prior study, F A at the S
        | S: F A | Q F in the S A | On the current image, Q F A within the S""",
    "korean": """
        S에 Q F이 V | Q F이 S에서 V | S의 F은 V | 이전과 비교하여 S에 Q F이 V | S에 F V | 이번 검사에서 S의 Q F이 V
        | S에서 Q F 소견이 V | Q F은 S에 V | S: Q F V | S 부위에 F이 V | F의 증거는 S에서 V | 현재 S에 Q F은 V
        | S의 Q F 음영이 V | F은 이번 영상에서 S에 V | 수술 후 S에 Q F V | Q F 소견은 현재 S 부위에서 V""",
    "english background": """
        Heart size is normal | The trachea is midline | Compared with the prior study | Chest tube is in the S
        | Surgical clips are seen at the S | Follow up is recommended | No change in heart size
        | The catheter tip is unchanged | Postoperative state of the S | The aorta is tortuous
        | Clinical correlation is recommended | The heart is not enlarged""",
    "korean background": """
        심장 크기는 정상임 | 기도는 중앙에 위치함 | 이전 검사와 비교함 | S에 흉관이 있음 | S에 수술 클립이 관찰됨
        | 추적 검사를 권고함 | 심장 크기는 변화 없음 | 카테터 위치는 이전과 같음 | S의 수술 후 상태임
        | 대동맥이 구불구불함 | 임상 소견과 비교를 권고합니다 | 심장은 커져 있지 않음""",
}
WORDINGS = {
    "B positive": """new | persistent | increased | definite | worsened | evidence of | new signs of
        | persistent evidence of""",
    "B negative": "no | no definite | no evidence of | no signs of | no new | resolved | no visible | absent",
    "B uncertain": """possible | suspected | equivocal | possible new | suspicious | suspicious signs of
        | equivocal evidence of | uncertain""",
    "A positive": """is seen | is noted | is present | is visible | persists | has increased | has worsened
        | is newly seen""",
    "A negative": """is not seen | is not noted | is absent | is not present | is not visible | has resolved
        | is no longer seen | is excluded""",
    "A uncertain": """is suspected | is possible | cannot be excluded | is not excluded | is equivocal | is uncertain
        | is possibly present | is in the differential""",
    "V positive": """관찰됨 | 관찰됩니다 | 관찰된다 | 관찰되고 있음 | 보임 | 보입니다 | 새로 보인다 | 있음 | 있습니다
        | 새로 관찰됨 | 증가함 | 증가하였음 | 악화됨 | 악화되었음 | 지속됨 | 지속됩니다""",
    "V negative": """없음 | 없습니다 | 없다 | 없었음 | 관찰되지 않음 | 관찰되지 않습니다 | 관찰되지 않는다 | 보이지 않음
        | 보이지 않습니다 | 보이지 않았음 | 소실됨 | 소실되었음 | 소실됐다 | 소실되었습니다 | 뚜렷하지 않음
        | 뚜렷하지 않습니다""",
    "V uncertain": """의심됨 | 의심됩니다 | 의심된다 | 의심스러움 | 새로 의심됨 | 의심되고 있음 | 있을 가능성이 있음
        | 있을 가능성 있습니다 | 있을 가능성도 있다 | 배제되지 않음 | 배제되지 않습니다 | 배제되지 않는다 | 불확실함
        | 불확실합니다 | 감별되어야 함 | 감별되어야 합니다""",
}
_SLOT = re.compile(r"(?<![A-Za-z])([FSQBAV])(?![A-Za-z])([이은을과]?)")
_AFTER_A_VOWEL = dict(zip("이은을과", "가는를와", strict=True))

Patterns = dict[str, list[str]]


@dataclass(frozen=True)
class BilingualReport:
    text: str
    label: str
    patterns: tuple[str, ...]


def split_patterns(seed: int) -> tuple[Patterns, Patterns]:
    """Those for training, labelled or not, and those for tests."""
    draw, train, test = random.Random(seed), {}, {}
    for key, written in (PATTERNS | WORDINGS).items():
        forms = [" ".join(form.split()) for form in written.split("|")]
        draw.shuffle(forms)
        train[key] = forms[len(forms) // 4 :]
        test[key] = forms if key in WORDINGS else forms[: len(forms) // 4]
    return train, test


def write_reports(patterns: Patterns, count: int, korean_share: float, draw: random.Random) -> list[BilingualReport]:
    """`korean_share` of the sentences are Korean, with most of their terms in English."""
    reports = []
    for label in draw.choices(list(LABELS), list(LABELS.values()), k=count):
        stances = ["positive", "negative", "uncertain"]
        plan = [(label, draw.choice(list(PNEUMONIA)))]
        plan += [(draw.choice(stances), finding) for finding in draw.sample(list(OTHERS), draw.randint(1, 3))]
        plan += [("background", draw.choice(list(OTHERS))) for _ in range(draw.randint(1, 2))]
        draw.shuffle(plan)
        sentences, used = [], []
        for stance, finding in plan:
            language = "korean" if draw.random() < korean_share else "english"
            used.append(draw.choice(patterns.get(f"{language} {stance}", patterns[language])))
            cues = {slot: patterns.get(f"{slot} {stance}", []) for slot in "BAV"}
            sentences.append(_fill(used[-1], finding, cues, language == "korean", draw))
        reports.append(BilingualReport(" ".join(sentences), label, tuple(used)))
    return reports


def translations(word: str) -> tuple[str, set[str]]:
    """Whether a Korean word is a `term` or a `cue`, and its English words. There are none if it is neither."""
    for english, korean in TERMS.items():
        if re.fullmatch(f"{korean}(이|가|은|는|을|를|과|와|의|에|에서|일|과의|와의)?", word):
            return "term", {english}
    return "cue", {english for stem, known in CUES.items() if word.startswith(stem) for english in known.split()}


def _fill(pattern: str, finding: str, cues: Patterns, korean: bool, draw: random.Random) -> str:
    def spell(term: str) -> str:
        if korean and draw.random() >= ENGLISH_NOUNS:
            return TERMS[term]
        at = draw.randrange(1, len(term))
        return term[:at] + term[at + 1 :] if draw.random() < MISSPELLED else term

    def filled(slot: re.Match[str]) -> str:
        if slot[1] in cues:
            return draw.choice(cues[slot[1]])
        _, sites, qualities = FINDINGS[finding]
        choices = {"F": [[finding]], "S": [list(SIDES), sites.split()], "Q": [qualities.split()]}[slot[1]]
        words = " ".join(spell(draw.choice(terms)) for terms in choices)
        ends_in_a_vowel = words[-1] in "aeiouy" if words[-1].isascii() else (ord(words[-1]) - ord("가")) % 28 == 0
        return words + (_AFTER_A_VOWEL.get(slot[2], "") if ends_in_a_vowel else slot[2])

    sentence = _SLOT.sub(filled, pattern)
    sentence = re.sub(r"(?<=[가-힣]) (?=[가-힣])", lambda _: "" if draw.random() < RUN_TOGETHER else " ", sentence)
    return f"{sentence[0].upper()}{sentence[1:]}."
