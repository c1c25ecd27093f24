import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.text.sections import find_sections, section_span


def bodies(text, extra=()):
    return [(section.name, text[section.start : section.end]) for section in find_sections(text, extra)]


@pytest.mark.parametrize(
    "text",
    [
        "FINDINGS: Clear.\nIMPRESSION: Normal.",
        "findings\r\n\r\nClear.\r\n\r\nconclusion\r\nNormal.\r\n",
        "Findings: Clear. Impression: Normal.",
        "## Findings\nClear.\n**Impression(s):** Normal.",
        "1. Findings - Clear.\n2. Opinion : Normal.",
        "[판독소견] Clear.\n결론： Normal.",
    ],
)
def test_headings_as_people_write_them(text):
    assert bodies(text) == [("Findings", "Clear."), ("Impression", "Normal.")]


def test_words_in_a_sentence_and_subheadings_start_nothing():
    body = "LUNGS: No acute findings: see the\nhistory of smoking and other\nfindings.\nHEART: 😀"
    assert bodies(f"Findings:\n{body}") == [("Findings", body)]


def test_family_history_is_not_the_patients():
    assert bodies("FAMILY HISTORY: a\nClinical diagnosis: b") == [("Family history", "a"), ("History", "b")]


def test_a_combined_heading_opens_both():
    assert bodies("Findings/Impression: a") == [("Findings", "a"), ("Impression", "a")]


def test_a_projects_own_headings():
    text = "Findings: a\nmargins (mm): b\nImpression: c"
    assert bodies(text, ["Margins (mm):"]) == [("Findings", "a"), ("Margins (mm)", "b"), ("Impression", "c")]
    assert text[slice(*section_span(text, "MARGINS (mm)"))] == "b"
    assert text[slice(*section_span(text, "conclusion"))] == "c"


@pytest.mark.parametrize("text", ["Findings: a", "Findings: a\nImpression:\n", ""])
def test_the_whole_text_stands_in_for_a_missing_section(text):
    assert section_span(text, "Impression") == (0, len(text))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["Findings", "IMPRESSION", "소견", ":", "\n", " ", ".", "İß😀", "#", "1.", "-", "]"])))
def test_sections_are_in_order_and_inside_the_text(words):
    text = "".join(words)
    edges = [0, *(edge for section in find_sections(text) for edge in (section.start, section.end)), len(text)]
    assert edges == sorted(edges)


def test_what_the_web_process_imports_is_light():
    code = "import sys; import chartsift.parsers.file_types, chartsift.parsers.tables.records; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "pyarrow", "openpyxl", "django"}.isdisjoint(loaded)
