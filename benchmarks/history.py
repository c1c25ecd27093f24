"""Gives a corpus the work of a team: the answers and suggestions behind its facts, assignments, and an audit trail."""

from django.db import connection, transaction

from chartsift.accounts.models import AuditEvent, Member, User
from chartsift.apps.annotation import facts
from chartsift.apps.annotation.models import Assignment, Source, Subject

PEOPLE = 20
VALUES = "jsonb_build_array(jsonb_strip_nulls(jsonb_build_object('option', {}, 'text', nullif(f.text, ''))))"
# The second person of an overlap takes the question's first option one time in seven.
ANSWERS = f"""
    INSERT INTO annotation_answer (subject_id, question_id, source_id, role, standing, revision, status, "values",
        override_reason, is_independent, seconds, took_suggestion, created_at)
    SELECT s.id, f.question_id, (%(sources)s::bigint[])[1 + (s.id + seat) %% {PEOPLE}], 'label', 'current', 1, 'given',
        {VALUES.format("CASE WHEN seat > 1 AND random() < 1 / 7.0 THEN first.id ELSE f.option_id END")},
        '', true, 5 + 20 * random(), false, now() - (s.id %% 90) * interval '1 day'
    FROM annotation_fact f JOIN annotation_subject s ON s.id = f.subject_id
        CROSS JOIN generate_series(1, s.people_wanted) seat
        LEFT JOIN (SELECT question_id, min(id) id FROM annotation_option GROUP BY 1) first USING (question_id)
    WHERE f.state = 'one_person'
"""
SUGGESTIONS = f"""
    INSERT INTO annotation_suggestion (subject_id, question_id, source_id, status, "values", confidence, runners_up,
        is_accepted)
    SELECT subject_id, question_id, %(model)s, 'given', {VALUES.format("option_id")}, confidence, '[]', false
    FROM annotation_fact f WHERE state = 'suggested'
"""
WORK = """
    SELECT subject_id, user_id, max(created_at), max(seconds)
    FROM annotation_answer JOIN annotation_source source ON source.id = source_id GROUP BY 1, 2
"""


def add_history(project) -> None:
    people = [User.objects.create_user(f"annotator{number}") for number in range(PEOPLE)]
    Member.objects.bulk_create(Member(project=project, user=user, roles=["annotator"]) for user in people)
    sources = [Source.of_person(project.pk, user).pk for user in people]
    with connection.cursor() as cursor:
        cursor.execute(ANSWERS, {"sources": sources})
        cursor.execute(SUGGESTIONS, {"model": Source.named(project.pk, Source.Type.MODEL, "random").pk})
        cursor.execute(WORK)
        done = [
            Assignment(
                project=project,
                subject_id=subject,
                user_id=user,
                state="done",
                expires_at=at,
                finished_at=at,
                seconds=seconds,
            )
            for subject, user, at, seconds in cursor.fetchall()
        ]
        Assignment.objects.bulk_create(done, batch_size=5000)
        events = (
            AuditEvent(project=project, user_id=one.user_id, action=action, target_type="assignment", target_id=one.pk)
            for one in done
            for action in ("assignment.leased", "assignment.answered")
        )
        AuditEvent.objects.bulk_create(events, batch_size=5000)
        cursor.execute("ANALYZE")
    ids = list(Subject.objects.values_list("pk", flat=True))
    for start in range(0, len(ids), 1000):
        with transaction.atomic():
            facts.update_facts(facts.lock_subjects(ids[start : start + 1000]))
