"""Whatever the order in which messages arrive, the sender's latest version is current."""

import json
from base64 import b64encode
from itertools import permutations

import pytest
from django.db import transaction

from chartsift.apps.documents.models import Document, Patient, ReadingSettings
from chartsift.apps.documents.patients import move_document
from chartsift.parsers import observations
from testing.factories import add_question, answer, facts_of
from tests.documents.sample_files import current_texts, outcome, pdf, table


def oru(
    *results, status="F", issued="", sent="20250310", order="|F1", numbers="7^^^North^MR", mode="P", more="", control=1
):
    """A result is `type|code|sub-id|value`, a space, and its status."""
    written = [f"OBX|{n}|{one[:-2]}||||||{one[-1]}" for n, one in enumerate(results, 1)]
    request = f"OBR|1|{order}|T^Test|||20250304{'|' * 15}{issued}|||{status}"
    header = f"MSH|^~\\&|LIS|Lab|||{sent}||ORU^R01|{control}|{mode}|2.5"
    return "\r".join([header, f"PID|1||{numbers}||Test^Alex||19700102", *filter(None, [more]), request, *written, ""])


def prose(text, status="F", **more):
    return oru(f"TX|||{text} {status}", status=status, **more)


def specimens(*found, status="F", **more):
    written = (
        f"SPM|{n}|||^{site}\rOBX|1|ST|D^Diagnosis||{text}||||||{status}\r" for n, (site, text) in enumerate(found, 1)
    )
    return oru(status=status, **more) + "".join(written)


def fhir(*resources):
    return "".join(json.dumps(resource) + "\n" for resource in resources)


def report(text, status="final", **more):
    known = {"resourceType": "DiagnosticReport", "id": "r", "subject": {"reference": "Patient/p"}}
    return known | {"status": status, "conclusion": text} | more


def warnings(upload):
    return " ".join(problem.cause for problem in upload.problems.all())


