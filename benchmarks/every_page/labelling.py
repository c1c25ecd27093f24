"""The writes of annotators, reviewers and those who set the questions."""

from benchmarks.every_page.visitor import API, PAGES, Visitor
from chartsift.apps.annotation.models import Answer, Batch, Term


def answer(send: Visitor, parts: dict) -> None:
    item = send("GET", assignment := f"assignments/{parts['assignment_id']}/")
    values = {"type": "lab", "pneumonia": "negative", "size": "5"}
    answers, version = (
        {key: values.get(key, {"status": "not_stated"}) for key in item["questions"]},
        {"version": item["version"]},
    )
    send("PUT", f"{assignment}draft/", {**version, "draft_version": item["draft_version"], "draft": {}})
    send("POST", f"{assignment}calculations/", {"shown": item["shown"], "answers": answers})
    send("POST", f"{assignment}comments/", {"text": "Unclear"})
    send("POST", "queue/prefetch/", {"holding": [item["id"]]})
    send("POST", f"{assignment}answers/", {**version, "answers": answers, "want_next": True})
    send("POST", f"{assignment}undo/", {"version": item["version"] + 1})
    send("POST", f"{assignment}skip/")
    send("POST", f"{assignment}flag/", {"comment": "Unclear"})
    send("POST", "queue/take/", {"document": parts["document_id"]})
    send("POST", "questions/size/try-value/", {"value": "3 cm"})
    send("POST", "questions/size/selection/", {"value": "3 cm"})
    send("POST", "questions/size/find-evidence/", {"value": "3 cm", "document": parts["document_id"]})


def review(send: Visitor, parts: dict) -> None:
    subject = f"subjects/{parts['subject_id']}/"
    answered = Answer.objects.filter(subject=parts["subject_id"]).earliest("pk")
    send.press(f"review/{parts['subject_id']}/", question="type", value="note", advance="")
    send.press(f"documents/{answered.subject.document_id}/", subject=parts["subject_id"], question="type")
    send("POST", f"{subject}adjudication/", {"answers": {"type": "lab"}})
    send("POST", f"{subject}comments/", {"text": "See the second line"})
    send("PUT", f"{subject}check/", {"is_check": False})
    send("POST", f"{subject}dispute/", {"question": "type"})
    send("POST", f"{subject}return/", {"username": answered.source.user.username, "note": "Look again"})
    send("PUT", f"{subject}state/", {"state": "held", "reason": "Unclear"})
    send.fill_in("progress/batches/new/", name="Notes", q="type:note")
    send.press(f"progress/batches/{Batch.objects.latest('pk').pk}/close/")
    send("DELETE", f"batches/{parts['batch_id']}/")
    send("PATCH", "settings/labelling/", {"overlap_share": 0.2})
    send.fill_in("settings/labelling/")


def edit_vocabularies(send: Visitor, parts: dict) -> None:
    vocabulary, terms = f"vocabularies/{parts['vocabulary_id']}/", {"file": ("terms.csv", b"name\ncyst\n")}
    send.press("vocabularies/", name="More", files=terms)
    send.press(vocabulary, files=terms)
    send.fill_in(f"{vocabulary}terms/new/", name="polyp")
    changed = send("PUT", f"{vocabulary}terms/{parts['term_id']}/", {"name": "nodules"})["id"]
    send.fill_in(f"{vocabulary}terms/{changed}/", name="lump")
    send("DELETE", f"{vocabulary}terms/{Term.objects.latest('pk').pk}/")
    send("DELETE", vocabulary)


def edit_questions(send: Visitor, parts: dict) -> None:
    send("POST", "questions/type/options/", {"options": ["Referral"]})
    send("PUT", "questions/type/options/", {"key": "referral", "option": {"name": "Referred"}, "under": ""})
    send.fill_in(f"questions/type/options/{parts['option_id']}/", name="Imaging")
    send.fill_in("questions/size/", help="The largest")
    send("PUT", "questions/size/", send("GET", "questions/size/") | {"help": "The longest side"})
    send("GET", f"{PAGES}questions/pneumonia/terms/")
    send.press("questions/pneumonia/terms/", terms="consolidation")
    send.press("questions/size/rearrange/", move="up")
    send("POST", "questions/type/merge/", {"option": "order", "into": "letter"})
    send("POST", "questions/type/send-back/", {"options": ["consent"]})
    send.press("questions/type/send-back/?options=insurance")
    send("POST", "question-file/", files={"file": ("questions.yaml", send.client.get(f"{API}question-file/").content)})
    send("POST", "questions/", {"name": "Side", "options": ["left", "right"]})
    send.fill_in("questions/+/?kind=text", name="Remark")
    send("POST", "question-templates/", {"template": "organ-system"})
    send.press("questions/", template="cancer-registry")
