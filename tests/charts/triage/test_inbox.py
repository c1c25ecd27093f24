from datetime import date, timedelta
from importlib import import_module

import pytest
from django.db import connection
from django.utils import timezone

from chartsift.apps.annotation.models import Exposure, Question, Subject
from chartsift.apps.annotation.questions.files import add_template
from chartsift.apps.annotation.review.disputes import dispute
from chartsift.apps.annotation.validation import InputValue
from chartsift.apps.charts.models import TriageRule
from chartsift.apps.charts.triage.rules import save_rule
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.documents.patients import merge_patients, move_document
from chartsift.apps.documents.text import ReadingSpan
from chartsift.apps.search.index import indexing
from chartsift.jobs.worker import drain
from testing.factories import add_document, add_question, add_suggestion, answer, answer_next, set_labelling, subject_of

API = "/api/v1/projects/study"


@pytest.fixture
def kind(project, manager):
    set_labelling(project, overlap_share=0)
    question = add_question(project, "kind", "bleed", "card", "letter")
    save_rule(manager, name="Cards", query="kind:card", action="fold")
    save_rule(manager, name="Bleeding", query="kind:bleed", action="urgent", overdue_hours=4)
    save_rule(manager, name="Embolism", query="affirmed:embolism", action="raise")
    return question


@pytest.fixture
def inbox(project, clinician, api_as):
    def inbox(query="", member=clinician, index=True):
        if index:
            indexing.index_slice(project.pk)
        trays = api_as(member).get(f"{API}/inbox/?{query}").json()["trays"]
        return {tray["name"]: tray["documents"] or tray["count"] for tray in trays if tray["count"]}

    return inbox


def ids(trays):
    return {name: rows if isinstance(rows, int) else [row["id"] for row in rows] for name, rows in trays.items()}


def suggested(question, value, text="A report.", confidence=0.95, **columns):
    document = add_document(question.project, text, **columns)
    add_suggestion(document, question, value, confidence)
    return document


def test_each_document_is_in_one_tray_and_a_row_gives_its_reason(kind, inbox, clinician, pages_as):
    late = suggested(kind, "bleed", received_at=timezone.now() - timedelta(hours=5))
    fresh = suggested(kind, "bleed", "There is an embolism.")
    raised = suggested(kind, "card", "The heart is normal. A large embolism is seen.")
    plain = suggested(kind, "letter", "No embolism.")
    suggested(kind, "card")
    trays = inbox()
    assert list(ids(trays).items()) == [
        ("Bleeding", [late.pk, fresh.pk]),
        ("Embolism", [raised.pk]),
        ("Everything else", [plain.pk]),
        ("Cards", 1),
    ]
    assert [(row["is_overdue"], row["facts"][0]["is_model"]) for row in trays["Bleeding"]] == [
        (True, True),
        (False, True),
    ]
    assert trays["Embolism"][0]["evidence"]["text"] == "A large embolism is seen."
    assert b"<mark>embolism</mark>" in pages_as(clinician).get("/p/study/inbox/").content


def test_what_is_unread_unreadable_unsure_or_disputed_is_never_folded_away(project, kind, inbox, clinician):
    unsure = suggested(kind, "card", confidence=0.6)
    unread = add_document(project, state="reading")
    damaged = suggested(kind, "card")
    damaged.pages.update(trouble="failed")
    objected = suggested(kind, "card")
    dispute(clinician, subject_of(objected).pk, question="kind")
    unclassified = add_document(project)
    trays = inbox()
    assert {row["id"]: row["doubts"] for rows in trays.values() for row in rows} == {
        unsure.pk: ["Kind is unsure"],
        unread.pk: ["Not read yet"],
        damaged.pk: ["A page could not be read"],
        objected.pk: ["Kind is unsure"],
        unclassified.pk: ["No Kind yet"],
    }
    assert Subject.objects.get(state="disputed") == subject_of(objected)


def test_a_document_whose_words_are_not_indexed_yet_stays_in_sight(kind, inbox):
    document = suggested(kind, "card", "There is an embolism.")
    assert ids(inbox(index=False)) == {"Unread, unreadable or unsure": [document.pk]}


