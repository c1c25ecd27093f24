"""A large preview or PDF is made in a process of its own, and only a few requests may wait for one."""

import gzip
import io
import os
import threading
from urllib.parse import urlsplit

import pytest
from django.db import connection

from chartsift.apps.documents import downloads
from chartsift.apps.documents.importing import mappings
from chartsift.apps.documents.importing.uploads import receive
from chartsift.errors import UserError
from chartsift.jobs.worker import drain
from chartsift.launcher.data_folder import data_folder
from chartsift.outages import OutageError
from chartsift.web import offload
from testing.factories import add_document
from testing.server import wait_for
from tests.documents.sample_files import table

API = "/api/v1/projects/study"


def never_here(*_, **__):
    raise AssertionError("The web process did it.")


@pytest.mark.django_db(transaction=True)
def test_a_long_documents_pdf_is_the_same_when_made_apart(project, manager, api_as, monkeypatch):
    url = urlsplit(data_folder().database_url())._replace(path=f"/{connection.settings_dict['NAME']}").geturl()
    document, client = add_document(project, "First page", "Second page"), api_as(manager)
    usual = client.get(f"{API}/documents/{document.pk}/pdf/").getvalue()
    monkeypatch.setenv("DATABASE_URL", url)
    monkeypatch.setattr(downloads, "PAGES_AT_ONCE", 1)
    monkeypatch.setattr(downloads, "write_searchable_pdf", never_here)
    assert usual.startswith(b"%PDF")
    assert client.get(f"{API}/documents/{document.pk}/pdf/").getvalue() == usual


def test_a_large_tables_preview_is_the_same_when_made_apart(manager, monkeypatch):
    content = table(("mrn", "date", "text"), ("1", "03/04/2025", "A cough."), ("2", "13/04/2025", "A rash.")).encode()
    upload = receive(manager, io.BytesIO(gzip.compress(content)), name="reports.csv.gz")
    drain()
    usual = mappings.preview_upload(manager, upload, mappings.parse_mapping(manager, {}))
    monkeypatch.setattr(mappings, "SMALL_BYTES", 10)
    monkeypatch.setattr(mappings, "open_table", never_here)
    assert mappings.preview_upload(manager, upload, mappings.parse_mapping(manager, {})) == usual
    with pytest.raises(UserError, match="is not known"):
        mappings.preview_upload(manager, upload, mappings.parse_mapping(manager, {"encoding": "none such"}))


def test_work_that_takes_too_much_memory_is_stopped(monkeypatch):
    monkeypatch.setattr(offload, "MAX_MEMORY_MIB", 20)
    with pytest.raises(UserError, match="over 20 MiB of memory"):
        offload.offload(os.urandom, 50 * 2**20)


def test_what_a_library_prints_does_not_spoil_the_reply():
    assert offload.offload(os.write, 1, b"Noise") == 5


def test_one_works_a_few_wait_and_the_rest_are_refused():
    served, refused = [], []

    def ask():
        try:
            with offload.offload_slot():
                served.append(True)
        except OutageError:
            refused.append(True)

    threads = [threading.Thread(target=ask) for _ in range(7)]
    with offload.offload_slot():
        for thread in threads:
            thread.start()
        wait_for(lambda: len(refused) == 8 - offload.MAX_WAITING)
        assert not served
    for thread in threads:
        thread.join()
    assert len(served) == offload.MAX_WAITING - 1
