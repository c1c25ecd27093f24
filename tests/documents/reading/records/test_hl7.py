import base64
import datetime as dt

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chartsift.apps.documents.reading.records.hl7 import read_hl7
from chartsift.apps.documents.reading.records.record import Patient

seeded = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])


def message(*results, numbers="007^^^North^MR", status="F", kind="ORU^R01", facility="Lab"):
    return "\r".join(
        [
            f"MSH|^~\\&|RIS|{facility}|||20250305||{kind}|1|P|2.5",
            f"PID|1||{numbers}||Müller^Ann||19620314|F",
            f"OBR|1||A1|CXR^Chest film|||202503041230{'|' * 18}{status}",
            *(results or ["OBX|1|TX|||Clear."]),
            "",
        ]
    )


@pytest.mark.parametrize("ending", ["\r", "\n", "\r\n"])
@pytest.mark.parametrize(
    "frame", ["{0}{0}", "\x0b{0}\x1c\r\x0b{0}\x1c\r", "FHS|^~\\&|\rBHS|^~\\&|\r{0}{0}BTS|2\rFTS|1"]
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_batches_frames_and_line_endings(save, ending, frame, encoding):
    first, second = read_hl7(save(frame.format(message()).replace("\r", ending), encoding=encoding))
    assert first.patient == Patient("007", "North", "Ann Müller", dt.date(1962, 3, 14), "female")
    assert (first.text, second.text, first.title) == ("Clear.", "Clear.", "Chest film")
    assert (first.clinical_date, first.source_id) == (dt.date(2025, 3, 4), "A1/CXR@Lab")


def test_escapes_repeats_and_values(save):
    results = [
        r"OBX|1|FT|||a\T\b\.br\\H\c\N\~10^9\X0A\C:\E\F\E\ ",
        "unescaped line",
        "OBX|2|SN|1^Glucose||<^5|mmol/L|4-6|L",
        "OBX|3|CWE|2^Result||P^Positive",
        "OBX|4|TX|CXR&IMP||Normal.",
        "NTE|1||Phoned.",
    ]
    [record] = read_hl7(save(message(*results)))
    assert record.text == (
        "a&b\nc\n10^9\nC:\\F\\ \nunescaped line\nGlucose: <5 mmol/L (4-6) [L]\nResult: Positive\n"
        "Impression:\nNormal.\nPhoned."
    )


def test_a_correction_has_its_originals_id(save):
    withdrawn = message("OBX|1|TX|||Wrong.||||||D", "OBX|2|TX|||Right.")
    original, corrected, partly = read_hl7(save(message() + message(status="C") + withdrawn))
    assert original.source_id == corrected.source_id
    assert (original.corrected, corrected.corrected, partly.corrected, partly.text) == (False, True, True, "Right.")


def test_numbers_of_different_authorities_stay_apart(save):
    messages = [message(numbers=f"999^^^SSA^SS~7^^^{authority}") for authority in ("North", "South")]
    messages += [message(numbers="7", facility=facility) for facility in ("East", "West")]
    keys = [record.patient.key for record in read_hl7(save("".join(messages)))]
    assert keys == ["7@North", "7@South", "7@East", "7@West"]


def test_each_order_goes_to_its_own_patient(save):
    two = message("OBX|1|TX|||One.", "PID|2||8", "OBX|1|TX|||Own.", "OBR|1||A2", "OBX|1|TX|||Two.")
    assert [(one.patient.record_number, one.text) for one in read_hl7(save(two))] == [
        ("007", "One."),
        ("8", "Own.\nTwo."),
    ]


@pytest.mark.parametrize("size", [999, 10])
def test_an_embedded_pdf_whole_or_in_pieces(save, size):
    data = base64.b64encode(pdf := b"%PDF-1.4 and its pages\xff").decode()
    results = [f"OBX|1|ED|PDF||^AP^PDF^Base64^{data[at : at + size]}" for at in range(0, len(data), size)]
    [record] = read_hl7(save(message(*results)))
    assert (record.attachment, record.attachment_type) == (pdf, "application/pdf")


def test_a_bad_message_fails_alone(save):
    other, broken, good = read_hl7(save(message(kind="ADT^A01") + message("OBX|1|ED|||^^PDF^Base64^!") + message()))
    assert ("ADT" in other.cause, "Base64" in broken.cause, broken.line, good.text) == (True, True, 5, "Clear.")


@seeded
@given(st.text("ab|^~\\&\nFE", max_size=20))
def test_escaped_text_comes_back(save, text):
    codes = {"|": "F", "^": "S", "~": "R", "\\": "E", "&": "T", "\n": ".br"}
    escaped = text.translate({ord(mark): f"\\{code}\\" for mark, code in codes.items()})
    assert next(read_hl7(save(message(f"OBX|1|TX|||<{escaped}>")))).text == f"<{text}>"


@seeded
@given(st.integers(9, len(message())))
def test_a_message_cut_anywhere_is_accounted_for(save, length):
    found = list(read_hl7(save(message()[:length] + "\r" + message())))
    assert (len(found), found[1].text) == (2, "Clear.")
