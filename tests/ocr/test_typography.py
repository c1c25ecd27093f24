import pytest

from chartsift.text.folding import fold
from chartsift.text.typography import subscript, superscript, symbol_text


@pytest.mark.parametrize(
    ("raised", "written"),
    [
        ("9", "⁹"),
        ("−3 ", "⁻³ "),
        ("2+", "²⁺"),
        ("99m", "⁹⁹ᵐ"),
        ("a", "ᵃ"),
        ("o", "°"),
        ("st", "st"),
        ("®", "®"),
        (" ", " "),
        ("1.5", "^(1.5)"),
        ("1,2", "^(1,2)"),
        ("H", "^(H)"),
        (" see note", " ^(see note)"),
    ],
)
def test_raised_text_cannot_join_the_number_before_it(raised, written):
    assert superscript(raised) == written


def test_lowered_digits_change_and_letters_stay():
    assert [subscript(text) for text in ("2", "1c", "max")] == ["₂", "₁c", "max"]


@pytest.mark.parametrize(
    ("font", "codes", "shown"),
    [
        ("Symbol", "m \uf06d\xb3\xa3<0.1\xad\xaf", "µ µ≥≤<0.1↑↓"),
        ("ABCDEF+SymbolMT", "ab", "αβ"),
        ("Symbol", "α≥", "α≥"),
        ("Wingdings-Regular", "oq\xa8\xfe\xfdx\xfc\xfb\xe0\xe9", "☐☐☐☑☒☒✓✗→↑"),
        ("Wingdings 2", "\xa3RSTPO", "☐☑☒☒✓✗"),
        ("Wingdings 3", "#$", "↑↓"),
        ("Webdings", "a", "✓"),
        ("Segoe UI Symbol", "mg", "mg"),
        ("Arial", "mg", "mg"),
    ],
)
def test_a_symbol_font_gives_the_signs_that_it_shows(font, codes, shown):
    assert symbol_text(font, codes) == shown


def test_search_finds_a_name_with_a_subscript_but_takes_no_power_for_a_number():
    assert [fold(f"HbA{subscript('1c')}"), fold(f"B{subscript('12')}")] == ["hba1c", "b12"]
    assert fold(f"10{superscript('5')}") != "105"