def test_seen_is_ones_own_and_a_sign_off_is_everyones(kind, inbox, clinician, join, api_as, pages_as):
    colleague, document = join("colleague", "clinician"), suggested(kind, "bleed")
    pages_as(clinician).post(f"/p/study/documents/{document.pk}/triage/")
    assert (inbox("new=true"), ids(inbox("new=true", colleague))) == ({}, {"Bleeding": [document.pk]})
    url = f"{API}/documents/{document.pk}/sign-off/"
    assert [api_as(member).put(url).json()["by"] for member in (clinician, colleague)] == ["clinician"] * 2
    assert (inbox(member=colleague), inbox("tray=signed")["Signed off"][0]["sign_off"]["by"]) == ({}, "clinician")
    assert [api_as(member).delete(url).status_code for member in (colleague, clinician)] == [409, 204]
    assert ids(inbox()) == {"Bleeding": [document.pk]}


def test_my_patients_follow_a_merge(project, kind, inbox, clinician, manager, api_as):
    mine, other = (Patient.objects.create(project=project, record_number=number) for number in "12")
    document, theirs = suggested(kind, "letter", patient=mine), suggested(kind, "letter", patient=other)
    assert ids(inbox("mine=true")) == {}
    api_as(clinician).put(f"{API}/patients/{mine.pk}/mine/")
    assert ids(inbox("mine=true")) == {"Everything else": [document.pk]}
    api_as(manager).post(f"{API}/patients/{other.pk}/merges/", {"record_number": "1"})
    assert ids(inbox("mine=true")) == {"Everything else": [theirs.pk, document.pk]}


def test_a_long_tray_is_paged_without_loss(project, kind, manager, clinician, api_as, monkeypatch):
    monkeypatch.setattr("chartsift.apps.charts.triage.rows.MORE_ROWS", 2)
    for _ in range(5):
        answer(manager, add_document(project), kind="bleed")
    client, seen, cursor = api_as(clinician), [], ""
    key = client.get(f"{API}/inbox/").json()["trays"][0]["key"]
    while cursor is not None:
        [tray] = client.get(f"{API}/inbox/?tray={key}&cursor={cursor}").json()["trays"]
        seen, cursor = seen + [row["id"] for row in tray["documents"]], tray["cursor"]
    assert seen == list(Document.objects.order_by("pk").values_list("pk", flat=True))


def test_a_bad_rule_is_refused_and_one_that_breaks_later_says_so(project, kind, manager, clinician, api_as, pages_as):
    rule = {"name": "Typo", "query": "kind:blead", "action": "urgent"}
    assert "query" in api_as(manager).post(f"{API}/triage-rules/", rule).json()["error"]["fields"]
    assert api_as(clinician).post(f"{API}/triage-rules/", rule).status_code == 404
    pages_as(manager).post("/p/study/questions/kind/rearrange/", {"retire": ""})
    assert b"no longer works" in pages_as(clinician).get("/p/study/inbox/").content


def test_the_evidence_in_a_long_fax_is_the_page_that_the_rule_asked_for(project, manager, clinician, inbox, api_as):
    set_labelling(project, overlap_share=0)
    add_question(project, "pneumonia", "positive", "negative", kind="finding", level="page")
    save_rule(manager, name="Pneumonia", query="pneumonia:positive", action="urgent")
    fax = add_document(project, *["No pneumonia."] * 4, "New pneumonia.", "No pneumonia.")
    for page in fax.pages.all():
        said = InputValue("positive" if page.number == 5 else "negative", spans=(ReadingSpan(page.reading_id, 4, 12),))
        answer(manager, fax, page=page.number, pneumonia=said)
    [row] = inbox()["Pneumonia"]
    assert [fact["values"][0]["value"] for fact in row["facts"]] == ["positive", "negative"]
    assert row["evidence"]["text"] == "New pneumonia."
    [hit] = api_as(clinician).get(f"{API}/documents/", {"q": "pneumonia:positive"}).json()["results"]
    assert [snippet["text"] for snippet in hit["snippets"]] == ["New pneumonia."]


