"""Turns people's facts into examples. Only this module decides what may train or evaluate a model."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Q

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Answer, Fact, Question, Status, Subject, Term
from chartsift.apps.documents.text import ReadingSpan
from chartsift.apps.models.items import LOAD_BATCH_SIZE, SubjectText, TextLoader
from chartsift.apps.models.scopes import ModelScope
from chartsift.ml.protocol import Example
from chartsift.ml.rows import encode_rows
from chartsift.sql import fetch_rows

BORROWED_WEIGHT = 0.3
"""A page may be a cover sheet or an attachment, so its document's label counts for less than its own."""

# Facts are replaced and never updated, so their ids show any change.
_FINGERPRINTS = """
    SELECT subject.id, min(fact.id), sum(fact.id)::bigint, document.patient_id, (
        SELECT max(reading_id) FROM documents_page page
        WHERE page.document_id = subject.document_id AND page.id = coalesce(subject.page_id, page.id)
    )
    FROM annotation_fact fact
    JOIN annotation_subject answered ON answered.id = fact.subject_id
    JOIN annotation_subject subject ON {link}
    LEFT JOIN documents_document document ON document.id = subject.document_id
    WHERE fact.question_id = ANY(%(questions)s) AND fact.state IN ('adjudicated', 'agreed', 'one_person')
        AND fact.status IN ('given', 'not_stated') AND subject.is_audit = %(audit)s
        AND subject.state IN ('waiting', 'disputed', 'complete')
        AND answered.state IN ('waiting', 'disputed', 'complete')
    GROUP BY subject.id, document.id HAVING count(DISTINCT fact.question_id) = cardinality(%(questions)s::bigint[])
    ORDER BY 2, 1
"""
_OWN = "subject.id = answered.id"
_BORROWED = """subject.document_id = answered.document_id AND subject.page_id IS NOT NULL AND NOT EXISTS (
    SELECT FROM annotation_answer WHERE subject_id = subject.id AND question_id = %(own)s AND standing = 'current'
)"""

Fingerprint = tuple[bool, int, int, int | None, int | None]
"""Whether the label is borrowed, the first fact's id, and then what changes with its facts, patient and text."""


@dataclass(frozen=True)
class LabelledSubject:
    subject_id: int
    example: Example
    answer_ids: tuple[int, ...]
    fact_id: int
    is_borrowed: bool


def training_subjects(scope: ModelScope, learns_from: int | None = None) -> dict[int, Fingerprint]:
    """The subjects that may be trained on, oldest answer first."""
    own = _fingerprints(_OWN, [question.pk for question in scope.questions], audit=False)
    borrowed = _fingerprints(_BORROWED, [learns_from], audit=False, own=scope.question.pk) if learns_from else {}
    return borrowed | own


def evaluation_subjects(scope: ModelScope) -> dict[int, Fingerprint]:
    """The evaluation subjects on which every question has a blind answer."""
    fingerprints = _fingerprints(_OWN, [question.pk for question in scope.questions], audit=True)
    blind = Answer.objects.filter(subject=OuterRef("pk"), role=Answer.Role.LABEL, is_independent=True)
    subjects = Subject.objects.filter(pk__in=list(fingerprints))
    for question in scope.questions:
        theirs = blind.filter(question=question, standing=Answer.Standing.CURRENT)
        subjects = subjects.filter(Exists(theirs.exclude(status__in=[Status.UNANSWERED, Status.NOT_APPLICABLE])))
    independent = set(subjects.values_list("pk", flat=True))
    return {pk: fingerprint for pk, fingerprint in fingerprints.items() if pk in independent}


def load_labelled(
    scope: ModelScope, fingerprints: Mapping[int, Fingerprint], learns_from: int | None = None
) -> list[LabelledSubject]:
    """In the order given. A subject with no text, or whose options have all been retired, is left out."""
    ids = list(fingerprints)
    labelled: list[LabelledSubject] = []
    for start in range(0, len(ids), LOAD_BATCH_SIZE):
        some = {pk: fingerprints[pk] for pk in ids[start : start + LOAD_BATCH_SIZE]}
        labelled += _load(scope, some, learns_from)
    return labelled


def load_training_set(scope: ModelScope, learns_from: int | None) -> list[LabelledSubject]:
    return load_labelled(scope, training_subjects(scope, learns_from), learns_from)


def active_option_key(form: Form, option_id: int) -> str | None:
    """A merged option is what it became, and a retired one is its nearest parent that is still offered."""
    return next((option.key for option in reversed(form.lineage(option_id)) if not option.is_retired), None)


