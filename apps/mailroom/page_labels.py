"""Training labels for splitting faxes, stored as answers to a built-in question about the original pages."""

from collections.abc import Mapping, Sequence

from django.db.models import QuerySet

from chartsift.accounts.models import Member
from chartsift.apps.annotation import answers, facts
from chartsift.apps.annotation.answer_values import Reply, Value
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Answer, Level, Option, Question, Source, Status, Subject
from chartsift.apps.mailroom.models import SetAsideReason, Sheet

QUESTION = "mail:cut"  # Users' keys cannot contain a colon.
STARTS, CONTINUES, COVER, BLANK = "starts", "continues", SetAsideReason.COVER.value, SetAsideReason.BLANK.value
OPTIONS = {STARTS: "Starts a document", CONTINUES: "Continues a document", COVER: "Cover sheet", BLANK: "Blank"}


def clerk_source(member: Member) -> Source:
    """A source separate from the user's own, so that they can still be assigned the same subject."""
    return Source.named(member.project_id, Source.Type.PERSON, f"{member.user.username} (mail room)")


def current_answers(project_id: int) -> QuerySet[Answer]:
    question = Question.objects.filter(project=project_id, key=QUESTION).first()
    return Answer.objects.filter(question=question, standing=Answer.Standing.CURRENT)


def option_keys(project_id: int) -> dict[int, str]:
    return dict(Option.objects.filter(question__project=project_id, question__key=QUESTION).values_list("pk", "key"))


def record_page_labels(member: Member, sheets: Sequence[Sheet], labels: Mapping[int, str]) -> None:
    """Save `labels`, which maps sheet numbers to keys of `OPTIONS`. Call it under the filing lock.

    Only superseded pages get labels, so these subjects appear in no queue, count or search.
    """
    history = Sheet.objects.filter(fax=sheets[0].fax_id, original_page__document__superseded_at__isnull=False)
    documents = dict(history.values_list("original_page", "original_page__document"))
    if not documents:
        return
    question = _question(member.project_id)
    options = {key: pk for pk, key in option_keys(member.project_id).items()}
    subjects = {subject.page_id: subject for subject in _subjects(member.project_id, documents)}
    earlier = {a.subject_id: a for a in current_answers(member.project_id).filter(subject__in=subjects.values())}
    clerk, model = clerk_source(member), Source.named(member.project_id, Source.Type.MODEL, f"{QUESTION}, learning")
    new, replaced = [], []
    for sheet in (sheet for sheet in sheets if sheet.original_page_id in subjects):
        subject, key = subjects[sheet.original_page_id], labels.get(sheet.number)
        old = earlier.get(subject.pk)
        if (old and old.values[0]["option"]) == (key and options[key]):
            continue
        replaced += [old] if old else []
        if key:
            shown = None
            if sheet.guess:
                values = [{"option": options[sheet.guess]}]
                shown = {"source": model.pk, "status": Status.GIVEN, "values": values, "confidence": sheet.confidence}
            reply = Reply(Status.GIVEN, (Value(option=options[key]),))
            details = {"is_independent": False, "suggestion_shown": shown, "took_suggestion": key == sheet.guess}
            new.append(answers.new_answer(subject.pk, question, clerk, reply, **details))
    changed = {answer.subject_id for answer in (*new, *replaced)}
    answers.add_answers(form_of(member.project_id), [s for s in subjects.values() if s.pk in changed], new, replaced)


def _question(project_id: int) -> Question:
    built_in = {"name": "What is this page of a fax?", "level": Level.PAGE, "is_built_in": True}
    question, is_new = Question.objects.get_or_create(project_id=project_id, key=QUESTION, defaults=built_in)
    if is_new:
        Option.objects.bulk_create(Option(question=question, key=key, name=name) for key, name in OPTIONS.items())
    return question


def _subjects(project_id: int, documents: Mapping[int, int]) -> list[Subject]:
    closed = {"state": Subject.State.SUPERSEDED, "is_audit": False, "is_started": True, "people_wanted": 1}
    closed |= {"overlap_draw": 1, "open_slots": 0, "priority": 0}
    Subject.objects.bulk_create(
        (
            Subject(project_id=project_id, level=Level.PAGE, document_id=document_id, page_id=page_id, **closed)
            for page_id, document_id in documents.items()
        ),
        ignore_conflicts=True,
        batch_size=2000,
    )
    subjects = Subject.objects.filter(document__in=set(documents.values()), page__in=list(documents))
    return facts.lock_subjects(subjects.values_list("pk", flat=True))
