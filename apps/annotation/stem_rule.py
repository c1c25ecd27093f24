"""The keyword filter: a question does not apply to a text that contains none of its stems."""

from collections.abc import Sequence

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Answer, Question, Source, Status, Subject
from chartsift.apps.documents.models import Page, ReadingSettings
from chartsift.apps.documents.text import texts_of
from chartsift.ocr.pages import POOR_QUALITY
from chartsift.text.folding import fold, normalise_text
from chartsift.text.sections import section_span

RULE_NAME = "No stem in the text"


def apply_stems(form: Form, subjects: Sequence[Subject]) -> None:
    """Add and withdraw the rule's answers on locked subjects."""
    expected = _without_stems(form, subjects)
    given = Answer.objects.filter(subject__in=subjects, role=Answer.Role.RULE, standing=Answer.Standing.CURRENT)
    current = {(subject, question): pk for pk, subject, question in given.values_list("pk", "subject", "question")}
    if outdated := [pk for pair, pk in current.items() if pair not in expected]:
        Answer.objects.filter(pk__in=outdated).update(standing=Answer.Standing.WITHDRAWN)
    if missing := sorted(expected - current.keys()):
        rule = Source.named(subjects[0].project_id, Source.Type.RULE, RULE_NAME)
        Answer.objects.bulk_create(
            Answer(
                subject_id=subject_id,
                question_id=question_id,
                source=rule,
                role=Answer.Role.RULE,
                revision=form.questions[question_id].revision,
                status=Status.NOT_APPLICABLE,
                is_independent=False,
            )
            for subject_id, question_id in missing
        )


def _without_stems(form: Form, subjects: Sequence[Subject]) -> set[tuple[int, int]]:
    questions = [question for question in form.live() if question.stems]
    document_ids = {subject.document_id for subject in subjects if subject.document_id}
    if not questions or not document_ids:
        return set()
    texts, headings = texts_of(document_ids), ReadingSettings.of(subjects[0].project_id).headings
    # Poor OCR may hide a stem, so such a subject goes to a person.
    pages = Page.objects.filter(document__in=document_ids)
    poor = pages.filter(reading=None) | pages.filter(reading__quality__lt=POOR_QUALITY, reading__is_blank=False)
    poorly_read = {(document, pk) for document, page in poor.values_list("document", "pk") for pk in (None, page)}
    found = set()
    for subject in subjects:
        whole = texts[subject.document_id or 0]
        text = (whole.only(subject.page_id) if subject.page_id else whole).text
        if text.strip() and (subject.document_id, subject.page_id) not in poorly_read:
            found |= {
                (subject.pk, question.pk)
                for question in questions
                if question.level == subject.level and not _contains_stem(question, text, headings)
            }
    return found


def _contains_stem(question: Question, text: str, headings: Sequence[str]) -> bool:
    start, end = section_span(text, question.section, headings) if question.section else (0, len(text))
    searched = _searchable(text[start:end])
    return any(_searchable(stem) in searched for stem in question.stems)


def _searchable(text: str) -> str:
    """Fold the text and drop hyphens, so that case, accents and line breaks do not hide a stem."""
    return fold(normalise_text(text)).replace("- ", "").replace("-", "")
