from typing import Any

from django import forms

from chartsift.apps.models.deep.auto_training import WORTH_TRYING_AT
from chartsift.apps.models.models import MIN_EVALUATION_ANSWERS, QuestionModel
from chartsift.apps.models.scopes import ModelScope
from chartsift.apps.models.versions import label_sources
from chartsift.ml.baselines.spec import CLEANING, FEATURES, METHODS, BaselineSpec
from chartsift.ml.registry import DEFAULT
from chartsift.web.concurrency import EditForm
from chartsift.web.forms import set_choices


class LearnerForm(EditForm):
    method = forms.ChoiceField(
        label="Learner for choices",
        choices=[(DEFAULT, "Default"), *METHODS.items()],
        help_text="The default learns from each answer at once. Another is trained in the background, and takes over"
        " unless the evaluation sample shows it to be worse. Fields and findings always use the default.",
    )
    features = forms.ChoiceField(required=False, choices=[("", "The method's default"), *FEATURES.items()])
    cleaning = forms.MultipleChoiceField(
        required=False,
        choices=list(CLEANING.items()),
        widget=forms.CheckboxSelectMultiple,
        help_text="The default learner chooses its own features, and needs no cleaning.",
    )

    trains_deep = forms.BooleanField(
        label="Train deep models automatically",
        required=False,
        help_text=f"A transformer for each choice with {WORTH_TRYING_AT:,} answers, where the deep extra is installed,"
        " and any deep model again as the answers grow. It suggests only if it wins on the evaluation sample.",
    )

    @staticmethod
    def parts_of(name: str) -> dict[str, Any]:
        return {"method": DEFAULT} if name == DEFAULT else vars(BaselineSpec.parse(name))

    def name(self) -> str:
        method, features, cleaning = (self.cleaned_data[part] for part in ("method", "features", "cleaning"))
        return method if method == DEFAULT else "+".join(filter(None, [method, features, *cleaning]))


class GoalForm(EditForm):
    option = forms.ChoiceField(label="Goal", required=False)
    target = forms.FloatField(label="At least (%)", min_value=50, max_value=99.99, initial=98)
    is_single_test = forms.BooleanField(
        label="Test only once",
        required=False,
        help_text="It takes fewer evaluation answers, but the threshold is never improved and a failure is final.",
    )

    def __init__(self, scope: ModelScope, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        guarded = scope.form.offered(scope.question) if scope.has_classes else []
        set_choices(
            self,
            "option",
            [("", "Accepted values are right"), *((o.key, f"“{o.name}” is not missed") for o in guarded)],
        )


class ValidationForm(forms.Form):
    size = forms.IntegerField(
        label="Size of the batch", min_value=MIN_EVALUATION_ANSWERS, max_value=100_000, initial=100
    )


class ComparisonForm(forms.Form):
    learners = forms.CharField(
        label="Methods",
        required=False,
        max_length=2000,
        widget=forms.TextInput({"placeholder": "svm+characters+ocr-repair, naive-bayes"}),
        help_text="Leave it empty for all of them.",
    )

    def clean_learners(self) -> list[str]:
        return [name for name in self.cleaned_data["learners"].split(",") if name.strip()]


class MethodForm(EditForm):
    method = forms.ChoiceField(label="Classify", choices=QuestionModel.Method.choices)
    learns_from = forms.ChoiceField(
        label="Also learn from",
        required=False,
        help_text="A page that nobody has answered borrows its document's answer, where the options match.",
    )

    def __init__(self, scope: ModelScope, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        sources = [(question.key, question.name) for question in label_sources(scope)]
        set_choices(self, "learns_from", [("", "Nothing else"), *sources])
        if not sources:
            del self.fields["learns_from"]
