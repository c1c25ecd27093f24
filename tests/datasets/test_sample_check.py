import numpy as np
import pytest

from chartsift.apps.datasets.deidentification.sample_check import upper_bound
from testing.factories import add_document
from tests.datasets import helpers


@pytest.mark.parametrize(
    ("found", "size", "population", "bound"),
    [(0, 100, 10**6, 0.030), (0, 300, 10**6, 0.010), (3, 100, 10**6, 0.076), (2, 10, 10, 0.2), (5, 5, 100, 1)],
)
def test_the_bound_is_clopper_and_pearsons_in_a_large_dataset_and_exact_in_a_census(found, size, population, bound):
    assert upper_bound(found, size, population) == bound


@pytest.mark.parametrize("leaks", [4, 12, 60])
def test_the_bound_covers_the_true_share_95_times_in_100(leaks):
    found = np.random.default_rng(0).hypergeometric(leaks, 200 - leaks, 60, size=4000)
    bounds = {count: upper_bound(count, 60, 200) for count in set(found.tolist())}
    assert np.mean([bounds[count] >= leaks / 200 for count in found]) >= 0.94


def test_a_checked_sample_reaches_the_data_sheet(freeze, project, researcher, api_as, pages_as):
    for n in range(8):
        add_document(project, f"Report {n} of the zither maker.")
    api, url = freeze.api, freeze.start(columns=["text"])
    helpers.drain()
    first = api.post(f"{url}sample/", {"size": 3}).data
    assert api.post(f"{url}sample/", {"size": 8}).data == first

    def judge(number, has_identifier, **more):
        verdict = {"checksum": first["checksum"], "number": number, "has_identifier": has_identifier, **more}
        return api.post(f"{url}sample/verdicts/", verdict)

    assert [judge(4, False).status_code, judge(1, False, missed=["zither"]).status_code] == [400, 400]
    second = judge(1, True, missed=["zither maker"]).data
    assert (second["item"]["number"], second["summary"]["upper_bound"]) == (2, None)
    assert second["item"]["row"]["document_id"] != first["item"]["row"]["document_id"]
    judge(2, False)
    assert judge(3, False).data["item"] is None
    assert judge(1, False).status_code == 409
    assert api.post(f"{url}approve/", {"checksum": first["checksum"]}).status_code == 409

    freeze.redact_again(url)
    assert judge(2, True).status_code == 409
    freeze.approve(url)
    api.put(f"{url}release/", {"researchers": ["researcher"]})
    check = api_as(researcher).get(f"{url}sheet/").json()["sample_check"]
    assert (check["share"], check["upper_bound"], check["is_of_earlier_draft"]) == (1 / 3, 0.75, True)
    page = pages_as(researcher).get(url.replace("/api/v1/projects/", "/p/")).text
    assert "1 (33.3%)" in page
    assert "at most <strong>75.0%" in page
    assert "zither" not in str(freeze.rows(url))


def test_a_check_no_longer_counts_once_a_redaction_is_taken_back(freeze, project):
    add_document(project, "The zither maker.")
    api, url = freeze.api, freeze.start(columns=["text"])
    helpers.drain()
    freeze.redact_again(url, ["zither"])
    checksum = api.post(f"{url}sample/").data["checksum"]
    api.post(f"{url}sample/verdicts/", {"checksum": checksum, "number": 1, "has_identifier": False})
    freeze.redact_again(url, [])
    assert api.get(f"{url}sample/").data["summary"] is None
