"""A clerk files faxes by keyboard."""

from datetime import date
from urllib.parse import urljoin

from playwright.sync_api import expect

from chartsift.apps.documents.models import Document, Page, Upload
from chartsift.apps.mailroom.models import Fax
from chartsift.jobs.worker import drain
from testing.factories import add_question, facts_of, set_labelling
from tests.browser_helpers import accessibility_violations
from tests.mailroom.fax_factories import (
    COVER,
    SECOND_PAGE,
    add_fax,
    add_patients,
    claim_form,
    file,
    part,
    prescription,
    report,
)


def filed_from(fax):
    documents = Document.objects.current().filter(supersedes=fax.document_id).order_by("pk")
    return [(d.patient and d.patient.name, d.clinical_date, d.page_count, facts_of(d).get("type")) for d in documents]


def test_five_documents_whose_proposals_are_right_take_seven_keys(project, clerk, visit):
    set_labelling(project, overlap_share=0)
    add_question(project, "type", "lab", "xray")
    people = add_patients(project)
    lessons = [(who, kind) for who in people for kind in ("lab", "xray")]
    parts = [part([n], people[who], type=kind) for n, (who, kind) in enumerate(lessons, 1)]
    file(clerk, add_fax(project, *(report(*lesson, day=20) for lesson in lessons)), *parts)
    kinds = ["lab", "xray", "lab", "xray", "lab"]
    others = [report(who, kind, day) for day, (who, kind) in enumerate(zip(people, kinds, strict=True), 1)][1:]
    fax = add_fax(project, COVER, report("ada", day=1, of=2), SECOND_PAGE, "", *others)

    tab = visit(clerk, "mail/")
    assert accessibility_violations(tab) == []
    tab.keyboard.press("o")
    expect(tab.locator("#patient-value .chip.model")).to_contain_text("Avocet Alder")
    expect(tab.locator("#page-view i")).not_to_have_count(0)
    assert accessibility_violations(tab) == []
    for key in ["Enter"] * 5 + ["f"]:
        tab.keyboard.press(key)
    expect(tab.get_by_text("is filed as 5 documents, with 2 pages set aside")).to_be_visible()
    assert filed_from(fax) == [
        (patient.name, date(2025, 3, day), 1 + (day == 1), ("one_person", [kind]))
        for day, (patient, kind) in enumerate(zip(people.values(), kinds, strict=True), 1)
    ]


def test_a_proposal_says_what_was_learned_from_earlier_faxes(project, clerk, visit):
    people = add_patients(project)
    for who in ("ada", "bo"):
        file(clerk, add_fax(project, claim_form(who)), part([1], people[who]), turns={1: 2})
    tab = visit(clerk, f"mail/{add_fax(project, claim_form('cy')).pk}/")
    expect(tab.locator("#patient-value .chip.model")).to_contain_text("Linnet Cedar")
    expect(tab.locator("#patient-notes")).to_contain_text("Its labels were learned from earlier faxes.")
    expect(tab.locator("#why-turn")).to_contain_text("Rotated, as pages with this heading were before")
    expect(tab.locator("#thumbnails .chip.model").last).to_have_text("Proposed: Rotated")
    assert accessibility_violations(tab) == []


def test_a_clerk_corrects_everything_and_loses_nothing_to_a_reload_or_a_double_key(project, clerk, visit):
    add_question(project, "type", "lab", "xray")
    add_patients(project)
    stranger = "and so on, as was said before, for\nPatient: Dunlin Birch\nMRN: 52296408\nPage 2 of 3"
    fax = add_fax(project, report("ada", of=3), stranger, "Page 3 of 3\nan unsigned note", "Page 1 of 1\nBuy toner!")
    plan = {"parts": [{"pages": [1, 2, 3]}, {"pages": [4]}], "aside": [], "turns": []}
    Fax.objects.update(draft=plan, holder=clerk.user)
    tab = visit(clerk, f"mail/{fax.pk}/", color_scheme="dark")

    def press(*keys):
        for key in keys:
            tab.keyboard.press(key)

    def let_workers_propose():
        expect(tab.locator("#saving")).to_contain_text("Draft")
        drain()
        expect(tab.get_by_text("Looking…")).to_have_count(0)

    def choose(key, typed, line):
        press(key)
        tab.keyboard.type(typed)
        expect(tab.locator("#picker .pointed")).to_contain_text(line)
        press("Enter")

    let_workers_propose()
    choose("p", "alder", "Avocet Alder")
    press("Enter", "f")
    expect(tab.get_by_text("Page 2 seems to name Dunlin Birch")).to_be_visible()
    expect(tab.get_by_text("Confirm this document first")).to_be_visible()
    assert accessibility_violations(tab) == []
    press("j", "c", "j", "c", "r", "End", "x", "x", "u", "Home")
    let_workers_propose()
    choose("Enter", "lab", "Lab")
    press("Enter")
    choose("d", "9 feb 2025", "9 Feb 2025")
    choose("t", "xr", "Xray")
    press("Enter")
    expect(tab.locator("#saving")).to_have_text("Draft saved")

    tab.reload()
    expect(tab.get_by_text("1 of 3 to confirm · 1 page set aside")).to_be_visible()
    press("Enter")
    tab.keyboard.type("Wren Juniper")
    tab.get_by_role("option", name="Add a patient").click()
    tab.keyboard.type("<b>77")
    press("Enter")
    expect(tab.locator("#patient-notes")).to_contain_text("<b>77")
    for nothing in ("No date", "No type"):
        press("Enter")
        tab.get_by_role("option", name=nothing).click()
    press("Enter", "f", "f")
    expect(tab.get_by_role("heading", name="No faxes waiting")).to_be_visible()
    assert [row[:3] for row in filed_from(fax)] == [
        ("Avocet Alder", date(2025, 3, 4), 1),
        ("Dunlin Birch", date(2025, 2, 9), 1),
        ("Wren Juniper", None, 1),
    ]
    assert filed_from(fax)[1][3] == ("one_person", ["xray"])
    assert Document.objects.latest("pk").pages.get().width == 1100