PERSON = {"resourceType": "Patient", "id": "p", "identifier": [{"system": "urn:oid:2.999.5", "value": "7"}]}
PANEL = oru("NM|N^Sodium||140 F", "NM|K^Potassium||6.9 F", issued="20250305")
ATTACHED = f"ED|||^^PDF^Base64^{b64encode(pdf('A synthetic attached carcinoma.')).decode()} F"
HISTORIES = {
    "by time": (
        [
            prose("Benign.", "P", issued="20250305"),
            prose("Left.", "C", issued="20250306"),
            prose("Both.", issued="20250307"),
        ],
        [("Both.", "final")],
    ),
    "by status": ([prose("Benign.", "P"), prose("Left."), prose("Right.", "C")], [("Right.", "corrected")]),
    "across zones": (
        [prose("Left.", issued="202503051200+0900"), prose("Right.", issued="202503050800-0500")],
        [("Right.", "final")],
    ),
    "a day without its hour": (
        [prose("Left.", issued="202503051200"), prose("Right.", "C", issued="20250305")],
        [("Right.", "corrected")],
    ),
    "withdrawn": ([prose("Benign.", "P"), prose("Left."), prose("Left.", "X")], []),
    "issued anew": (
        [prose("Left.", "X", issued="20250305"), prose("Right.", issued="20250306")],
        [("Right.", "final")],
    ),
    "one result at a time": (
        [
            PANEL,
            oru("NM|N^Sodium||135 C", status="C", issued="20250306"),
            oru("NM|K^Potassium||4.1 C", status="C", issued="20250307"),
        ],
        [("Sodium: 135\nPotassium: 4.1", "corrected")],
    ),
    "one result deleted": ([PANEL, oru("NM|K^Potassium|| D", status="C")], [("Sodium: 140", "corrected")]),
    "one result was wrong": ([PANEL, oru("NM|K^Potassium||6.9 W", status="C")], [("Sodium: 140", "corrected")]),
    "one specimen corrected": (
        [
            specimens(("Left", "Benign."), ("Right", "Benign.")),
            specimens(("Right", "Carcinoma."), status="C"),
        ],
        [("Specimen 1: Left\nDiagnosis: Benign.\nSpecimen 2: Right\nDiagnosis: Carcinoma.", "corrected")],
    ),
    "made final": (
        [oru("NM|K^Potassium||6.9 P", status="P"), oru("NM|K^Potassium|| U")],
        [("Potassium: 6.9", "final")],
    ),
    "a preliminary comment": (
        [oru("TX|I^Impression||Favour benign. P", status="P"), oru("TX|D^Diagnosis||Carcinoma. F")],
        [("Diagnosis:\nCarcinoma.", "final")],
    ),
    "an addendum": (
        [prose("Carcinoma."), oru("TX|A^Addendum||Receptors positive. C", status="C")],
        [("Carcinoma.\nAddendum:\nReceptors positive.", "corrected")],
    ),
    "the final as a file": ([prose("Benign.", "P"), oru(ATTACHED)], [("A synthetic attached carcinoma.", "final")]),
    "the filler's number comes late": (
        [prose("Benign.", "P", order="P1|"), prose("Left.", order="P1|F1")],
        [("Left.", "final")],
    ),
    "the number in ORC": (
        [prose("Left.", order="|", more="ORC|RE||F1"), prose("Right.", "C")],
        [("Right.", "corrected")],
    ),
    "a placer's number that is another order's filler number": (
        [prose("Left.", order="1|2"), prose("Right.", order="2|3")],
        [("Left.", "final"), ("Right.", "final")],
    ),
    "two specimens of one order": (
        [prose("Left.", order="P1|F1"), prose("Right.", order="P1|F2")],
        [("Left.", "final"), ("Right.", "final")],
    ),
    "fhir": (
        [
            fhir(PERSON, report("Left.", "amended", meta={"versionId": "9"})),
            fhir(report("Right.", meta={"versionId": "10"})),
        ],
        [("Right.", "final")],
    ),
    "a deleted lab result": (
        [
            fhir(
                report("", resourceType="Observation", category=[{"coding": [{"code": "laboratory"}]}], valueInteger=4)
            ),
            fhir({"resourceType": "Bundle", "entry": [{"request": {"method": "DELETE", "url": "Observation/r"}}]}),
        ],
        [],
    ),
    "changed back": (
        [prose(text, sent=f"2025031{n}", control=n) for n, text in enumerate(("Left.", "Right.", "Left."))],
        [("Left.", "final")],
    ),
    "one result changed back": (
        [oru(f"NM|K^Potassium||{k} C", status="C", sent=f"2025031{n}", control=n) for n, k in enumerate("454")],
        [("Potassium: 4", "corrected")],
    ),
    "fhir in error": ([fhir(PERSON, report("Left.")), fhir(report("", "entered-in-error", subject=None))], []),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_every_order_of_arrival_ends_alike_and_a_resend_changes_nothing(send, name):
    messages, expected = HISTORIES[name]
    for order in permutations(messages):
        with transaction.atomic():
            # Two messages come in one file, and so in one batch.
            for content in [order[0], "".join(order[1:])]:
                send("feed", content)
            current = list(Document.objects.current().order_by("pk"))
            assert sorted(zip(current_texts(), (one.status for one in current), strict=True)) == expected, order
            assert outcome(send("feed", "".join(messages))).keys() <= {"skipped", "warnings"}
            assert list(Document.objects.current().order_by("pk")) == current
            assert Patient.objects.count() == 1
            transaction.set_rollback(True)


def test_a_final_with_the_same_words_keeps_its_answers_and_shows_its_status(send, project, manager, pages_as, api_as):
    add_question(project, "result", "normal", "abnormal")
    send("feed", prose("No nodule.", "P"))
    answer(manager, document := Document.objects.get(), result="normal")
    places = ["documents/", "documents/?view=table", f"documents/{document.pk}/", f"patients/{document.patient_id}/"]
    assert all(">Preliminary<" in pages_as(manager).get(f"/p/study/{place}").text for place in places)

    assert outcome(send("feed", prose("No nodule.", issued="202503051200"))) == {"updated": 1}
    assert "result" in facts_of(document)
    [found] = api_as(manager).get("/api/v1/projects/study/documents/?q=report_status:final").json()["results"]
    assert (found["id"], found["status"], found["issued_at"][:10]) == (document.pk, "final", "2025-03-05")


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (prose("Left.", "X"), prose("Left."), "has withdrawn"),
        (prose("Left.", "C"), prose("Right.", sent="20250311"), "sent after the current version"),
        (prose("Left.", issued="20250305"), prose("Right.", "P", issued="20250306"), "replaces a final"),
        (PANEL, oru("NM|N^Sodium||140 F", status="C"), "results that this one lacks"),
        (oru("TX|G^Gross||Skin. F", "TX|D^Dx||Left. F"), oru("TX|D^Dx||Right. C", status="C"), "only part"),
        (PANEL, prose("One.", order="|F2") + "DSC|K1\r", "has not arrived"),
        (PANEL, fhir(report("Low.", result=[{"reference": "Observation/9"}])), "were not sent"),
        (PANEL, fhir(report("Low.")), "only by the server's id"),
        (specimens(("Left", "Benign.")), specimens(("Right", "Carcinoma."), sent="20250311"), "this one lacks"),
        (prose("Left."), prose("Right.").replace("202503", "202603"), "another date has its order number"),
        (prose("Left."), prose("Right.", "C", numbers="8^^^North^MR"), "Another patient has a report"),
        (prose("Left.", "C"), prose("Right.", numbers="8^^^North^MR"), "Another patient has a report"),
    ],
)
def test_a_doubt_is_named(send, first, second, said):
    send("feed", first)
    assert said in warnings(send("feed", second))


