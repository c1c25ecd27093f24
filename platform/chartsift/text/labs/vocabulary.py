"""The lab tests in `tests.txt`, and which test a printed name means."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache, lru_cache
from importlib import resources

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from chartsift.text.folding import fold
from chartsift.text.ocr_confusions import MIN_LENGTH_FOR_ANY_ERROR, lookalike_key, one_error_variants
from chartsift.text.term_matcher import VocabularyEntry

BLOOD, URINE = "blood", "urine"
OTHER_TESTS = "Other"
_SPECIMENS = {
    BLOOD: "blood serum plasma ser plas serpl serplbld bld blda bldv bldc venous arterial art capillary fingerstick",
    URINE: "urine urinary ur urin ua urinalysis dipstick",
    "csf": "csf cerebrospinal spinal",
    "stool": "stool fecal faecal feces faeces",
    "fluid": "fluid pleural peritoneal ascites ascitic synovial pericardial",
}
SPECIMEN_WORDS = {word: specimen for specimen, words in _SPECIMENS.items() for word in words.split()}
_INITIALS = {"s": BLOOD, "p": BLOOD, "b": BLOOD, "u": URINE}
_QUALIFIERS = """level levels lvl count ct cnt value result test random rand spot fasting auto automated manual calc
    calculated cal est estimated poc poct istat whole quant qn qual ql screen in or of w with reflex rfx ckd epi mdrd
    2021 2009 nih ifcc ngsp dcct enzymatic westergren ultrasensitive 3rd 4th gen generation % relative percent pct rel
    estimation standardised standardized your se conc measurement assay 24h lab ia eia lcms ms bedside
    glucometer nonfasting final good bad quantitative qualitative screening diagnostic
    mcnc scnc ccnc acnc ncnc mfr vfr nfr rto mrto srto ppp strip arvrat sediment"""
QUALIFIERS = frozenset(_QUALIFIERS.split())
_ABSOLUTE = dict.fromkeys(("#", "abs", "absol"), "absolute")
NAME_WORD = re.compile(r"[^\W_]+|[/%#]")
_A_DAY = re.compile(r"\b24[- ]?h(?:(?:ou)?rs?)?\b")
_MISREAD_A1C = re.compile(r"A[lI]c\b")
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)(?:[)\]]|$)")
_VALUE_FOLLOWS = re.compile(r"[)\]] +[<>]?\d[\d.]*(?!\S)")
_METHOD = re.compile(
    r"\s(?:w/|(?:by|with|using)\s).*|/100 .*|/1\.73.*|/bsa.*|/leuk\w*|/[hl]pf| in platelet poor plasma.*", re.IGNORECASE
)
_CACHE_SIZE = 20_000
_MIN_SHORTENED = 7

Key = tuple[str, ...]


@dataclass(frozen=True)
class LabTest:
    name: str
    specimen: str = BLOOD
    panel: str = OTHER_TESTS
    synonyms: tuple[str, ...] = ()
    ambiguous_names: tuple[str, ...] = ()
    limits: tuple[Decimal, Decimal] | None = None
    """The values that are possible, in the usual unit."""
    units: tuple[tuple[str, Decimal], ...] = ()
    """The usual unit first. Each comes with how many of it make one of the usual unit."""

    @property
    def analyte(self) -> str:
        return self.name if self.specimen == BLOOD else self.name.rpartition(", ")[0]


@dataclass(frozen=True)
class NamedTest:
    test: LabTest
    is_ambiguous: bool = False
    """The name has other meanings, or had to be corrected."""
    states_specimen: bool = False

    @property
    def needs_unit(self) -> bool:
        """Part of a site's term, such as "Volume" or "Lead", may be any word. No limits say what its values are."""
        return self.is_ambiguous and not self.test.limits and self.test.name not in shipped_tests()


def name_in(analyte: str, specimen: str) -> str:
    return analyte if specimen in ("", BLOOD) else f"{analyte}, {'CSF' if specimen == 'csf' else specimen}"


