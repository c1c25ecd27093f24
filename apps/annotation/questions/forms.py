"""The question editor's forms. They build definitions, which are validated in the same way as the API's."""

from collections.abc import Iterable
from typing import Any

from django import forms

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Kind, Level, Option, Question, Rollup
from chartsift.apps.annotation.questions.consistency import ALLOWED_KINDS
from chartsift.apps.annotation.questions.definitions import definition_of
from chartsift.apps.annotation.questions.option_trees import tree_from_lines
from chartsift.apps.annotation.validation import SORT_KEYS
from chartsift.formulas.compiler import RESULT_KINDS
from chartsift.parsers.questions import OPTION, Definition, parse_definition
from chartsift.text.quantity_parser import DIMENSION_RULES
from chartsift.web.concurrency import EditForm
from chartsift.web.forms import set_choices

PATIENT_SUMMARY = "patient summary"
KINDS = {
    Kind.CHOICE: "One or more of your options, which may form a tree",
    Kind.FINDING: "Positive, negative, uncertain or not mentioned",
    Kind.TEXT: "Words from the document",
    Kind.NUMBER: "With a unit and a range, if you like",
    Kind.DATE: "A day, in any spelling",
    Kind.CODE: "A term from a vocabulary",
    PATIENT_SUMMARY: "One value for each patient, computed from their documents' answers",
}
FOR_KINDS = {part: kinds for part, _, kinds in ALLOWED_KINDS} | {"at_most": tuple(SORT_KEYS), "options": (Kind.CHOICE,)}
FOR_KINDS |= dict.fromkeys(("formula", "also_asked"), RESULT_KINDS)
FORMULA_EXAMPLES = {
    Kind.NUMBER: "sum(nodes), max(width, depth), or round(100 * positive / examined, 1)",
    Kind.CHOICE: 'if size <= 20 then "T1" if size <= 50 then "T2" else "T3"',
    Kind.DATE: "min(biopsy_date, surgery_date)",
}
TREE_HELP = "One on each line. Indent a line to put it under the one above."


def _textarea(rows: int) -> forms.Textarea:
    return forms.Textarea({"rows": rows})


class LinesField(forms.CharField):
    def __init__(self, **details: Any) -> None:
        super().__init__(required=False, widget=_textarea(3), **details)

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            value = [f"{written} = {meant}" for written, meant in value.items()]
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()]


def option_choices(form: Form, options: Iterable[Option]) -> list[tuple[str, str]]:
    return [(option.key, " › ".join(step.name for step in form.lineage(option.pk))) for option in options]


class FormWithAdvanced(EditForm):
    """`questions/fields.html` shows the `ADVANCED` fields in a collapsed section."""

    ADVANCED: tuple[str, ...] = ()

    def basics(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name not in self.ADVANCED]

    def advanced(self) -> list[forms.BoundField]:
        return [field for field in self if field.name in self.ADVANCED]

    def is_advanced_open(self) -> bool:
        return any(field.errors for field in self.advanced())


