from typing import Any

from django import forms

from chartsift.accounts.models import Member
from chartsift.apps.charts.triage.rules import rules_of
from chartsift.apps.models.evaluation_sample import MAX_ADDED
from chartsift.apps.validation.models import AccuracyStudy
from chartsift.apps.validation.results import MEASURE_NAMES
from chartsift.apps.validation.studies import samples
from chartsift.web.forms import PercentField, set_choices


class StudyForm(forms.Form):
    reference = forms.CharField()
    test = forms.CharField(required=False)
    rule = forms.TypedChoiceField(coerce=int, empty_value=None, required=False, label="Or a triage rule")
    basis = forms.ChoiceField(label="Answers from")
    needs_two_people = forms.BooleanField(required=False, label="Count only adjudicated or agreed answers")

    def __init__(self, member: Member, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.rules = [(rule.pk, rule.name) for rule in rules_of(member)]
        set_choices(self, "rule", [("", "None"), *self.rules])
        drawn = [(one.pk, f"{one.name} ({one.size:,} of {one.population:,})") for one in samples(member)]
        others = [
            (basis.value, basis.label) for basis in (AccuracyStudy.Basis.ANSWERED, AccuracyStudy.Basis.EVALUATION)
        ]
        set_choices(self, "basis", [*drawn, *others])

    def arguments(self) -> dict[str, Any]:
        given = dict(self.cleaned_data)
        return {"sample": int(given.pop("basis")), **given} if given["basis"].isdecimal() else given


class SampleSizeForm(forms.Form):
    measure = forms.ChoiceField(choices=MEASURE_NAMES | {"prevalence": "Prevalence"})
    expected = PercentField(min_value=0.1, max_value=99.9, label="Expected value (%)")
    margin = PercentField(min_value=0.1, max_value=50, label="Precision (± points)")
    prevalence = PercentField(
        min_value=0.01,
        max_value=99.99,
        label="Share that is positive (%)",
        help_text="For a PPV or NPV, the share that the test finds. It does not affect a prevalence.",
    )

    DEFAULTS = {"measure": "sensitivity", "expected": "90", "margin": "10", "prevalence": "20"}


class EnlargementForm(forms.Form):
    size = forms.IntegerField(min_value=1, max_value=MAX_ADDED, label="Documents to add")


class WriteUpForm(forms.Form):
    q = forms.CharField(required=False)
    by = forms.CharField(required=False)
