"""Pulls reports from a FHIR R4 server. Each upload commits with the place to resume from."""

import base64
import datetime as dt
import logging
import re
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import urlencode

import requests
from django import db
from django.db import transaction
from django.utils import timezone

from chartsift.apps.documents.importing.uploads import MAX_BYTES, batch_of
from chartsift.apps.documents.models import Upload
from chartsift.apps.integrations import connections
from chartsift.apps.integrations.fhir_client import (
    FHIR_JSON,
    FhirClient,
    RefusedError,
    TryLaterError,
    chunks_of,
    json_of,
    retry_after,
)
from chartsift.apps.integrations.inbound import feeds
from chartsift.apps.integrations.models import Connection
from chartsift.errors import UserError
from chartsift.outages import outage_in
from chartsift.parsers.fhir.elements import Resource, get, listed
from chartsift.parsers.fhir.reader import REPORTS, address_of, relative_address, subject_of
from chartsift.parsers.json_objects import as_json, from_json
from chartsift.parsers.record import Record

logger = logging.getLogger(__name__)

TYPES = ("Patient", "Specimen", "Observation", *REPORTS)  # What a report refers to comes before it.
PAGE_SIZE = 100
OVERLAP = dt.timedelta(minutes=5)  # A resource may be committed well after the time that it bears.
MAX_ATTACHMENT_BYTES = 32 * 2**20
MAX_REFERENCES = 5000  # of one report
MAX_POLL_SECONDS = 60
OUTAGE_SECONDS = 10
EXPIRED = (400, 404, 410)
_INCLUDED = {"DiagnosticReport": ("patient", "result", "specimen"), "DocumentReference": ("patient",)}
_FETCHED = re.compile(r"(Patient|Observation|Specimen)/[\w.-]+")


class Pull(ABC):
    def __init__(self, connection: Connection, client: FhirClient) -> None:
        self.connection, self.client = connection, client
        self._erasure_check: Callable[[Record], bool] | None = None  # renewed for each page or file
        self._has_met_erased = False

    @abstractmethod
    def _fetch(self) -> None: ...

    def run(self) -> None:
        self.connection.refresh_from_db()
        try:
            self._fetch()
        except UserError as error:
            connections.record_error(self.connection, str(error), is_failing=True)
            raise

    def run_forever(self, every: float, early: threading.Event) -> None:
        """Pause for `every` seconds between two runs, or until `early` is set."""
        while True:
            early.clear()
            pause = every
            try:
                self.run()
            except UserError as error:
                logger.warning("%s The pull will try again.", str(error))
                time.sleep(error.seconds if isinstance(error, TryLaterError) else 0)
            except Exception as error:
                if not (outage := outage_in(error)):
                    raise
                logger.warning("%s The pull will try again.", outage)
                pause = OUTAGE_SECONDS
            db.connection.close()
            early.wait(pause)

    def _send(self, file: IO[bytes], kind: str, count: int, state: dict[str, Any], **details: Any) -> None:
        file.seek(0)
        with transaction.atomic():
            if count:
                feeds.send(self.connection, file, f"{kind}.ndjson", **details)
            connections.record_messages(self.connection, count)
            feeds.save_state(self.connection, **state)
        if self._has_met_erased:
            self._has_met_erased = False
            connections.record_error(self.connection, feeds.ERASED)

    def _was_erased(self, resource: Resource, members: dict[str, Resource]) -> bool:
        def find(reference: Any) -> Resource:
            return members.get(relative_address(get(reference, "reference")), {})

        check = self._erasure_check
        was_erased = bool(check and check(Record(0, patient=subject_of(resource, self.client.base, find))))
        self._has_met_erased |= was_erased
        return was_erased

    def _embed_attachments(self, report: Resource) -> None:
        """One that is not fetched stays a link, of which the import warns."""
        forms = (
            *_objects(report, "presentedForm"),
            *(a for one in _objects(report, "content") for a in _objects(one, "attachment")),
        )
        for form in (form for form in forms if not form.get("data") and get(form, "url")[:1] not in ("", "#")):
            try:
                form.update(self._attachment(get(form, "url"), get(form, "contentType")))
            except RefusedError as error:
                connections.record_error(self.connection, f"An attachment was not fetched. {error}")

    def _attachment(self, url: str, content_type: str) -> Resource:
        accepted = f"{FHIR_JSON}, */*;q=0.5"
        response = self.client.request("GET", url, headers={"Accept": accepted})
        sent_type = response.headers.get("Content-Type", "")
        if "json" in sent_type:
            binary = json_of(response)
            if binary.get("resourceType") != "Binary":
                raise RefusedError("The server's answer is not a file.")
            return {"contentType": content_type or get(binary, "contentType"), "data": get(binary, "data")}
        # A sign-in page in place of a PDF must not become the report's text.
        if sent_type.startswith("text/html") and content_type and "html" not in content_type:
            response.close()
            raise RefusedError("The server sent a web page in its place.")
        data = b"".join(chunks_of(response, MAX_ATTACHMENT_BYTES))
        return {"contentType": content_type or sent_type, "data": base64.b64encode(data).decode()}


