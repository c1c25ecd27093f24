"""Messages and files that the current parsers read differently from the release that imported them."""

import io
import json

from tests.documents.sample_files import table, zipped


def _oru(order, *results, numbers="41^^^NORTH^MR", status="F", issued="202503050900", common=""):
    return "\r".join(
        [
            f"MSH|^~\\&|LIS|NORTH|||{issued}||ORU^R01|1|P|2.5",
            f"PID|1||{numbers}||Synthetic^Pat{numbers[:2]}||19700102|F",
            f"ORC|RE||{common}",
            f"OBR|1||{order}|LAB^Laboratory|||20250304{'|' * 15}{issued}|||{status}",
            *results,
            "",
        ]
    )


def _lines(*resources):
    return "".join(json.dumps(resource) + "\n" for resource in resources)


PLATELETS = "OBX|1|NM|PLT^Platelets||250|10^9/L||L~LL|||F"
PANEL = _oru("A1", PLATELETS, "OBX|2|NM|K^Potassium||6.9|mmol/L|||||F")
MESSAGES = [
    PANEL,
    _oru("A2", PLATELETS, numbers="900112222^^^SSA^SSN~42^^^NORTH^PI"),
    _oru("", PLATELETS, numbers="43^^^NORTH^MR", common="A3"),
    _oru("", PLATELETS, numbers="44^^^NORTH^MR"),
    _oru("A5", PLATELETS, numbers="45^^^SOUTH^MR~45^^^NORTH^MR"),
]
CORRECTION = _oru("A1", "OBX|2|NM|K^Potassium||4.1|mmol/L|||||C", status="C", issued="202503060900")
OUT_OF_ORDER = _oru("B1", "OBX|1|TX|||Carcinoma.||||||F", numbers="46^^^NORTH^MR") + _oru(
    "B1", "OBX|1|TX|||Favour benign.||||||P", numbers="46^^^NORTH^MR", status="P", issued="202503040900"
)
REPORT = {
    "resourceType": "DiagnosticReport",
    "id": "r",
    "status": "final",
    "subject": {"reference": "Patient/p"},
    "result": [{"reference": "Observation/o"}],
}
EXPORT = _lines(
    {"resourceType": "Patient", "id": "p", "identifier": [{"system": "north", "value": "47"}]},
    {
        "resourceType": "Observation",
        "id": "o",
        "code": {"text": "Sodium"},
        "valueQuantity": {"value": 118, "unit": "mmol/L"},
        "interpretation": [{"text": "Critical low"}],
    },
    REPORT,
)
INCREMENT = _lines(REPORT | {"status": "entered-in-error"})
_RUNS = '<w:r><w:t>Levothyroxine 50 </w:t></w:r><w:r><w:rPr><w:rFonts w:ascii="Symbol"/></w:rPr><w:t>m</w:t></w:r>'
_WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_BODY = f'<w:document xmlns:w="{_WORD}"><w:body><w:p>{_RUNS}<w:r><w:t>g</w:t></w:r></w:p></w:body></w:document>'
ROWS = table(("mrn", "born", "date", "text"), ("48", "01/02/1970", "03/04/2025", "Synthetic row."))


def fill():
    from chartsift.accounts.models import Member, Project, User
    from chartsift.apps.documents.importing.uploads import receive
    from chartsift.apps.documents.models import Document
    from chartsift.jobs.worker import drain
    from testing.factories import add_question, answer

    project = Project.objects.create(name="Feeds", slug="feeds", key="feeds", is_synthetic=True)
    member = Member.objects.create(project=project, user=User.objects.get(username="manager"), roles=["manager"])
    add_question(project, "seen", "yes", "no")
    letter = zipped({"[Content_Types].xml": "<Types/>", "word/document.xml": _BODY})
    texts = {"feed.hl7": "".join(MESSAGES), "late.hl7": OUT_OF_ORDER, "export.ndjson": EXPORT}
    for name, content in {**{name: text.encode() for name, text in texts.items()}, "letter.docx": letter}.items():
        receive(member, io.BytesIO(content), name=name)
    orders = {"date_orders": {"born": "month_first", "date": "month_first"}}
    receive(member, io.BytesIO(ROWS.encode()), name="rows.csv", mapping=orders)
    drain()
    for document in Document.objects.filter(project=project).current():
        answer(member, document, seen="yes")
    drain()


def check():
    """After the upgrade, in a backup that has them."""
    from chartsift.accounts.models import Member
    from chartsift.apps.annotation.models import Fact
    from chartsift.apps.documents.importing import reimport, uploads
    from chartsift.apps.documents.models import Document, Patient, Upload
    from chartsift.apps.documents.text import texts_of
    from chartsift.jobs.worker import claim, run_job

    if not (member := Member.objects.filter(project__slug="feeds").first()):
        return
    ours = {upload.name: upload for upload in Upload.objects.filter(project=member.project)}

    def state():
        while job := claim("test", ["read"]):
            assert run_job(job) is None
        current = Document.objects.filter(project=member.project).current()
        answered = Fact.objects.filter(state__in=Fact.BY_PEOPLE, subject__document__in=current)
        texts = {pk: joined.text for pk, joined in texts_of(current.values_list("pk", flat=True)).items()}
        return texts, answered.count(), Patient.objects.filter(project=member.project).count()

    def send(content):
        uploads.receive(member, io.BytesIO(content if isinstance(content, bytes) else content.encode()), name="again")

    def read_again(name):
        reimport.preview(member, ours[name])
        unchanged = state()
        reimport.apply(member, ours[name])
        return unchanged

    before = texts, answers, patients = state()
    assert (len(texts), answers, patients) == (9, 9, 8)
    for content in (*MESSAGES, EXPORT, ours["letter.docx"].file.read()):
        send(content)
    assert state() == before

    assert read_again("feed.hl7") == before
    read_again("letter.docx")
    uploads.map_columns(member, ours["rows.csv"], {"date_orders": {"born": "day_first", "date": "day_first"}})
    now, *counts = state()
    assert (now.keys(), counts) == (texts.keys(), [answers, patients])
    assert sum("250 10^9/L [L, LL]" in text for text in now.values()) == len(MESSAGES)
    assert any("50 µg" in text for text in now.values())
    assert str(Patient.objects.get(project=member.project, record_number="48").birth_date) == "1970-02-01"

    read_again("late.hl7")
    send(CORRECTION)
    send(INCREMENT)
    now, _, count = state()
    assert (len(now), count) == (8, patients)
    assert {"Carcinoma.", "Platelets: 250 10^9/L [L, LL]\nPotassium: 4.1 mmol/L"} <= set(now.values())
    assert not any("benign" in text or "Sodium" in text for text in now.values())
