import re

from chartsift.text.ocr_confusions import (
    Resemblance,
    as_digits,
    lookalike_characters,
    lookalike_key,
    lookalike_pattern,
    one_error_variants,
    repair_ocr,
)

ALPHABET = "0123456789 abcdefghijklmnopqrstuvwxyz rn cl vv"


def test_stored_keys_do_not_change():
    assert lookalike_key(ALPHABET) == "oi234s67b9 abcdefghijkimnopqrstuvwxyz m d w"
    assert lookalike_characters(f"{ALPHABET} |!Q") == "o1z34s67b9 abedefgh1jk1mnopqrstuvwxyz rn e1 vv 11q"


def test_repair_corrects_numbers_and_words_but_not_codes():
    assert repair_ocr("J0hn 2O24-O1~l5, B12, S19-4412") == "John 2024-01-15, B12, S19-4412"


def test_a_level_limits_which_letters_become_digits():
    assert (as_digits("OlSG"), as_digits("OlSG", Resemblance.IDENTICAL)) == ("0156", "01SG")


def test_a_pattern_matches_misread_phrases_only():
    pattern = re.compile(lookalike_pattern("date_of_birth name"))
    assert all(map(pattern.fullmatch, ["DATE 0F B1RTH", "Narne", "dateofbirth"]))
    assert not pattern.fullmatch("game")


def test_only_letters_that_look_alike_are_exchanged():
    assert "carcinoma" in one_error_variants("careinoma")
    assert "microcytic" not in one_error_variants("macrocytic")