def _fingerprints(link: str, questions: list[int], *, audit: bool, own: int = 0) -> dict[int, Fingerprint]:
    rows = fetch_rows(_FINGERPRINTS.format(link=link), {"questions": questions, "audit": audit, "own": own})
    return {pk: (bool(own), first, total, patient, text) for pk, first, total, patient, text in rows}


def _load(scope: ModelScope, fingerprints: Mapping[int, Fingerprint], learns_from: int | None) -> list[LabelledSubject]:
    documents = {}
    if borrowed := [pk for pk, fingerprint in fingerprints.items() if fingerprint[0]]:
        pages = Subject.objects.filter(pk__in=borrowed, document__subjects__level="document")
        documents = dict(pages.values_list("pk", "document__subjects"))
    about = Q(subject__in=fingerprints.keys() - documents.keys(), question__in=scope.questions)
    about |= Q(subject__in=set(documents.values()), question=learns_from)
    facts: dict[int, list[Fact]] = defaultdict(list)
    for fact in Fact.objects.filter(about, state__in=Fact.BY_PEOPLE).order_by("row", "pk"):
        facts[fact.subject_id].append(fact)
    if coded := [fact for some in facts.values() for fact in some if fact.code]:
        _clear_removed_codes(scope, coded)
    if scope.form.inputs_of(scope.question):
        _clear_spans_of_inputs(scope, facts)
    answers: dict[int, list[int]] = defaultdict(list)
    counted = Answer.objects.filter(about, standing=Answer.Standing.CURRENT)
    for subject_id, pk in counted.filter(role__in=[Answer.Role.LABEL, Answer.Role.ADJUDICATION]).values_list(
        "subject", "pk"
    ):
        answers[subject_id].append(pk)

    labelled = []
    for pk, excerpt in TextLoader(scope.project_id, fingerprints).excerpts(scope.section).items():
        answered = documents.get(pk, pk)
        if facts[answered] and (example := _example(scope, excerpt, facts[answered], is_borrowed=pk in documents)):
            labelled.append(
                LabelledSubject(pk, example, tuple(answers[answered]), fingerprints[pk][1], pk in documents)
            )
    return labelled


def _clear_removed_codes(scope: ModelScope, coded: Sequence[Fact]) -> None:
    """Where a term was removed or given another code, use its name."""
    terms = Term.objects.filter(vocabulary__questions__in=scope.questions, code__in={fact.code for fact in coded})
    known = set(terms.values_list("code", flat=True))
    for fact in coded:
        fact.code = fact.code if fact.code in known else ""


def _clear_spans_of_inputs(scope: ModelScope, facts: Mapping[int, Sequence[Fact]]) -> None:
    """A calculated value has its inputs' evidence, which must not teach that "25 mm" is a way to write T2."""
    inputs = Fact.objects.filter(subject__in=facts, question__in=scope.form.inputs_of(scope.question))
    for subject_id, spans in inputs.values_list("subject", "spans"):
        for fact in facts[subject_id]:
            fact.spans = [span for span in fact.spans if span not in spans]


def _example(scope: ModelScope, excerpt: SubjectText, facts: Collection[Fact], *, is_borrowed: bool) -> Example | None:
    given = [fact for fact in facts if fact.status == Status.GIVEN]
    named = [(fact, value) for fact in given if (value := _value(scope.form, scope.question, fact, is_borrowed))]
    if given and not named:
        return None
    if scope.is_group:
        rows = [
            [[value for f, value in named if (f.row, f.question_id) == (row, q.pk)] for q in scope.questions]
            for row in sorted({fact.row for fact, _ in named})
        ]
        return Example(excerpt.item, encode_rows(rows))
    spans = excerpt.ranges(ReadingSpan(**span) for fact, _ in named for span in fact.spans)
    values = tuple(dict.fromkeys(value for _, value in named))
    return Example(excerpt.item, values, spans, BORROWED_WEIGHT if is_borrowed else 1.0)


def _value(form: Form, question: Question, fact: Fact, is_borrowed: bool) -> str | None:
    if not fact.option_id:
        return fact.code or fact.text
    if fact.option_id not in form.options:
        return None  # The option is newer than this copy of the form. The form's change triggers a reload.
    if not is_borrowed:
        return active_option_key(form, fact.option_id)
    for option in reversed(form.lineage(fact.option_id)):
        if same := form.find_options(question, option.key) or form.find_options(question, option.name):
            return active_option_key(form, same[0].pk)
    return None
