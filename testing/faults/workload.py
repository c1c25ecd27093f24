"""A simulated team on the API. It retries each write until it is acknowledged, and records those writes."""

import csv
import io
import threading
import time
import uuid
import zipfile
from collections import Counter
from dataclasses import dataclass, field

import httpx
from PIL import Image, ImageDraw, ImageFont

from testing.processes import make_first_account
from testing.server import wait_for

TIMEOUT_SECONDS = 240
LOST_REPLIES = 0.3
ANSWERS_FOR_DEEP_MODEL = 70  # Some are in the audit sample.
SURNAME = "Quillfeather"  # Every synthetic record holds it, and no log may.
FINDINGS = {
    "radiology": ["chest radiograph", "pleural effusion", "no pneumothorax", "clear lungs", "contrast scan"],
    "laboratory": ["serum sodium", "white cell count", "normal creatinine", "urine culture", "low ferritin"],
}


@dataclass(frozen=True)
class SentFile:
    """A file, and words that must be read from each page in it."""

    name: str
    content: bytes
    pages: list[str]


@dataclass
class AcknowledgedWrites:
    uploads: dict[int, SentFile] = field(default_factory=dict)
    answers: list[tuple[int, str]] = field(default_factory=list)
    datasets: dict[int, int] = field(default_factory=dict)
    """The fewest rows that each must have."""
    downloads: dict[int, bytes] = field(default_factory=dict)
    filed: dict[int, list[str]] = field(default_factory=dict)
    """The marks on the pages of each document that a clerk filed."""
    received: list[tuple[dict, bytes]] = field(default_factory=list)
    """Each index row and PDF that the record system took out of the outbound folder."""
    trainings: dict[int, int] = field(default_factory=dict)
    """How many versions each had at its end. Those of an older one are pruned."""
    refusals: Counter = field(default_factory=Counter)
    """How the tries that were not acknowledged ended."""


