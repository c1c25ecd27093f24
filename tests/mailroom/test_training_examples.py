"""A correction changes the next fax's proposals, for as long as it stands."""

from io import BytesIO

from django.core.files.base import ContentFile
from PIL import Image

from chartsift.apps.documents.models import Patient
from chartsift.apps.documents.patients import merge_patients, move_document
from chartsift.apps.erasure import actions
from chartsift.apps.mailroom import leases, presenters
from chartsift.jobs.worker import drain
from tests.mailroom.fax_factories import add_fax, claim_form, file, part, report


def shown(clerk, fax):
    return presenters.present_fax(clerk, leases.take(clerk, fax.pk))


def proposed(clerk, text):
    [proposal] = shown(clerk, add_fax(clerk.project, text))["proposals"]
    return proposal["patient"] and (proposal["patient"], proposal["patients"][0]["learned"])


def test_choosing_patients_teaches_a_senders_labels_until_they_are_filed_otherwise(project, clerk, people):
    assert proposed(clerk, claim_form("cy")) is None
    faxes = {who: add_fax(project, claim_form(who)) for who in ("ada", "bo")}
    for who, fax in faxes.items():
        file(clerk, fax, part([1], people[who]))
    assert proposed(clerk, claim_form("cy")) == (people["cy"].pk, "Its labels were learned from earlier faxes")
    file(clerk, faxes["bo"], part([1], None))
    assert proposed(clerk, claim_form("cy")) is None


def test_what_an_erased_patients_documents_taught_goes_with_them(project, manager, clerk, people):
    for who in ("ada", "bo"):
        file(clerk, add_fax(project, claim_form(who)), part([1], people[who]))
    assert proposed(clerk, claim_form("cy"))
    actions.erase(manager, people["bo"].pk, record_number=people["bo"].record_number)
    drain()
    assert proposed(clerk, claim_form("cy")) is None


def test_another_name_follows_its_documents_through_a_merge_and_a_move(project, clerk, manager, people, monkeypatch):
    page, why = "Patient: Avocet Rowan\nDate of birth: 14 Mar 1950", "This name was filed under them before"
    assert proposed(clerk, page) is None
    documents = [file(clerk, add_fax(project, f"{page}\nVisit {n}"), part([1], people["ada"]))[0] for n in (1, 2)]
    monkeypatch.setattr(
        "chartsift.apps.mailroom.training_examples.latest_examples", lambda fax: []
    )  # as if they were filed long ago
    assert proposed(clerk, page) == (people["ada"].pk, why)
    kept = Patient.objects.create(project=project, record_number="90909090")
    merge_patients(manager, kept.pk, record_number=people["ada"].record_number)
    assert proposed(clerk, page) == (kept.pk, why)
    move_document(manager, documents[0].pk, record_number=people["bo"].record_number)
    assert proposed(clerk, page) is None


def test_a_page_that_was_called_blank_twice_is_proposed_as_blank_unless_it_has_more_ink_or_a_value(
    project, clerk, people
):
    def fax_with_filler(more="", *, is_written_on=False):
        fax = add_fax(project, report("ada"), f"Diese Seite bleibt leer{more}", wait=False)
        if is_written_on:
            page, saved = fax.document.pages.get(number=2), BytesIO()
            image = Image.open(page.image)
            image.paste(0, (200, 400, 500, 420))
            image.save(saved, "PNG")
            page.image.save("written.png", ContentFile(saved.getvalue()))
        drain()
        return fax

    for _ in range(2):
        fax = fax_with_filler()
        assert shown(clerk, fax)["plan"]["aside"] == []
        file(clerk, fax, part([1], people["ada"]), aside={2: "blank"})
    assert shown(clerk, fax_with_filler())["plan"]["aside"] == [{"page": 2, "reason": "blank"}]
    assert shown(clerk, fax_with_filler(" 7.1"))["plan"]["aside"] == []
    for _ in range(2):
        fax = fax_with_filler(is_written_on=True)
        assert shown(clerk, fax)["plan"]["aside"] == []
        file(clerk, fax, part([1], people["ada"]), aside={2: "blank"})


def test_a_form_that_was_rotated_in_two_faxes_is_proposed_so_until_one_is_turned_back(project, clerk, people):
    def turns(fax):
        return shown(clerk, fax)["plan"]["turns"]

    def tracing(word):
        return add_fax(project, report("ada"), f"Harbor Cardiology\nResting twelve lead tracing\n{word}")

    parts = part([1], people["ada"]), part([2], people["ada"])
    for word in ("Sinus", "Paced"):
        fax = tracing(word)
        assert turns(fax) == []
        file(clerk, fax, *parts, turns={2: 1})
    assert (turns(fax), turns(tracing("Flutter"))) == ([], [{"page": 2, "quarters": 1}])
    file(clerk, fax, *parts, turns={2: 3})
    assert turns(tracing("Flutter")) == []