class SearchPull(Pull):
    """Each search has its own cursor: `since`, and while it is under way, its `next` page and when it `began`."""

    def __init__(self, connection: Connection, client: FhirClient, searches: Sequence[str], since: str = "") -> None:
        super().__init__(connection, client)
        self.searches, self.since = searches or REPORTS, since

    def _fetch(self) -> None:
        for search in self.searches:
            self._search(search)

    def _search(self, search: str) -> None:
        cursor, page, kind = self.connection.state.get(search, {"since": self.since}), None, search.partition("?")[0]
        if cursor.get("next"):
            try:
                page = self.client.get(cursor["next"])
            except RefusedError as error:
                if error.status not in (0, *EXPIRED):
                    raise
        if page is None:
            response = self._first_page(search, cursor["since"])
            cursor, page = {"since": cursor["since"], "began": _time_of(response)}, json_of(response)
        followed = set()
        while True:
            if page.get("resourceType") != "Bundle":
                raise RefusedError("The server's answer to a search is not a Bundle.")
            following = next((get(one, "url") for one in _objects(page, "link") if one.get("relation") == "next"), "")
            cursor = cursor | {"next": following} if following else {"since": cursor["began"]}
            with TemporaryFile() as file:
                count = sum(bool(file.write(f"{as_json(one)}\n".encode())) for one in self._bundles(page, kind))
                self._send(file, kind, count, {search: cursor})
            if not following:
                return
            if following in followed:
                raise RefusedError("The server's pages link to each other in a circle.")
            followed.add(following)
            page = self.client.get(following)

    def _first_page(self, search: str, since: str) -> requests.Response:
        """It has no upper bound and no order, since a change during the search would then shift later pages."""
        kind, _, own = search.partition("?")
        values = [("_lastUpdated", f"ge{since}")] * bool(since) + [("_count", str(PAGE_SIZE))] * ("_count=" not in own)
        included = [("_include", f"{kind}:{name}") for name in _INCLUDED.get(kind, ())]
        with_includes, plain = (
            f"{kind}?{'&'.join(filter(None, (own, urlencode(one))))}" for one in (values + included, values)
        )
        try:
            return self.client.request("GET", with_includes)
        except RefusedError as error:
            if error.status not in (400, 422, 501) or not included:
                raise
        return self.client.request("GET", plain)

    def _bundles(self, page: Resource, kind: str) -> Iterator[Resource]:
        """One for each match, with all that it refers to."""
        resources = [one for entry in _objects(page, "entry") for one in _objects(entry, "resource")]
        known = {address_of(one): one for one in resources}
        self._erasure_check = feeds.hooks.erasure_check(self.connection.project)
        for match in (one for one in resources if one.get("resourceType") == kind and not _was_delivered(one)):
            members = {address_of(match): match}
            unvisited = [match]
            while unvisited and len(members) < MAX_REFERENCES:
                for address in self._references(unvisited.pop()):
                    if address not in members and (found := self._read(address, known)):
                        members[address] = found
                        unvisited.append(found)
            if self._was_erased(match, members):
                continue
            entries = [{"fullUrl": self.client.base + address, "resource": one} for address, one in members.items()]
            self._embed_attachments(copy := from_json(as_json(match)))  # Or the whole page's files would be in memory.
            entries[0]["resource"] = copy
            yield {"resourceType": "Bundle", "type": "collection", "entry": entries}

    def _references(self, resource: Resource) -> Iterator[str]:
        named = [one for name in ("subject", "result", "hasMember", "specimen") for one in _objects(resource, name)]
        merged = (link for link in _objects(resource, "link") if get(link, "type") in ("replaces", "replaced-by"))
        for reference in (get(one, "reference") for one in (*named, *(link.get("other") for link in merged))):
            address = relative_address(reference)
            is_here = self.client.resolve(reference).partition("/_history")[0] == self.client.base + address
            if is_here and _FETCHED.fullmatch(address):
                yield address

    def _read(self, address: str, known: dict[str, Resource]) -> Resource:
        if address not in known:
            known[address] = {}
            try:
                known[address] = self.client.get(address)
            except RefusedError as error:
                connections.record_error(
                    self.connection, f"A report's {address.partition('/')[0]} was not read. {error}"
                )
        return known[address]


