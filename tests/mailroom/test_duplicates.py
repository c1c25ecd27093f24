"""Faxes that break off, and faxes that come again."""

import io

import pytest
from PIL import Image

from chartsift.apps.documents.importing.uploads import receive
from chartsift.apps.documents.models import Document
from chartsift.apps.mailroom import leases, notices, plans, presenters
from chartsift.apps.mailroom.daily_counts import daily_count
from chartsift.apps.mailroom.models import Delivery, Fax
from chartsift.apps.mailroom.settings import change_settings
from chartsift.errors import ConflictError
from chartsift.jobs.worker import drain
from tests.mailroom.fax_factories import COVER, SECOND_PAGE, add_fax, file, part, prescription, report


def matches(clerk, fax):
    return [sheet["match"] for sheet in presenters.present_fax(clerk, fax)["sheets"]]


def test_a_changed_number_is_shown_and_the_filed_document_can_be_replaced(project, clerk, people):
    first = add_fax(project, prescription("10 mg"))
    [old] = file(clerk, first, part([1], people["ada"]))
    fax = add_fax(project, COVER, prescription("40 mg"))
    cover, match = matches(clerk, fax)
    assert (fax.repeats, cover, match["state"], match["is_same"]) == (None, None, "filed", False)
    assert match["differences"] == [{"before": "Take warfarin ", "old": "10", "new": "40", "after": " mg daily."}]
    with pytest.raises(ConflictError, match="another patient's"):
        file(clerk, fax, part([2], people["bo"], replaces=[old.pk], keeps_strangers=True), aside={1: "cover"})
    [new] = file(clerk, fax, part([2], people["ada"], replaces=[old.pk]), aside={1: "cover"})
    assert (list(Document.objects.current()), list(old.superseded_by.all())) == ([new], [new])
    assert first.sheets.get().aside == "replaced"
    # The first version comes once more, and is set beside what is on file now.
    [match] = matches(clerk, add_fax(project, prescription("10 mg")))
    assert (match["fax"], match["differences"][0]["old"]) == (fax.pk, "40")


def test_nothing_that_differs_or_has_more_pages_is_replaced_unasked(project, clerk, people):
    [old] = file(clerk, add_fax(project, prescription("10 mg"), SECOND_PAGE), part([1, 2], people["ada"]))
    shorter = add_fax(project, prescription("10 mg"))
    with pytest.raises(ConflictError, match="were not resent"):
        file(clerk, shorter, part([1], people["ada"], replaces=[old.pk]))
    file(clerk, shorter, aside={1: "repeat"})
    file(clerk, add_fax(project, prescription("40 mg"), SECOND_PAGE, "One more page."), part([1, 2, 3], people["ada"]))
    assert Document.objects.current().count() == 2


def test_a_copy_of_a_fax_that_was_set_aside_is_not_said_to_be_filed(project, clerk, people, pages_as):
    file(clerk, add_fax(project, report("ada")), aside={1: "other"})
    assert matches(clerk, add_fax(project, report("ada")))[0]["state"] == "set_aside"
    assert "Set aside by clerk" in pages_as(clerk).get("/p/study/mail/filed/").text


@pytest.mark.parametrize("keeps_damaged_page", [True, False])
def test_a_fax_that_was_cut_short_warns_until_it_is_sent_in_full_and_then_is_filed_once(
    project, manager, clerk, people, pages_as, tmp_path, monkeypatch, keeps_damaged_page
):
    monkeypatch.setenv("CHARTSIFT_OUTBOUND", str(tmp_path))
    change_settings(manager, folder=str(tmp_path))
    warning = "The file breaks off after its page 1."
    broken = add_fax(project, report("ada", of=2), None, metadata={"not_read": warning})
    assert plans.plan_of(broken, plans.sheets_of(broken))["parts"] == [{"pages": [1, 2]}]
    listed = pages_as(clerk).get("/p/study/mail/").text
    assert ("Incomplete" in listed, "Ready" in listed) == (True, False)
    if keeps_damaged_page:
        [old] = file(clerk, broken, part([1, 2], people["ada"]))
        assert (old.metadata["not_read"], old.pages.get(number=2).trouble) == (warning, "failed")
    else:
        [old] = file(clerk, broken, part([1], people["ada"]), aside={2: "blank"})
        assert old.metadata["not_read"].startswith(f"{warning} Page 2 of fax {broken.pk} could not be read")
    assert "was filed with a page that could not be read" in pages_as(clerk).get("/p/study/mail/").text

    others = [report(who, "xray", day) for day in (5, 6) for who in ("bo", "cy", "di")]
    full = add_fax(project, report("ada", of=2), SECOND_PAGE, *others)
    new, rest = file(clerk, full, part([1, 2], people["ada"]), part(list(range(3, 9)), None))
    drain()
    assert (set(Document.objects.current()), new.metadata) == ({new, rest}, {})
    sent, correction = old.deliveries.get(), new.deliveries.get()
    assert (correction.kind, correction.replaces, Delivery.objects.count()) == ("correction", [sent.pk], 3)
    assert (daily_count(clerk)[0].unaccounted, notices.incomplete_faxes(clerk).exists()) == (0, False)