@pytest.mark.parametrize("terms", [[], ["pneumon-", "air space"]])
def test_a_finding_that_nobody_marked_shows_the_sentence_that_affirms_it(project, manager, inbox, terms):
    set_labelling(project, overlap_share=0)
    add_question(project, "pneumonia", "positive", "negative", kind="finding", terms=terms)
    save_rule(manager, name="Pneumonia", query="pneumonia:positive", action="urgent")
    for text in ("Her mother had pneumonia. There is new pneumonia.", "No pneumonia."):
        answer(manager, add_document(project, text), pneumonia="positive")
    affirmed, denied = inbox()["Pneumonia"]
    assert affirmed["evidence"]["text"] == "There is new pneumonia."
    assert denied["evidence"] is None


def test_a_rule_does_not_fold_what_is_not_classified_yet(project, manager, kind, inbox):
    save_rule(manager, name="Not bleeding", query="-kind:bleed", action="fold")
    suggested(kind, "letter")
    unclassified = add_document(project)
    assert ids(inbox()) == {"Possibly urgent": [unclassified.pk], "Not bleeding": 1}
    TriageRule.objects.filter(action="urgent").delete()
    assert ids(inbox()) == {"Everything else": [unclassified.pk], "Not bleeding": 1}


def test_a_document_cannot_be_signed_off_before_it_is_read(project, clinician, api_as):
    document = add_document(project, state="reading")
    assert api_as(clinician).put(f"{API}/documents/{document.pk}/sign-off/").status_code == 409


@pytest.mark.parametrize(
    ("query", "given", "sentence"),
    [
        ("pneumonia:uncertain", {"pneumonia": "uncertain"}, "Possible pneumonia."),
        ("size>=30", {"size": "4 cm"}, "The mass is 4cm across."),
        ("nodes>1", {"nodes": "2"}, "There are 2 positive nodes."),
        ("grade>1", {"grade": "2"}, None),
        ("side:left", {"side": "left"}, "It is on the left."),
    ],
)
def test_a_value_that_nobody_marked_shows_the_sentence_that_holds_it(project, manager, inbox, query, given, sentence):
    set_labelling(project, overlap_share=0)
    add_question(project, "pneumonia", "positive", "uncertain", kind="finding", is_required=False)
    add_question(project, "side", "left", "right", is_required=False)
    for key in ("size", "nodes", "grade"):
        add_question(project, key, kind="number", unit="mm" if key == "size" else "", is_required=False)
    save_rule(manager, name="Rule", query=query, action="urgent")
    text = "Page 2. Scar of 1.4 cm. Possible pneumonia. The mass is 4cm across. There are 2 positive nodes."
    answer(manager, add_document(project, f"{text} It is on the left."), **given)
    [row] = inbox()["Rule"]
    assert (row["evidence"] or {}).get("text") == sentence


def test_of_several_mentions_the_one_that_decides_is_shown(project, manager, inbox):
    set_labelling(project, overlap_share=0)
    add_question(project, "pneumonia", "positive", "uncertain", kind="finding")
    save_rule(manager, name="Rule", query="pneumonia:uncertain", action="urgent")
    text = "HISTORY: Query pneumonia.\nFINDINGS: Opacity. It may be pneumonia. The earlier pneumonia has resolved."
    answer(manager, add_document(project, text), pneumonia="uncertain")
    assert inbox()["Rule"][0]["evidence"]["text"] == "It may be pneumonia."


def test_a_document_returns_if_it_turns_urgent_after_it_was_signed_off(
    project, manager, clinician, kind, inbox, api_as
):
    document = suggested(kind, "letter")
    address = f"{API}/documents/{document.pk}/sign-off/"
    api_as(manager).put(address)
    assert inbox() == {}
    answer(manager, document, kind="bleed")
    [row] = inbox()["Bleeding"]
    assert (row["sign_off"], row["doubts"]) == (None, ["Turned urgent after it was signed off"])
    api_as(clinician).put(address)
    assert inbox() == {}
    assert Document.objects.get().sign_off.user == clinician.user


