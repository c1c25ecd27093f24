"""A project's questions and options, cached per version. Treat them as read-only."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from django.db import transaction

from chartsift.apps.annotation.models import Kind, LabellingSettings, Option, Question, Term
from chartsift.formulas.fields import Field, FieldOption
from chartsift.formulas.rules import FormRules
from chartsift.ml.protocol import label_key


@dataclass(frozen=True)
class Form:
    version: uuid.UUID | None
    questions: dict[int, Question]
    """In the order of the form, retired ones too."""
    options: dict[int, Option]
    renames: dict[int, dict[str, Term]] = field(default_factory=dict)
    """By question id: the current term for each outdated name or code in its answers."""

    def live(self, level: str | None = None) -> list[Question]:
        """The questions that are not retired."""
        return [q for q in self.questions.values() if not q.is_retired and level in (None, q.level)]

    def asked(self, level: str | None = None) -> list[Question]:
        """The live questions that people answer, which excludes patient summaries and calculated ones."""
        return [question for question in self.live(level) if question.is_asked]

    @cached_property
    def by_key(self) -> dict[str, Question]:
        return {question.key: question for question in self.questions.values()}

    @cached_property
    def has_rules(self) -> bool:
        """Whether a formula or a limit ties some questions' values together."""
        return any(question.formula or question.at_most_id for question in self.live())

    @cached_property
    def rules(self) -> FormRules:
        return FormRules(map(self._field, self.questions.values()))

    def inputs_of(self, question: Question) -> list[Question]:
        """The questions that its formula reads, also through other formulas."""
        return [self.by_key[key] for key in self.rules.inputs_of(question.key)] if question.formula else []

    @cached_property
    def asked_levels(self) -> set[str]:
        """Subjects at other levels have no questions, although their state is "waiting"."""
        return {question.level for question in self.asked()}

    def has_slots(self, level: str) -> bool:
        """Levels without questions get no rater slots, which would slow the queue. An empty form keeps them all."""
        return level in self.asked_levels or not self.asked_levels

    def group_of(self, question: Question) -> list[Question]:
        """The live questions that repeat together with it, or else the question alone."""
        return [q for q in self.asked(question.level) if q.group == question.group] if question.group else [question]

    def question(self, key: str) -> Question | None:
        return next((q for q in self.questions.values() if q.key.casefold() == key.casefold()), None)

    def options_of(self, question: Question) -> list[Option]:
        """The question's options, except merged ones."""
        options = self._options_by_question.get(question.rollup_of_id or question.pk, [])
        return [option for option in options if not option.merged_into_id]

    def tree(self, question: Question) -> list[Option]:
        """The same options in depth-first order."""
        return sorted(self.options_of(question), key=lambda o: [(p.position, p.pk) for p in self.lineage(o.pk)])

    def offered(self, question: Question) -> list[Option]:
        """The options that a person may choose."""
        return [option for option in self.tree(question) if not option.is_retired]

    def resolve(self, option_id: int) -> Option:
        """The option that this one has been merged into, or itself."""
        option = self.options[option_id]
        return self.resolve(option.merged_into_id) if option.merged_into_id else option

    def lineage(self, option_id: int) -> list[Option]:
        """The path from the root of the option tree to the option."""
        option = self.resolve(option_id)
        return [*(self.lineage(option.parent_id) if option.parent_id else []), option]

    def with_descendants(self, option_id: int) -> list[Option]:
        top = self.resolve(option_id)
        return [o for o in self._options_by_question[top.question_id] if top in self.lineage(o.pk)]

    def find_options(self, question: Question, typed: str) -> list[Option]:
        """The option with this key, or else those with this key or name in any letter case."""
        by_spelling, owner = self._options_by_spelling, question.rollup_of_id or question.pk
        found = by_spelling.get((owner, "key", typed)) or by_spelling.get((owner, "any", label_key(typed)), [])
        found = list(dict.fromkeys(self.resolve(option.pk) for option in found))
        return [option for option in found if not option.is_retired] or found

    def _field(self, question: Question) -> Field:
        aliases: dict[int, list[str]] = {}
        for merged in (o for o in self._options_by_question.get(question.pk, ()) if o.merged_into_id):
            aliases.setdefault(self.resolve(merged.pk).pk, []).extend((merged.key, merged.name))
        options = tuple(
            FieldOption(
                tuple(step.key for step in self.lineage(o.pk)),
                o.name,
                place,
                tuple(aliases.get(o.pk, ())),
                o.is_retired,
            )
            for place, o in enumerate(self.tree(question))
        )
        limit, parent = (self.questions.get(pk or 0) for pk in (question.at_most_id, question.depends_on_id))
        defaults = self.find_options(question, question.default)
        copied = ("key", "name", "kind", "level", "unit", "group", "is_ordered", "formula", "is_asked")
        return Field(
            **{part: getattr(question, part) for part in copied},
            many=question.takes_many,
            options=options,
            at_most=limit.key if limit else "",
            depends_on=parent.key if parent else "",
            depends_on_options=tuple(self.resolve(pk).key for pk in question.depends_on_options),
            default=defaults[0].key if defaults else question.default,
            unavailable="is retired" if question.is_retired else "is a patient summary" if question.rollup else "",
        )

    @cached_property
    def _options_by_question(self) -> dict[int, list[Option]]:
        grouped: dict[int, list[Option]] = {}
        for option in self.options.values():
            grouped.setdefault(option.question_id, []).append(option)
        return grouped

    @cached_property
    def _options_by_spelling(self) -> dict[tuple[int, str, str], list[Option]]:
        grouped: dict[tuple[int, str, str], list[Option]] = {}
        for option in self.options.values():
            for how, spelling in (("key", option.key), ("any", label_key(option.key)), ("any", label_key(option.name))):
                grouped.setdefault((option.question_id, how, spelling), []).append(option)
        return grouped


def spelling_digest(name: str, code: str) -> str:
    """Stored in place of the text, which may come from a patient's record and must not outlive an erasure."""
    return hashlib.sha256(f"{name}\n{code}".encode()).hexdigest()[:24]


def form_of(project_id: int) -> Form:
    return form_for_settings(LabellingSettings.of(project_id))


def form_for_settings(settings: LabellingSettings) -> Form:
    return _cached_form(settings.project_id, settings.form_version)


def load_form(project_id: int, version: uuid.UUID | None = None) -> Form:
    """Load without the cache, for use during a change."""
    questions = Question.objects.filter(project=project_id, is_built_in=False)
    questions = questions.select_related("vocabulary").order_by("position", "pk")
    options = Option.objects.filter(question__project=project_id).order_by("position", "pk")
    renamed = {q.pk: q.vocabulary.renames for q in questions if q.kind == Kind.CODE and q.vocabulary}
    terms = Term.objects.in_bulk({pk for renames in renamed.values() for pk in renames.values()})
    return Form(
        version,
        {question.pk: question for question in questions},
        {option.pk: option for option in options},
        {pk: {old: terms[new] for old, new in renames.items() if new in terms} for pk, renames in renamed.items()},
    )


_cached_form = lru_cache(maxsize=64)(load_form)


@contextmanager
def changing_form(project_id: int) -> Iterator[LabellingSettings]:
    """Wrap every write to questions, options or labelling settings. It serialises them and bumps the version."""
    LabellingSettings.of(project_id)
    with transaction.atomic():
        settings = LabellingSettings.objects.select_for_update().get(pk=project_id)
        form_for_settings(settings)  # cache it now, or a half-made change could be cached under the old version
        yield settings
        settings.form_version = uuid.uuid4()
        settings.save()
