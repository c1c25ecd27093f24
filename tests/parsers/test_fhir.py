import base64
import datetime as dt
import json

import pytest

from chartsift.errors import UserError
from chartsift.parsers.fhir.reader import read_fhir
from chartsift.parsers.record import PatientDetails

PERSON = {
    "resourceType": "Patient",
    "id": "p",
    "identifier": [{"system": "http://hl7.org/fhir/sid/us-ssn", "value": "9"}, {"system": "north", "value": "007"}],
    "name": [{"family": "Lee", "given": ["Ann"]}],
    "birthDate": "1962",
    "gender": "female",
}
ANN = PatientDetails("007", "north", "Ann Lee", None, "female", "Lee", "Ann")


def report(reference="Patient/p", **more):
    basics = {"resourceType": "DiagnosticReport", "id": "r", "effectiveDateTime": "2025-03-04T23:00:00-05:00"}
    return basics | {"subject": {"reference": reference}, "conclusion": "Clear."} | more


def attached(data, content_type):
    return {"contentType": content_type, "data": base64.b64encode(data).decode()}


def lines(*resources):
    return "\n".join(map(json.dumps, resources))


def bundle(*resources, indent=None):
    entries = [{"fullUrl": f"urn:uuid:{one['id']}", "resource": one} for one in resources]
    return json.dumps({"resourceType": "Bundle", "entry": entries}, indent=indent)


@pytest.mark.parametrize(
    "text",
    [
        lines(report(), PERSON),
        lines(report("#p", contained=[PERSON])),
        bundle(report("urn:uuid:p"), PERSON, indent=2),
        bundle(report("Patient/p/_history/2"), PERSON),
    ],
)
def test_the_patient_is_found_by_reference(save, text):
    [record] = read_fhir(save(text))
    assert (record.patient, record.text, record.clinical_date) == (ANN, "Clear.", dt.date(2025, 3, 4))
    assert (record.source_id, record.metadata) == ("DiagnosticReport/r", {"birth_date": "1962"})


def potassium(value, **more):
    return {"resourceType": "Observation", "id": "k", "code": {"text": "K"}, "valueInteger": value} | more


@pytest.mark.parametrize("written", [lines, bundle])
@pytest.mark.parametrize(
    ("old", "new"),
    [({"versionId": "9"}, {"versionId": "10"}), ({"lastUpdated": "2025-03-04"}, {"lastUpdated": "2025-03-05"})],
)
def test_an_observations_latest_version_counts_wherever_it_stands(save, written, old, new):
    versions = [potassium(7, meta=old), potassium(4, meta=new)]
    for order in (versions, versions[::-1]):
        [record] = read_fhir(save(written(report(conclusion="", result=[{"reference": "Observation/k"}]), *order)))
        assert record.text == "K: 4"


def test_another_patients_observation_is_left_out_and_named(save):
    stray = potassium(7, subject={"reference": "Patient/q"})
    [record] = read_fhir(save(lines(report(result=[{"reference": "Observation/k"}]), stray)))
    assert (record.text, "another patient" in record.not_read[0]) == ("Clear.", True)


def test_a_servers_id_is_not_taken_for_a_record_number(save):
    path = save(lines(report()))
    assert next(read_fhir(path)).patient.key == "p@FHIR"
    assert next(read_fhir(path, [save(lines(PERSON), "patients")])).patient == ANN


@pytest.mark.parametrize(
    ("attachment", "text", "data"),
    [
        (attached("Café".encode("latin-1"), "text/plain; charset=ISO-8859-1"), "Café", None),
        (attached(b"<script>x</script><p>a &lt; 10<sup>9</sup></p><p>b\0</p>", "text/html"), "a < 10⁹\nb", None),
        (attached(b"%PDF-1.4", "application/pdf"), "", b"%PDF-1.4"),
    ],
)
def test_attachments_and_replacements(save, attachment, text, data):
    link = {"code": "replaces", "target": {"reference": "DocumentReference/old"}}
    document = {"resourceType": "DocumentReference", "content": [{"attachment": attachment}], "relatesTo": [link]}
    [record] = read_fhir(save(lines(document)))
    assert (record.text, record.attachment) == (text, data)
    assert (record.status, record.replaces) == ("corrected", ("DocumentReference/old",))


