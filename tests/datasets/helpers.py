"""Patients for a test, and a dataset of them as a researcher would get it."""

import datetime as dt
from io import BytesIO

import pyarrow.parquet as pq

from chartsift.apps.documents.models import Patient
from chartsift.jobs.worker import drain

API = "/api/v1/projects/study/"


def add_patient(project, number="00417733", name="Marisol Quintero", born="1961-04-09", **columns):
    born = born and dt.date.fromisoformat(born)
    return Patient.objects.create(project=project, record_number=number, name=name, birth_date=born, **columns)


def body(response):
    assert response.status_code in (200, 206), response.content
    return b"".join(response.streaming_content)


class DatasetClient:
    """A manager's API client."""

    def __init__(self, api):
        self.api = api

    def start(self, name="Cohort", **definition):
        response = self.api.post(f"{API}datasets/", {"name": name, **definition})
        assert response.status_code == 201, response.data
        return f"{API}datasets/{response.data['id']}/"

    def __call__(self, name="Cohort", **definition):
        """The address of a frozen dataset. Redacted text is previewed and approved."""
        url = self.start(name, **definition)
        drain()
        if (found := self.api.get(url).data)["state"] == "preview":
            self.api.get(f"{url}preview/")
            found = self.api.post(f"{url}approve/", {"checksum": found["checksum"]}).data
        assert found["state"] == "frozen", found
        return url

    def file(self, url, format="parquet"):
        return body(self.api.get(f"{url}data.{format}"))

    def rows(self, url):
        return pq.read_table(BytesIO(self.file(url))).to_pylist()

    def sheet(self, url):
        return self.api.get(f"{url}sheet/").json()