class QuestionEditForm(FormWithAdvanced):
    name = forms.CharField(max_length=200)
    options = forms.CharField(strip=False, widget=_textarea(6), help_text=TREE_HELP)
    terms = LinesField(help_text="Words or stems for this finding, one on each line. If empty, its name is used.")
    formula = forms.CharField(required=False, widget=forms.Textarea({"class": "code", "spellcheck": "false"}))
    also_asked = forms.BooleanField(
        label="Ask it too",
        help_text="For a value that a document may state. The formula then suggests one, and checks the stated one.",
        required=False,
    )
    help = forms.CharField(label="Guideline", required=False, widget=_textarea(4), help_text="Annotators see this.")
    level = forms.ChoiceField(choices=Level.choices, help_text="It is answered once for each of these.")
    required = forms.BooleanField(required=False, initial=True)
    many = forms.BooleanField(label="Allow several values", required=False)
    ordered = forms.BooleanField(label="The options form a scale (adds weighted κ)", required=False)
    unit = forms.CharField(required=False, help_text="Such as mm. Values in other units are converted.")
    dimensions = forms.ChoiceField(
        label="Of a size such as 2.3 x 1.9 cm, take",
        required=False,
        choices=[("" if rule == "largest" else rule, f"The {rule}") for rule in DIMENSION_RULES],
    )
    minimum = forms.CharField(required=False, help_text="A value outside the range needs a reason.")
    maximum = forms.CharField(required=False)
    at_most = forms.ChoiceField(label="May not exceed", required=False)
    vocabulary = forms.CharField(required=False, help_text="The name of one of the project's vocabularies.")

    when = forms.MultipleChoiceField(
        label="Ask only when an earlier answer is", required=False, widget=forms.SelectMultiple({"size": 6})
    )
    stems = LinesField(label="Ask only when the text contains", help_text="A word or part of a word on each line.")
    context = LinesField(
        label="Suggest only where the text is about", help_text="A word or part of a word on each line, such as tumour."
    )
    default = forms.CharField(label="Default value", required=False, help_text="Used where the question is not asked.")
    section = forms.CharField(required=False, help_text="Such as Findings. If present, only that section is read.")
    group = forms.CharField(label="Repeating group", required=False, help_text="Such as Specimen, with a row for each.")
    mappings = LinesField(help_text="One on each line, such as: her-2/neu = HER2")
    key = forms.CharField(required=False, help_text="Its name in search, the API and exports. It cannot change later.")

    ADVANCED: tuple[str, ...] = (
        "dimensions",
        "when",
        "stems",
        "default",
        "context",
        "section",
        "group",
        "mappings",
        "key",
    )

    def __init__(self, data: Any, form: Form, kind: str, question: Question | None, initial: Definition) -> None:
        when = initial.get("when")
        chosen = [f"{when['question']}:{key}" for key in when["options"]] if when else []
        super().__init__(data, initial={**initial, "when": chosen})
        self.kind = kind
        self.fields = {name: field for name, field in self.fields.items() if kind in FOR_KINDS.get(name, (kind,))}
        if kind != Kind.FINDING:
            self.ADVANCED = ("terms", *self.ADVANCED)
            self.fields["terms"].label = "Other names"
            self.fields["terms"].help_text = "What documents call it, one on each line. Its model looks for them."
        if question:
            del self.fields["key"]
            self.fields.pop("options", None)
        live = form.asked()
        earlier = live[: live.index(question)] if question in live else live
        if "formula" in self.fields:
            formula = self.fields["formula"]
            formula.help_text = f"For example: {FORMULA_EXAMPLES[Kind(kind)]}"
            formula.widget.attrs["rows"] = min((self["formula"].value() or "").count("\n") + 4, 30)
            self.inputs = [other for other in form.live() if other != question and not other.rollup_of_id]
        trees = ((q, option_choices(form, form.tree(q))) for q in earlier if q.has_options)
        set_choices(self, "when", [(q.name, [(f"{q.key}:{key}", name) for key, name in tree]) for q, tree in trees])
        limits = [(other.key, other.name) for other in live if other.kind == kind and other != question]
        set_choices(self, "at_most", [("", "No other question"), *limits])

    def basics(self) -> list[forms.BoundField]:
        return [field for field in super().basics() if field.name not in ("formula", "also_asked")]

    def clean_formula(self) -> str:
        return "\n".join(self.cleaned_data["formula"].splitlines())

    def is_advanced_open(self) -> bool:
        return any(field.value() or field.errors for field in self.advanced())

    def clean_when(self) -> Definition | None:
        chosen = [choice.split(":", 1) for choice in self.cleaned_data["when"]]
        if len({key for key, _ in chosen}) > 1:
            raise forms.ValidationError("Choose options of one question.")
        return {"question": chosen[0][0], "options": [option for _, option in chosen]} if chosen else None

    def clean_mappings(self) -> dict[str, str]:
        pairs = [line.rpartition("=") for line in self.cleaned_data["mappings"]]
        if not all(written.strip() and meant.strip() for written, _, meant in pairs):
            raise forms.ValidationError("Each line needs a value, an equals sign, and what it means.")
        return {written.strip(): meant.strip() for written, _, meant in pairs}

    def clean_options(self) -> list[Definition]:
        return tree_from_lines(self.cleaned_data["options"])

    def definition(self) -> Definition:
        return parse_definition({**self.cleaned_data, "kind": self.kind, "retired": self.initial.get("retired")})


class RollupForm(FormWithAdvanced):
    name = forms.CharField(max_length=200, help_text="Such as “Ever had pneumonia”.")
    question = forms.ChoiceField(label="Question to summarise")
    by = forms.ChoiceField(
        label="Method",
        choices=[
            (Rollup.FIRST, "The first value, by clinical date"),
            (Rollup.LATEST, "The latest value, by clinical date"),
            (Rollup.HIGHEST, "The highest value"),
            (Rollup.ANY, "Any: every value given, or for a finding positive if any document is"),
        ],
    )

    def __init__(self, data: Any, form: Form, initial: Definition) -> None:
        super().__init__(data, initial={**initial, **(initial.get("rolls_up") or {})})
        set_choices(self, "question", [(q.key, q.name) for q in form.asked() if q.level != Level.PATIENT])

    def definition(self) -> Definition:
        rolls_up = {part: self.cleaned_data[part] for part in ("question", "by")}
        kept = {part: self.initial.get(part) for part in ("help", "retired")}
        return parse_definition({**kept, "name": self.cleaned_data["name"], "rolls_up": rolls_up})


def editor_for(data: Any, form: Form, kind: str, question: Question | None = None) -> QuestionEditForm | RollupForm:
    initial = definition_of(form, question) if question else {}
    if kind == PATIENT_SUMMARY or (question and question.rollup_of_id):
        return RollupForm(data, form, initial)
    return QuestionEditForm(data, form, kind, question, initial)


class NewOptionsForm(forms.Form):
    options = forms.CharField(label="New options", strip=False, widget=_textarea(3), help_text=TREE_HELP)

    def definitions(self) -> list[Definition]:
        return [parse_definition(option, OPTION) for option in tree_from_lines(self.cleaned_data["options"])]


class OptionForm(EditForm):
    name = forms.CharField(max_length=200)
    shortcut = forms.CharField(required=False, max_length=1, help_text="A letter or digit. By default, a number.")
    help = forms.CharField(required=False, widget=_textarea(3), help_text="When to choose it. Annotators see this.")
    examples = LinesField(help_text="A phrase on each line. They guide annotators, and give the model a start.")
    parent = forms.ChoiceField(label="Parent", required=False)
    key = forms.CharField(max_length=100, help_text="Its name in search, the API and exports.")
    retired = forms.BooleanField(label="Retired: no longer offered, though its answers stay", required=False)

    def definition(self) -> Definition:
        return parse_definition({part: value for part, value in self.cleaned_data.items() if part != "parent"}, OPTION)


class SendBackForm(forms.Form):
    options = forms.MultipleChoiceField(label="Answered with", required=False, widget=forms.SelectMultiple({"size": 8}))
    containing = forms.CharField(label="Text contains", required=False, max_length=200)
    before_revision = forms.TypedChoiceField(label="Answered", required=False, coerce=int, empty_value=None)
