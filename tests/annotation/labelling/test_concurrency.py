"""Many people at once, each on a connection of their own."""

import random
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from chartsift.apps.annotation.models import Answer, Assignment, Fact, Option, Subject
from testing.factories import add_document, add_question, set_labelling

API = "/api/v1/projects/study"
CLIENTS, DOCUMENTS = 50, 50


@pytest.mark.django_db(transaction=True)
def test_with_fifty_clients_no_answer_is_lost_doubled_or_over_assigned(project, join, api_as):
    set_labelling(project, overlap_share=0.5, overlap_people=3)
    add_question(project, "kind", "lab", "letter")
    for number in range(DOCUMENTS):
        add_document(project, is_audit=number % 10 == 0)
    clients = {f"person{n}": api_as(join(f"person{n}", "annotator")) for n in range(CLIENTS)}
    start = Barrier(CLIENTS)

    def label(name):
        client, draw, acknowledged = clients[name], random.Random(name), []
        start.wait()
        try:
            while item := client.post(f"{API}/queue/next/").json()["next"]:
                value = draw.choice(["lab", "lab", "letter"])
                body = {"version": item["version"], "answers": {"kind": value}, "request_id": str(uuid.uuid4())}
                for _ in range(draw.choice([1, 1, 2])):
                    assert client.post(f"{API}/assignments/{item['id']}/answers/", body).status_code == 200
                acknowledged.append((name, item["document"], value))
        finally:
            connection.close()
        return acknowledged

    with ThreadPoolExecutor(CLIENTS) as pool:
        acknowledged = [answer for theirs in pool.map(label, clients) for answer in theirs]

    keys = dict(Option.objects.values_list("pk", "key"))
    stored = Answer.objects.values_list("source__name", "subject__document", "values")
    assert sorted((name, document, keys[values[0]["option"]]) for name, document, values in stored) == sorted(
        acknowledged
    )
    wanted = dict(Subject.objects.values_list("document", "people_wanted"))
    assert Counter(document for _, document, _ in acknowledged) == wanted
    assert Assignment.objects.count() == len(acknowledged)
    disputed = {d for d in wanted if len({value for _, document, value in acknowledged if document == d}) > 1}
    assert set(Fact.objects.filter(state="disputed").values_list("document", flat=True)) == disputed
    assert Fact.objects.count() == DOCUMENTS