@pytest.mark.parametrize(
    ("first", "second", "control"),
    [
        (prose("Left."), prose("Right.", sent="20250311", control=2), 1),
        (prose("Left."), prose("Right.", "C", sent="20250311", control=2), 3),
        (prose("Left."), prose("Left.", "X", sent="20250311", control=2), 3),
        (prose("Left."), oru("TX|A^Addendum||Receptors positive. F", sent="20250311", control=2), 3),
        (oru("NM|K^Potassium||4 F"), oru("NM|N^Sodium||140 F", sent="20250311", control=2), 3),
    ],
    ids=["its control id", "corrected", "withdrawn", "an addendum", "another result"],
)
def test_a_resend_with_a_new_time_undoes_nothing(send, first, second, control):
    send("feed", first + second)
    current = list(Document.objects.current())
    send("feed", first.replace("20250310||ORU^R01|1", f"20250312||ORU^R01|{control}"))
    assert list(Document.objects.current()) == current


def test_a_file_that_is_changed_back_is_current_again(send):
    other = f"ED|||^^PDF^Base64^{b64encode(pdf('A synthetic attached cyst.')).decode()} F"
    send("feed", "".join(oru(file, sent=f"2025031{n}") for n, file in enumerate((ATTACHED, other, ATTACHED, ATTACHED))))
    assert (current_texts(), Document.objects.count()) == (["A synthetic attached carcinoma."], 3)


