"""Findings, fields, groups and pages go through the same loop."""

import random
from dataclasses import replace

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Fact, Question, Source, Status, Vocabulary
from chartsift.apps.annotation.questions import files
from chartsift.apps.annotation.suggestions import store_suggestions
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.annotation.vocabularies import editing, storage
from chartsift.apps.documents.models import Reading
from chartsift.apps.models import versions
from chartsift.apps.models.items import TextLoader
from chartsift.apps.models.reports import get_report
from chartsift.apps.models.scopes import get_model
from chartsift.apps.models.suggestion_builder import SuggestionBuilder
from chartsift.ml.protocol import Candidate, Prediction
from chartsift.text.term_matcher import VocabularyEntry
from testing.factories import add_document, add_question, answer, set_labelling, subject_of
from tests.models.factories import add_reports, label, noise, pathology, report, run_jobs, suggested, suggestion


@pytest.fixture(autouse=True)
def _one_person(project):
    set_labelling(project, overlap_share=0)


def marked(value):
    return [Reading.objects.get(pk=span["reading"]).text[span["start"] : span["end"]] for span in value["spans"]]


def test_a_field_is_suggested_in_its_canonical_form_with_the_original(project, manager):
    size = add_question(project, "size", kind="number", unit="mm")
    label(size, {pathology(project, n): f"{n} mm" for n in range(11, 19)})
    document = add_document(project, "Cover sheet.", "Specimen weighs 70 g.\nTumour size: 2,5 cm.\nMargin is 3 mm.")
    run_jobs()
    [value] = suggestion(document, size).values
    assert value["text"] == "25"
    assert "2,5" in value["raw"]
    assert marked(value) == [value["raw"]]
    assert "size" in get_report(manager, "size").current.learned["size"]["before"]


def test_typing_saved_rises_as_it_learns(project, manager):
    add_question(project, "size", kind="number", unit="mm")
    documents = {pathology(project, n): str(n) for n in range(11, 21)}
    for number, (document, size) in enumerate(documents.items()):
        answer(manager, document, size=size)
        if number == 4:
            run_jobs()
    assert [(step.forms, step.saved) for step in get_report(manager, "size").typing] == [(5, 0), (10, 1)]


@pytest.mark.parametrize("unclear", ["about so big", "12 kg", "900"])
def test_what_cannot_be_parsed_or_is_out_of_range_is_never_a_value(project, unclear):
    size = add_question(project, "size", kind="number", unit="mm", maximum="300")
    builder = SuggestionBuilder(get_model(project.pk, "size")[0])
    proposal = builder.propose(Prediction((Candidate(unclear, 0.99),), 0.99, (Candidate("2 cm", 0.01),)))
    stored = proposal.suggested[size.pk]
    assert (stored.reply.status, stored.reply.values, proposal.may_be_accepted) == (Status.UNANSWERED, (), False)
    assert [value.text for value in stored.runners_up] == ["20"]


def test_a_hedged_value_is_flagged_and_never_accepted(project):
    marker = add_question(project, "marker", kind="text", mappings={"her-2/neu": "HER2"})
    builder, found = SuggestionBuilder(get_model(project.pk, "marker")[0]), Candidate("HER2/neu", 0.99)
    sure, hedged = (builder.propose(Prediction((replace(found, uncertain=u),), 0.99)) for u in (False, True))
    assert (sure.may_be_accepted, hedged.may_be_accepted) == (True, False)
    assert [(v.text, v.is_uncertain) for v in hedged.suggested[marker.pk].reply.values] == [("HER2", True)]


def test_a_value_from_a_doubtful_number_carries_the_doubt_until_a_person_answers(project, manager):
    size = add_question(project, "size", kind="number")
    document = add_document(project, "Cover sheet", "")
    page = document.pages.get(number=2)
    page.reading = Reading.objects.create(page=page, text="Size 18, depth 7", doubtful=[[5, 8]], method="fast")
    page.save()
    subject = subject_of(document)
    excerpt = TextLoader(project.pk, [subject.pk]).excerpts("")[subject.pk]
    builder = SuggestionBuilder(get_model(project.pk, "size")[0])

    def propose(number):
        start = excerpt.item.text.index(number)
        return builder.propose(Prediction((Candidate(number, 0.99, ((start, start + len(number)),)),), 0.99), excerpt)

    assert (propose("7").may_be_accepted, propose("18").may_be_accepted) == (True, False)
    source = Source.named(project.pk, Source.Type.MODEL, "size")
    store_suggestions([subject], [propose("18").suggested[size.pk].row(subject.pk, size.pk, source.pk)])
    facts = Fact.objects.filter(question=size).values_list("text", "is_doubtful", "confidence")
    assert list(facts.all()) == [("18", True, 0.5)]
    answer(manager, document, size="18")
    assert list(facts.all()) == [("18", False, None)]


