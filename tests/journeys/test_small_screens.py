"""Every page at a phone's and a tablet's width. A new page is visited without being listed here."""

from chartsift.accounts.models import Project, User
from chartsift.apps.annotation.models import Option, Question
from chartsift.apps.charts.triage.sign_offs import sign_off
from testing.routes import routes
from tests.populated_project import populate

WIDTHS = (390, 768)
LONG_NAME = "Maximiliana Wolfeschlegelsteinhausenbergerdorff_outside_records_2025_final"
ASKED = "?list=held&level=1&true=scan&predicted=lab&first=1&second=1&a=1&b=1"
OTHER_VIEWS = ["inbox/?tray=signed", *(f"documents/?q=cough&view={view}" for view in ("table", "patients"))]
FAULTS = """() => {
    for (const details of document.querySelectorAll("details")) details.open = true;
    const page = document.documentElement, faults = [];
    if (page.scrollWidth > page.clientWidth) faults.push(`the page is ${page.scrollWidth} px wide`);
    const isClipped = (box) => box !== document.body && (
        /auto|scroll/.test(getComputedStyle(box).overflowX) || getComputedStyle(box).textOverflow === "ellipsis"
        || isClipped(box.parentElement));
    const range = new Range();
    for (const walk = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT); walk.nextNode(); ) {
        const text = walk.currentNode.data.trim(), parent = walk.currentNode.parentElement;
        if (!text || !parent.checkVisibility() || parent.closest(".unseen")) continue;
        range.selectNode(walk.currentNode);
        const { left, right, width } = range.getBoundingClientRect(), lines = range.getClientRects().length;
        const place = `“${text.slice(0, 30)}” in ${parent.parentElement.localName} > ${parent.localName}`;
        if (lines > 3 && width < 70 && text.length / lines < 8) faults.push(`${place} is squeezed`);
        if ((left < -1 || right > page.clientWidth + 1) && !isClipped(parent)) faults.push(`${place} overflows`);
    }
    return faults.slice(0, 4);
}"""


def is_page(response):
    return response.status_code == 200 and not response.streaming and b"<main" in response.content


def test_no_page_overflows_or_squeezes_its_text(visit, live_server, pages_as, monkeypatch):
    for setting in ("CHARTSIFT_ENCODER", "CHARTSIFT_PAGE_NETWORK", "CHARTSIFT_REDACTION_MODEL"):
        monkeypatch.setenv(setting, "off")
    study = populate("study", LONG_NAME, with_model=True)
    sign_off(study.manager, study.ids["document_id"])
    for model in (Project, Question):
        model.objects.update(name=LONG_NAME)
    Option.objects.filter(key="scan").update(name=LONG_NAME)
    for user in User.objects.all():
        User.objects.filter(pk=user.pk).update(username=f"{user.username}.wolfeschlegelstein@hospital.example.org")
    User.objects.filter(pk=study.manager.user_id).update(is_superuser=True)

    client = pages_as(study.manager)
    addresses = [route.address(study.ids) for route in routes() if not route.pattern.startswith("api/")]
    pages = [address + ASKED for address in addresses if is_page(client.get(address + ASKED))]
    pages += [f"/p/study/{view}" for view in OTHER_VIEWS]
    assert len(pages) > 60

    tab, faults = visit(study.manager, "overview/"), {}
    for address in [*pages, "/sign-in/"]:
        if address == "/sign-in/":
            tab.context.clear_cookies()
        tab.goto(live_server.url + address)
        tab.wait_for_function("() => !document.querySelector('.htmx-request')")
        # Start at the width that the page loaded with, which saves a layout.
        for width in sorted(WIDTHS, key=lambda width: width != tab.viewport_size["width"]):
            tab.set_viewport_size({"width": width, "height": 800})
            if found := tab.evaluate(FAULTS):
                faults[address.removesuffix(ASKED), width] = found
    assert not faults, "\n".join(f"{address} at {width}: {found}" for (address, width), found in faults.items())
