"""The writes of clinicians, clerks, and those who import and export."""

import json

from benchmarks.every_page.fixtures import RULE, dataset
from benchmarks.every_page.visitor import API, PAGES, Visitor
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.erasure.models import Erasure
from chartsift.apps.mailroom.models import Delivery
from chartsift.apps.search.models import SavedSearch
from chartsift.jobs.models import Job


def search_and_triage(send: Visitor, parts: dict) -> None:
    numbers = "\n".join(Patient.objects.order_by("pk").values_list("record_number", flat=True)[:5000])
    send("POST", "search/", {"q": "effusion type:radiology"})
    send("POST", "search/lists/", {"numbers": numbers})
    send.fill_in("documents/list/", numbers=numbers)
    send.press("documents/saved/", name="Notes", q="type:note")
    send.press(f"documents/saved/{SavedSearch.objects.latest('pk').pk}/delete/")
    send("DELETE", f"search/saved/{parts['search_id']}/")
    document = f"documents/{parts['document_id']}/"
    for mark in ("seen", "sign-off"):
        send("PUT", f"{document}{mark}/")
        send("DELETE", f"{document}{mark}/")
    send.press("inbox/", sign_off=parts["document_id"])
    send.press(f"{document}triage/", take_back="", expect=200)
    send.fill_in("inbox/rules/", name="Large", query="size>80")
    send.fill_in(f"inbox/rules/{parts['rule_id']}/", name="Chest")
    send("PUT", f"triage-rules/{parts['rule_id']}/", RULE)
    send("DELETE", f"triage-rules/{parts['rule_id']}/")


def keep_charts(send: Visitor, parts: dict) -> None:
    document, patient = f"documents/{parts['document_id']}/", f"patients/{parts['patient_id']}/"
    other = send("POST", "patients/", {"record_number": "new"})["id"]
    send.fill_in("patients/", record_number="newer")
    send.press(f"{document}filing/", record_number="newer")
    send("PATCH", f"{document}filing/", {"record_number": "new"})
    send("PATCH", patient, {"sex": "other"})
    send.fill_in(f"{patient}details/", name="Synthetic Patient")
    theirs = Document.objects.filter(patient=parts["patient_id"]).earliest("pk")
    for root in (API, PAGES):
        send("GET", f"{root}{patient}pdf/", params={"pages": f"{theirs.pk}:1"})
    send("PUT", f"{patient}mine/")
    send("DELETE", f"{patient}mine/")
    send.press(patient, mine="yes")
    send("POST", f"{patient}merges/", {"record_number": "new"})
    send("DELETE", f"{patient}merges/{other}/")


def sort_mail(send: Visitor, parts: dict) -> None:
    fax, plan = f"mail/faxes/{parts['fax_id']}/", {"parts": [{"pages": [1], "patient": parts["patient_id"]}]}
    send("PATCH", "settings/mail/", {"folder": parts["outbound"]})
    send.fill_in("settings/mail/")
    send("DELETE", f"{fax}hold/")
    send.press("mail/next/")
    send("PUT", f"{fax}draft/", {"version": send("POST", f"{fax}hold/", {})["version"], "plan": plan})
    send("POST", f"{fax}patients/", {"record_number": "faxed"})
    send("POST", f"{fax}file/", {"version": send("GET", fax)["version"], "plan": plan})
    again = send("POST", "mail/faxes/", {"documents": [parts["document_id"]]})["id"]
    send("DELETE", f"mail/faxes/{again}/draft/")
    send.press("mail/take-in/", document=parts["document_id"])
    send("POST", "mail/deliveries/retry/")
    send("POST", "mail/deliveries/unsent/")
    send("POST", "mail/deliveries/resume/")
    send.press("mail/dismiss/")
    send.press("mail/outbound/")
    send("POST", f"mail/deliveries/{_delivery_in_doubt()}/doubt/", {"has_arrived": True})


def _delivery_in_doubt() -> int:
    sent = Delivery.objects.latest("pk")
    lost = {"kind": "new", "state": Delivery.State.FAILED, "error": Delivery.IN_DOUBT}
    return Delivery.objects.create(project=sent.project, document=sent.document, **lost).pk


