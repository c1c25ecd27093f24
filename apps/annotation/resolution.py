"""From what has been said about a subject to its current values. Nothing here touches the database."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from chartsift.apps.annotation.answer_values import NOT_APPLICABLE, UNANSWERED, Reply, Value, distinct_values
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Answer, Fact, Question, Status, Subject, Suggestion
from chartsift.apps.annotation.repeating_groups import match_rows, renumbered, row_count
from chartsift.apps.annotation.validation import range_violations


@dataclass
class Responses:
    """The current answers and the suggestion for one subject and question."""

    answers: list[Answer] = field(default_factory=list)
    suggestion: Suggestion | None = None

    def by(self, role: str) -> list[Answer]:
        return [answer for answer in self.answers if answer.role == role]


@dataclass(frozen=True)
class Resolution:
    state: str | None
    """None while nobody and nothing has given a value."""
    reply: Reply = UNANSWERED
    people_needed: int = 0
    confidence: float | None = None
    counted: Sequence[Answer] = ()
    """The people's answers that fill its slots."""

    @property
    def is_settled(self) -> bool:
        return not self.people_needed and self.state != Fact.State.DISPUTED


def resolve_questions(form: Form, subject: Subject, said: Mapping[int, Responses]) -> dict[int, Resolution]:
    """A resolution for each question that is asked at the subject's level."""
    found: dict[int, Resolution] = {}
    said = with_rows_matched(form, said)
    for question in form.asked(subject.level):
        parent = found.get(question.depends_on_id or 0)
        if parent and is_inapplicable(form, question, found):
            # What follows from a model's value is still a model's value.
            by_model = parent.state == Fact.State.AUTO_ACCEPTED
            resolution = (
                replace(parent, reply=NOT_APPLICABLE) if by_model else Resolution(Fact.State.RULE, NOT_APPLICABLE)
            )
            if parent.state is None:
                resolution = Resolution(None)
        else:
            surely_applies = bool(parent and parent.is_settled) or not question.depends_on_id
            resolution = _resolve(form, subject, question, said.get(question.pk, Responses()), surely_applies)
            if parent and resolution.state in Fact.BY_MODEL and not parent.reply.meets_condition_of(form, question):
                resolution = Resolution(None, people_needed=subject.people_wanted)
            elif parent and (parent.state, resolution.state) == (Fact.State.SUGGESTED, Fact.State.AUTO_ACCEPTED):
                # Its guarantee holds where it applies, and that is still a guess.
                resolution = replace(resolution, state=Fact.State.SUGGESTED, people_needed=subject.people_wanted)
        if said.get(question.pk, Responses()).by(Answer.Role.DISPUTE):
            resolution = replace(resolution, state=Fact.State.DISPUTED, reply=UNANSWERED, confidence=None)
        found[question.pk] = _with_default(form, question, resolution)
    replies = {pk: resolution.reply for pk, resolution in found.items()}
    for pk, resolution in found.items():
        # Only a person can give a reason to keep a value that breaks a check.
        if resolution.state == Fact.State.AUTO_ACCEPTED and any(
            range_violations(form, form.questions[pk], replies, ())
        ):
            found[pk] = replace(resolution, state=Fact.State.SUGGESTED, people_needed=subject.people_wanted)
    return found


def with_rows_matched(form: Form, said: Mapping[int, Responses]) -> dict[int, Responses]:
    """A copy in which a row's number means the same thing in every answer and suggestion of a repeating group."""
    matched = defaultdict(Responses, said)
    for group in {(q.level, q.group): q for q in form.asked() if q.group}.values():
        ids = [question.pk for question in form.group_of(group) if question.pk in said]
        if not any(said[pk].answers for pk in ids):
            continue
        copies = {pk: Responses([copy(answer) for answer in said[pk].answers], copy(said[pk].suggestion)) for pk in ids}
        sources = _sources_to_match(form, list(copies.values()))
        replies = [{one.question_id: Reply.of(form, one) for one in source} for source in sources]
        for source, theirs, numbers in zip(sources, replies, match_rows(form, replies), strict=True):
            for one in source:
                one.values = [value.stored() for value in renumbered(theirs[one.question_id], numbers).values]
        matched.update(copies)
    return matched


