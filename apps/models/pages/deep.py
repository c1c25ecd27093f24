"""The page on which a manager trains a deep model."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.models.deep import allowed_encoders, trainings
from chartsift.apps.models.deep.auto_training import WORTH_TRYING_AT
from chartsift.apps.models.pages import plots
from chartsift.apps.models.reports import get_report
from chartsift.apps.models.scopes import ModelScope
from chartsift.apps.models.training_status import training_statuses
from chartsift.ml.neural.word_vectors.options import SWITCHES
from chartsift.ml.registry import INSTALL_DEEP_HINT, TRANSFORMER, deep_installed
from chartsift.web.forms import errors_on, posted, set_choices
from chartsift.web.paging import parse_int

LABELS = {
    TRANSFORMER: "Transformer: a pretrained encoder, fine-tuned",
    "bilstm-attention": "Bi-LSTM with attention",
    "cnn": "CNN",
    "lstm": "LSTM",
    "cnn-lstm": "CNN-LSTM",
}
WORD_FIELDS = ("vectors", "korean_vectors", *SWITCHES)
TUNING_FIELDS = ("seed", "epochs", "batch_size", "learning_rate")


def _switch(name: str, label: str) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, required=False, choices=[("", "Default"), *SWITCHES[name].items()])


class TrainingForm(forms.Form):
    architecture = forms.ChoiceField(
        help_text="The transformer is usually the most accurate, and the slowest to train."
    )
    encoder = forms.CharField(
        required=False,
        max_length=500,
        widget=forms.TextInput({"list": "encoders", "placeholder": "Default", "autocomplete": "off"}),
    )
    vectors = forms.FileField(
        label="Word vectors",
        required=False,
        help_text="word2vec, fastText .vec or GloVe, plain or in gzip. Without a file, any that it needs are"
        " trained on this project's documents.",
    )
    korean_vectors = forms.FileField(label="Korean word vectors", required=False, help_text="To map onto those above.")
    words = _switch("words", "Words")
    korean = _switch("korean", "Korean")
    cleaning = _switch("cleaning", "Cleaning")
    seed = forms.IntegerField(required=False, help_text="The same answers, settings and seed repeat a training.")
    epochs = forms.IntegerField(label="Maximum epochs", required=False, help_text="Early stopping may end it sooner.")
    batch_size = forms.IntegerField(required=False)
    learning_rate = forms.FloatField(required=False)

    def __init__(self, scope: ModelScope, *args: Any) -> None:
        super().__init__(*args)
        offered = trainings.architectures_for(scope)
        set_choices(self, "architecture", [(name, label) for name, label in LABELS.items() if name in offered])
        allowed = "any name on the Hugging Face hub" if allowed_encoders.takes_any_name() else "one from the list"
        self.fields["encoder"].help_text = f"For the transformer: {allowed}. The default suits the language."
        for name in WORD_FIELDS if offered == (TRANSFORMER,) else ():
            del self.fields[name]

    def sections(self) -> list[tuple[str, list[forms.BoundField], bool]]:
        """Each collapsible section's heading and fields, and whether it has an error to show."""
        parts = {"Word vectors, for the smaller networks": WORD_FIELDS, "Seed and tuning": TUNING_FIELDS}
        bound = {heading: [self[name] for name in names if name in self.fields] for heading, names in parts.items()}
        return [(heading, fields, any(f.errors for f in fields)) for heading, fields in bound.items() if fields]


@project_page(Right.MANAGE)
def deep_page(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    report = get_report(member, key)
    form = TrainingForm(report.scope, posted(request), request.FILES or None)
    if form.is_valid():
        with errors_on(form):
            trainings.start_training(member, key, **form.cleaned_data)
            return redirect("model-deep", member.project.slug, key)
    found, number = training_statuses(report), parse_int(request.GET.get("training"))
    shown = next((one for one in found if one.training.number == number), found[0] if found else None)
    context = {
        "report": report,
        "form": form,
        "is_advanced": True,
        "statuses": found,
        "shown": shown,
        "curves": shown and plots.loss_curves(shown.progress["epochs"]),
        "encoders": allowed_encoders.listed(),
        "install_hint": "" if deep_installed() else INSTALL_DEEP_HINT,
        "worth_trying_at": WORTH_TRYING_AT,
    }
    return render(request, "models/deep.html", context)


@project_page(Right.MANAGE)
@require_POST
def cancel(request: HttpRequest, member: Member, key: str, number: int) -> HttpResponse:
    trainings.cancel_training(member, key, number)
    return redirect("model-deep", member.project.slug, key)


@project_page(Right.MANAGE)
@require_POST
def resume(request: HttpRequest, member: Member, key: str, number: int) -> HttpResponse:
    trainings.resume_training(member, key, number)
    return redirect("model-deep", member.project.slug, key)


@project_page(Right.MANAGE)
@require_POST
def withdraw(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    trainings.withdraw_deep(member, key)
    messages.success(request, "The default suggests alone again.")
    return redirect("model-deep", member.project.slug, key)
