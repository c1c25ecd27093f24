"""A fax that was sent twice."""

import pytest

from chartsift.linkage.duplicate_pages import is_repeat, match_pages, signature
from chartsift.linkage.page_differences import differences
from testing.synthetic.faxes import Faxes, make_people

REPORT = """Northside Laboratories
Patient: Ada Quist\tMRN: 4471902\tDOB: 01/22/1970
Collected: 03/14/2025 08:30\tAccession: CH25X40817K
Test\tResult\tReference range
Potassium\t4.1\t3.5 - 5.1
Creatinine\t0.92\t0.60 - 1.20
Hepatitis B surface antigen\tnegative
Results outside the range are telephoned to the requesting practice on the same day.
Printed: 03/15/2025 10:02"""
FIRST = f"03/15/2025 10:05 FAX 555-201-7788\tNORTHSIDE\tP.001/001\n{REPORT}"
COVER = "FAX COVER SHEET\nTo: Records\tFrom: Northside\nPages: 2\nSending this again, as you asked."
LETTER = "Dear Dr Okoro,\nThank you for seeing this pleasant man about his painful left knee."


def test_a_duplicate_is_found_despite_another_cover_header_and_ocr():
    misread = REPORT.replace("Potassium", "Potasslum").replace("0.92", "O.92").replace("Quist", "Ouist")
    reprinted = misread.replace("03/15/2025 10:02", "04/27/2025 16:41")
    again = [COVER, f"Apr. 27. 2025 4:45PM\tNORTHSIDE\tNo. 8812\tP. 2\n{reprinted}", ""]
    assert set(signature(again)) & set(signature([FIRST]))
    assert is_repeat(again, [FIRST])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Ada Quist", "Eve Quist"),
        ("Ada Quist\tMRN: 4471902\tDOB: 01/22/1970", "Tom Brandt\tMRN: 8810345\tDOB: 09/02/1988"),
        ("03/14/2025", "03/12/2025"),
        ("4.1", "6.1"),
        ("negative", "positive"),
        ("are telephoned", "are not telephoned"),
        ("Printed", "ADDENDUM\nPrinted"),
    ],
)
def test_the_same_form_with_one_real_change(old, new):
    assert not is_repeat([REPORT.replace(old, new)], [FIRST])


def test_an_only_date_may_not_differ_even_by_a_digit_that_looks_alike():
    unnumbered = REPORT.replace("\tAccession: CH25X40817K", "")
    assert not is_repeat([unnumbered.replace("03/14/2025", "03/11/2025")], [unnumbered])


def test_a_fax_is_a_duplicate_only_if_it_has_no_new_page():
    assert is_repeat([REPORT], [LETTER, FIRST])
    assert not is_repeat([LETTER, REPORT], [FIRST])
    assert not is_repeat([REPORT, "ECG lead II"], [FIRST])
    assert (is_repeat([COVER, ""], [COVER, ""]), signature([COVER, ""])) == (False, [])


def test_a_form_shares_no_key_with_its_copies_for_other_patients():
    people = [one for one in make_people(40) if one.relative is None]
    faxes = Faxes("tuning", people)
    signatures = [signature(faxes.paper(one, recipe=2).pages) for one in people]
    keys = [key for own in signatures for key in own]
    assert len(set(keys)) == len(keys)
    assert all(0 < len(own) <= 32 and max(map(abs, own)) < 2**63 for own in signatures)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("10 mg", new) for new in ("40 mg", "1.0 mg", "100 mg", "10 mcg", "10 mg/kg", "1 0 mg", "<10 mg", "-10 mg")),
        (".5 mg", "5 mg"),
        ("½ tablet", "¼ tablet"),
        ("☐ stop", "☑ stop"),
        ("Rh +", "Rh -"),
        ("hepatitis C", "hepatitis E"),
        ("hypokalaemia", "hyperkalaemia"),
        ("10 then 40", "40 then 10"),
    ],
)
def test_a_small_change_is_shown_and_is_never_a_repeat(old, new):
    for page in (f"{REPORT}\nPlan: {{}} from today", "Plan: {} from today"):
        before, after = [LETTER, page.format(old)], [LETTER, page.format(new)]
        assert not is_repeat(after, before)
        first, *rest = differences(after[1], before[1])
        assert rest or f"{first.before}{first.old} {first.after}".split() == f"Plan: {old} from today".split()
    assert match_pages([f"{REPORT}\n{new}"], [LETTER, f"{FIRST}\n{old}"]) == {0: (1, False)}


def test_every_digit_counts_but_those_of_the_time_of_printing():
    for at in (at for at in range(REPORT.index("Printed")) if REPORT[at].isdigit()):
        for digit in set("0147") - {REPORT[at]}:
            assert differences(REPORT[:at] + digit + REPORT[at + 1 :], FIRST), REPORT[: at + 1]


@pytest.mark.parametrize(
    "line",
    [
        "Follow-up: 04/0{}/2025 10:30, call 555-201-7788 to confirm",
        "From 04/03/2025 08:00 take 1/{} tablet",
        "04/03/2025 08:30 Glucose {}40",
        "04/03/2025 08:30 Platelets 250000 INR {}.2",
        "Sentinel biopsy date: 04/0{}/2025",
        "Generator change date: 04/0{}/2025",
    ],
)
def test_a_line_that_looks_like_a_fax_line_or_a_time_of_printing_is_compared(line):
    for page in (f"{line}\n{LETTER}", f"{REPORT}\n{line}"):
        assert differences(page.format(4), page.format(2))


def test_spacing_case_and_pages_in_another_order_are_no_difference():
    again = REPORT.replace("\t", " ").replace("3.5 - 5.1", "3.5–5.1").replace("same day.", "Same\nday")
    assert is_repeat([again, LETTER], [LETTER, FIRST])
