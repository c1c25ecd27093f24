"""Two managers change who may read a dataset."""

import re

from chartsift.web.concurrency import STALE_FORM
from testing.factories import add_document, add_question, answer


def test_a_stale_release_is_refused_and_keeps_its_ticks(project, freeze, manager, join, pages_as):
    add_question(project, "side", "left", "right")
    answer(manager, add_document(project), side="left")
    for name in ("first", "second"):
        join(name, "researcher")
    api, url, browser = freeze.api, freeze(), pages_as(manager)
    read = api.get(url).data
    page = f"/p/study/datasets/{read['id']}/"
    loaded = browser.get(page).context["release"]["etag"].value()

    replies = [api.put(f"{url}release/", {"researchers": [name], "etag": read["etag"]}) for name in ("first", "second")]
    assert [response.status_code for response in replies] == [200, 409]
    refused = browser.post(f"{page}release/", {"researchers": ["second"], "etag": loaded})
    assert STALE_FORM in refused.text
    assert "replaces theirs: first" in refused.text
    assert re.findall(r'value="(\w+)" checked', refused.text) == ["second"]
    assert api.get(url).data["researchers"] == ["first"]

    etag = refused.context["release"]["etag"].value()
    browser.post(f"{page}release/", {"researchers": ["first", "second"], "etag": etag})
    assert sorted(api.get(url).data["researchers"]) == ["first", "second"]
