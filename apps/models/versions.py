"""What a manager does with versions: compare, pin, validate and download them, and choose what learns."""

from collections.abc import Sequence
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any

from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Max, QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.models import Kind, Level, Question, Source, Subject
from chartsift.apps.annotation.team.batches import create_batch
from chartsift.apps.documents.models import Document
from chartsift.apps.models import schedule
from chartsift.apps.models.models import (
    FEWEST_AUDITED,
    Forecast,
    LearningSettings,
    QuestionModel,
    TrainingSet,
    Validation,
    Version,
)
from chartsift.apps.models.topics import Topic, locked, model_called
from chartsift.apps.models.training_examples import Lesson
from chartsift.errors import UserError
from chartsift.ml.baselines.names import Recipe
from chartsift.ml.neural.archives import write_joined
from chartsift.ml.registry import DEFAULT

MOST_COMPARED = 12


def usable_versions(topic: Topic) -> QuerySet[Version]:
    return Version.objects.filter(model=topic.lead.pk, layout=topic.layout).order_by("number")


def version_called(member: Member, key: str, number: int) -> tuple[Topic, Version]:
    member.require(Right.MANAGE)
    topic, _ = model_called(member.project_id, key)
    return topic, get_object_or_404(usable_versions(topic), number=number)


@transaction.atomic
def add_version(topic: Topic, learner: str, lessons: Sequence[Lesson], **columns: Any) -> Version:
    model = locked(topic.lead.pk)
    model.last_number += 1
    model.save(update_fields=["last_number"])
    version = model.versions.create(
        number=model.last_number,
        source=Source.named(topic.lead.project_id, Source.Type.MODEL, f"{topic.lead.key}, version {model.last_number}"),
        learner=learner,
        meaning=topic.meaning,
        layout=topic.layout,
        answers=len(lessons),
        last_subject_id=Subject.objects.aggregate(last=Max("pk"))["last"],
        **columns,
    )
    answer_ids = sorted({pk for lesson in lessons for pk in lesson.answer_ids})
    subject_ids = [lesson.subject_id for lesson in lessons]
    TrainingSet.objects.create(version=version, subject_ids=subject_ids, answer_ids=answer_ids)
    return version


def remove_versions(versions: QuerySet[Version]) -> None:
    """In the caller's transaction. A network's forecasts go with it."""
    for name in versions.exclude(file="").values_list("file", flat=True):
        transaction.on_commit(partial(default_storage.delete, name))
    Forecast.objects.filter(training__in=versions.values("training")).delete()
    versions.delete()


def mcnemar(first: Version, second: Version) -> dict[str, Any]:
    """On the audit answers that both were judged on."""
    from chartsift.ml.metrics import mcnemar_of

    shared = set(first.evaluation.get("judged", ())).intersection(second.evaluation.get("judged", ()))
    first_wrong, second_wrong = (shared.intersection(one.evaluation.get("wrong", ())) for one in (first, second))
    return mcnemar_of(len(shared), len(second_wrong - first_wrong), len(first_wrong - second_wrong))


@transaction.atomic
def pin(member: Member, key: str, number: int | None) -> None:
    """Suggest with this version alone. An older one is a roll-back, and None returns to the live learner."""
    member.require(Right.MANAGE)
    topic, model = model_called(member.project_id, key)
    model = locked(model.pk)
    model.pinned = None if number is None else get_object_or_404(usable_versions(topic), number=number)
    model.save(update_fields=["pinned"])
    schedule.ask(schedule.RESCORE, member.project_id)
    schedule.ask(schedule.SWEEP, member.project_id)
    schedule.ask(schedule.STUDY, member.project_id)
    audit.record(member, "model.pinned" if model.pinned else "model.unpinned", topic.lead, version=number)


@transaction.atomic
def update_now(member: Member, key: str) -> None:
    """Save a version if anything has been learned, evaluate it, and rank the answers again."""
    member.require(Right.MANAGE)
    topic, model = model_called(member.project_id, key)
    QuestionModel.objects.filter(pk=model.pk).update(suspects_among=0)
    schedule.ask(schedule.FREEZE, member.project_id, model=model.pk)
    audit.record(member, "model.update_asked", topic.lead)