def test_a_doubtful_date_is_not_confirmed_by_the_key_that_confirms_the_rest(project, clerk, visit):
    add_patients(project)
    texts = report("ada"), report("bo").replace("Mar 2025", "Mar 1925"), report("cy").replace("Mar 2025", "Mar 2095")
    fax = add_fax(project, *texts, wait=False)
    page = fax.document.pages.get(number=1)
    year = page.reading.text.index("2025")
    words = [[*word[:-1], 0.5 if word[0] == year else 0.99] for word in page.reading.words]
    page.reading = page.readings.create(text=page.reading.text, words=words, method="fast")
    page.save()
    drain()

    tab = visit(clerk, f"mail/{fax.pk}/")
    expect(tab.locator("#thumbnails .chip.warn")).to_have_text(
        ["Check the date", "Before birth date", "Check the date"]
    )
    for why, typed in (("hard to read", ""), ("Before birth date", "5 Mar 2025"), ("in the future", "6 Mar 2025")):
        tab.keyboard.press("Enter")
        expect(tab.locator("#picker")).to_contain_text(why)
        tab.keyboard.type(typed) if typed else tab.keyboard.press("ArrowDown")
        expect(tab.locator("#picker .pointed")).to_contain_text("Mar 2025")
        tab.keyboard.press("Enter")
        tab.keyboard.press("Enter")
    tab.keyboard.press("f")
    expect(tab.get_by_text("is filed as 3 documents")).to_be_visible()
    assert [row[1] for row in filed_from(fax)] == [date(2025, 3, day) for day in (4, 5, 6)]


def test_a_changed_dose_is_shown_and_no_one_key_loses_it_even_on_a_phone(project, clerk, visit):
    people = add_patients(project)
    file(
        clerk, add_fax(project, prescription("10 mg"), report("bo")), part([1], people["ada"]), part([2], people["bo"])
    )
    fax = add_fax(
        project, prescription("40 mg"), report("bo"), report("cy", of=2), "Page 2 of 2\nand the rest, in brief."
    )
    tab = visit(clerk, f"mail/{fax.pk}/")
    expect(tab.locator("#repeat")).to_contain_text("It differs from fax")
    expect(tab.locator(".differences li")).to_have_text("p. 1 Take warfarin was 10 now 40 mg daily.")
    assert accessibility_violations(tab) == []
    tab.keyboard.press("a")
    expect(tab.locator("#left")).to_have_text("2 of 2 to confirm · 1 page set aside")
    for width in (768, 390):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.wait_for_function("() => document.querySelector('#page-view img').width > 280")
        assert tab.evaluate("document.documentElement.scrollWidth") == width
    tab.locator("#confirm").dblclick()
    tab.get_by_role("option", name="Replace the filed one").click()
    tab.locator("#confirm").click()
    tab.keyboard.press("Shift+ArrowDown")
    expect(tab.locator("#extent")).to_have_text("Pages 4, 3")
    expect(tab.locator("#saving")).to_have_text("Draft saved")
    drain()
    tab.reload()
    expect(tab.locator("#patient-value")).to_contain_text("Linnet Cedar")
    tab.locator("#confirm").click()
    tab.locator("#file").click()
    expect(tab.get_by_text("is filed as 2 documents, with 1 page set aside")).to_be_visible()
    texts = Page.objects.filter(document__superseded_at=None).order_by("document", "number")
    ends = [text[-12:] for text in texts.values_list("reading__text", flat=True)]
    assert ends == ["re in range.", "40 mg daily.", "t, in brief.", "re in range."]
    for path in ("", "filed/?q=birch", "outbound/?unsent", "count/"):
        tab.goto(urljoin(tab.url, f"/p/study/mail/{path}"))
        assert tab.evaluate("document.documentElement.scrollWidth") == 390

    tab.goto(urljoin(tab.url, "/p/study/uploads/"))
    tab.set_input_files("#files", {"name": "fax.pdf", "mimeType": "application/pdf", "buffer": b"%PDF-1.7"})
    expect(tab.locator("#live")).to_contain_text("fax.pdf")
    assert Upload.objects.get().is_mail
