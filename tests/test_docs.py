"""The manual's links lead somewhere, and the API's own page describes each call in its own words."""

import re
from collections import Counter
from pathlib import Path

import pytest
from drf_spectacular.generators import SchemaGenerator

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    assert [
        (target.name, anchor)
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[2:]) <= {target for target, _ in links_of(PAGES[0])}


def test_no_call_is_described_by_a_base_class():
    paths = SchemaGenerator().get_schema(public=True)["paths"]
    descriptions = Counter(call.get("description") for calls in paths.values() for call in calls.values())
    assert [text for text, count in descriptions.items() if text and count > 3] == []