def test_an_addendum_about_one_specimen_does_not_stand_under_the_other(send):
    def order(site, result, status="F"):
        return oru(result, status=status) + f"SPM|1|||^{site}\r"

    right = order("Right", "ST|D^Diagnosis||Benign. F")
    send("feed", order("Left", "ST|D^Diagnosis||Carcinoma. F") + right[right.index("OBR") :])
    send("feed", order("Left", "ST|A^Addendum||Receptors positive. C", "C"))
    assert current_texts()[0].split("\n") == [
        *("Specimen: Left", "Diagnosis: Carcinoma."),
        *("Specimen: Right", "Diagnosis: Benign."),
        *("Specimen: Left", "Addendum: Receptors positive."),
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_a_new_version_does_not_merge_all_the_earlier_ones_again(send, monkeypatch, step):
    merges, updated = [], observations.updated
    monkeypatch.setattr(observations, "updated", lambda *given: merges.append(1) or updated(*given))
    sent = [oru(f"NM|K^Potassium||{n} C", status="C", issued=f"2025030510{n}") for n in range(10, 50)]
    send("feed", "".join(sent[::step]))
    assert current_texts() == ["Potassium: 49"]
    assert len(merges) < 4 * len(sent)


def test_a_warning_is_about_the_latest_version_of_those_in_one_file(send):
    link = "OBX|2|RP|||elsewhere.pdf\r"
    assert outcome(send("feed", prose("Left.", "P") + link + prose("Left."))) == {"added": 1, "updated": 1}
    later = prose("Right.", "P", order="|F2") + prose("Right.", order="|F2") + link
    assert "only links to" in warnings(send("feed", later))


def test_a_correction_follows_a_report_that_was_moved(send, project, manager):
    send("feed", prose("Left."))
    right = Patient.objects.create(project=project, record_number="8")
    move_document(manager, Document.objects.get().pk, record_number="8")
    send("feed", prose("Right.", "C"))
    assert (current_texts(), Document.objects.current().get().patient) == (["Right."], right)
    send("feed", prose("Right.", "X"))
    assert current_texts() == []


def test_an_incremental_export_keeps_unchanged_observations(send):
    def result(name, value):
        return {"resourceType": "Observation", "id": name, "code": {"text": name}, "valueInteger": value}

    listed = [{"reference": "Observation/Sodium"}, {"reference": "Observation/Urea"}]
    send("all.ndjson", fhir(PERSON, result("Sodium", 140), result("Urea", 30), report("", result=listed)))
    upload = send("since.ndjson", fhir(result("Urea", 3), report("", "corrected", result=listed)))
    assert (outcome(upload), current_texts()) == ({"superseded": 1}, ["Sodium: 140\nUrea: 3"])

    deleted = {"request": {"method": "DELETE", "url": "DiagnosticReport/r"}}
    send("deleted.ndjson", fhir({"resourceType": "Bundle", "type": "transaction", "entry": [deleted]}))
    assert current_texts() == []


def test_two_servers_patients_with_one_id_stay_apart(send):
    other = PERSON | {"identifier": [{"system": "south", "value": "9"}]}
    send("a.ndjson", fhir(PERSON, report("Left.")))
    send("b.ndjson", fhir(other, report("Right.", id="s")))
    assert "Several patients" in warnings(send("c.ndjson", fhir(report("Whose?", id="t"))))
    filed = Document.objects.order_by("pk").values_list("patient__record_number", flat=True)
    assert list(filed) == ["7@urn:oid:2.999.5", "9@south", None]


def test_any_record_number_finds_the_patient_and_the_upload_says_so_once(send):
    both = "7^^^North^MR~5^^^Annex^MR"
    upload = send("feed", prose("One.", numbers=both) + prose("Two.", numbers=both, order="|F2"))
    assert (upload.warnings, "several record numbers" in warnings(upload)) == (1, True)
    send("feed", prose("Three.", order="|F3") + prose("Four.", numbers="5^^^Annex^MR", order="|F4"))
    assert Patient.objects.get().documents.count() == 4


def test_a_named_authority_joins_messages_resources_and_tables(send, project):
    ReadingSettings.objects.create(project=project, record_authority=["north", "2.999.5"])
    assert outcome(send("feed", prose("One.", numbers="5^^^Annex^MR~7^^^North^PI"))) == {"added": 1}
    send("export", fhir(PERSON, report("Two.")))
    send("table.csv", table(("mrn", "text"), ("7", "Three.")))
    patient = Patient.objects.get()
    assert (patient.record_number, patient.family_name, patient.documents.count()) == ("7@North", "Test", 3)
    unnamed = {"identifier": [{"value": "5"}, *PERSON["identifier"]], "id": "q"}
    send("export", fhir(PERSON | unnamed, report("Five.", id="s", subject={"reference": "Patient/q"})))
    assert patient.documents.count() == 4
    assert "no record number from north" in warnings(send("feed", prose("Four.", numbers="6^^^Annex^MR")))


def test_a_list_that_lost_its_zeros_adds_no_duplicates(send):
    header = ("mrn", "name", "dob")
    send("a.csv", table(header, ("007", "Alex Test", "1970-01-02"), ("008", "Sam Test", "1971-01-02")))
    upload = send("b.csv", table(header, ("7", "Alex Test", "1970-01-02"), ("8", "Kim Other", "1980-01-02")))
    assert "was taken for one on file" in warnings(upload)
    assert sorted(Patient.objects.values_list("record_number", flat=True)) == ["007", "008", "8"]


def test_a_training_message_is_filed_only_where_that_is_asked_for(send, project):
    upload = send("feed", prose("Practice.", mode="T") + prose("Real.", order="|F2"))
    assert (outcome(upload), "training" in warnings(upload)) == ({"added": 1, "failed": 1}, True)
    ReadingSettings.objects.create(project=project, accept_test_messages=True)
    assert outcome(send("feed", prose("Practice.", mode="D"))) == {"added": 1}


def structured_report(text, uid, flag, replaces=""):
    from io import BytesIO

    from pydicom import Dataset, dcmwrite

    def item(**elements):
        (found := Dataset()).update(elements)
        return found

    dataset = item(SOPClassUID="1.2.840.10008.5.1.4.1.1.88.11", SOPInstanceUID=uid, VerificationFlag=flag)
    dataset.update({"PatientID": "7", "PatientName": "Test^Alex", "StudyDate": "20250304"})
    dataset.ContentSequence = [item(ValueType="TEXT", TextValue=text)]
    if replaces:
        series = item(ReferencedSOPSequence=[item(ReferencedSOPInstanceUID=replaces)])
        dataset.PredecessorDocumentsSequence = [item(ReferencedSeriesSequence=[series])]
    dcmwrite(out := BytesIO(), dataset, implicit_vr=True, enforce_file_format=True)
    return out.getvalue()


def test_a_dicom_report_has_its_patient_date_and_status(send):
    send("draft.dcm", draft := structured_report("Favour benign.", "1.2.1", "UNVERIFIED"))
    found = Document.objects.get()
    assert (found.patient.name, str(found.clinical_date), found.status) == ("Alex Test", "2025-03-04", "preliminary")
    assert found.metadata["status"] == "unverified"
    send("signed.dcm", structured_report("Carcinoma.", "1.2.2", "VERIFIED", replaces="1.2.1"))
    assert outcome(send("draft.dcm", draft)) == {"skipped": 1}
    assert (current_texts(), Document.objects.current().get().status) == (["Carcinoma."], "final")
