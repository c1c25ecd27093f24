from chartsift.apps.datasets.models import Dataset
from testing.factories import add_document


def test_a_comparison_says_which_way_it_runs(freeze, project, manager, pages_as):
    add_document(project)
    first = freeze()
    add_document(project)
    freeze()
    old, new = Dataset.objects.order_by("version").values_list("pk", flat=True)
    for own, other in ((old, new), (new, old)):
        page = pages_as(manager).get(f"/p/study/datasets/{own}/since/{other}/").text
        assert "From version 1 to version 2" in page
        assert "Rows added</dt><dd>1<small>only in version 2" in page
    backwards = freeze.api.get(f"{first}since/{new}/").data
    assert (backwards["from_version"], backwards["to_version"], backwards["removed"]) == (2, 1, 1)
