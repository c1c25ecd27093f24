"""The uploads page in a browser."""

from chartsift.apps.documents.models import Document, Upload
from chartsift.jobs.worker import drain
from tests.browser_helpers import accessibility_violations
from tests.documents.sample_files import table

DROP = """() => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File(["A dropped report."], "dropped.txt"));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def test_a_folder_and_a_drop_are_sent_retried_and_mapped(visit, clerk, tmp_path):
    (day := tmp_path / "day").mkdir()
    (day / "reports.csv").write_text(table(("date", "text"), ("03/04/2025", "A report in a row.")))
    (day / "Thumbs.db").write_text("Clutter.")
    tab = visit(clerk, "uploads/")
    tab.set_input_files("#folder", day)
    tab.get_by_role("link", name="day/reports.csv").wait_for()

    tab.route("**/api/v1/**", lambda route: route.abort(), times=1)
    tab.evaluate(DROP)
    tab.get_by_role("button", name="Retry dropped.txt").click()
    tab.get_by_role("link", name="dropped.txt").wait_for()
    assert Upload.objects.count() == 2

    drain()
    tab.get_by_role("link", name="Map columns").click()
    tab.wait_for_load_state()
    assert tab.get_by_role("button", name="Import").is_disabled()
    tab.get_by_label("Order of the dates in date").select_option("day_first")
    tab.get_by_text("3 Apr 2025").wait_for()
    assert accessibility_violations(tab) == []
    tab.get_by_role("button", name="Import").click()
    tab.get_by_role("button", name="Cancel").wait_for()
    drain()
    tab.get_by_text("Done").wait_for()
    assert Document.objects.count() == 2
