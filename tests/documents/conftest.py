"""Sends files as a member, and lets the workers finish."""

import io

import pytest


@pytest.fixture
def send(manager):
    """`send(name, content)` gives the upload once all work is done. A table takes the proposed mapping."""
    from chartsift.apps.documents.importing.uploads import receive
    from chartsift.jobs.worker import drain

    def send(name, content, member=manager, wait=True, **options):
        content = content.encode() if isinstance(content, str) else content
        upload = receive(member, io.BytesIO(content), name=name, **{"mapping": {}, **options})
        if wait:
            drain()
            upload.refresh_from_db()
        return upload

    return send
