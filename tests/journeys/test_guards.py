"""Double clicks, stray keys and failed requests, which every page guards against."""

from playwright.sync_api import expect

from chartsift.apps.charts.models import SignOff, TriageRule
from chartsift.apps.charts.triage.rules import save_rule
from chartsift.apps.search.index import indexing
from testing.factories import add_document, add_question, add_suggestion, set_labelling


def centre_of(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def click_again(tab, place, timestamp):
    """With the time at which a person would have clicked, however slow this machine is."""
    session = tab.context.new_cdp_session(tab)
    for kind in ("mousePressed", "mouseReleased"):
        event = {"type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": 1}
        session.send("Input.dispatchMouseEvent", {**event, "timestamp": timestamp})


def test_one_click_does_one_thing_and_a_failure_stays_on_the_screen(project, manager, visit):
    set_labelling(project, overlap_share=0)
    kind = add_question(project, "type", "echo", "card")
    documents = [add_document(project, title=f"Report {number}") for number in range(4)]
    for document in documents:
        add_suggestion(document, kind, "echo", 0.95)
    indexing.index_slice(project.pk)
    for name in "ABC":
        save_rule(manager, name=name, query="type:echo", action="urgent")

    tab = visit(manager, "inbox/")
    sent = []
    tab.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    buttons = tab.get_by_role("button", name="Sign off")
    place, now = centre_of(buttons.first), tab.evaluate("Date.now() / 1000")
    tab.mouse.dblclick(*place)
    expect(buttons).to_have_count(3)
    click_again(tab, place, now + 0.3)
    tab.context.set_offline(True)
    buttons.last.click()
    expect(tab.get_by_text("ChartSift cannot be reached")).to_be_visible()
    assert (len(sent), SignOff.objects.count()) == (2, 1)
    tab.context.set_offline(False)
    buttons.last.click()
    expect(buttons).to_have_count(2)
    expect(tab.get_by_text("ChartSift cannot be reached")).to_have_count(0)

    tab.get_by_role("link", name="Report 1").click()
    expect(buttons).to_be_visible()
    sent.clear()
    tab.keyboard.type("was")
    tab.get_by_label("Dispute Type").dblclick()
    tab.keyboard.type("should")
    expect(tab.get_by_label("What is wrong")).to_have_value("should")
    assert not sent

    tab.goto(tab.url.split("documents/")[0] + "inbox/rules/")
    tab.on("dialog", lambda dialog: dialog.accept())
    deletes = tab.get_by_role("button", name="Delete")
    place, now = centre_of(deletes.first), tab.evaluate("Date.now() / 1000")
    tab.mouse.click(*place)
    expect(deletes).to_have_count(2)
    click_again(tab, place, now + 0.3)
    tab.get_by_label("Name").fill("D")
    tab.get_by_label("Search").fill("type:card")
    tab.route("**/rules/", lambda route: (route.fetch(max_redirects=0), route.fulfill(status=204)))
    with tab.expect_response("**/rules/"):
        tab.get_by_role("button", name="Save rule").click()
    tab.get_by_role("button", name="Save rule").click()
    tab.unroute_all(behavior="wait")
    assert sorted(TriageRule.objects.values_list("name", flat=True)) == ["B", "C", "D"]