class SimulatedTeam:
    def __init__(self, server, rng, outbound):
        self.outbound = outbound
        self.rng, self.writes, self.serial, self.documents = rng, AcknowledgedWrites(), 1000, 0
        self.is_writing, self.watched = threading.Event(), ""
        headers = {"Authorization": f"Bearer {make_first_account(server).json()['token']}"}
        self.api = httpx.Client(
            base_url=f"{server.url}/api/v1/", headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
        )
        self.write("projects/", json={"name": "Trial"})
        self.api.base_url = self.api.base_url.join("projects/trial/")
        self.write("questions/", json={"name": "Type", "options": ["Radiology", "Laboratory"]})
        assert self.api.patch("settings/mail/", json={"folder": str(outbound)}).is_success

    def ask(self, method, path, **request):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            try:
                response = self.api.request(method, path, **request)
                if response.status_code < 500:
                    return response
                self.writes.refusals[response.status_code] += 1
            except httpx.TransportError:
                self.writes.refusals["no reply"] += 1
            time.sleep(0.4)
        raise TimeoutError(f"{path} has not been served for {TIMEOUT_SECONDS} seconds.")

    def read(self, path):
        response = self.ask("GET", path)
        assert response.is_success, f"{path}: {response.text}"
        return response

    def write(self, path, **request):
        if self.watched in path:
            self.is_writing.set()
        request["headers"] = {"Idempotency-Key": uuid.uuid4().hex}
        # A kill seldom falls between a commit and its reply, so some replies are lost on purpose.
        for _ in range(1 + (self.rng.random() < LOST_REPLIES)):
            response = self.ask("POST", path, **request)
        self.is_writing.clear()
        assert response.is_success, f"{path}: {response.text}"
        return response.json() if response.content else None

    def wait_while(self, path, *states):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (found := self.read(path).json())["state"] in states:
            assert time.monotonic() < deadline, f"{path} is still {found['state']}."
            time.sleep(0.3)
        return found

    def marks(self, count):
        self.serial += count
        return [str(number) for number in range(self.serial - count, self.serial)]

    def table(self, rows=30):
        marks, lines = self.marks(rows), ["mrn,date,text"]
        for mark in marks:
            words = " and ".join(self.rng.sample(self.rng.choice(list(FINDINGS.values())), 3))
            lines.append(f"P{mark},2025-03-04,Synthetic report {mark} on {SURNAME}: {words}.")
        return SentFile(f"{SURNAME}-{marks[0]}.csv", "\n".join(lines).encode(), marks)

    def fax(self, pages=6):
        marks, sheets, file = self.marks(pages), [], io.BytesIO()
        for mark in marks:
            sheets.append(Image.new("1", (400, 128), 1))
            text, font = f"Synthetic {SURNAME}\nSheet {mark}", ImageFont.load_default(28)
            ImageDraw.Draw(sheets[-1]).multiline_text((20, 24), text, font=font, spacing=12)
        sheets[0].save(file, "TIFF", compression="group4", dpi=(200, 200), save_all=True, append_images=sheets[1:])
        return SentFile(f"{SURNAME}-{marks[0]}.tif", file.getvalue(), marks)

    def archive(self):
        members, file = [self.fax(1), self.table(5)], io.BytesIO()
        with zipfile.ZipFile(file, "w") as packed:
            for member in members:
                packed.writestr(member.name, member.content)
        return SentFile(f"{members[0].name}.zip", file.getvalue(), [mark for one in members for mark in one.pages])

    def upload(self, sent, **more):
        file = (sent.name, sent.content)
        upload = self.write("uploads/", files={"file": file}, data={"mapping": "{}", **more})["id"]
        self.writes.uploads[upload] = sent
        return upload

    def finish(self, upload):
        self.documents += self.wait_while(f"uploads/{upload}/", "waiting", "reading")["counts"]["added"]

    def importing(self):
        self.finish(self.upload(self.rng.choice([self.table, self.archive])()))

    def scanning(self):
        self.finish(self.upload(self.fax()))

    def labelling(self):
        while not (item := self.write("queue/next/")["next"]):
            self.finish(self.upload(self.table()))
        text = self.read(f"documents/{item['document']}/pages/").json()[0]["reading"]["text"]
        value = "radiology" if any(words in text for words in FINDINGS["radiology"]) else "laboratory"
        sent = {"version": item["version"], "shown": item["shown"], "answers": {"type": value}}
        self.write(f"assignments/{item['id']}/answers/", json=sent)
        self.writes.answers.append((item["document"], value))

    def training(self):
        self.labelling()
        self.write("models/type/versions/")
        time.sleep(1)

    def exporting(self):
        recipe = {"name": "Reports", "columns": ["text"], "is_identified": True}
        fewest, dataset = self.documents, self.write("datasets/", json=recipe)["id"]
        self.writes.datasets[dataset] = fewest
        if self.wait_while(f"datasets/{dataset}/", "freezing")["state"] == "frozen":
            # A download that a fault cuts short must not pass for a whole one.
            self.writes.downloads[dataset] = self.read(f"datasets/{dataset}/data.csv").content

    def deep_training(self):
        while len(self.writes.answers) < ANSWERS_FOR_DEEP_MODEL:
            self.labelling()
        number = self.write("models/type/trainings/", json={"architecture": "cnn", "epochs": 6})["number"]
        ended = self.wait_while(f"models/type/trainings/{number}/", "waiting", "running")
        self.writes.trainings[number] = len(ended["versions"])

    def filing(self):
        self.finish(self.upload(sent := self.fax(3), mail="true"))
        (fax,) = wait_for(lambda: self.read("mail/faxes/?state=waiting").json()["results"], TIMEOUT_SECONDS, pause=0.3)
        parts = [{"pages": pages, "patient": None} for pages in ([1, 2], [3])]
        plan = {"version": self.read(f"mail/faxes/{fax['id']}/").json()["version"], "plan": {"parts": parts}}
        documents = self.write(f"mail/faxes/{fax['id']}/file/", json=plan)["documents"]
        self.writes.filed.update(zip(documents, (sent.pages[:2], sent.pages[2:]), strict=True))
        wait_for(lambda: set(documents) <= self.receive(), TIMEOUT_SECONDS)

    def receive(self):
        """As a record system does, it takes the files away. So one that is sent twice arrives twice."""
        for index in self.outbound.glob("trial/*.csv"):
            (row,) = csv.DictReader(index.read_text("utf-8-sig").splitlines())
            self.writes.received.append((row, (pdf := index.with_name(row["file"])).read_bytes()))
            index.unlink()
            pdf.unlink()
        return {int(row["document"]) for row, _ in self.writes.received}
