import pytest

from chartsift.apps.mailroom import text_search
from chartsift.apps.mailroom.models import Fax
from chartsift.apps.mailroom.text_search import set_aside_pages_for_query
from tests.mailroom.fax_factories import COVER, add_fax, file, part, report

NOTE = f"{COVER}\nPlease stop the war-\nfarin: INR 7.2 (critical)"


@pytest.fixture
def faxes(project, clerk, people):
    hers, his = add_fax(project, NOTE, report("ada"), title="north.tif"), add_fax(project, report("bo", "xray"))
    file(clerk, hers, part([2], people["ada"]), aside={1: "cover"})
    file(clerk, his, part([1], people["bo"]))
    add_fax(project, report("cy"))
    return hers, his


def test_filed_faxes_are_found_by_patient_number_name_or_words(clerk, faxes, pages_as):
    hers, his = faxes
    wanted = {"birch dunlin": his, "4001": hers, "NORTH": hers, "effusion lung": his, "warfarin": hers, "7.2": hers}
    for typed, fax in {**wanted, f"Fax {his.pk}": his}.items():
        assert fax in (found := text_search.filed_faxes(clerk, typed))
        assert len(found) == 1 or typed.startswith("Fax")
    for typed in ("cedar", "((", "\\", '"', "*", "zz.*[", "%"):
        assert not text_search.filed_faxes(clerk, typed)
    page = pages_as(clerk).get("/p/study/mail/filed/", {"q": "critical"}).text
    assert f'href="/p/study/mail/{hers.pk}/?page=1"' in page
    assert "<mark>critical</mark>" in page


def test_the_main_search_is_told_of_pages_that_were_set_aside(clinician, annotator, faxes, pages_as):
    found = ("warfarin", '"stop the warfarin"', "warf*", "critical type:lab", "inr OR cough", "inr -cough")
    missed = ("haemoglobin", "warf", "inr cough", "inr -critical", "type:lab", "-cough", "cough OR type:lab", "(", "")
    for query in (*found, *missed):
        assert len(text_search.set_aside_pages_for_query(clinician, query)) == (query in found), query
    link = f"/p/study/documents/{faxes[0].document_id}/?page=1"
    assert link in pages_as(clinician).get("/p/study/mail/set-aside/?q=warfarin").text
    assert "but list any of its pages that were set aside" in pages_as(clinician).get(link).text
    assert pages_as(annotator).get("/p/study/mail/set-aside/?q=warfarin").status_code == 404


def test_an_exact_repeat_is_left_out_of_the_main_search_only_while_its_copy_is_on_file(project, clerk, people):
    file(clerk, add_fax(project, report("ada")), part([1], people["ada"]))
    file(clerk, add_fax(project, report("ada")), aside={1: "repeat"})
    assert text_search.set_aside_pages_for_query(clerk, "sodium") == []
    file(clerk, Fax.objects.earliest("pk"), aside={1: "other"})
    assert len(text_search.set_aside_pages_for_query(clerk, "sodium")) == 2


def test_a_page_that_was_set_aside_is_found_as_a_filed_one_would_be(project, clerk):
    text = "Ana MUÑOZ, Søren Strauß: pleural EFFUSI0NS and a nod-\nule after the biopsy. Hypotension. Record 4010."
    file(clerk, add_fax(project, text), aside={1: "other"})
    found = ("munoz", "Muñoz", "Strauß", '"pleural effusion"', "nodules", "biopsies", "exact:biopsy", "4010")
    found += ("soren", "strauss", "hypo*sion", "no*le")
    for query in (*found, "ae" * 100, "exact:munoz", "exact:biopsies", "hypertension", "4o1o", "401"):
        assert len(set_aside_pages_for_query(clerk, query)) == (query in found), query
