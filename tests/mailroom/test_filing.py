import threading
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection

from chartsift.accounts import audit
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.labelling import assignments, queue
from chartsift.apps.annotation.models import Answer
from chartsift.apps.annotation.review.lists import reviewable
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.documents.patients import change_patient, merge_patients, move_document
from chartsift.apps.mailroom import filing, leases, page_labels, presenters
from chartsift.apps.mailroom.models import MailSettings
from chartsift.apps.mailroom.serializers import FaxSerializer
from chartsift.apps.models.scopes import get_model
from chartsift.apps.models.training_examples import evaluation_subjects, training_subjects
from chartsift.errors import ConflictError, UserError
from chartsift.jobs.worker import drain
from testing.factories import add_question, answer_next, facts_of
from tests.mailroom.fax_factories import COVER, SECOND_PAGE, add_fax, add_patients, file, part, plan, report

MAIL = "/api/v1/projects/study/mail/"


def shown(member, fax):
    return presenters.present_fax(member, leases.take(member, fax.pk))


@pytest.mark.parametrize(
    ("parts", "more", "problem"),
    [
        ([{"pages": [1, 2]}], {}, "Confirm the patient of pages 1–2"),
        ([{"pages": [1, 2], "patient": None, "is_confirmed": False}], {}, "Confirm the patient"),
        ([{"pages": [1], "patient": None}], {}, "Page 2 is in no document"),
        ([{"pages": [1, 2, 3], "patient": None}], {}, "no page 3"),
        ([{"pages": [1, 2], "patient": None}], {"aside": {2: "blank"}}, "Page 2 is listed twice"),
        ([{"pages": [2, 1], "patient": None}], {}, "in the order of the fax"),
        ([{"pages": [1, 2], "patient": None}], {"turns": {2: 1}}, "no image to rotate"),
        ([{"pages": [1, 2], "patient": 10**15}], {}, "not in this project"),
        ([{"pages": [1, 2], "patient": None, "type": "memo"}], {}, "not one of this project's types"),
    ],
)
def test_a_plan_that_would_lose_or_misfile_a_page_is_refused(project, clerk, people, api_as, parts, more, problem):
    fax = add_fax(project, "A page.", None, wait=False)
    type(fax).objects.update(state="waiting")
    response = api_as(clerk).post(f"{MAIL}faxes/{fax.pk}/file/", {"version": 0, "plan": plan(*parts, **more)})
    assert problem in response.json()["error"]["message"]
    assert Document.objects.current().get() == fax.document


def test_a_page_that_names_someone_else_needs_confirmation(project, clerk, people):
    unknown = "Patient: Wren Juniper\nMRN: 11223344\nDate of birth: 2 Feb 1940\nA note."
    fax = add_fax(project, report("ada"), report("bo"), unknown)
    together = part([1, 2, 3], people["ada"])
    with pytest.raises(UserError, match="Page 2 seems to name another patient"):
        file(clerk, fax, together)
    leases.save_draft(clerk, fax.pk, version=0, plan=plan(together))
    drain()
    assert shown(clerk, fax)["proposals"][-1]["strangers"][str(people["ada"].pk)] == [2, 3]
    assert file(clerk, fax, {**together, "keeps_strangers": True})[0].page_count == 3


def test_drafts_stay_on_the_server_and_one_clerk_at_a_time_has_a_fax(project, clerk, join, people, api_as):
    older, newer = add_fax(project, report("ada", of=2), SECOND_PAGE), add_fax(project, report("bo"))
    mine, theirs, address = api_as(clerk), api_as(join("other", "clerk")), f"{MAIL}faxes/{older.pk}/"
    assert [api.post(f"{MAIL}next/").json()["id"] for api in (mine, theirs, mine)] == [older.pk, newer.pk, older.pk]
    draft = {"version": 0, "plan": plan(part([1], people["ada"], date="2025-01-02"), {"pages": [2]})}
    assert [mine.put(f"{address}draft/", draft).json() for _ in range(2)] == [{"version": 1}] * 2
    drain()
    assert [one["pages"] for one in mine.get(f"{address}proposals/").json()["proposals"]] == [[1, 2], [1], [2]]

    whole = {"version": 1, "plan": plan(part([1, 2], people["ada"]))}
    assert "clerk has this fax open" in theirs.post(f"{address}file/", whole).json()["error"]["message"]
    taken = theirs.post(f"{address}hold/", {"take_over": True}).json()
    assert taken["plan"] == draft["plan"]
    fields = FaxSerializer().fields
    assert fields.keys() == taken.keys()
    for name in ("sheets", "proposals", "patients", "plan"):
        assert fields[name].to_representation(taken[name])
    assert mine.post(f"{address}file/", whole).status_code == 409
    first, again = (theirs.post(f"{address}file/", {**whole, "version": taken["version"]}) for _ in range(2))
    assert (first.status_code, first.json()) == (200, again.json())
    assert mine.post(f"{address}file/", {**whole, "version": taken["version"]}).status_code == 409
    assert Document.objects.filter(patient=people["ada"]).count() == 1


