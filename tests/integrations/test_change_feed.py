import random
import threading

import pytest
from django.db import connection, transaction

from chartsift.apps.annotation.blinding import is_exposed
from chartsift.apps.annotation.models import Fact
from chartsift.apps.annotation.questions.relabelling import send_back
from chartsift.apps.documents.models import Patient
from chartsift.apps.documents.patients import move_document
from chartsift.apps.erasure.actions import erase
from chartsift.backups.restore import pause_outbound
from chartsift.jobs.worker import drain
from testing.factories import add_document, add_question, add_suggestion, answer, subject_of

API = "/api/v1/projects/study"


class Reader:
    """Keeps a copy of the facts, as the manual says to."""

    def __init__(self, api):
        self.api, self.cursor, self.copy = api, "", {}

    def read_page(self, limit):
        self.page = self.api.get(f"{API}/changes/", {"cursor": self.cursor, "limit": limit}).json()
        self.cursor = self.page["cursor"]
        for change in self.page["changes"]:
            self.copy.pop(key := (change["subject"], change["question_id"]), None)
            if change["change"] == "updated":
                self.copy[key] = change["state"], change["values"][0]["value"]
        return self.page["changes"]

    def catch_up(self, limit=100):
        changes = self.read_page(limit)
        while self.page["has_more"]:
            changes += self.read_page(limit)
        return [(one["change"], one["record_number"], one["state"]) for one in changes]


def test_the_feed_tells_of_answers_moves_withdrawals_and_erasures(project, patient, manager, outsider, api_as):
    question, document = add_question(project, "grade", "low", "high"), add_document(project, patient=patient)
    add_suggestion(add_document(outsider.project), add_question(outsider.project, "grade", "low"), "low")
    add_suggestion(document, question, "low")
    reader = Reader(api_as(manager))
    assert reader.catch_up() == [("updated", "007", "suggested")]
    assert is_exposed(manager.user_id, subject_of(document).pk)
    assert reader.catch_up() == []
    answer(manager, document, grade="high")
    assert reader.catch_up() == [("updated", "007", "one_person")]
    other = Patient.objects.create(project=project, record_number="008")
    move_document(manager, document.pk, record_number="008")
    assert reader.catch_up() == [("updated", "008", "one_person")]
    subject_of(document).suggestions.all().delete()
    send_back(manager, question, [subject_of(document).pk])
    assert reader.catch_up() == [("withdrawn", "008", None)]
    answer(manager, document, grade="low")
    reader.catch_up()
    erase(manager, other.pk, record_number="008")
    drain()
    assert (reader.catch_up(), reader.copy) == ([("erased", None, None)], {})


def test_a_reader_ends_with_the_true_facts_whenever_they_change(project, manager, api_as):
    chance, options = random.Random(1), ["a", "b", "c"]
    questions = [add_question(project, key, *options) for key in ("one", "two")]
    documents, reader = [add_document(project) for _ in range(4)], Reader(api_as(manager))
    for step in range(24):
        add_suggestion(chance.choice(documents), chance.choice(questions), chance.choice(options))
        if step > 8 and chance.random() < 0.6:
            reader.read_page(chance.randint(1, 2))
    reader.catch_up(3)
    assert reader.copy == {(f.subject_id, f.question_id): (f.state, f.option.key) for f in Fact.objects.all()}


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("is_started", [True, False])
def test_a_transaction_that_writes_first_and_commits_last_is_not_skipped(project, manager, api_as, is_started):
    question, reader = add_question(project, "grade", "low", "high"), Reader(api_as(manager))
    slow, quick = add_document(project), add_document(project)
    add_suggestion(quick, question, "high")
    has_written, may_commit = threading.Event(), threading.Event()

    def write_slowly():
        with transaction.atomic():
            add_suggestion(slow, question, "low")
            has_written.set()
            may_commit.wait(20)
        connection.close()

    if is_started:
        reader.catch_up()
    (thread := threading.Thread(target=write_slowly)).start()
    assert has_written.wait(20)
    add_suggestion(quick, question, "low")
    reader.catch_up()
    assert reader.copy == {(subject_of(quick).pk, question.pk): ("suggested", "low")}
    may_commit.set()
    thread.join()
    reader.catch_up()
    assert reader.copy[subject_of(slow).pk, question.pk] == ("suggested", "low")


def test_a_cursor_from_before_a_restore_or_a_restart_is_refused(manager, api_as):
    api = api_as(manager)

    def status(cursor):
        return api.get(f"{API}/changes/", {"cursor": cursor}).status_code

    cursor = api.get(f"{API}/changes/").json()["cursor"]
    assert [status(cursor), status("12"), status(cursor[:9] + "7")] == [200, 400, 409]
    pause_outbound()
    assert status(cursor) == 409
    cursor = api.get(f"{API}/changes/").json()["cursor"]
    [feed] = api.get(f"{API}/connections/").json()
    assert api.delete(f"{API}/connections/{feed['id']}/").status_code == 204
    assert status(cursor) == 409
