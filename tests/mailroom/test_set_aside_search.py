from chartsift.apps.mailroom.searching import set_aside_pages_for_query
from tests.mailroom.faxing import add_fax, file


def test_a_page_that_was_set_aside_is_found_as_a_filed_one_would_be(project, clerk):
    text = "Ana MUÑOZ, Strauß: pleural EFFUSI0NS and a nod-\nule after the biopsy. Hypotension. Record 4010."
    file(clerk, add_fax(project, text), aside={1: "other"})
    found = ("munoz", "Muñoz", "Strauß", '"pleural effusion"', "nodules", "biopsies", "exact:biopsy", "4010")
    for query in (*found, "exact:munoz", "exact:biopsies", "hypertension", "4o1o", "401"):
        assert len(set_aside_pages_for_query(clerk, query)) == (query in found), query