def test_a_finding_reads_only_its_section_and_works_untrained(project, manager):
    files.add_template(manager, "pneumonia-study")
    question = form_of(project.pk).question("pneumonia_study")
    document = add_document(project, "HISTORY: Pneumonia.\nFINDINGS: No evidence of pneumonia.\nIMPRESSION: Pneumonia.")
    silent = add_document(project, "FINDINGS: The lungs are clear.")
    run_jobs()
    assert suggested(document, question) == "negative"
    text, spans = document.pages.get().reading.text, suggestion(document, question).values[0]["spans"]
    assert spans
    assert all(text.index("No evidence") <= span["start"] < span["end"] <= text.index("IMPRESSION") for span in spans)
    assert suggestion(silent, question) is None


def test_a_vocabulary_reaches_the_learner(project, manager):
    files.add_template(manager, "pathology-form")
    Question.objects.exclude(key="diagnosis").update(is_retired=True)
    question = form_of(project.pk).question("diagnosis")
    terms = [
        VocabularyEntry("IDC", "Invasive ductal carcinoma", ("infiltrating duct carcinoma",)),
        VocabularyEntry("ILC", "Lobular cancer"),
    ]
    storage.store_terms(question.vocabulary_id, terms)
    storage.mark_changed(question.vocabulary_id)
    set_labelling(project)
    label(question, {add_document(project, f"Case {n}.\nDiagnosis: lobular cancer."): "ILC" for n in range(3)})
    document = add_document(project, "Case 9.\nDiagnosis: infiltrating duct carcinoma.")
    run_jobs()
    [value] = suggestion(document, question).values
    assert (value["text"], value["code"]) == ("Invasive ductal carcinoma", "IDC")


def test_a_groups_values_stay_paired(project, manager):
    side = add_question(project, "side", "left", "right", group="Specimen")
    size = add_question(project, "size", kind="number", unit="mm", group="Specimen")

    def specimens(*rows):
        parts = (
            f"{letter}. Breast, {s}, excision:\nTumour size: {n} mm." for letter, (s, n) in zip("AB", rows, strict=True)
        )
        return add_document(project, "\n\n".join(parts))

    for n in range(10, 18):
        rows = [("left", n), ("right", n + 20)][:: 1 if n % 2 else -1]
        sides, sizes = ([InputValue(str(row[column]), i) for i, row in enumerate(rows)] for column in (0, 1))
        answer(manager, specimens(*rows), side=sides, size=sizes)
    document = specimens(("right", 7), ("left", 55))
    run_jobs()
    expected = ("1. right; 2. left", "1. 7 mm; 2. 55 mm")
    assert (suggested(document, side), suggested(document, size)) == expected
    versions.pin(manager, "size", 1)
    later = specimens(("right", 7), ("left", 55))
    run_jobs()
    assert (suggested(later, side), suggested(later, size)) == expected
    assert suggestion(later, side).source.name == "side, version 1"


def test_no_value_is_suggested_into_rows_that_a_person_has_ordered(project, manager):
    def specimens(n):
        return add_document(
            project, f"A. Left breast:\nTumour size: {n} mm.\n\nB. Right breast:\nTumour size: 5{n} mm."
        )

    side = add_question(project, "side", "left", "right", group="Specimen")
    earlier, untouched = specimens(1), specimens(2)
    answer(manager, earlier, side=[InputValue("right", 0), InputValue("left", 1)])
    size = add_question(project, "size", kind="number", unit="mm", group="Specimen")
    for n in range(3, 9):
        sizes = [InputValue(f"{n}", 0), InputValue(f"5{n}", 1)]
        answer(manager, specimens(n), side=[InputValue("left", 0), InputValue("right", 1)], size=sizes)
    run_jobs()
    assert (suggested(untouched, side), suggested(untouched, size)) == ("1. left; 2. right", "1. 2 mm; 2. 52 mm")
    assert suggestion(earlier, size) is None


def diagnosed(project, name, seed, **columns):
    return add_document(project, f"{noise(random.Random(seed))}.\nDiagnosis: {name}.", **columns)


def test_answers_from_before_a_term_was_seeded_count_as_that_term(project, manager):
    vocabulary = Vocabulary.objects.create(project=project, name="Diagnoses")
    question = add_question(project, "diagnosis", kind="code", vocabulary=vocabulary)
    label(question, {diagnosed(project, "lobular cancer", n, is_audit=n > 5): "lobular cancer" for n in range(9)})
    editing.save_term(manager, vocabulary, name="Invasive lobular carcinoma", code="ILC", synonyms=["lobular cancer"])
    run_jobs()
    evaluation = get_report(manager, "diagnosis").current.evaluation
    assert (evaluation["items"], evaluation["wrong"]) == (3, [])