def _sources_to_match(form: Form, group: Sequence[Responses]) -> list[Sequence[Answer | Suggestion]]:
    """What each source said of one group, in the order in which they number its rows."""
    by_source: dict[Hashable, list[Answer]] = defaultdict(list)
    for answer in sorted((answer for said in group for answer in said.answers), key=lambda answer: answer.pk):
        by_source[answer.role if answer.role == Answer.Role.ADJUDICATION else (answer.role, answer.source_id)].append(
            answer
        )
    adjudications = by_source.pop(Answer.Role.ADJUDICATION, [])
    labels = [theirs for theirs in by_source.values() if theirs[0].role == Answer.Role.LABEL]
    checks = [theirs for theirs in by_source.values() if theirs[0].role == Answer.Role.CHECK]
    # The fewest rows first, so that nobody's rows have a gap.
    labels.sort(key=lambda theirs: row_count({a.question_id: Reply.of(form, a) for a in theirs}))
    # Rulings are written in the order that the labels had. They set the order once a label has changed.
    is_outdated = adjudications and (not labels or any(theirs[-1].pk > adjudications[0].pk for theirs in labels))
    return [
        adjudications if is_outdated else [],
        *labels,
        *checks,
        [said.suggestion for said in group if said.suggestion],
    ]


def is_inapplicable(form: Form, question: Question, found: Mapping[int, Resolution]) -> bool:
    """Whether the question that it depends on is settled, with a value under which it does not apply."""
    parent = found.get(question.depends_on_id or 0)
    return bool(parent and parent.is_settled and not parent.reply.meets_condition_of(form, question))


def _resolve(form: Form, subject: Subject, question: Question, said: Responses, surely_applies: bool) -> Resolution:
    # "Not applicable" followed from its author's answer to another question, which may have been overruled.
    stale = (Status.NOT_APPLICABLE,) if surely_applies else ()
    if adjudications := [answer for answer in said.by(Answer.Role.ADJUDICATION) if answer.status not in stale]:
        reply = Reply.of(form, max(adjudications, key=lambda answer: answer.pk))
        # A ruling is not blind, so it cannot stand in for an audit answer.
        labels = said.by(Answer.Role.LABEL)
        needed = int(subject.is_audit and not _slots_filled(subject, labels))
        return Resolution(Fact.State.ADJUDICATED, reply, needed, counted=labels)

    labels = said.by(Answer.Role.LABEL)
    if all(answer.status in stale for answer in labels):
        labels = []
    needed = max(subject.people_wanted - _slots_filled(subject, labels), 0)
    replies = [Reply.of(form, answer) for answer in labels if answer.status not in (*stale, Status.UNANSWERED)]
    if len({reply.comparison_key(question) for reply in replies}) > 1:
        return Resolution(Fact.State.DISPUTED, people_needed=needed, counted=labels)
    if replies:
        together = Reply(
            replies[0].status, distinct_values(question, (value for reply in replies for value in reply.values))
        )
        state = Fact.State.AGREED if len(replies) > 1 else Fact.State.ONE_PERSON
        return Resolution(state, together, needed, counted=labels)

    if said.by(Answer.Role.RULE):
        return Resolution(Fact.State.RULE, NOT_APPLICABLE)
    suggestion = said.suggestion
    if labels or suggestion is None or suggestion.status == Status.UNANSWERED or question.pk in subject.sent_back:
        return Resolution(None, people_needed=needed, counted=labels)
    reply = Reply.of(form, suggestion)
    if suggestion.is_accepted:
        # The audit sample goes to people all the same: it is how accepted values are checked.
        return Resolution(Fact.State.AUTO_ACCEPTED, reply, needed if subject.is_audit else 0, suggestion.confidence)
    return Resolution(Fact.State.SUGGESTED, reply, needed, suggestion.confidence)


def _slots_filled(subject: Subject, labels: Sequence[Answer]) -> int:
    """An answer that a clerk gave with a suggestion on show counts as a value, but not in place of a blind one."""
    wants_blind = subject.is_audit or subject.people_wanted > 1
    return sum(not (wants_blind and answer.suggestion_shown) for answer in labels)


def _with_default(form: Form, question: Question, resolution: Resolution) -> Resolution:
    if resolution.reply.status != Status.NOT_APPLICABLE or not question.default:
        return resolution
    if question.has_options:
        value = Value(option=form.find_options(question, question.default)[0].pk)
    else:
        value = Value(text=question.default)
    state = resolution.state if resolution.state in Fact.BY_MODEL else Fact.State.RULE
    return replace(resolution, state=state, reply=Reply(Status.GIVEN, (value,)))
