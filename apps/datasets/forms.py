from typing import Any

from django import forms

from chartsift.accounts.models import Member
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Level, Question
from chartsift.apps.datasets import definitions, validation
from chartsift.apps.datasets.aggregation_field import AggregationsField, aggregation_rows, day_field
from chartsift.apps.datasets.definitions import ColumnChoice, DatasetDefinition
from chartsift.apps.datasets.deidentification import number_fields
from chartsift.apps.datasets.deidentification.clinical_terms import holds_free_text
from chartsift.apps.datasets.deidentification.identifying_questions import has_identifying_options
from chartsift.apps.datasets.serializers import MAX_DESCRIPTION_LENGTH
from chartsift.apps.documents.models import ReadingSettings
from chartsift.web.concurrency import EditForm
from chartsift.web.forms import set_choices

_NUMBER_LISTS = {"ages": "An age", "years": "A calendar year", "plain_numbers": "Any other number"}
_INFERRED = {number_fields.AGE: "an age", number_fields.YEAR: "a calendar year", "": "any other number"}


def _checkboxes(label: str, help_text: str = "") -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(
        label=label, help_text=help_text, required=False, widget=forms.CheckboxSelectMultiple({"class": "ticks"})
    )


def _share(label: str) -> forms.FloatField:
    return forms.FloatField(label=label, min_value=0, max_value=100)


class DatasetForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="A name that is in use gets its next version.")
    description = forms.CharField(
        required=False,
        max_length=MAX_DESCRIPTION_LENGTH,
        widget=forms.Textarea({"rows": 2}),
        help_text="Researchers see the name, the description and your guidelines, so name no patient in them.",
    )
    query = forms.CharField(required=False, label="Search", help_text="Leave it empty to take everything.")
    accepts_wider_search = forms.BooleanField(required=False, label="Use this search although it now finds more")
    unit = forms.ChoiceField(label="Rows", choices=definitions.UNITS, widget=forms.RadioSelect({"class": "ticks"}))
    only_answered = forms.BooleanField(required=False, label="Only rows that have every question answered")
    index_date = forms.ChoiceField(required=False, help_text="Windows and days are counted from it, as day 0.")
    from_day = day_field("Window: first day")
    to_day = day_field("Window: last day")
    with_days = forms.BooleanField(required=False, label="Add the days from the index date")
    layout = forms.ChoiceField(
        required=False, choices=definitions.LAYOUTS, widget=forms.RadioSelect({"class": "ticks"})
    )
    questions = _checkboxes("Questions")
    aggregations = AggregationsField(required=False)
    skips_unanswered = forms.BooleanField(
        required=False,
        label="Skip documents that have no value yet",
        help_text="Otherwise a patient has no value while such a document could change it.",
    )
    provenance = forms.ChoiceField(
        label="Which values count",
        choices={name: label for name, (label, _) in definitions.PROVENANCES.items()},
        help_text="A model's value is always marked as one.",
    )
    with_answers = forms.BooleanField(required=False, label="Add each rater's answers")
    plain_columns = _checkboxes("Columns")
    free_columns = _checkboxes(
        "Free text and imported columns",
        "Text is redacted, and you preview it before anyone else can have it. In the plain layout, a column of numbers "
        "or dates keeps its type.",
    )
    replacement = forms.ChoiceField(
        label="Replace identifiers in free text with",
        required=False,
        choices=definitions.REPLACEMENTS,
        widget=forms.RadioSelect({"class": "ticks"}),
        help_text="Surrogates keep the text natural for training a model, and a missed name does not stand out.",
    )
    safe_harbor = forms.BooleanField(
        required=False,
        label="Make a strict HIPAA Safe Harbor table",
        help_text="It has true years in place of shifted dates, and no free text.",
    )
    is_identified = forms.BooleanField(
        required=False,
        label="Keep real ids, dates and text",
        help_text="Only managers can download an identified dataset, and each download is audited.",
    )
    identifying_columns = _checkboxes("Columns that identify")
    validation_percent = _share("Validation (%)")
    test_percent = _share("Test (%)")

    def __init__(self, member: Member, data: Any, definition: DatasetDefinition, **initial: Any) -> None:
        form, details = form_of(member.project_id), validation.column_choices(member.project_id)
        initial |= {
            **vars(definition),
            **dict.fromkeys(("plain_columns", "free_columns", "identifying_columns"), definition.columns),
            "validation_percent": f"{definition.validation_share * 100:g}",
            "test_percent": f"{definition.test_share * 100:g}",
        }
        super().__init__(data, initial=initial)
        self.form = form
        if ReadingSettings.of(member.project_id).day_first is None:
            self.fields["replacement"].help_text += " A date like 3/4/21 gets a label until Settings has a date order."
        self.roles = number_fields.infer_roles(form, form.live())
        self.numbers = [question for question in form.live() if question.key in self.roles]
        for question in self.numbers:
            self.fields[f"number_{question.key}"] = forms.ChoiceField(
                label=question.name,
                required=False,
                choices={"": f"Automatic: {_INFERRED[self.roles[question.key]]}", **_NUMBER_LISTS},
                initial=next((name for name in _NUMBER_LISTS if question.key in getattr(definition, name)), ""),
            )
        choices = {"questions": [(question.key, _labelled(form, question)) for question in form.live()]}
        dates = validation.index_date_choices(member.project_id)
        choices["index_date"] = [("", "The cohort's, if the search names one"), *dates.items()]
        for name, detail in details.items():
            choices.setdefault(_field_for(detail), []).append((name, detail.label))
        for name, offered in choices.items():
            set_choices(self, name, offered)

    def aggregation_rows(self) -> list[dict[str, Any]]:
        return list(aggregation_rows(self.form, self["aggregations"].value()))

    def question_ticks(self) -> list[tuple[Any, bool]]:
        """Each tick box, with whether its question is about the patient."""
        return [(tick, self.form.by_key[tick.data["value"]].level == Level.PATIENT) for tick in self["questions"]]

    def number_settings(self) -> list[forms.BoundField]:
        return [self[f"number_{question.key}"] for question in self.numbers]

    def inferred_names(self) -> dict[str, list[str]]:
        """The names of the number questions that were recognised, by role."""
        roles = (number_fields.AGE, number_fields.YEAR)
        return {role: [one.name for one in self.numbers if self.roles[one.key] == role] for role in roles}

    def definition(self) -> DatasetDefinition:
        chosen = {**self.cleaned_data, "replacement": self.cleaned_data["replacement"] or DatasetDefinition.replacement}
        for name in _NUMBER_LISTS:
            chosen[name] = [key for key in self.roles if chosen[f"number_{key}"] == name]
        chosen["layout"] = chosen["layout"] or DatasetDefinition.layout
        # The page hides what does not fit the kind of row.
        if chosen["unit"] == Level.PATIENT:
            chosen["questions"] = [key for key in chosen["questions"] if self.form.by_key[key].level == Level.PATIENT]
        else:
            chosen["aggregations"] = []
        return DatasetDefinition(
            **{name: chosen[name] for name in vars(DatasetDefinition()) if name in chosen},
            columns=chosen["identifying_columns"] + chosen["plain_columns"] + chosen["free_columns"],
            validation_share=chosen["validation_percent"] / 100,
            test_share=chosen["test_percent"] / 100,
        )


class PhrasesForm(EditForm):
    phrases = forms.CharField(required=False, widget=forms.Textarea)


class ReleaseForm(EditForm):
    researchers = forms.Field(required=False, widget=forms.CheckboxSelectMultiple)


def _field_for(detail: ColumnChoice) -> str:
    return "identifying_columns" if detail.identifies else "free_columns" if detail.is_free_text else "plain_columns"


def _labelled(form: Form, question: Question) -> str:
    notes = [] if question.level == Level.DOCUMENT else [f"of the {question.level}"]
    notes += ["free text"] if holds_free_text(question) else []
    notes += ["its options may identify"] if has_identifying_options(form, question) else []
    return f"{question.name} ({', '.join(notes)})" if notes else question.name