@cache
def shipped_tests() -> dict[str, LabTest]:
    """By name, in the order of a flowsheet."""
    tests, panel = {}, ""
    for line in (resources.files(__package__) / "tests.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            panel = line.strip("[]")
        elif line and not line.startswith("#"):
            name, names, limits, units = (part.strip() for part in line.split("|"))
            listed, (usual, *others) = list(filter(None, names.split("; "))), units.split("; ")
            low, _, high = limits.partition("-")
            factors = [(unit, Decimal(size)) for size, unit in map(str.split, others)]
            tests[name] = LabTest(
                name,
                SPECIMEN_WORDS.get(name.partition(", ")[2].lower(), BLOOD),
                panel,
                tuple(one for one in listed if one[0] != "~"),
                tuple(one[1:] for one in listed if one[0] == "~"),
                (Decimal(low), Decimal(high)) if limits else None,
                ((usual, Decimal(1)), *factors) if usual else (),
            )
    return tests


@cache
def lab_tests() -> tuple[VocabularyEntry, ...]:
    def synonyms(test: LabTest) -> tuple[str, ...]:
        return test.synonyms if test.specimen != URINE else (f"Urine {test.analyte.lower()}", *test.synonyms)

    return tuple(VocabularyEntry(test.name, test.name, synonyms(test)) for test in shipped_tests().values())


def panel_of(name: str) -> str:
    return test.panel if (test := shipped_tests().get(name)) else OTHER_TESTS


def words_of(name: str) -> list[str]:
    name = _MISREAD_A1C.sub("A1c", name)
    words = NAME_WORD.findall(
        _A_DAY.sub("24h", name.lower() if name.isascii() else fold(name)).replace("cerebral s", "s")
    )
    return [_ABSOLUTE.get(word, word) for word in words if "ratio" not in words or word not in ("/", "to")]


def specimen_in(words: Iterable[str]) -> str:
    """The most particular one: "blood, urine" is urine, and "spinal fluid" is CSF."""
    named = {SPECIMEN_WORDS.get(word) for word in words}
    return next((specimen for specimen in (URINE, "csf", "stool", "fluid", BLOOD) if specimen in named), "")


def _essential(words: Iterable[str]) -> Key:
    return tuple(sorted(word for word in words if word not in QUALIFIERS and word not in SPECIMEN_WORDS))


def _shape(key: Key) -> Key:
    return tuple(sorted(lookalike_key(word).replace("e", "c") for word in key))


class LabVocabulary:
    """The shipped tests, and a site's own terms. A shipped name keeps its meaning."""

    def __init__(self, terms: Iterable[VocabularyEntry] = ()) -> None:
        self._names: dict[Key, dict[str, NamedTest]] = {}
        self._by_code: dict[str, LabTest] = {}
        self.named = lru_cache(_CACHE_SIZE)(self._named)
        """The test that a phrase in prose names, given the specimen that the text around it is about."""
        self.labelled = lru_cache(_CACHE_SIZE)(self._labelled)
        """The same for a row's label, which may have brackets, a method or a misread letter."""
        shipped = shipped_tests()
        for test in shipped.values():
            self._add(test, (test.analyte, *test.synonyms), test.ambiguous_names)
        for test in shipped.values():
            if test.analyte.startswith("Absolute ") and (share := shipped.get(test.name[9:].capitalize())):
                self._add(test, [f"Absolute {name}" for name in (*share.synonyms, *share.ambiguous_names)])
        self._lookalikes = {_shape(key): key for key in reversed(self._names)}
        self._by_initials: dict[Key, list[Key]] = {}
        for key in self._names:
            self._by_initials.setdefault(tuple(word[:3] for word in key), []).append(key)
        self._joined = {"".join(words_of(name)): name for t in shipped.values() for name in (t.analyte, *t.synonyms)}
        for term in terms:
            self._add_site_term(term)
        self.words = frozenset(word for key in self._names for word in key) - QUALIFIERS
        """Every name has one of these."""
        self._by_longest_word: dict[str, list[Key]] = {}
        for key, entries in self._names.items():
            if key == ("k",) or not all(one.is_ambiguous for one in entries.values()):
                self._by_longest_word.setdefault(max(key, key=len), []).append(key)

    def names_among(self, words: Iterable[str]) -> set[str]:
        """Given a whole text's words in lower case, the longest word of each name that it may hold."""
        present = set(words)
        return {
            longest
            for longest in present & self._by_longest_word.keys()
            if any(
                all(word in present or not word[0].isalpha() for word in key) for key in self._by_longest_word[longest]
            )
        }

    def coded(self, code: str) -> LabTest | None:
        return self._by_code.get(code)

    def _add_site_term(self, term: VocabularyEntry) -> None:
        """Several of LOINC's terms share an analyte, so a text that names only the analyte gets no code."""
        same = shipped_vocabulary().spelled(term.name) if term.code != term.name else None
        known = shipped_tests().get(term.name) or (same and same.test)
        test = self._by_code[term.code] = known or LabTest(term.name, specimen_in(words_of(term.name)) or BLOOD)
        self._add(test, (term.name, *term.synonyms))
        if not known and (analyte := re.match(r"[^\[]+(?= \[)", term.name)):
            self._add(LabTest(name_in(analyte[0], test.specimen), test.specimen), (), (analyte[0],))

    def _add(self, test: LabTest, names: Iterable[str], ambiguous_names: Key = ()) -> None:
        for name in (*names, *ambiguous_names):
            words = words_of(name)
            for key, is_ambiguous in ((_essential(words), True), (tuple(sorted(words)), name in ambiguous_names)):
                entries = self._names.setdefault(key, {}) if key else {}
                known = entries.get(test.specimen)
                if not known or (known.test is test and len(key) == len(words)):
                    entries[test.specimen] = NamedTest(test, is_ambiguous)

    def _named(self, words: Key, context: str = "") -> NamedTest | None:
        words = tuple(words_of(" ".join(words)))
        if entries := self._names.get(tuple(sorted(words))):
            return self._choose(entries, "", context)
        stated, key = specimen_in(words), _essential(words)
        if not key and stated != BLOOD and "blood" in words:
            key = ("blood",)
        if key not in self._names and len(key) > 1 and (initial := _INITIALS.keys() & {words[0], words[-1]}):
            stated, key = _INITIALS[min(initial)], tuple(word for word in key if word != min(initial))
        if not (entries := self._names.get(key)):
            return None
        named = self._choose(entries, stated, context)
        return replace(named, is_ambiguous=False) if stated not in ("", BLOOD) or "serum" in words else named

    def _choose(self, entries: dict[str, NamedTest], stated: str, context: str) -> NamedTest:
        """A heading does not move a test to a specimen in which it is never measured. The test's own name does."""
        specimen, usual = stated or context, entries.get(BLOOD) or next(iter(entries.values()))
        if own := entries.get(specimen):
            return replace(own, states_specimen=bool(stated))
        name = name_in(usual.test.analyte, specimen)
        test = shipped_tests().get(name) if stated or specimen not in ("", BLOOD) else None
        if not test and stated:
            test = LabTest(name, stated)
        return replace(usual, test=test or usual.test, states_specimen=bool(stated))

    def spelled(self, label: str, context: str = "") -> NamedTest | None:
        """For a name that may have brackets or a method, but no misread letter."""
        label = _METHOD.sub("", label) if not self._named(tuple(words_of(label))) else label
        inside = [words_of(part) for part in _BRACKETS.findall(label)]
        stated = [word for words in inside for word in words if word in SPECIMEN_WORDS]
        outside = words_of(_BRACKETS.sub(" ", label))
        spellings = (
            words_of(label),
            [*outside, *stated],
            *([*words, specimen_in(outside) or "level"] for words in inside if not _VALUE_FOLLOWS.search(label)),
        )
        found = [self._named(tuple(words), context) for words in spellings]
        return found[0] or found[1] or next((one for one in found[2:] if one and not one.is_ambiguous), None)

    def _labelled(self, label: str, context: str = "") -> NamedTest | None:
        # Most lines of prose end here. A misread name is short, and a long one has a word that is known.
        if label.count(" ") > 3 and len(self.words.intersection(words_of(label))) < 1 + (label[0].islower()):
            return None
        if (named := self.spelled(label, context)) or label.count(" ") > 4:
            return named
        words = words_of(re.sub(r"(?<=[Cc])0", "O", re.sub(r"^CI$", "Cl", _BRACKETS.sub(" ", label))))
        stated = [word for word in words_of(label) if word in SPECIMEN_WORDS]
        key = self._lookalikes.get(_shape(_essential(words)))
        if not key and len(words) == 1 and len(words[0]) > 2:
            variants = {(one,) for one in one_error_variants(words[0])} & self._names.keys()
            key = variants.pop() if len(variants) == 1 else None
        for joined in ("".join(words), "".join(word for word in words if word not in SPECIMEN_WORDS)):
            errors = int(len(joined) >= MIN_LENGTH_FOR_ANY_ERROR and joined.isalpha())
            near = process.extract(joined, list(self._joined), scorer=Levenshtein.distance, score_cutoff=errors)
            # A wrong first or last letter often makes another test, as in "Vitamin E" and "Troponin C".
            if not key and len(near) == 1 and (joined[0], joined[-1]) == (near[0][0][0], near[0][0][-1]):
                key = tuple(words_of(self._joined[near[0][0]]))
        key = key or self._shortened(_essential(words))
        named = self._named((*key, *stated), context) if key else None
        return named and replace(named, is_ambiguous=True)

    def _shortened(self, words: Key) -> Key | None:
        """The one name of which a narrow column shows only the start of each word, as in "ALKALINE PHOSPH"."""
        if len("".join(words)) < _MIN_SHORTENED:
            return None
        keys = [
            key
            for key in self._by_initials.get(tuple(word[:3] for word in words), ())
            if all(whole.startswith(word) for whole, word in zip(key, words, strict=True))
        ]
        return keys[0] if len({one.test.analyte for key in keys for one in self._names[key].values()}) == 1 else None


@lru_cache(1)  # It remembers the labels of texts, so an erasure must clear it.
def shipped_vocabulary() -> LabVocabulary:
    return LabVocabulary()