def test_a_page_s_value_takes_no_sentence_from_another_page(project, manager, inbox):
    set_labelling(project, overlap_share=0)
    add_question(project, "side", "left", "right", level="page")
    save_rule(manager, name="Rule", query="side:left", action="urgent")
    answer(manager, add_document(project, "She left early.", "A mass on the left."), page=2, side="left")
    assert inbox()["Rule"][0]["evidence"]["text"] == "A mass on the left."


@pytest.mark.parametrize(("last", "sentence"), [("Critical: yes.", "Critical: yes."), ("Consent: yes.", None)])
def test_a_yes_to_another_question_is_no_evidence(project, manager, inbox, last, sentence):
    set_labelling(project, overlap_share=0)
    add_question(project, "critical", "yes", "no")
    save_rule(manager, name="Rule", query="critical:yes", action="urgent")
    answer(manager, add_document(project, f"Contrast: yes. {last}"), critical="yes")
    assert (inbox()["Rule"][0]["evidence"] or {}).get("text") == sentence


def test_a_broken_rule_does_not_reopen_a_sign_off(project, manager, clinician, kind, api_as):
    save_rule(manager, name="No letter", query="-kind:letter", action="urgent")
    address = f"{API}/documents/{suggested(kind, 'letter').pk}/sign-off/"
    api_as(manager).put(address)
    Question.objects.update(is_retired=True)
    set_labelling(project)
    api_as(clinician).put(address)
    assert Document.objects.get().sign_off.user == manager.user


def test_a_rule_on_a_patient_level_value_records_exposure(project, manager, annotator, inbox):
    set_labelling(project, overlap_share=1)
    add_question(project, "smoker", "yes", "no", level="patient")
    save_rule(manager, name="Smokers", query="smoker:yes", action="raise")
    patient = Patient.objects.create(project=project, record_number="1")
    add_document(project, patient=patient)
    answer_next(annotator, smoker="yes")
    assert list(inbox(member=manager)) == ["Smokers"]
    assert Exposure.objects.filter(user=manager.user, subject__patient=patient).exists()


def test_a_new_or_changed_urgent_rule_brings_back_what_it_newly_matches(manager, kind, inbox, api_as, pages_as):
    letter, card, bleed = (suggested(kind, value) for value in ("letter", "card", "bleed"))
    for document in (letter, card, bleed):
        api_as(manager).put(f"{API}/documents/{document.pk}/sign-off/")
    rule = {"name": "New", "query": "kind:letter", "action": "urgent", "overdue_hours": 1}
    assert "back in the inbox: 1." in pages_as(manager).post("/p/study/inbox/rules/", rule, follow=True).text
    assert ids(inbox()) == {"New": [letter.pk]}
    save_rule(manager, TriageRule.objects.get(name="Bleeding").pk, query="kind:bleed,card")
    assert ids(inbox()) == {"Bleeding": [card.pk], "New": [letter.pk]}


@pytest.mark.parametrize(("value", "tray"), [("bleed", "Bleeding"), ("letter", "Everything else")])
def test_a_move_voids_a_sign_off_and_a_merge_does_not(project, manager, clinician, kind, inbox, pages_as, value, tray):
    first, second, _ = (Patient.objects.create(project=project, record_number=number) for number in "123")
    document = suggested(kind, value, patient=first)
    address = f"/p/study/documents/{document.pk}/triage/"
    pages_as(clinician).post(address, {"sign_off": ""})
    merge_patients(manager, second.pk, record_number="1")
    assert inbox() == {}
    move_document(manager, document.pk, record_number="3")
    [row] = inbox("new=true")[tray]
    assert (row["sign_off"], row["doubts"]) == (None, ["Moved to another patient after it was signed off"])
    assert "needs a new sign-off" in pages_as(clinician).post(address).text
    pages_as(clinician).post(address, {"sign_off": ""})
    assert inbox() == {}


