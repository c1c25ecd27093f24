from chartsift.apps.annotation.labelling import assignments
from chartsift.apps.annotation.questions.relabelling import send_back
from chartsift.apps.annotation.review.adjudication import comment
from chartsift.apps.annotation.team.batches import create_batch
from chartsift.apps.annotation.vocabularies.editing import import_vocabulary, save_term
from chartsift.apps.documents.models import Document
from testing.factories import add_document, add_question, add_suggestion, answer_next, set_labelling

LONG = "Pneumonoultramicroscopicsilicovolcanoconiosis_2025"
OVERFLOW = """Math.max(...[document.documentElement, ...document.querySelectorAll("main, .bench-bar, .side, aside")]
    .map((box) => box.scrollWidth - box.clientWidth))"""


def test_no_labelling_page_overflows_a_phone_or_a_tablet(project, manager, join, visit, live_server):
    first, second = join("first.annotator@hospital.example", "annotator"), join("second", "annotator")
    finding = add_question(project, "finding", LONG, f"{LONG}/early", *"abcde", is_ordered=True, name=LONG)
    add_suggestion(add_document(project, title=LONG), finding, "a")
    send_back(manager, finding, [answer_next(first, finding="a").subject_id])
    answer_next(second, finding="a")
    set_labelling(project, overlap_share=1)
    for values in zip([LONG, "early", *"abcde"], [LONG, *"abcdee"], strict=True):
        add_document(project, title=LONG)
        mine, _ = (answer_next(rater, finding=value) for rater, value in zip((first, second), values, strict=True))
    assignments.flag(first, mine.pk, comment=LONG)
    comment(manager, mine.subject_id, text=LONG)
    add_document(project)
    create_batch(manager, name=LONG, query=LONG, people=[], documents=Document.objects.all())
    vocabulary = import_vocabulary(manager, name=LONG)
    save_term(manager, vocabulary, name=LONG, synonyms=[LONG])
    pages = {
        manager: [
            *("agreement/", "progress/", "review/?list=held", f"review/{mine.subject_id}/", "vocabularies/"),
            *("questions/", "questions/+/", "questions/finding/", "questions/finding/send-back/"),
            *(f"questions/finding/options/{finding.options.first().pk}/", f"vocabularies/{vocabulary.pk}/"),
        ],
        first: ["my-answers/?show=done", f"label/{mine.pk}/"],
    }
    overflowing = []
    for member, paths in pages.items():
        tab = visit(member, "my-answers/")
        for path in paths:
            assert tab.goto(f"{live_server.url}/p/study/{path}").ok
            if path.startswith("label/"):
                tab.locator("#thread").wait_for()
            for width in (390, 768):
                tab.set_viewport_size({"width": width, "height": 800})
                overflowing += [(path, width)] if tab.evaluate(OVERFLOW) > 0 else []
    assert overflowing == []
