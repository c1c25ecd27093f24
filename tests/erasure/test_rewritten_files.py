"""Other patients' messages, resources, tasks, packed files and pages stay whole."""

import base64
import io
import json
import uuid
import zipfile

import pypdf
import pypdfium2
import pytest
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile
from PIL import Image, ImageSequence
from pypdf.annotations import Link
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject, RectangleObject

from chartsift.apps.documents.importing import uploads
from chartsift.apps.documents.models import Document, Page, Patient, Upload
from chartsift.apps.documents.ocr_jobs import ocr_client
from chartsift.apps.documents.patients import move_document
from chartsift.apps.documents.stored_files import save_file
from chartsift.apps.erasure import actions
from chartsift.apps.integrations.labelling_tools.project_import import receive_project
from chartsift.jobs.worker import drain
from tests.documents.sample_files import oru, pdf, scan, table, zipped
from tests.erasure.traces import traces_of, unpacked
from tests.mailroom import fax_factories

NUMBER, NAME, OTHER = "77031955", "Zebedee Quillfeather", "52296408"


@pytest.fixture
def erase(manager):
    def erase(key=NUMBER):
        actions.erase(manager, Patient.objects.get(record_number=key).pk, record_number=key)
        drain()
        assert traces_of(f"quillfeather|xyzq|{NUMBER}|{base64.b64encode(b'xyzqxy').decode()}") == set()
        return {upload.name: upload.file.read() for upload in Upload.objects.exclude(file="")}

    return erase


@pytest.fixture
def patient(project):
    return Patient.objects.create(project=project, record_number=NUMBER, name=NAME)


def test_hl7_keeps_others_messages_of_any_type(manager, send, erase):
    head = "MSH|^~\\&|LAB|CLINIC|||20250305||ADT^A17|1|P|2.5\r"
    his, theirs = f"PID|1||{OTHER}||BIRCH^BO\rPV1|1|I\r", f"PID|1||{NUMBER}\rPV1|1|xyzq\r"
    result = oru("Well", number=OTHER, name="BIRCH^BO")
    misfiled = oru("xyzq misfiled", order="B2", number=OTHER, name="BIRCH^BO")
    his_order = "ORC|RE\rOBR|2||B3\rOBX|1|TX|||Also well\r"
    first = oru("xyzq", number=NUMBER, name="QUILLFEATHER^ZEBEDEE")
    kin = head + his + "NK1|1|QUILLFEATHER^ZEBEDEE^J|FTH\r"
    send("a.hl7", first + result + head + theirs + his + misfiled + his_order + kin)
    move_document(manager, Document.objects.get(source_id__startswith="B2").pk, record_number=f"{NUMBER}@CLINIC")
    left = result + head + his + misfiled.partition("OBR")[0] + his_order + head + his + "NK1|1|erased^erased^J|FTH\r"
    assert erase(f"{NUMBER}@CLINIC") == {"a (rest).hl7": left.encode()}


def test_hl7_fragments_go_with_the_message_that_they_continue(send, erase):
    def fragment(pointer, text):
        return f"MSH|^~\\&|LAB|CLINIC|||20250305||ORU^R01|2|P|2.5||{pointer}\rOBX|2|TX|||{text}\r"

    theirs = oru("xyzq", number=NUMBER, name="QUILLFEATHER^ZEBEDEE") + "DSC|K1\r"
    his = oru("Well", order="B2", number=OTHER, name="BIRCH^BO")
    send("a.hl7", theirs + his + "DSC|K2\r" + fragment("K1", "xyzq") + fragment("K2", "too") + fragment("K3", "xyzq"))
    assert erase(f"{NUMBER}@CLINIC") == {"a (rest).hl7": f"{his}OBX|2|TX|||too\r".encode()}


def person(who, number):
    return {"resourceType": "Patient", "id": who, "identifier": [{"value": number}]}


def report_with_result(who, number, value):
    about = {"id": number, "subject": {"reference": f"Patient/{who}"}, "code": {"text": "Result"}}
    return [
        {"resourceType": "DiagnosticReport", "result": [{"reference": f"Observation/{number}"}], **about},
        {"resourceType": "Observation", "valueString": value, **about},
    ]


def ndjson(*resources):
    return "".join(json.dumps(one) + "\n" for one in resources).encode()


def test_a_moved_fhir_report_takes_its_observations_along(manager, patient, send, erase):
    his = [person("p", OTHER), *report_with_result("p", "a", "Well")]
    send("a.ndjson", ndjson(*his, *report_with_result("p", "b", "xyzq")))
    move_document(manager, Document.objects.get(source_id="DiagnosticReport/b").pk, record_number=NUMBER)
    assert erase() == {"a (rest).ndjson": ndjson(*his)}