def test_a_row_has_room_for_a_finding_among_many_that_are_not_mentioned(project, kind, inbox):
    document = suggested(kind, "bleed")
    for number, value in enumerate(["not_mentioned"] * 4 + ["positive"]):
        finding = add_question(project, f"finding{number}", "positive", "not_mentioned", kind="finding")
        add_suggestion(document, finding, value, 0.95)
    [row] = inbox()["Bleeding"]
    assert [fact["question"] for fact in row["facts"]] == ["kind", "finding4"]


def test_a_page_that_is_out_of_date_signs_nothing(project, manager, clinician, kind, inbox, pages_as):
    Patient.objects.create(project=project, record_number="1")
    turned, moved, same = (suggested(kind, "letter", clinical_date=date(2025, 3, 4)) for _ in range(3))
    browser = pages_as(clinician)
    page = browser.get("/p/study/inbox/")
    assert page.text.count("4 Mar 2025") == 3
    shown = {f"shown-{row.document.pk}": row.state_shown for tray in page.context["trays"] for row in tray.rows}
    answer(manager, turned, kind="bleed")
    move_document(manager, moved.pk, record_number="1")
    replies = [browser.post("/p/study/inbox/", {**shown, "sign_off": one.pk}) for one in (turned, moved, same)]
    assert [reply.status_code for reply in replies] == [409, 409, 302]


def test_possibly_urgent_documents_are_ordered_by_uncertainty(project, manager, clinician, inbox):
    set_labelling(project, overlap_share=0)
    kind = add_question(project, "type", "xray", "letter")
    finding = add_question(
        project, "pneumonia", "positive", "negative", "uncertain", kind="finding", when=("type", "xray")
    )
    save_rule(manager, name="Pneumonia", query="pneumonia:positive date>=2025", action="urgent")
    save_rule(manager, name="X-rays", query="type:xray", action="raise")

    def xray(value, confidence=0.95, year=2025):
        document = suggested(kind, "xray", "Possible pneumonia.", clinical_date=date(year, 1, 1))
        if value:
            add_suggestion(document, finding, value, confidence)
        return document.pk

    unsure, no_value, hedged, disputed = xray("negative", 0.6), xray(None), xray("uncertain"), xray("positive")
    positive, negative, too_old = xray("positive"), xray("negative"), xray(None, year=2020)
    letter, maybe_letter = (suggested(kind, "letter", confidence=c, clinical_date=date(2025, 1, 1)) for c in (1, 0.5))
    dispute(clinician, subject_of(Document.objects.get(pk=disputed)).pk, question="pneumonia")
    trays = inbox()
    assert list(ids(trays).items()) == [
        ("Pneumonia", [positive]),
        ("Possibly urgent", [disputed, hedged, no_value, unsure, maybe_letter.pk]),
        ("X-rays", [too_old, negative]),
        ("Everything else", [letter.pk]),
    ]
    assert trays["Possibly urgent"][1]["evidence"]["text"] == "Possible pneumonia."
    assert trays["Possibly urgent"][2]["doubts"] == ["No Pneumonia yet"]


def test_the_possibly_urgent_are_paged_in_their_order(project, kind, clinician, api_as, monkeypatch):
    monkeypatch.setattr("chartsift.apps.charts.triage.rows.MORE_ROWS", 2)
    unsure = [suggested(kind, "card", confidence=0.5).pk for _ in range(2)]
    unanswered = [add_document(project).pk for _ in range(3)]
    seen, cursor = [], ""
    while cursor is not None:
        [tray] = api_as(clinician).get(f"{API}/inbox/?tray=possibly-urgent&cursor={cursor}").json()["trays"]
        seen, cursor = seen + [row["id"] for row in tray["documents"]], tray["cursor"]
    assert seen == unanswered + unsure


REPORTS = {
    "impression": "FINDINGS: The heart is normal.\nIMPRESSION: Right lower lobe pneumonia.",
    "hedged": "FINDINGS: Basal opacity.\nIMPRESSION: Probable pneumonia.",
    "contradicted": "FINDINGS: Left basal pneumonia.\nIMPRESSION: No lobar consolidation.",
    "denied": "HISTORY: Rule out pneumonia.\nFINDINGS: No consolidation.\nIMPRESSION: No pneumonia.",
    "silent": "FINDINGS: The lungs are clear.",
}


