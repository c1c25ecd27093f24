import re
import unicodedata

import pytest

from chartsift.text.folding import accent_pattern, fold, folded_spellings, invariant_parts, unaccent
from chartsift.text.tokens import folded_words

SAME_WORD = [
    ("soren", ["Søren", "SØREN", "Sóren", "Ｓｏｒｅｎ"]),
    ("lukasz", ["Łukasz", "ŁUKASZ"]),
    ("gudrun", ["Guðrún", "GUÐRÚN"]),
    ("strasse", ["Straße", "STRASSE"]),
    ("aesa", ["Æsa"]),
    ("yildiz", ["Yıldız", "YİLDİZ"]),
    ("o'brien", ["O’Brien"]),
    ("김민수", ["김민수"]),
    ("ヤマダ", ["ﾔﾏﾀﾞ"]),
    ("елена", ["Ёлена"]),
]


@pytest.mark.parametrize(("folded", "spellings"), SAME_WORD)
def test_fold_and_its_pattern_agree_on_every_spelling(folded, spellings):
    for written in (unicodedata.normalize(form, one) for one in spellings for form in ("NFC", "NFD")):
        assert fold(written) == folded
        assert re.fullmatch(accent_pattern(folded), written, re.IGNORECASE)
        assert all(part in fold(written) for part in invariant_parts(folded))


def test_fold_keeps_a_superscript_apart_from_its_number():
    assert (fold("10²"), fold("HbA₁c")) == ("10²", "hba1c")


def test_accents_may_be_spelled_out():
    assert folded_spellings("Müller") == {"muller", "mueller"}
    assert re.fullmatch(accent_pattern("mueller"), "MÜLLER", re.IGNORECASE)
    assert not re.fullmatch(accent_pattern("mueller"), "Miller", re.IGNORECASE)


def test_unaccent_keeps_offsets_and_the_output_that_stored_hashes_depend_on():
    assert unaccent("Søren Łącki–Straße, Guðrún Æ e\u0301") == "Soren Lacki-Strase, Guðrun Æ e'"


def test_words_are_split_by_script():
    assert folded_words("CT를 Café_2 肺炎 किताब") == ["ct", "를", "cafe", "2", "肺", "炎", "किताब"]