def test_observations_are_the_text_even_in_a_circle(save):
    link = [{"reference": "Observation/o"}]
    size = {"comparator": "<", "value": 1.5, "unit": "cm"}
    result = {"resourceType": "Observation", "id": "o", "code": {"text": "Size"}, "valueQuantity": size}
    [record] = read_fhir(save(bundle(report(result=link, status="amended"), result | {"hasMember": link})))
    assert (record.text, record.status) == ("Size: <1.5 cm\n\nConclusion: Clear.", "corrected")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"conclusion": "", "presentedForm": [{"url": "Binary/elsewhere"}]}, "not fetched"),
        ({"presentedForm": [{"data": "!"}]}, "Base64"),
        ({"presentedForm": 5}, "not as FHIR defines"),
        ({"status": "entered-in-error", "id": "", "identifier": []}, "withdrew"),
    ],
)
def test_a_bad_resource_fails_alone(save, change, cause):
    bad, good = read_fhir(save(lines(report(**change), report())))
    assert (cause in bad.cause, bad.line, good.text) == (True, 1, "Clear.")


@pytest.mark.parametrize(
    ("elements", "text"),
    [
        ('"valueQuantity": {"value": 0.000070, "unit": "g"}', "Test: 0.000070 g"),
        ('"valueBoolean": false', "Test: false"),
        ('"valueRange": {"low": {"value": 2}, "high": {"value": 5}}', "Test: 2 to 5"),
        ('"valueInteger": 9, "referenceRange": [{"high": {"value": 4}}]', "Test: 9 (≤4)"),
        ('"valueInteger": 9, "interpretation": [{"coding": [{"code": "HH"}]}]', "Test: 9 [HH]"),
        ('"dataAbsentReason": {"coding": [{"code": "x"}, {"display": "Clotted"}]}', "Test: Clotted"),
        ('"valueString": "Cyst", "bodySite": {"text": "Right ovary"}', "Test (Right ovary): Cyst"),
        ('"valueInteger": 9, "specimen": {"reference": "Specimen/s"}', "Test (Urine): 9"),
        ('"valueInteger": 9, "status": "preliminary"', "Test: 9 (preliminary)"),
        (
            '"valueCodeableConcept": {"text": "Proteus"}, "hasMember": [{"reference": "Observation/m"}]',
            "Test: Proteus\nGentamicin (Proteus): Resistant",
        ),
    ],
)
def test_an_observation_keeps_what_it_belongs_to(save, elements, text):
    observation = f'{{"resourceType": "Observation", "id": "o", "code": {{"text": "Test"}}, {elements}}}'
    member = {"resourceType": "Observation", "id": "m", "code": {"text": "Gentamicin"}}
    others = lines(
        report(conclusion="", status="final", result=[{"reference": "Observation/o"}]),
        member | {"interpretation": [{"text": "Resistant"}]},
        {"resourceType": "Specimen", "id": "s", "type": {"text": "Urine"}},
    )
    assert next(read_fhir(save(f"{observation}\n{others}"))).text == text


def test_a_corrected_observation_without_its_report_is_not_passed_over(save):
    changed = {"resourceType": "Observation", "id": "o", "status": "entered-in-error"}
    assert "came without its report" in next(read_fhir(save(lines(changed)))).cause


@pytest.mark.parametrize("written", [lines, bundle])
def test_clinical_resources_that_are_not_read_are_counted_in_one_warning(save, written):
    pulse = potassium(72, id="v", category=[{"coding": [{"code": "vital-signs"}]}])
    others = [pulse, potassium(5, id="u"), *({"resourceType": kind, "id": "x"} for kind in ("Condition", "Encounter"))]
    reports = save(written(report(result=[{"reference": "Observation/k"}]), potassium(4), *others), "reports")
    _, warning = read_fhir(reports)
    assert (warning.is_warning, "not read: 2 Observation, 1 Condition." in warning.cause) == (True, True)
    [warning] = read_fhir(save(written(potassium(4), pulse)), [reports])
    assert "not read: 1 Observation." in warning.cause


def test_a_file_without_reports_says_so(save):
    with pytest.raises(UserError, match="no DiagnosticReport"):
        list(read_fhir(save(lines({"resourceType": "Practitioner"}))))


def test_a_bare_less_than_sign_in_html_stays(save):
    form = attached(b"<!-- x --><td>size <5 mm</td><td>" + b"<a " * 30_000, "text/html")
    [record] = read_fhir(save(lines(report(conclusion="", presentedForm=[form]))))
    assert record.text == "size <5 mm\t" + "<a " * 29_999 + "<a"