def draft_with_text(send: Visitor) -> int:
    """Redaction has its own figures, so the draft is kept small."""
    first = Patient.objects.filter(documents__isnull=False).earliest("pk")
    return dataset(send, name="Texts", query=f"patient:{first.record_number}", columns=["text"])["id"]


def share_datasets(send: Visitor, parts: dict) -> None:
    draft = f"datasets/{parts['draft_id']}/"
    send("POST", f"{draft}marks/", {"harmless": ["nodule"]})
    send.press(f"{draft}marks/", harmless="mass")
    send("DELETE", f"{draft}marks/")
    send.press(f"{draft}rare-words/")
    send("PUT", f"{draft}phrases/", {"phrases": ["effusion"]})
    send.wait(draft)
    send.fill_in(f"{draft}preview/", phrases="tumor")
    checksum = send.wait(draft)["checksum"]
    send("GET", f"{draft}preview/")
    send("POST", f"{draft}sample/", {})
    send.press(f"{draft}sample/")
    verdict = {"checksum": checksum, "number": 1, "has_identifier": False}
    send("POST", f"{draft}sample/verdicts/", verdict)
    send.press(f"{draft}sample/verdicts/", **verdict)
    send("POST", f"{draft}approve/", {"checksum": checksum})
    send.press(f"{draft}approve/", checksum=checksum)
    send("POST", f"{draft}recheck/")
    send.press(f"{draft}recheck/")
    frozen = f"datasets/{parts['dataset_id']}/"
    send.press(f"{frozen}key.csv", expect=200)
    send("PUT", f"{frozen}release/", {"researchers": []})
    send.press(f"{frozen}release/")
    send("POST", f"{frozen}withdraw/")
    send.press(f"datasets/{parts['earlier_id']}/withdraw/")
    send.fill_in("datasets/new/", name="By page")


def manage_uploads(send: Visitor, parts: dict) -> None:
    """Each import is cancelled at once: importing has its own figures."""
    send("PATCH", "settings/reading/", {"day_first": True})
    send.fill_in("settings/reading/")
    send("POST", "read-again/", {"document": parts["document_id"]})
    send.press("read-again/", document=parts["document_id"])
    scan = f"uploads/{parts['upload_id']}/"
    send.press(f"{scan}changes/")
    send("DELETE", f"{scan}reread/")
    send("POST", f"{scan}reread/", {})
    send.wait(f"{scan}reread/")
    send("POST", f"{scan}reread/apply/")
    table = f"uploads/{parts['table_id']}/"
    send("POST", f"{table}preview/", {"mapping": {}})
    send.fill_in(f"{table}columns/", expect=200)
    send("PUT", f"{table}mapping/", {"mapping": {}})
    send.press(f"{table}cancel/")
    send.press(f"{table}retry/")
    send("POST", f"{table}cancel/")
    send("POST", f"{table}retry/")
    send.press("uploads/cancel/")
    tasks = [{"data": {"text": f"Synthetic task {number}."}} for number in range(1000)]
    send("POST", "interchange/", files={"file": ("tasks.json", json.dumps(tasks).encode())})
    send.press("settings/other-tools/", files={"file": ("more.json", json.dumps(tasks[::2]).encode())})


def manage_jobs(send: Visitor, parts: dict) -> None:
    send("POST", "jobs/retry/", {"state": "failed"})
    send.press("jobs/retry/", state="failed")
    send.press("/sample-project/")
    send("POST", "jobs/cancel/", {"state": "waiting"})
    send.press("jobs/cancel/", state="running")


def order_erasures(send: Visitor, parts: dict) -> None:
    """Of patients with no documents: the workers' part is timed as the command."""
    first, second = (send("POST", "patients/", {"record_number": f"gone{n}"}) for n in (1, 2))
    send.fill_in(f"patients/{first['id']}/erase/", record_number=first["record_number"])
    send("POST", f"patients/{second['id']}/erasure/", {"record_number": second["record_number"]})
    erasure = Erasure.objects.latest("pk")
    send("GET", f"erasures/{erasure.pk}/")
    jobs = Job.objects.filter(group=erasure.job_group)
    jobs.update(state="failed")
    send("POST", f"erasures/{erasure.pk}/retry/")
    jobs.update(state="failed")
    send.press(f"settings/erasures/{erasure.pk}/retry/")