def test_a_running_learner_follows_a_managers_terms(project, manager):
    vocabulary = Vocabulary.objects.create(project=project, name="Diagnoses")
    question = add_question(project, "diagnosis", kind="code", vocabulary=vocabulary)
    document = diagnosed(project, "lobular cancer", 9)
    run_jobs()
    assert not suggestion(document, question).values
    editing.import_vocabulary(
        manager, name="Diagnoses", file=ContentFile(b"code,name\nX1,Lobular cancer\n", name="terms.csv")
    )
    run_jobs()
    found = suggestion(document, question)
    assert "X1" in [value.get("code") for value in found.values + found.runners_up]


@pytest.mark.parametrize("pinned", [None, 1])
def test_a_term_that_gets_another_code_is_suggested_under_it(project, manager, pinned):
    vocabulary = Vocabulary.objects.create(project=project, name="Diagnoses")
    term = editing.save_term(manager, vocabulary, name="Lobular cancer", code="X1")
    question = add_question(project, "diagnosis", kind="code", vocabulary=vocabulary)
    label(question, {diagnosed(project, "lobular cancer", n): "X1" for n in range(6)})
    document = diagnosed(project, "lobular cancer", 9)
    run_jobs()
    versions.pin(manager, "diagnosis", pinned)
    editing.save_term(manager, vocabulary, term.pk, name="Lobular cancer", code="ILC")
    run_jobs()
    assert [(v["text"], v["code"]) for v in suggestion(document, question).values] == [("Lobular cancer", "ILC")]


def test_a_term_that_was_turned_down_is_offered_again_once_it_is_given(project):
    vocabulary = Vocabulary.objects.create(project=project, name="Diagnoses")
    storage.store_terms(vocabulary.pk, [VocabularyEntry("ILC", "Lobular cancer")])
    vocabulary.terms.update(rejected=3)
    question = add_question(project, "diagnosis", kind="code", vocabulary=vocabulary)
    run_jobs()
    label(question, {diagnosed(project, "lobular cancer", n): "ILC" for n in range(4)})
    run_jobs()
    document = diagnosed(project, "lobular cancer", 9)
    run_jobs()
    assert suggested(document, question) == "lobular cancer"


def test_a_page_question_learns_from_its_documents_label(project, manager):
    kind = add_question(project, "type", "lab", "scan")
    page_kind = add_question(project, "page_type", "lab", "scan", level="page")
    label(kind, add_reports(project, 8))
    bundle = add_document(project, report("scan", "p"), report("lab", "p"))
    versions.change_model(manager, "page_type", learns_from="type")
    run_jobs()
    assert [suggested(bundle, page_kind, page) for page in (1, 2)] == ["scan", "lab"]
    assert get_report(manager, "page_type").model.answers == 8


def test_a_scans_image_and_boxes_follow_the_section(project):
    add_question(project, "size", kind="number")
    document = add_document(project, "HISTORY: cough", None)
    first, second = document.pages.order_by("number")
    first.image = default_storage.save("test.png", ContentFile(b"picture"))
    words = [[0, 9, 0.1, 0.1, 0.2, 0.2, 90], [10, 16, 0.3, 0.1, 0.4, 0.2, 90]]
    second.reading = Reading.objects.create(page=second, text="FINDINGS: nodule", words=words, method="ocr")
    first.save()
    second.save()
    [excerpt] = TextLoader(project.pk, [subject_of(document).pk]).excerpts("Findings").values()
    assert (excerpt.item.text, excerpt.item.image()) == ("nodule", b"picture")
    assert excerpt.item.boxes() == [(0, 6, 2, 0.3, 0.1, 0.4, 0.2)]
    [span] = excerpt.spans([(0, 6)])
    assert (span.reading, span.start, span.end) == (second.reading_id, 10, 16)
    assert excerpt.ranges([span]) == ((0, 6),)


def test_the_relabel_queue_finds_a_mistyped_field(project, reviewer, api_as):
    size = add_question(project, "size", kind="number", unit="mm")
    sizes = {pathology(project, n): str(n) for n in range(11, 33)}
    slip = next(iter(sizes))
    label(size, sizes | {slip: "111"})
    run_jobs()
    first = api_as(reviewer).get("/api/v1/projects/study/relabel/").json()["results"][0]
    assert (first["document"], first["given"], first["instead"]) == (slip.pk, "111 mm", "11 mm")
