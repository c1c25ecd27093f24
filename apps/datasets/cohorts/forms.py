from contextlib import suppress
from typing import Any

from django import forms

from chartsift.accounts.models import Member
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Kind, Level
from chartsift.apps.datasets.cohorts.models import MAX_DAYS, Cohort, Step
from chartsift.apps.search.query.bounds import MAX_AGE
from chartsift.apps.search.query.columns import COLUMNS, date_columns_of_patients
from chartsift.apps.search.query.fields import name_of
from chartsift.apps.search.query.parser import parse
from chartsift.apps.search.query.syntax import Condition, Node, Or, QueryError, Range, all_of, conjuncts, format_query
from chartsift.web.concurrency import EditForm
from chartsift.web.forms import set_choices


def _search(label: str, help_text: str) -> forms.CharField:
    return forms.CharField(required=False, label=label, help_text=help_text)


class CohortForm(EditForm):
    name = forms.CharField(max_length=100)
    description = forms.CharField(required=False, max_length=5000, widget=forms.Textarea({"rows": 2}))
    index = forms.ChoiceField(
        required=False,
        label="Index date",
        choices=Cohort.Index.choices,
        widget=forms.RadioSelect,
        help_text="Each patient's day 0. Patients who have none are left out first, and counted.",
    )
    index_column = forms.ChoiceField(required=False, label="Column")
    index_query = _search("The event", "Such as pneumonia:positive. Leave it empty for any document.")

    def __init__(self, member: Member, data: Any, cohort: Cohort | None) -> None:
        questions = form_of(member.project_id).live(Level.PATIENT)
        self.columns = date_columns_of_patients(member.project_id)
        self.columns |= {question.key: question.name for question in questions if question.kind == Kind.DATE}
        if cohort:
            initial = {name: getattr(cohort, name) for name in self.base_fields if name != "etag"}
        else:
            named = next((name for name in self.columns if "index" in name), "")
            initial = {"index": Cohort.Index.COLUMN if named else "", "index_column": named}
        if stored := initial["index_column"]:
            self.columns.setdefault(stored, stored)
        super().__init__(data, initial=initial)
        set_choices(self, "index_column", list(self.columns.items()))


class StepForm(EditForm):
    action = forms.ChoiceField(label="This step will", choices=Step.Action.choices, widget=forms.RadioSelect)
    findings = forms.MultipleChoiceField(
        required=False, label="Any of these findings", widget=forms.CheckboxSelectMultiple({"class": "row"})
    )
    min_age = forms.IntegerField(required=False, label="Age from", min_value=0, max_value=MAX_AGE)
    max_age = forms.IntegerField(required=False, label="Age up to", min_value=0, max_value=MAX_AGE)
    numbers = forms.CharField(required=False, label="Record numbers", widget=forms.Textarea({"rows": 5}))
    query = _search("Search", "Words or values, such as sex:female or affirmed:drain. One document must meet it all.")
    from_day = forms.IntegerField(required=False, label="From day", min_value=-MAX_DAYS, max_value=MAX_DAYS)
    to_day = forms.IntegerField(required=False, label="To day", min_value=-MAX_DAYS, max_value=MAX_DAYS)
    occurrence = forms.ChoiceField(label="It takes", choices=Step.Occurrence.choices, widget=forms.RadioSelect)
    at_least = forms.IntegerField(required=False, label="In at least this many documents", min_value=1, max_value=1000)
    later_query = _search("The later event", "It must be on a later day than the match.")
    within_days = forms.IntegerField(
        required=False, label="At most this many days later", min_value=1, max_value=MAX_DAYS
    )
    excludes_unknown = forms.BooleanField(required=False, label="Also exclude patients with no report, or no value yet")
    among_query = _search(
        "Only these reports", "Such as type:ct. A patient without one has no report, and is not negative."
    )
    name = forms.CharField(required=False, max_length=100, label="Name in the flow diagram")

    BUILDERS = ("findings", "min_age", "max_age", "numbers")
    """They are written into the search."""

    def __init__(self, member: Member, data: Any, step: Step) -> None:
        stored = [name for name in self.base_fields if name not in (*self.BUILDERS, "etag")]
        super().__init__(data, initial={name: getattr(step, name) for name in stored})
        self.questions = form_of(member.project_id)
        findings = [
            (question.key, question.name) for question in self.questions.live() if question.kind == Kind.FINDING
        ]
        self.findings_offered = findings
        set_choices(self, "findings", findings)

    def step_fields(self, list_id: int | None) -> dict[str, Any]:
        fields = {name: value for name, value in self.cleaned_data.items() if name not in self.BUILDERS}
        built = self._built(list_id)
        if built:
            with suppress(QueryError):  # Saving the step reports it.
                fields["query"] = format_query(all_of([*built, *conjuncts(parse(fields["query"]))]))
        return fields | {"at_least": fields["at_least"] or 1}

    def _built(self, list_id: int | None) -> list[Node]:
        data, parts = self.cleaned_data, list[Node]()
        if list_id:
            parts.append(Condition(name_of(self.questions, COLUMNS["list"]), (str(list_id),)))
        if any(ages := ["" if age is None else str(age) for age in (data["min_age"], data["max_age"])]):
            parts.append(Condition(name_of(self.questions, COLUMNS["age"]), (Range(ages[0], ages[1]),)))
        if findings := tuple(Condition(key, ("positive",)) for key in data["findings"]):
            parts.append(Or(findings) if findings[1:] else findings[0])
        return parts