def test_an_incremental_export_is_erased_though_another_server_has_the_patients_id(send, erase):
    send("a.ndjson", ndjson(person("p", NUMBER), *report_with_result("p", "a", "xyzq")))
    send("since.ndjson", ndjson(*report_with_result("p", "b", "xyzq again")))
    send("other.ndjson", his := ndjson(person("p", OTHER), *report_with_result("p", "c", "Well")))
    assert erase() == {"other.ndjson": his}


def resources_of(who, number, name, text):
    subject = {"reference": f"Patient/{who}"}
    note = {"subject": subject, "content": [{"attachment": {"url": f"Binary/{who}"}}]}
    return [
        {"resourceType": kind, "id": who, **more}
        for kind, more in {
            "Patient": {"identifier": [{"value": number}], "name": [{"text": name}]},
            "DocumentReference": note | {"author": [{"reference": "Practitioner/both"}]},
            "Binary": {"contentType": "text/plain", "data": base64.b64encode(text.encode()).decode()},
            "Condition": {"subject": subject, "note": [{"text": text}]},
            "Provenance": {"target": [{"reference": f"Condition/{who}"}], "policy": [text]},
        }.items()
    ]


THEIRS, HIS = resources_of("z", NUMBER, NAME, "xyzqxy"), resources_of("b", OTHER, "Bo Birch", "Well")
DOCTOR = {"resourceType": "Practitioner", "id": "both"}


def group_of(*members):
    return {"resourceType": "Group", "member": [{"entity": one} for one in (*members, {"reference": "Patient/b"})]}


def test_a_bundle_keeps_others_resources_and_what_they_share(send, erase):
    def bundle(*resources):
        return {"resourceType": "Bundle", "entry": [{"resource": one} for one in resources]}

    send("a.json", json.dumps(bundle(*THEIRS, DOCTOR, group_of({"reference": "Patient/z"}), *HIS), indent=2))
    assert json.loads(erase()["a (rest).json"]) == bundle(DOCTOR, group_of({"display": "erased"}), *HIS)


def test_each_file_of_a_bulk_export_keeps_its_other_lines(send, erase):
    batch = {"batch": uuid.uuid4(), "batch_size": len(HIS) + 1, "wait": False}
    for theirs, his in zip(THEIRS, HIS, strict=True):
        send(f"{his['resourceType']}.ndjson", f"{json.dumps(theirs)}\n{json.dumps(his)}\n", **batch)
    send("Practitioner.ndjson", json.dumps(DOCTOR), **batch)
    drain()
    left = {f"{his['resourceType']} (rest).ndjson": his for his in HIS} | {"Practitioner.ndjson": DOCTOR}
    assert {name: json.loads(content) for name, content in erase().items()} == left


def test_others_tasks_stay(manager, patient, erase):
    tasks = [
        {"id": 1, "data": {"text": "xyzq moved"}},
        {"id": 2, "data": {"text": "Well", "mrn": OTHER, "kin": NAME}, "predictions": [{"score": 0.5}]},
        {"id": 3, "no text": "so it was not imported"},
        {"id": 4, "mrn": NUMBER, "no text": "xyzq"},
    ]
    brat = {"a.txt": "xyzq brat", "a.ann": "T1\tSite 0 4\txyzq", "b.txt": "Knee", "b.ann": "T1\tSite 0 4\tKnee"}
    for name, content in {"tasks.json": json.dumps(tasks).encode(), "brat.zip": zipped(brat)}.items():
        receive_project(manager, SimpleUploadedFile(name, content))
    drain()
    for document in Document.objects.filter(pages__reading__text__contains="xyzq"):
        move_document(manager, document.pk, record_number=NUMBER)
    Document.objects.update(metadata={})  # Another's document keeps its mention.
    left = erase()
    tasks[1]["data"]["kin"] = "*" * len(NAME)
    assert json.loads(left["tasks (rest).json"]) == tasks[1:3]
    assert members_of(left["brat (rest).zip"]) == {name: brat[name].encode() for name in ("b.txt", "b.ann")}


def members_of(content):
    archive = zipfile.ZipFile(io.BytesIO(content))
    return {name: archive.read(name) for name in archive.namelist()}


def test_a_zip_keeps_the_refused_files_that_are_not_theirs(project, patient, send, erase):
    Patient.objects.create(project=project, record_number=OTHER)
    rows = ("mrn", "text"), (OTHER, "Well"), (NUMBER, "xyzq")
    inner = zipped({"../deep.txt": "Deep"})
    files = {
        "a.txt": "Taken",
        "../b.txt": "Refused",
        "../c.txt": f"{NAME}: xyzq",
        "/d.csv": table(*rows),
        "e.zip": inner,
    }
    with zipfile.ZipFile(content := io.BytesIO(zipped(files)), "a", zipfile.ZIP_BZIP2) as archive:
        archive.writestr(f"{OTHER}_letter.txt", "Sealed")
        archive.writestr("letter.txt", "xyzq, for all that anyone can know")
    send("all.zip", content.getvalue())
    left = erase()
    assert left["all.zip/a.txt"] == b"Taken"
    assert sorted(members_of(left["all (rest).zip"]).values()) == [
        b"Deep",
        b"Refused",
        b"Sealed",
        table(*rows[:2]).encode(),
    ]


