"""The rule that answers a question for a text that holds none of its stems."""

import unicodedata
from collections.abc import Sequence

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Answer, Question, Source, Status, Subject
from chartsift.apps.documents.models import Page, ReadingSettings
from chartsift.apps.documents.text import texts_of
from chartsift.ocr.pages import POOR_QUALITY
from chartsift.text.sections import section_span

RULE_NAME = "No stem in the text"


def apply_stems(form: Form, subjects: Sequence[Subject]) -> None:
    """Add and withdraw the rule's answers on locked subjects."""
    due = _without_stems(form, subjects)
    given = Answer.objects.filter(subject__in=subjects, role=Answer.Role.RULE, standing=Answer.Standing.CURRENT)
    standing = {(subject, question): pk for pk, subject, question in given.values_list("pk", "subject", "question")}
    if outdated := [pk for pair, pk in standing.items() if pair not in due]:
        Answer.objects.filter(pk__in=outdated).update(standing=Answer.Standing.WITHDRAWN)
    if missing := sorted(due - standing.keys()):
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
    # A stem may stand on a page that could not be read well, so such a subject goes to a person.
    pages = Page.objects.filter(document__in=document_ids)
    poor = pages.filter(reading=None) | pages.filter(reading__quality__lt=POOR_QUALITY, reading__is_blank=False)
    doubtful = {
        key for document, page in poor.values_list("document", "pk") for key in ((document, None), (document, page))
    }
    found = set()
    for subject in subjects:
        whole = texts[subject.document_id or 0]
        text = (whole.only(subject.page_id) if subject.page_id else whole).text
        if text.strip() and (subject.document_id, subject.page_id) not in doubtful:
            found |= {
                (subject.pk, question.pk)
                for question in questions
                if question.level == subject.level and not _contains_stem(question, text, headings)
            }
    return found


def _contains_stem(question: Question, text: str, headings: Sequence[str]) -> bool:
    start, end = section_span(text, question.section, headings) if question.section else (0, len(text))
    searched = _plain(text[start:end])
    return any(_plain(stem) in searched for stem in question.stems)


def _plain(text: str) -> str:
    """Without the ligatures, letter case and broken lines that would hide a stem."""
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return folded.replace("- ", "").replace("-", "").replace("\xad", "")
