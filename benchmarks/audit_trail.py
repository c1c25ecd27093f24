"""Time "who saw this patient" in a long audit trail: `python -m benchmarks.audit_trail [--rows N]`.

One row in ten is a search that listed 25 documents. The others name one document each.
"""

import argparse
import json
import statistics
import tempfile
import time

from chartsift.launcher.environment import start_django

ROWS_FOR_A_DOCUMENT = 4
FILL = """
    INSERT INTO accounts_auditevent (project_id, user_id, action, target_type, target_id, details)
    SELECT %(project)s, %(user)s, 'document.viewed', CASE WHEN n %% 2 = 1 THEN 'document' ELSE '' END, pick, CASE
        WHEN n %% 10 = 0 THEN jsonb_build_object('documents', array(SELECT generate_series(pick, pick + 24)))
        WHEN n %% 2 = 0 THEN jsonb_build_object('document', pick) ELSE '{}' END
    FROM (SELECT n, floor(random() * %(documents)s)::int AS pick FROM generate_series(1, %(rows)s) n) picks
"""


def measure(rows: int) -> None:
    from django.db import connection
    from django.test import Client

    from chartsift.accounts.models import AuditEvent, User
    from chartsift.accounts.projects import create_project
    from chartsift.apps.documents.models import Patient
    from testing.factories import add_document

    manager = create_project(User.objects.create(username="manager", is_superuser=True), name="Study")
    with connection.schema_editor() as editor:
        for index in AuditEvent._meta.indexes:
            editor.remove_index(AuditEvent, index)
        editor.execute("SELECT setseed(0)")
        sizes = {"rows": rows, "documents": rows // ROWS_FOR_A_DOCUMENT}
        editor.execute(FILL, {"project": manager.project_id, "user": manager.user_id, **sizes})
        for index in AuditEvent._meta.indexes:
            editor.add_index(AuditEvent, index)
        editor.execute("ANALYZE accounts_auditevent")
    browser = Client(headers={"Host": "localhost"})
    browser.force_login(manager.user)
    for documents in (10, 300):
        patient = Patient.objects.create(project=manager.project, record_number=str(documents))
        for _ in range(documents):
            add_document(manager.project, patient=patient)
        [person] = browser.get(f"/api/v1/projects/study/patients/{patient.pk}/seen-by/").json()
        times = []
        for _ in range(7):
            start = time.perf_counter()
            assert browser.get(f"/p/study/patients/{patient.pk}/seen-by/").status_code == 200
            times.append(time.perf_counter() - start)
        seconds = round(statistics.median(times), 3)
        print(json.dumps({"rows": rows, "documents": documents, "events": person["events"], "seconds": seconds}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    rows = parser.parse_args().rows
    folder = tempfile.TemporaryDirectory(prefix="chartsift-audit-")  # removed at exit, after its database stops
    start_django(folder.name)
    measure(rows)
