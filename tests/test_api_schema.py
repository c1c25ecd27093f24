"""Schemathesis sends generated requests to every operation, as a manager of a project that has some of everything."""

import io
import json
import os
from collections import Counter

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from drf_spectacular.generators import SchemaGenerator
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from chartsift.accounts.tokens import create_token
from chartsift.apps.annotation.vocabularies.editing import import_vocabulary
from chartsift.apps.charts.triage.rules import save_rule
from chartsift.apps.datasets.definitions import DatasetDefinition
from chartsift.apps.datasets.versions import create_dataset
from chartsift.apps.documents.importing.uploads import receive
from chartsift.apps.documents.models import Document
from chartsift.jobs.worker import drain
from testing.factories import add_question, answer, set_labelling
from tests.documents.sample_files import table
from tests.mailroom.fax_factories import COVER, add_fax, add_patients, report

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
EXAMPLES = int(os.environ.get("CHARTSIFT_TEST_EXAMPLES", 4))


@pytest.fixture
def known(project, manager, annotator):
    """Ids that exist, so that requests get past "not found"."""
    set_labelling(project, overlap_share=0)
    add_question(project, "kind", "lab", "letter")
    rows = table(["mrn", "date", "text"], ["1", "2025-03-04", "A blood test."], ["2", "2025-03-05", "A letter."])
    add_patients(project)
    upload = receive(manager, io.BytesIO(rows.encode()), name="reports.csv", mapping={})
    drain()
    document = Document.objects.earliest("pk")
    assignment = answer(manager, document, kind="lab")
    dataset = create_dataset(manager, name="Kinds", definition=DatasetDefinition(questions=["kind"]))
    drain()
    return {
        "project": project.slug,
        "key": "kind",
        "number": 1,
        "assignment_id": assignment.pk,
        "dataset_id": dataset.pk,
        "document_id": document.pk,
        "fax_id": add_fax(project, COVER, report("ada")).pk,
        "member_id": annotator.pk,
        "patient_id": document.patient_id,
        "reading_id": document.pages.get().reading_id,
        "rule_id": save_rule(manager, name="Tests", query="kind:lab", action="urgent").pk,
        "subject_id": assignment.subject_id,
        "upload_id": upload.pk,
        "vocabulary_id": import_vocabulary(manager, name="Terms").pk,
    }


@pytest.fixture
def application():
    """As with Django's own test client, a request must not close the connection that holds the test's data."""
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield get_wsgi_application()
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def test_no_request_breaks_the_server_or_the_schema(known, manager, application):
    schema = schemathesis.openapi.from_dict(json.loads(json.dumps(SchemaGenerator().get_schema(public=True))))
    headers = {"Authorization": f"Bearer {create_token(manager.user, name='test')}"}
    failures, statuses = {}, Counter()
    for operation in (found.ok() for found in schema.get_all_operations()):
        existing = {name: value for name, value in known.items() if f"{{{name}}}" in operation.path}

        @settings(
            max_examples=EXAMPLES,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(case=operation.as_strategy(path_parameters=existing))
        def send(case):
            with transaction.atomic():
                response = case.call(app=application, headers=headers)
                transaction.set_rollback(True)
            statuses[response.status_code // 100] += 1
            case.validate_response(response, checks=CHECKS)

        try:
            send()
        except BaseExceptionGroup as group:
            failures[operation.label] = " ".join(map(str, group.exceptions))[:600]
    assert not failures, "\n".join(f"{operation}: {failure}" for operation, failure in failures.items())
    assert statuses[2] > statuses.total() / 3