def triaged_with(template, project, manager, inbox):
    set_labelling(project, overlap_share=0)
    add_template(manager, template)
    save_rule(manager, name="Pneumonia", query=f"{Question.objects.get().key}:positive", action="urgent")
    for title, text in REPORTS.items():
        add_document(project, text, title=title)
    drain()
    return {name: {row["title"]: row["doubts"] for row in rows} for name, rows in inbox().items()}


def test_the_pneumonia_template_is_safe_for_triage_before_any_answer(project, manager, inbox):
    assert triaged_with("pneumonia", project, manager, inbox) == {
        "Pneumonia": {"impression": []},
        "Possibly urgent": {"hedged": [], "contradicted": ["Pneumonia is unsure"]},
        "Everything else": {"denied": [], "silent": []},
    }


def test_a_rule_on_one_section_warns_and_catches_the_impression(project, manager, inbox, pages_as):
    trays = triaged_with("pneumonia-study", project, manager, inbox)
    assert trays["Possibly urgent"]["impression"] == ["The text affirms Pneumonia (study), but only Findings was read"]
    assert "read from the Findings section alone" in pages_as(manager).get("/p/study/inbox/").text


def test_an_upgrade_keeps_sign_offs_but_for_moved_documents(project, manager, kind, inbox, api_as):
    patient = Patient.objects.create(project=project, record_number="1")
    kept, turned, moved = (suggested(kind, "bleed", patient=patient) for _ in range(3))
    for document in (kept, turned, moved):
        api_as(manager).put(f"{API}/documents/{document.pk}/sign-off/")
    move_document(manager, moved.pk, record_number="")
    migration = import_module("chartsift.apps.search.migrations.0004_sign_off_patient_and_met_rules")
    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        cursor.execute("ALTER TABLE charts_signoff ADD unmet_rules bigint[] DEFAULT '{}'")
        cursor.execute("UPDATE charts_signoff SET unmet_rules = met_rules WHERE document_id = %s", [turned.pk])
        cursor.execute("UPDATE charts_signoff SET met_rules = '{}', patient_id = NULL, change = ''")
        cursor.execute(migration.CARRY_OVER.replace("search_", "charts_"))
    assert ids(inbox()) == {"Bleeding": [turned.pk, moved.pk]}
    assert Document.objects.get(pk=kept.pk).sign_off.patient == patient


def test_a_bound_that_may_meet_a_rule_is_neither_missed_nor_folded(project, manager, inbox):
    potassium, psa = (add_question(project, key, kind="number") for key in ("potassium", "psa"))
    save_rule(manager, name="High", query="potassium>6.5", action="urgent")
    save_rule(manager, name="Low PSA", query="-psa>0.1", action="fold")
    documents = []
    for values in [(">7", "1"), (">6", "<0.01"), ("4 to 5", "<0.5"), ("<6.5", "<0.01")]:
        documents.append(suggested(potassium, values[0]))
        add_suggestion(documents[-1], psa, values[1], 0.95)
    trays = inbox()
    assert ids(trays) == {
        "High": [documents[0].pk],
        "Possibly urgent": [documents[1].pk],
        "Unread, unreadable or unsure": [documents[2].pk],
        "Low PSA": 1,
    }
    assert trays["Possibly urgent"][0]["doubts"] == ["Potassium is not exact, and may meet a rule"]


def test_a_rule_on_a_lab_result_leaves_texts_without_results_alone(project, manager, inbox):
    add_template(manager, "lab-results")
    save_rule(manager, name="High potassium", query="{lab_test:potassium lab_value>6}", action="urgent")
    texts = ("Sodium 138, K 6.4", "Sodium 138, K 4.1", "The lungs are clear.")
    high, *others = (add_document(project, text) for text in texts)
    drain()
    trays = inbox()
    assert {name: sorted(pks) for name, pks in ids(trays).items()} == {
        "High potassium": [high.pk],
        "Everything else": [one.pk for one in others],
    }
    assert "yet" not in str(trays)
