"""Creates patients, and builds and reads datasets through the API."""

import csv
import datetime as dt
from io import BytesIO

import pyarrow.parquet as pq

from chartsift.apps.documents.models import Patient
from chartsift.jobs import worker
from chartsift.jobs.models import Job

API = "/api/v1/projects/study/"


def drain():
    """Runs the waiting jobs, apart from model training."""
    Job.objects.exclude(cluster="read").delete()
    return worker.drain()


def add_patient(project, number="00417733", name="Marisol Quintero", born="1961-04-09", **columns):
    born = born and dt.date.fromisoformat(born)
    return Patient.objects.create(project=project, record_number=number, name=name, birth_date=born, **columns)


def body(response):
    assert response.status_code in (200, 206), response.content
    return b"".join(response.streaming_content)


def rows_in_order(client, url, documents):
    """The released rows of these documents, found through the pseudonym key."""
    key = csv.DictReader(body(client.api.get(f"{url}key.csv")).decode("utf-8-sig").splitlines())
    pseudonyms = {int(entry["chartsift_id"]): entry["document_id"] for entry in key}
    rows = {row["document_id"]: row for row in client.rows(url)}
    return [rows[pseudonyms[document.pk]] for document in documents]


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
        if (found := self.api.get(url).data)["state"] != "frozen":
            assert found["state"] == "preview", found
            self.approve(url)
        return url

    def redact_again(self, url, phrases=None):
        phrases = self.api.get(url).data["phrases"] if phrases is None else phrases
        assert self.api.put(f"{url}phrases/", {"phrases": phrases}).status_code == 200
        drain()

    def approve(self, url):
        self.api.get(f"{url}preview/")
        response = self.api.post(f"{url}approve/", {"checksum": self.api.get(url).data["checksum"]})
        assert response.status_code == 200, response.data

    def file(self, url, format="parquet"):
        return body(self.api.get(f"{url}data.{format}"))

    def rows(self, url):
        return pq.read_table(BytesIO(self.file(url))).to_pylist()

    def sheet(self, url):
        return self.api.get(f"{url}sheet/").json()