def test_a_copy_that_lacks_the_same_page_does_not_end_the_warning(project, clerk, people):
    [old] = file(clerk, add_fax(project, prescription("10 mg"), None), part([1, 2], people["ada"]))
    again = add_fax(project, prescription("10 mg"))
    assert [one["is_damaged"] for one in presenters.present_fax(clerk, again)["replaceable"]] == [False]
    [new] = file(clerk, again, part([1], people["ada"], replaces=[old.pk]))
    [newer] = file(clerk, add_fax(project, prescription("40 mg")), part([1], people["ada"], replaces=[new.pk]))
    assert "that page has not been resent" in newer.metadata["not_read"]
    full = add_fax(project, prescription("40 mg"), SECOND_PAGE)
    assert file(clerk, full, part([1, 2], people["ada"]))[0].metadata == {}
    assert Document.objects.current().count() == 1


def test_an_unreadable_page_may_come_again_as_a_document_of_its_own(project, clerk, people):
    file(clerk, add_fax(project, report("ada"), None), part([1, 2], people["ada"]))
    full = add_fax(project, report("ada"), report("bo", "xray"))
    documents = file(clerk, full, part([1], people["ada"]), part([2], people["bo"]))
    assert {(one, not one.metadata) for one in Document.objects.current()} == {(one, True) for one in documents}


def test_a_third_copy_is_compared_with_the_one_that_is_on_file_now(project, clerk, people):
    file(clerk, add_fax(project, report("ada", of=2), None), part([1, 2], people["ada"]))
    full, broken = add_fax(project, report("ada", of=2), SECOND_PAGE), add_fax(project, report("ada", of=2), None)
    file(clerk, full, part([1, 2], people["ada"]))
    assert [(one["fax"], one["state"]) for one in matches(clerk, broken)[:1]] == [(full.pk, "filed")]


def test_a_warning_follows_a_refiling_and_goes_only_when_it_is_cleared(project, clerk, people, pages_as):
    fax = add_fax(project, "One.", "Two.", metadata={"not_read": "It announces 3 pages."})
    file(clerk, fax, part([1], people["ada"]), part([2], people["bo"]))
    [document] = file(clerk, fax, part([1, 2], people["cy"]))
    assert document.metadata == {"not_read": "It announces 3 pages."}
    assert "Incomplete" in pages_as(clerk).get("/p/study/mail/filed/").text
    assert "announces" not in pages_as(clerk).post(f"/p/study/mail/{fax.pk}/", follow=True).text
    assert Document.objects.current().get().metadata == {}


def test_a_fax_that_waits_learns_that_its_full_copy_was_filed_first(project, clerk, people):
    broken = add_fax(project, report("ada", of=2), None)
    full = add_fax(project, report("ada", of=2), SECOND_PAGE)
    file(clerk, full, part([1, 2], people["ada"]))
    shown = presenters.present_fax(clerk, leases.take(clerk, broken.pk))
    assert (shown["sheets"][0]["match"]["state"], shown["replaceable"]) == ("filed", [])


def test_a_real_tiff_that_is_cut_in_a_directory_is_incomplete_until_that_is_dismissed(clerk, people, pages_as):
    page, saved = Image.new("1", (200, 200), 1), io.BytesIO()
    page.save(saved, "TIFF", compression="group4", save_all=True, append_images=[page, page])
    (image := Image.open(saved)).seek(1)
    receive(clerk, io.BytesIO(saved.getvalue()[: image.tag_v2.offset + 40]), name="fax.tif", mail=True)
    drain()
    fax, pages = Fax.objects.get(), pages_as(clerk)
    assert list(fax.sheets.order_by("number").values_list("guess", flat=True)) == ["blank", "continues"]
    [document] = file(clerk, fax, part([1], people["ada"]), aside={2: "other"})
    for warning in (document.metadata["not_read"], document.upload.problems.get().cause):
        assert "breaks off after its page 1" in warning
    assert "any later pages are missing" in pages.get(f"/p/study/mail/{fax.pk}/").text
    assert "Ask for it to be sent again" in pages.get("/p/study/mail/").text
    assert "sent again" not in pages.post("/p/study/mail/dismiss/", {"fax": fax.pk}, follow=True).text
    assert "1 unreadable page" in pages.get("/p/study/mail/filed/").text
