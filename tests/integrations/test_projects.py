import json
from xml.etree import ElementTree

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.apps.annotation.answer_values import Reply, format_reply
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Answer
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.documents.models import Document, Upload
from chartsift.apps.documents.text import ReadingSpan, texts_of
from chartsift.apps.integrations.labelling_tools.formats import task_of
from chartsift.apps.integrations.labelling_tools.imported_task import ImportedTask
from chartsift.jobs.worker import drain
from chartsift.parsers.rows import BadRow
from testing.factories import add_document, add_question, answer, set_labelling
from tests.documents.sample_files import zipped

TEXT = "😀 폐렴 e\u0301\r\nTook aspirin, then more Aspirin."


@pytest.fixture
def send(api_as):
    def send(member, name, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        url = f"/api/v1/projects/{member.project.slug}/interchange/"
        sent = api_as(member).post(url, {"file": SimpleUploadedFile(name, content)}, format="multipart")
        drain()
        return Upload.objects.get(pk=sent.json()["upload"])

    return send


def said(project):
    """By rater and question: the values, and the places and words of the spans."""
    found, form = {}, form_of(project.pk)
    for one in Answer.objects.filter(subject__project=project, standing="current"):
        text, reply = texts_of([one.subject.document_id])[one.subject.document_id], Reply.of(form, one)
        places = sorted(text.range_of(span) for value in reply.values for span in value.spans)
        marked = [(start, text.text[start:end]) for start, end in places]
        found[one.source.name, one.question.key] = (format_reply(form, one.question, reply), marked)
    return found


def region(start, words, label):
    value = {"start": start, "end": start + len(words), "text": words, "labels": [label]}
    return {"from_name": "ner", "to_name": "body", "type": "labels", "value": value}


def test_label_studios_labels_spans_and_raters_come_in_and_the_rest_is_listed(project, manager, send):
    at = TEXT.index("aspirin")
    kind = {"from_name": "Kind", "type": "choices", "value": {"choices": ["Note"]}}
    task = {
        "id": 1,
        "data": {"body": TEXT, "ward": "007"},
        "predictions": [{"result": []}],
        "annotations": [
            {"completed_by": 3, "result": [kind, region(at, "aspirin", "Drug"), {"type": "relation"}]},
            {"completed_by": {"email": "b@example.org"}, "result": [region(at + 1, "aspirin", "Drug")]},
            {"completed_by": 5, "result": [kind, region(2, "warfarin", "Dose")]},
            {"completed_by": 6, "was_cancelled": True, "result": []},
        ],
    }
    upload = send(manager, "project.json", [task, {"data": {"text": "x"}, "annotations": ["broken"]}])
    found = said(project)
    assert found["Label Studio user 3", "drug"] == found["b@example.org", "drug"] == ("aspirin", [(at, "aspirin")])
    assert (found["Label Studio user 5", "drug"], found["Label Studio user 5", "dose"]) == (
        ("Not stated", []),
        ("warfarin", []),
    )
    assert (found["Label Studio user 3", "kind"][0], Document.objects.get().metadata) == ("Note", {"ward": "007"})
    listed = " ".join(map(str, upload.problems.all()))
    assert all(what in listed for what in ("predictions", "relation", "do not fit", "Task 2 is not laid out"))
    assert (send(manager, "again.json", [task]).labels, Document.objects.count()) == (0, 1)


def test_another_projects_task_of_the_same_number_is_another_document(manager, send):
    for text in ("One text.", "Another."):
        send(manager, "project.json", [{"id": 1, "data": {"text": text}}])
    assert Document.objects.current().count() == 2


def test_doccanos_files_are_its_raters(project, manager, send):
    first = {"id": 1, "text": "日本 and Oslo", "label": [[0, 2, "Place"]]}
    second = {**first, "label": ["news"], "entities": [{"start_offset": 7, "end_offset": 11, "label": "Place"}]}
    send(
        manager,
        "export.zip",
        zipped({"one.jsonl": json.dumps(first).encode(), "two.jsonl": json.dumps(second).encode()}),
    )
    assert said(project) == {
        ("one", "place"): ("日本", [(0, "日本")]),
        ("two", "place"): ("Oslo", [(7, "Oslo")]),
        ("two", "label"): ("news", []),
    }


def test_brats_broken_spans_come_in_and_its_relations_are_counted(project, manager, send):
    standoff = b"T1\tSign 0 4;10 14\tleft pain\nR1\tCause Arg1:T1 Arg2:T1\nnonsense\n"
    files = {"ann1/a.txt": b"left knee\r\npain", "ann1/a.ann": standoff, "ann1/b.ann": b"T1\tSign 0 1\tx"}
    upload = send(manager, "brat.zip", zipped(files))
    assert said(project) == {("ann1", "sign"): ("left pain", [(0, "left"), (11, "pain")])}
    listed = " ".join(map(str, upload.problems.all()))
    assert all(what in listed for what in ("relations were left out (1)", "Line 3 of its", "b.ann"))


def test_a_file_of_another_kind_is_refused_by_name(manager, send):
    assert "not Label Studio's JSON" in send(manager, "table.csv", b"a,b\n1,2\n").error


def test_a_round_trip_through_label_studios_format_keeps_every_offset(project, manager, outsider, api_as, send):
    set_labelling(project, overlap_share=0)
    add_question(project, "kind", "note", "lab")
    add_question(project, "drug", kind="text", takes_many=True)
    document = add_document(project, "First page 😀", TEXT)
    reading, at = document.pages.get(number=2).reading_id, TEXT.index("aspirin")
    spans = (ReadingSpan(reading, at, at + 7), ReadingSpan(reading, len(TEXT) - 8, len(TEXT) - 1))
    answer(
        manager,
        document,
        kind=[InputValue("note", spans=(ReadingSpan(reading, 2, 4),))],
        drug=[InputValue("ASA", spans=spans), "heparin"],
    )
    client, url = api_as(manager), "/api/v1/projects/study/interchange/label-studio"
    exported = b"".join(client.get(f"{url}/tasks/").streaming_content)
    controls = {part.get("name") for part in ElementTree.fromstring(client.get(f"{url}/config/").content)}
    assert {part["from_name"] for part in json.loads(exported)[0]["annotations"][0]["result"]} <= controls
    send(outsider, "tasks.json", exported)
    assert said(outsider.project) == said(project)


def ours(raters, *results):
    return {"data": {"text": "Took aspirin.", "chartsift_raters": raters}, "annotations": [*results]}


def test_a_round_trip_invents_no_answer_for_a_rater_who_gave_none(project, manager, send):
    drug = {**region(5, "aspirin", "drug"), "from_name": "chartsift_spans", "meta": {"text": ["ASA"]}}
    kind = {"from_name": "kind", "type": "choices", "value": {"choices": ["Note"]}}
    send(manager, "tasks.json", [ours(["one", "Adjudication"], {"result": [drug]}, {"result": [kind]})])
    assert said(project) == {("one", "drug"): ("ASA", [(5, "aspirin")]), ("Adjudication", "kind"): ("Note", [])}


def test_a_deleted_annotation_gives_nobody_anothers_answers(project, manager, send):
    left = {"completed_by": 1, "result": [region(5, "aspirin", "drug")]}
    upload = send(manager, "tasks.json", [ours(["one", "two"], left)])
    assert list(said(project)) == [("Label Studio user 1", "drug")]
    assert "was deleted" in str(upload.problems.get())


def test_spans_stay_put_in_copies_of_a_text_that_differ_only_in_spacing(project, manager, send):
    texts = {"one": "Seen.\nTook aspirin.", "two": "\n  Seen.\r\nTook aspirin.", "three": "Seen.\fTook aspirin. "}
    for rater, text in texts.items():
        at = text.index("aspirin")
        send(manager, f"{rater}.jsonl", {"text": text, "label": [[at, at + 7, "Drug"]]})
    assert [words for _, marked in said(project).values() for _, words in marked] == ["aspirin"] * 3


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(["a", " ", "😀", "폐", "\r\n"])), st.sampled_from(["points", "utf-16", "unix"]))
def test_offsets_come_right_however_the_tool_counted(before, counting):
    prefix = "".join(before)
    start = {"points": len(prefix), "utf-16": len(prefix.encode("utf-16-le")) // 2, "unix": len(before)}[counting]
    task = ImportedTask(1, "", f"{prefix}word end")
    task.add_region("rater", "Label", [(start, start + 4)], "word")
    assert task.values_by_rater["rater"][0].spans == ((len(prefix), len(prefix) + 4),)


def words_of(task):
    return {rater: [mark.value for mark in marks] for rater, marks in task.values_by_rater.items()}


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.sampled_from(["a", " ", "😀", "👍🏽", "폐", "e\u0301", "\r\n"]), max_size=6),
    st.sampled_from(["points", "utf-16", "graphemes"]),
)
def test_doccanos_spans_come_right_however_it_counted(before, counting):
    prefix = "".join(before)
    start = {"points": len(prefix), "utf-16": len(prefix.encode("utf-16-le")) // 2, "graphemes": len(before)}[counting]
    text = f"{prefix} hydrochlorothiazide discontinued_yesterday"
    task = task_of(1, {"text": text, "label": [[start + 1, start + 20, "Drug"]]}, "one")
    assert (words_of(task), task.warnings) == ({"one": ["hydrochlorothiazide"]}, [])


def test_a_doccano_span_that_fits_in_several_ways_is_never_silently_chosen():
    emoji = task_of(1, {"text": "肺炎😀服用华法林每天", "label": [[0, 2, "Sign"], [5, 8, "Drug"]]}, "one")
    assert (words_of(emoji), "unclear" in emoji.warnings[0]) == ({"one": ["肺炎"]}, True)
    lines = task_of(1, {"text": "肺炎\r\n服用华法林每天", "label": [[6, 9, "Drug"]]}, "one")
    assert (words_of(lines), "Check them" in lines.warnings[0]) == ({"one": ["华法林"]}, True)


def test_an_untouched_text_or_a_lost_span_is_no_answer(project, manager, send):
    def file(*labels):
        rows = [{"text": text, "label": label} for text, label in zip(["Took ASA.", "Seen."], labels, strict=True)]
        return "\n".join(map(json.dumps, rows)).encode()

    files = {"busy.jsonl": file([[5, 8, "Drug"]], []), "idle.jsonl": file([], [])}
    files |= {"lost.jsonl": file([[50, 58, "Drug"]], []), "brat/a.txt": b"Unread.", "brat/a.ann": b""}
    upload = send(manager, "export.zip", zipped(files))
    assert said(project) == {("busy", "drug"): ("ASA", [(5, "ASA")])}
    assert Document.objects.current().count() == 3
    assert sum("idle put no label" in str(problem) for problem in upload.problems.all()) == 1


@pytest.mark.parametrize(
    ("text", "is_address"),
    [
        ("https://files.example.org/7?signature=abc", True),
        ("s3://bucket/ward 3/note", True),
        ("/data/upload/1/a.txt", True),
        ("/data/local-files/?d=notes/a b.txt", True),
        ("https://example.org was shown to the patient.", False),
        ("/ 3 tablets/day", False),
    ],
)
def test_a_files_address_is_not_taken_for_its_text(text, is_address):
    task = task_of(1, {"data": {"text": text, "ward": "Ward three"}}, "")
    assert "address of a file" in task.cause if is_address else task.text == text
    assert isinstance(task, BadRow) == is_address


def test_a_span_is_not_placed_on_the_note_that_stands_for_a_missing_text():
    span = {"from_name": "ner", "value": {"start": 1, "end": 4, "labels": ["Drug"]}}
    task = task_of(1, {"annotations": [{"completed_by": 1, "result": [span]}]}, "")
    assert words_of(task) == {"Label Studio user 1": []}


def test_raters_keep_their_answers_when_label_studio_reorders_deletes_and_copies(project, manager, api_as, send):
    def chose(name):
        return {"completed_by": {"email": name}, "result": [{"from_name": "kind", "value": {"choices": [name]}}]}

    send(manager, "tasks.json", [{"data": {"text": "Seen."}, "annotations": [*map(chose, ["a", "b", "c"])]}])
    exported = api_as(manager).get("/api/v1/projects/study/interchange/label-studio/tasks/").streaming_content
    [task] = json.loads(b"".join(exported))
    a, _, c = ({**one, "id": 40 + n, "completed_by": 1} for n, one in enumerate(task["annotations"]))
    task["annotations"] = [{**a, "id": 50, "completed_by": 2, "lead_time": 3}, c, a]
    assert words_of(task_of(1, task, "")) == {"a": ["a"], "c": ["c"], "Label Studio user 2": ["a"]}


def test_an_export_without_result_ids_is_matched_only_while_it_is_whole():
    def raters(*numbers):
        made = ({"id": n, "completed_by": 1, "result": [region(5, "aspirin", f"drug{n}")]} for n in numbers)
        return {
            rater: marks[0].question
            for rater, marks in task_of(1, ours(["one", "two"], *made), "").values_by_rater.items()
        }

    assert raters(8, 7) == {"one": "drug7", "two": "drug8"}
    unmatched = raters(8, 20)
    assert (sorted(unmatched.values()), {"one", "two"} & set(unmatched)) == (["drug20", "drug8"], set())