def test_two_clerks_who_file_at_the_same_instant_file_once(transactional_db, project, clerk, join, people):
    fax, start, outcomes = add_fax(project, report("ada")), threading.Barrier(2), []

    def press(member):
        start.wait()
        try:
            outcomes.append(filing.file_fax(member, fax.pk, version=0, plan=plan(part([1], people["ada"]))).state)
        except ConflictError:
            outcomes.append("refused")
        connection.close()

    threads = [threading.Thread(target=press, args=[member]) for member in (clerk, join("other", "clerk"))]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert sorted(outcomes) == ["filed", "refused"]
    assert Document.objects.current().count() == 1


def test_an_old_draft_cannot_undo_a_move_made_elsewhere(project, clerk, clinician, people):
    fax = add_fax(project, "A page.")
    [document] = file(clerk, fax, part([1], people["ada"]))
    draft = leases.save_draft(clerk, fax.pk, version=1, plan=shown(clerk, fax)["plan"])
    move_document(clinician, document.pk, record_number=people["bo"].record_number)
    with pytest.raises(ConflictError, match="has changed"):
        filing.file_fax(clerk, fax.pk, version=draft.version, plan=draft.draft)
    assert shown(clerk, fax)["plan"]["parts"][0]["patient"] == people["bo"].pk


def test_splits_are_answers_that_train_the_model_and_reach_no_queue(project, clerk, annotator, reviewer, people):
    def daily_log(who):
        return report(who), *(f"INSULIN DIARY\nPage 1 of 1\nWeek {week} glucose readings" for week in (1, 2))

    assert shown(clerk, add_fax(project, *daily_log("ada")))["plan"]["parts"] != [{"pages": [1, 2, 3]}]
    for who in ("bo", "cy", "di", "bo", "cy", "di"):
        file(
            clerk,
            add_fax(project, COVER, *daily_log(who)),
            part([2, 3, 4], people[who], type="lab"),
            aside={1: "cover"},
        )
    assert shown(clerk, add_fax(project, *daily_log("ed")))["plan"]["parts"] == [{"pages": [1, 2, 3]}]

    keys = page_labels.option_keys(project.pk)
    given = page_labels.current_answers(project.pk).order_by("pk")[:3]
    assert [(keys[a.values[0]["option"]], a.took_suggestion, a.is_independent) for a in given] == [
        ("cover", True, False),
        ("starts", True, False),
        ("continues", False, False),
    ]
    assert [question.key for question in form_of(project.pk).questions.values()] == ["type"]
    assert queue.next_assignment(annotator) is None
    assert not reviewable(reviewer).filter(level="page").exists()


def test_a_type_with_a_narrow_margin_is_offered_and_not_filled_in(project, clerk, people):
    [proposal] = shown(clerk, add_fax(project, "We enclose our cheque."))["proposals"]
    assert (proposal["type"], [one["confidence"] for one in proposal["types"]]) == (None, [0.5, 0.5])


def test_types_are_answers_and_a_prompted_one_never_stands_in_for_a_blind_one(
    project, manager, clerk, annotator, people
):
    pages = [(who, kind) for who in ("ada", "bo", "cy") for kind in ("lab", "xray")]
    parts = [part([n], people[who], type=kind) for n, (who, kind) in enumerate(pages, 1)]
    taught = file(clerk, add_fax(project, *(report(*page) for page in pages)), *parts)
    assert facts_of(taught[1]) == {"type": ("one_person", ["xray"])}

    fax = add_fax(project, report("di", "xray"), is_audit=True)
    assert shown(manager, fax)["proposals"][0]["type"] == "xray"
    [audited] = file(manager, fax, part([1], people["di"], type="xray"))
    given = Answer.objects.get(subject__document=audited)
    assert (given.is_independent, given.took_suggestion, str(given.source)) == (False, True, "manager (mail room)")
    topic, _ = get_model(project.pk, "type")
    assert (len(training_subjects(topic)), len(evaluation_subjects(topic))) == (6, 0)

    assert queue.next_assignment(manager) is None
    assert assignments.present_assignment(annotator, queue.next_assignment(annotator))["suggestions"] == {}
    answer_next(annotator, type="xray")
    assert facts_of(audited) == {"type": ("agreed", ["xray"])}
    assert (len(training_subjects(topic)), len(evaluation_subjects(topic))) == (6, 1)


def test_a_correction_revises_the_type_whoever_gave_it(project, clerk, manager, people):
    fax = add_fax(project, report("ada"))
    [document] = file(clerk, fax, part([1], people["ada"], type="lab"))
    assert file(manager, fax, part([1], people["ada"], type="XRAY")) == [document]
    assert facts_of(document) == {"type": ("one_person", ["xray"])}
    file(clerk, fax, part([1], people["ada"], type=None))
    assert list(
        Answer.objects.filter(subject__document=document).order_by("pk").values_list("standing", flat=True)
    ) == [
        "revised",
        "withdrawn",
    ]