def stream(content, **entries):
    one = DecodedStreamObject()
    one.set_data(content.encode())
    one.update({NameObject(f"/{key}"): value for key, value in entries.items()})
    return one


def sharing_pdf(*pages, **forms):
    """Every page, and every form, lists all the forms."""
    writer, drawn = pypdf.PdfWriter(), DictionaryObject()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    fonts = DictionaryObject(
        {NameObject("/F"): DictionaryObject({NameObject(k): NameObject(v) for k, v in font.items()})}
    )
    shared = writer._add_object(DictionaryObject({NameObject("/XObject"): drawn, NameObject("/Font"): fonts}))
    for name, content in forms.items():
        form = stream(content, Subtype=NameObject("/Form"), BBox=RectangleObject([0, 0, 300, 600]), Resources=shared)
        drawn[NameObject(f"/{name}")] = writer._add_object(form)
    for content in pages:
        page = writer.add_blank_page(300, 300)
        page.update({NameObject("/Resources"): shared, NameObject("/Contents"): writer._add_object(stream(content))})
        page[NameObject("/Metadata")] = writer._add_object(stream("xyzq"))
    writer.add_annotation(1, Link(rect=(0, 0, 9, 9), target_page_index=0))
    writer.add_attachment("notes.txt", b"xyzq")
    writer.add_outline_item(title="xyzq", page_number=0)
    writer.add_metadata({"/Title": "xyzq"})
    writer.write(out := io.BytesIO())
    return out.getvalue()


def text_at(height, text):
    return f"BT /F 20 Tf 20 {height} Td ({text}) Tj ET "


def test_pages_of_a_pdf_come_without_what_they_share_with_the_rest(tmp_path):
    forms = {"A": text_at(100, "xyzq"), "B": text_at(100, "Well"), "Long": text_at(400, "xyzq") + text_at(100, "Fine")}
    (path := tmp_path / "fax").write_bytes(sharing_pdf("/A Do /Long Do", "/B Do", "/Long Do", "/B Do", **forms))
    out = tmp_path / "rest"
    assert ocr_client().write_excerpt(path, [2, 3, 4], out) == (".pdf", [2, 3, 4])
    assert b"xyzq" not in b"".join(unpacked(out.read_bytes()))
    old, new = pypdfium2.PdfDocument(path), pypdfium2.PdfDocument(out)
    assert [page.get_textpage().get_text_range() for page in new] == ["Well", "", "Well"]
    (picture,) = new[1].get_objects()
    assert picture.get_bitmap().to_pil().convert("L") == old[2].render(1249.99 / 300).to_pil().convert("L")


def test_pages_of_a_tiff_keep_their_pixels_and_a_damaged_one_is_left_out(tmp_path):
    first, *more = (Image.open(io.BytesIO(scan(text))).convert(mode) for text, mode in zip("ABCD", "11L1", strict=True))
    first.save(path := tmp_path / "fax", "TIFF", save_all=True, append_images=more, dpi=(204, 98), description="xyzq")
    path.write_bytes(path.read_bytes()[:-500])
    out = tmp_path / "rest"
    assert ocr_client().write_excerpt(path, [2, 3, 4], out) == (".tif", [2, 3])
    frames = [(one.mode, one.tobytes(), one.info["dpi"]) for one in ImageSequence.Iterator(Image.open(out))]
    assert frames == [(one.mode, one.tobytes(), (204, 98)) for one in more[:2]]
    assert b"xyzq" not in out.read_bytes()


def test_anothers_page_that_was_never_read_can_be_read_from_the_rest_of_the_fax(manager, project, patient, erase):
    second, third = (Patient.objects.create(project=project, record_number=number) for number in (OTHER, "68853190"))
    texts = f"{NAME} has xyzq and nothing else", "The second page was read at once", "The third page failed at first"
    stored = save_file(project.pk, "uploads", ContentFile(pdf(*texts)))
    upload = Upload.objects.create(project=project, name="fax.pdf", file=stored, size=1, kind="document", state="done")
    fax = fax_factories.add_fax(project, *texts[:2], None, file=stored, upload=upload)
    *_, document = fax_factories.file(manager, fax, *map(fax_factories.part, ([1], [2], [3]), (patient, second, third)))
    assert len(pypdfium2.PdfDocument(erase()["fax (rest).pdf"])) == 2
    assert len(pypdfium2.PdfDocument(erase(OTHER)["fax (rest).pdf"])) == 1
    assert traces_of("second page") == set()
    assert uploads.read_again(manager, document=document.pk) == 1
    drain()
    assert Page.objects.get(document=document).reading.text.strip() == texts[2]