@transaction.atomic
def validate(member: Member, key: str, *, size: int) -> Validation:
    """Send a random batch of untouched audit subjects to the front of the queue, to judge the pinned version."""
    member.require(Right.MANAGE)
    topic, model = model_called(member.project_id, key)
    version = locked(model.pk).pinned
    if version is None:
        raise UserError("Pin a version first, so that the answers cannot influence which one is judged.")
    fresh = Subject.objects.filter(project=member.project_id, level=topic.lead.level, is_audit=True, is_started=False)
    fresh = fresh.filter(state=Subject.State.WAITING, batch=None)
    ids = list(fresh.order_by("?").values_list("pk", flat=True)[: max(size, FEWEST_AUDITED)])
    if size < FEWEST_AUDITED or len(ids) < size:
        problem = f"A batch takes at least {FEWEST_AUDITED}, and the audit sample has {fresh.count():,} untouched."
        raise UserError(problem, fields={"size": problem})
    name = f"Validation of version {version.number} of {topic.name}"[:100]
    batch = create_batch(member, name=name, query="", people=[], documents=Document.objects.filter(subjects__in=ids))
    validation = Validation.objects.create(version=version, batch=batch, subject_ids=ids)
    audit.record(member, "model.validation_started", topic.lead, version=version.number, subjects=size)
    return validation


def download(member: Member, key: str, number: int) -> tuple[IO[bytes], str]:
    """The version's file, and a name for it."""
    topic, version = version_called(member, key, number)
    if version.is_outside:
        raise Http404
    audit.record(member, "model.downloaded", topic.lead, version=number)
    file = _joined_file(version) if version.is_joined else default_storage.open(version.file)
    return file, f"{topic.lead.key}-version-{number}.tar"


def _joined_file(version: Version) -> IO[bytes]:
    """The network is stored once, as the training's other version."""
    assert version.training
    network = version.training.versions.exclude(pk=version.pk).get()
    file = TemporaryFile()  # noqa: SIM115  The response closes it.
    with default_storage.open(version.file) as quick, default_storage.open(network.file) as deep:
        write_joined(file, quick=quick, deep=deep, blend=version.training.blend)
    file.seek(0)
    return file


@transaction.atomic
def choose_learner(member: Member, learner: str | None = None, *, trains_deep: bool | None = None) -> LearningSettings:
    """For every choice of the project. Any but the default is trained apart, and takes over unless it does worse.

    None leaves a setting as it is.
    """
    member.require(Right.MANAGE)
    chosen: dict[str, object] = {} if learner is None else {"learner": _learner_called(learner, "learner")}
    chosen |= {} if trains_deep is None else {"trains_deep": trains_deep}
    settings, _ = LearningSettings.objects.update_or_create(project_id=member.project_id, defaults=chosen)
    schedule.ask(schedule.STUDY, member.project_id)
    audit.record(member, "learner.chosen", learner=settings.learner, trains_deep=settings.trains_deep)
    return settings


@transaction.atomic
def change_model(member: Member, key: str, *, method: str | None = None, learns_from: str | None = None) -> None:
    """`learns_from` is the key of a choice about documents, or empty for none. None leaves a setting as it is."""
    member.require(Right.MANAGE)
    topic, model = model_called(member.project_id, key)
    model = locked(model.pk)
    if not topic.is_choice:
        raise UserError("Only a choice has these settings.")
    if learns_from is not None:
        teacher = topic.form.question(learns_from)
        if learns_from and teacher not in teachers(topic):
            problem = "A question about pages may learn from a choice about documents that shares its options."
            raise UserError(problem, fields={"learns_from": problem})
        model.learns_from = teacher
    model.method = method or model.method
    model.save(update_fields=["method", "learns_from"])
    schedule.start_over(member.project_id)
    audit.record(member, "model.changed", topic.lead, method=model.method, learns_from=model.learns_from_id)


def teachers(topic: Topic) -> list[Question]:
    """The questions about documents whose answers could teach this one about pages."""
    form = topic.form
    return [
        question
        for question in (form.live(Level.DOCUMENT) if topic.is_choice and topic.lead.level == Level.PAGE else ())
        if question.kind == Kind.CHOICE
        and any(form.find_options(topic.lead, name) for o in form.offered(question) for name in (o.key, o.name))
    ]


@transaction.atomic
def ask_for_comparison(member: Member, key: str, *, learners: Sequence[str] = ()) -> None:
    """The default learner against these, or against each of the papers' methods."""
    member.require(Right.MANAGE)
    topic, model = model_called(member.project_id, key)
    if not topic.is_choice:
        raise UserError("The papers' methods only answer choices.")
    if len(learners) > MOST_COMPARED:
        raise UserError(f"Compare at most {MOST_COMPARED} at a time.", fields={"learners": "Too many."})
    names = [_learner_called(name, "learners") for name in learners]
    names = list(dict.fromkeys([DEFAULT, *names])) if names else []
    schedule.ask(schedule.COMPARE, member.project_id, model=model.pk, learners=names)
    audit.record(member, "model.comparison_asked", topic.lead, learners=names)


def _learner_called(name: str, field: str) -> str:
    try:
        return DEFAULT if name.strip().lower() == DEFAULT else str(Recipe.parse(name))
    except UserError as error:
        raise UserError(str(error), fields={field: str(error)}) from None