class BulkPull(Pull):
    """Its state has `since`, and while an export is under way, its `status` address, `batch` and the files `done`."""

    def __init__(
        self,
        connection: Connection,
        client: FhirClient,
        wait: Callable[[float], None],
        *,
        since: str = "",
        file_servers: Sequence[str] = (),
    ) -> None:
        super().__init__(connection, client)
        self.wait, self.since, self.file_servers = wait, since, file_servers

    def _fetch(self) -> None:
        is_resumed = bool(self.connection.state.get("status"))
        try:
            self._export()
        except (RefusedError, TryLaterError) as error:
            if error.status not in (0, 429, 502, 503, 504):  # The export has failed or expired, so another is needed.
                feeds.save_state(self.connection, status="")
            if not is_resumed or error.status not in EXPIRED:
                raise
            self._export()

    def _export(self) -> None:
        if not self.connection.state.get("status"):
            self._start()
        state, manifest = self.connection.state, self._manifest()
        if not (until := get(manifest, "transactionTime")):
            raise RefusedError("The export's manifest has no transactionTime.")
        outputs = _objects(manifest, "output")
        files = [one for kind in TYPES for one in outputs if one.get("type") == kind] + _objects(manifest, "deleted")
        batch, is_anonymous = uuid.UUID(state["batch"]), manifest.get("requiresAccessToken") is False
        for number, output in list(enumerate(files, 1))[state["done"] :]:
            with TemporaryFile() as file:
                count = self._download(output, file, is_anonymous=is_anonymous)
                name = f"{output.get('type') if output in outputs else 'Deleted'} {number}"
                self._send(file, name, count, {"done": number}, batch=batch, batch_size=len(files))
        sent = Upload.objects.filter(batch=batch_of(feeds.sender_of(self.connection), batch))
        sent.update(batch_size=sent.count())  # None should wait for a file that was empty.
        status = self.connection.state["status"]
        feeds.save_state(self.connection, since=until, status="")
        connections.record_messages(self.connection, 0)
        if _objects(manifest, "error"):
            text = "The server reports errors in an export, which may be incomplete. Its own log says why."
            connections.record_error(self.connection, text, is_failing=True)
        with suppress(UserError):
            self.client.request("DELETE", status).close()

    def _start(self) -> None:
        since = self.connection.state.get("since", self.since)
        values = {"_type": ",".join(TYPES)} | ({"_since": since} if since else {})
        url = f"{self.connection.address}?{urlencode(values)}"
        with self.client.request("GET", url, headers={"Prefer": "respond-async"}) as response:
            if response.status_code != 202 or not (status := response.headers.get("Content-Location")):
                raise RefusedError("The server did not start an export. Check that it supports Bulk export.")
        feeds.save_state(self.connection, status=status, batch=str(uuid.uuid4()), done=0)

    def _manifest(self) -> Resource:
        pause, status = 1.0, self.connection.state["status"]
        while (
            response := self.client.request("GET", status, headers={"Accept": "application/json"})
        ).status_code == 202:
            response.close()
            self.wait(retry_after(response) or pause)
            pause = min(2 * pause, MAX_POLL_SECONDS)
        return json_of(response)

    def _download(self, output: Resource, file: IO[bytes], *, is_anonymous: bool) -> int:
        """Returns the number of resources."""
        how = {"headers": {"Accept": "application/fhir+ndjson"}, "other_servers": self.file_servers}
        response = self.client.request("GET", get(output, "url"), is_anonymous=is_anonymous, **how)  # type: ignore[arg-type]
        count = 0
        # It is saved first, so that the server does not wait while attachments are fetched.
        with TemporaryFile() as saved:
            saved.writelines(chunks_of(response, MAX_BYTES))
            saved.seek(0)
            self._erasure_check = feeds.hooks.erasure_check(self.connection.project)
            for line in filter(bytes.strip, saved):
                if line := self._prepared(line):
                    count += bool(file.write(line))
        return count

    def _prepared(self, line: bytes) -> bytes:
        """A broken line stays, for the import to report."""
        if not self._erasure_check and b'"url"' not in line and b"urn:chartsift" not in line:
            return line
        try:
            resource = from_json(line.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            return line
        if not isinstance(resource, dict) or _was_delivered(resource) or self._was_erased(resource, {}):
            return b"" if isinstance(resource, dict) else line
        self._embed_attachments(resource)
        return f"{as_json(resource)}\n".encode()


def _objects(resource: Resource, name: str) -> list[Resource]:
    return [one for one in listed(resource.get(name)) if isinstance(one, dict)]


def _was_delivered(resource: Resource) -> bool:
    """Whether ChartSift itself sent it to the server."""
    return any(
        get(tag, "system") == "urn:chartsift" for meta in _objects(resource, "meta") for tag in _objects(meta, "tag")
    )


def _time_of(response: requests.Response) -> str:
    """Where the next search starts, by the server's own clock."""
    now = timezone.now()
    with suppress(ValueError):
        now = parsedate_to_datetime(response.headers.get("Date", ""))
    return f"{now.astimezone(dt.UTC) - OVERLAP:%Y-%m-%dT%H:%M:%SZ}"
