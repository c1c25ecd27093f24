"""Filed documents and confirmed values as FHIR R4 resources. The same rows always give the same resources."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from chartsift.accounts.models import Project
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Fact, Kind, Question
from chartsift.apps.documents.models import Patient
from chartsift.apps.mailroom.models import Delivery

Resource = dict[str, Any]

TAG = {"system": "urn:chartsift", "code": "delivered"}
IN_ERROR = "entered-in-error"
PARTICIPANT_TYPES = "http://terminology.hl7.org/CodeSystem/provenance-participant-type"


@dataclass(frozen=True)
class ResourceBuilder:
    project: Project
    server: str
    patient_system: str

    def id_of(self, *parts: object) -> str:
        """Keyed, so that no two projects or installations share an id."""
        return f"cs-{self.project.keyed_hash('fhir', repr(parts)).hex()[:32]}"

    def document_path(self, document_id: int | None, patient_id: int | None) -> str:
        """With the patient in the id, no resource ever moves from one chart to another."""
        return f"DocumentReference/{self.id_of('document', document_id, patient_id)}"

    def document_identifier(self, document_id: int | None) -> Resource:
        return {"system": self._system("document"), "value": str(document_id)}

    def document_reference(self, delivery: Delivery, status: str, **attachment: Any) -> Resource:
        """Only a current one holds content: an earlier one may have had another patient's pages."""
        is_current = status == "current"
        return resource_at(
            self.document_path(delivery.document_id, delivery.patient_id),
            identifier=[self.document_identifier(delivery.document_id)],
            status=status,
            type=delivery.type and {"text": delivery.type},
            subject=self.patient(delivery.patient, must_exist=is_current),
            date=delivery.created_at.isoformat(timespec="seconds"),
            content=[{"attachment": {"contentType": "application/pdf", **(attachment or {"title": "Removed"})}}],
            context=delivery.clinical_date and {"period": {"start": delivery.clinical_date.isoformat()}},
        )

    def provenance(self, delivery: Delivery, targets: Iterable[str], people: Iterable[tuple[str, str]]) -> Resource:
        """`people` are pairs of a participant type and a name."""
        agents = [
            {"type": {"coding": [{"system": PARTICIPANT_TYPES, "code": role}]}, "who": {"display": name}}
            for role, name in (*sorted(set(people)), ("assembler", "ChartSift"))
        ]
        return resource_at(
            f"Provenance/{self.id_of('delivery', delivery.pk)}",
            target=[{"reference": path} for path in targets],
            recorded=delivery.created_at.isoformat(timespec="seconds"),
            agent=agents,
        )

    def transaction(self, resources: Iterable[Resource]) -> Resource:
        entries = [
            {
                "fullUrl": f"{self.server}/{path_of(one)}",
                "resource": one,
                "request": {"method": "PUT", "url": path_of(one)},
            }
            for one in resources
        ]
        return {"resourceType": "Bundle", "type": "transaction", "entry": entries}

    def patient(self, patient: Patient | None, *, must_exist: bool) -> Resource | None:
        """A conditional reference, which the server refuses unless it finds one patient.

        A withdrawal must get through even if the patient has since been merged away there.
        """
        if patient is None:
            return None
        if not must_exist:
            return {"type": "Patient", "identifier": {"system": self.patient_system, "value": patient.record_number}}
        system, number = (re.sub(r"([\\|,$])", r"\\\1", part) for part in (self.patient_system, patient.record_number))
        return {"reference": f"Patient?identifier={quote(system, safe=':/')}|{quote(number, safe='')}"}

    def code_of(self, question: Question) -> Resource:
        return self._concept("question", question.key, question.name)

    def code_of_group(self, group: str) -> Resource:
        return self._concept("group", group, group)

    def values_of(self, form: Form, facts: Sequence[Fact]) -> Resource:
        """The elements that hold one value, or else a component for each."""
        questions = [form.questions[fact.question_id] for fact in facts]
        if not (questions[0].group or questions[0].takes_many or facts[1:]):
            return self._value(form, questions[0], facts[0])
        pairs = zip(questions, facts, strict=True)
        return {"component": [{"code": self.code_of(one), **self._value(form, one, fact)} for one, fact in pairs]}

    def _value(self, form: Form, question: Question, fact: Fact) -> Resource:
        if fact.option_id:
            option = form.resolve(fact.option_id)
            return {"valueCodeableConcept": self._concept(f"question:{quote(question.key)}", option.key, option.name)}
        if fact.code:
            return {"valueCodeableConcept": self._concept(f"vocabulary:{question.vocabulary_id}", fact.code, fact.text)}
        if question.kind == Kind.DATE:
            return {"valueDateTime": fact.text}
        if question.kind != Kind.NUMBER:
            return {"valueString": fact.text}
        amount = fact.quantity
        if amount.is_range:
            return {"valueRange": {"low": _quantity(amount.low, question), "high": _quantity(amount.high, question)}}
        bound = {"comparator": amount.comparator} if amount.comparator else {}
        return {"valueQuantity": _quantity(amount.midpoint, question) | bound}

    def _concept(self, system: str, code: str, text: str) -> Resource:
        return {"coding": [{"system": self._system(system), "code": " ".join(code.split())}], "text": text}

    def _system(self, name: str) -> str:
        return f"urn:chartsift:{self.project.slug}:{name}"


def path_of(resource: Resource) -> str:
    return f"{resource['resourceType']}/{resource['id']}"


def resource_at(path: str, **elements: Any) -> Resource:
    """FHIR allows no empty element."""
    kind, _, name = path.partition("/")
    return {"resourceType": kind, "id": name, "meta": {"tag": [TAG]}} | {k: v for k, v in elements.items() if v}


def _quantity(amount: Decimal, question: Question) -> Resource:
    value = int(amount) if amount == amount.to_integral_value() else float(amount)
    return {"value": value, "unit": question.unit} if question.unit else {"value": value}
