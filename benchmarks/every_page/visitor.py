"""A client that times its requests."""

import statistics
import sys
import time
from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit

import httpx
from django.urls import resolve

API, PAGES = "/api/v1/projects/benchmark/", "/p/benchmark/"
SLOW = 2.0  # seconds, past which a GET is not repeated
BUSY = ("waiting", "reading", "freezing", "running", "previewing")


@dataclass
class Timings:
    seconds: dict[tuple[str, str], float] = field(default_factory=dict)
    """For each method and route, the slowest of the requests that succeeded."""
    refused: dict[tuple[str, str], int] = field(default_factory=dict)
    forms: set[str] = field(default_factory=set)
    """The routes that a form on some page posts to."""

    def add(self, method: str, route: str, seconds: float) -> None:
        if seconds > SLOW:
            print(f"{time.strftime('%X')} {method} {route} took {seconds:.1f} s", file=sys.stderr)
        self.seconds[method, route] = max(seconds, self.seconds.get((method, route), 0))


class Forms(HTMLParser):
    """A page's forms, with the values that a browser would send."""

    def __init__(self, page: httpx.Response) -> None:
        super().__init__()
        self.path, self.found, self.values, self.field = page.url.path, [], {}, {}
        self.feed(page.text)

    def handle_starttag(self, tag: str, attributes: list) -> None:
        given = dict(attributes)
        if tag == "form":
            self.values = {}
            if given.get("method") == "post":
                self.found.append((urlsplit(urljoin(self.path, given.get("action"))).path, self.values))
        elif tag in ("input", "select", "textarea", "button") and "name" in given:
            self.field, chosen = {**given, "tag": tag}, self.values.setdefault(given["name"], [])
            is_sent = given.get("type") not in ("checkbox", "radio", "file") or "checked" in given
            if tag == "input" and is_sent:
                chosen.append(given.get("value", "on" if "checked" in given else ""))
        elif tag == "option" and self.field:
            chosen = self.values.get(self.field["name"])
            if "selected" in given or not chosen:
                self.values[self.field["name"]] = [given.get("value", "")]

    def handle_data(self, data: str) -> None:
        if self.field.get("tag") == "textarea":
            self.values[self.field["name"]].append(data.strip())

    def handle_endtag(self, tag: str) -> None:
        if tag in ("select", "textarea"):
            self.field = {}


@dataclass
class Visitor:
    client: httpx.Client
    record: Timings

    def another(self) -> "Visitor":
        return Visitor(httpx.Client(base_url=self.client.base_url, timeout=None, trust_env=False), self.record)

    def request(self, method: str, path: str, *, expect: int | None = None, **request: object) -> httpx.Response:
        token = {"X-CSRFToken": self.client.cookies.get("chartsift_csrf", "")}
        headers, seconds = token | request.pop("headers", {}), []
        while not seconds or (method == "GET" and not expect and len(seconds) < 3 and seconds[-1] < SLOW):
            reply = self.client.request(method, path, headers=headers, **request)
            seconds.append(reply.elapsed.total_seconds())
        route = resolve(urlsplit(path).path).route
        if reply.is_error or reply.status_code != (expect or reply.status_code):
            self.record.refused[method, route] = reply.status_code
            if method != "GET":
                print(f"{method} {path}: {reply.status_code} {_complaint(reply)}", file=sys.stderr)
        else:
            self.record.add(method, route, statistics.median(seconds))
        if "html" in reply.headers.get("Content-Type", ""):
            self.record.forms |= {resolve(action).route for action, _ in Forms(reply).found}
        return reply

    def __call__(self, method: str, path: str, body: object = None, **request: object):
        """To the project's API, unless `path` starts with a slash."""
        reply = self.request(method, urljoin(API, path), json=body, **request)
        return reply.json() if "json" in reply.headers.get("Content-Type", "") and reply.content else None

    def press(self, path: str, *, expect: int = 302, files: object = None, **values: object) -> httpx.Response:
        """Post just these values to a page. One that takes them redirects."""
        return self.request("POST", urljoin(PAGES, path), data=values, files=files, expect=expect)

    def fill_in(self, path: str, *, expect: int = 302, **changes: object) -> httpx.Response:
        """Open a page, and send its form that has these fields."""
        page = self.request("GET", urljoin(PAGES, path), expect=200)
        own = (values for action, values in Forms(page).found if action == page.url.path)
        shown = next((values for values in own if changes.keys() <= values.keys()), {})
        return self.press(path, expect=expect, **shown | changes)

    def wait(self, path: str) -> dict:
        while (found := self.client.get(API + path).json())["state"] in BUSY:
            time.sleep(0.5)
        return found


def _complaint(reply: httpx.Response) -> str:
    return " ".join(reply.text[max(reply.text.find('class="error'), reply.text.find("<main"), 0) :].split())[:300]
