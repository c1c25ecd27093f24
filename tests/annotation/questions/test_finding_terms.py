"""The reports are synthetic."""

from chartsift.accounts.models import AuditEvent
from chartsift.apps.annotation.models import Question
from testing.factories import add_document, add_question

PAGE = "/p/study/questions/appendicitis/terms/"


def test_a_manager_confirms_a_proposed_term_and_the_name_stays_one(project, manager, pages_as):
    add_question(project, "appendicitis", kind="finding")
    add_document(project, "Acute appendicitis.")
    misspelled = add_document(project, "<b>Early</b> appendisitis.")
    client = pages_as(manager)
    page = client.get(PAGE).content.decode()
    assert "appendicitis · 1" in page
    assert "&lt;b&gt;Early&lt;/b&gt; <mark>appendisitis</mark>" in page
    assert AuditEvent.objects.get(action="terms.proposed").details == {"documents": [misspelled.pk]}

    assert "Tick the terms" in client.post(PAGE, follow=True, headers={"Referer": PAGE}).content.decode()
    page = client.post(PAGE, {"terms": ["appendisitis"]}, follow=True).content.decode()
    assert Question.objects.get(key="appendicitis").terms == ["Appendicitis", "appendisitis"]
    assert "appendisitis · 1" in page
    assert "no further terms" in page


def test_only_a_finding_has_the_page(project, manager, pages_as):
    add_question(project, "appendicitis", "yes", "no")
    assert pages_as(manager).get(PAGE).status_code == 404