def test_proposals_follow_patients_who_are_added_changed_and_merged(project, clerk, manager, people, api_as):
    def proposed():
        leases.drop_draft(clerk, fax.pk)
        drain()
        return shown(clerk, fax)["proposals"][0]["patient"]

    fax, api = add_fax(project, "Patient: Wren Juniper\nMRN: 11223344\nDate of birth: 2 Feb 1940"), api_as(clerk)
    assert proposed() is None
    details = {"record_number": "11223344", "name": "Wren Juniper", "birth_date": "1940-02-02"}
    added = api.post(f"{MAIL}faxes/{fax.pk}/patients/", details).json()["id"]
    assert proposed() == added
    found = [api.get(f"{MAIL}faxes/{fax.pk}/patients/", {"q": typed}).json() for typed in ("junip wr", "1122", "")]
    assert [[patient["id"] for patient in some] for some in found] == [[added], [added], []]
    kept = Patient.objects.create(project=project, record_number="9")
    merge_patients(manager, kept.pk, record_number="11223344")
    assert proposed() == kept.pk
    for pk in (added, kept.pk):
        change_patient(manager, pk, name="Somebody Else", birth_date=people["ed"].birth_date)
    assert proposed() is None


def test_a_typed_date_has_both_readings_until_the_project_says_which(clerk, api_as):
    found = [
        api_as(clerk).get(f"{MAIL}dates/", {"q": typed}).json()["dates"] for typed in ("3/4/25", "4 mar 2025", "x")
    ]
    assert found == [["2025-03-04", "2025-04-03"], ["2025-03-04"], []]


def test_corrected_cover_sheets_and_dates_teach_the_next_fax(project, clerk, people):
    def fax_of(day):
        slip = "COURIER ROUTING SLIP\nTo: Records\nFrom: Dispatch desk\nPouch for the morning round"
        return add_fax(project, slip, f"BONE DENSITY\nImaged: {day} Mar 2025\nReported: 28 Mar 2025")

    def proposed(fax):
        found = shown(clerk, fax)
        return found["plan"]["aside"], found["proposals"][-1]["date"]

    assert proposed(fax_of(1)) == ([], "2025-03-28")
    for day in (2, 3, 4):
        file(clerk, fax_of(day), part([2], None, date=f"2025-03-0{day}"), aside={1: "cover"})
    assert proposed(fax_of(9)) == ([{"page": 1, "reason": "cover"}], "2025-03-09")


def test_pages_can_be_put_in_another_order_which_a_correction_starts_from(project, clerk, people):
    fax = add_fax(project, "Second of hers.", "His.", "", "First of hers.")
    moved = {**plan(part([4, 1], people["ada"]), part([2], people["bo"]), aside={3: "blank"}), "order": [4, 1, 3, 2]}
    with pytest.raises(UserError, match="every page once"):
        filing.file_fax(clerk, fax.pk, version=0, plan={**moved, "order": [4, 1, 2]})
    filing.file_fax(clerk, fax.pk, version=0, plan=moved)
    hers = people["ada"].documents.get()
    assert list(hers.pages.order_by("number").values_list("reading__text", flat=True)) == [
        "First of hers.",
        "Second of hers.",
    ]
    again = shown(clerk, fax)
    assert (again["plan"]["order"], hers.title) == (moved["order"], f"Fax {fax.pk}, pages 4, 1")
    filing.file_fax(clerk, fax.pk, version=again["version"], plan=again["plan"])
    assert people["ada"].documents.get() == hers


def test_settings_that_are_saved_before_the_types_exist_keep_the_type_field(project, manager, clerk, pages_as):
    def save_as_a_browser_would():
        form = pages_as(manager).get("/p/study/settings/mail/").context["form"]
        assert "selected" in str(form["type_question"])
        posted = {field.name: field.value() for field in form}
        assert pages_as(manager).post("/p/study/settings/mail/", posted).status_code == 302

    save_as_a_browser_would()
    assert MailSettings.of(project.pk).type_question == "type"
    # As an earlier release left it.
    migration = import_module("chartsift.apps.mailroom.migrations.0004_repair_type_question_and_repeats")
    MailSettings.objects.update(type_question="")
    add_question(project, "type", "lab", "xray")
    migration.restore_type_question(apps, None)
    assert MailSettings.of(project.pk).type_question == ""  # The types seem to have been there, so None was meant.
    audit.record(manager, "questions.template_used")
    migration.restore_type_question(apps, None)
    assert len(shown(clerk, add_fax(project, "A page."))["types"]) == 2


def test_a_patient_who_was_added_since_the_fax_came_is_proposed_when_it_is_opened(project, clerk):
    fax = add_fax(project, report("ada"))
    ada = add_patients(project)["ada"]
    leases.take(clerk, fax.pk)
    drain()
    assert [one["patient"] for one in presenters.present_fax(clerk, fax)["proposals"]] == [ada.pk]
