from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from chartsift.accounts.access import project_page
from chartsift.accounts.idempotency import posted_once
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.datasets.cohorts.models import Cohort
from chartsift.apps.models.evaluation_sample import enlarge_evaluation_sample, evaluation_sample
from chartsift.apps.search.query.syntax import Condition, format_query
from chartsift.apps.validation import studies
from chartsift.apps.validation.forms import EnlargementForm, SampleSizeForm, StudyForm, WriteUpForm
from chartsift.apps.validation.methods import describe_sample
from chartsift.apps.validation.results import MEASURE_NAMES, describe_model, limitations
from chartsift.apps.validation.sample_size import MEASURES, plan_sample
from chartsift.apps.validation.write_up import baseline_csv, write_up
from chartsift.web.downloads import attachment_headers
from chartsift.web.forms import errors_on, posted


@project_page(Right.MANAGE)
@posted_once()
def studies_page(request: HttpRequest, member: Member) -> HttpResponse:
    initial = {"reference": _first_condition(member, request.GET.get("question", "")), "test": request.GET.get("test")}
    form = StudyForm(member, posted(request), initial=initial)
    if form.is_valid():
        with errors_on(form):
            return redirect("accuracy-study", member.project.slug, studies.create_study(member, **form.arguments()).pk)
    return render(request, "validation/studies.html", {"form": form, "studies": studies.studies(member)})


@project_page(Right.MANAGE)
def study_page(request: HttpRequest, member: Member, study_id: int) -> HttpResponse:
    if request.method == "POST":
        studies.recompute_study(member, study_id)
        return redirect(request.path)
    study = studies.get_study(member, study_id)
    context = {"study": study, "result": study.result, "limitations": limitations(study)}
    if result := study.result:
        queries = [stratum.query for stratum in study.sample.strata.all()] if study.sample else [""]
        context |= {
            "figures": [(name, result["figures"][key]) for key, name in MEASURE_NAMES.items()],
            "with_assisted": [(name, (result["with_assisted"] or {}).get(key)) for key, name in MEASURE_NAMES.items()],
            "strata": [pair for pair in zip(queries, result["strata"], strict=True) if pair[1]["population"]],
            "sample": study.sample and describe_sample(study.sample),
            "models": list(map(describe_model, result["models"])),
            "errors": [
                (name, f"id:{','.join(map(str, ids))}")
                for name in ("false positives", "false negatives")
                if (ids := result[name.replace(" ", "_")])
            ],
        }
    return render(request, "validation/study.html", context)


@project_page(Right.MANAGE)
@require_POST
def delete_study(request: HttpRequest, member: Member, study_id: int) -> HttpResponse:
    studies.delete_study(member, study_id)
    return redirect("validation", member.project.slug)


@project_page(Right.MANAGE)
@posted_once()
def samples_page(request: HttpRequest, member: Member) -> HttpResponse:
    enlargement, calculator = (
        EnlargementForm(posted(request)),
        SampleSizeForm(SampleSizeForm.DEFAULTS | request.GET.dict()),
    )
    if enlargement.is_valid():
        with errors_on(enlargement):
            enlarged = enlarge_evaluation_sample(member, **enlargement.cleaned_data)
            messages.success(request, f"The evaluation sample now has {enlarged.size:,} documents.")
            return redirect("samples", member.project.slug)
    context = {
        "samples": studies.samples(member),
        "evaluation": evaluation_sample(member),
        "enlargement": enlargement,
        "calculator": calculator,
        "plan": plan_sample(member, **calculator.cleaned_data) if calculator.is_valid() else None,
        "denominator": MEASURES.get(calculator.data["measure"]),
    }
    return render(request, "validation/samples.html", context)


@project_page(Right.MANAGE)
def write_up_page(request: HttpRequest, member: Member) -> HttpResponse:
    form, written = WriteUpForm(request.GET), None
    if form.is_valid():
        with errors_on(form):
            written = write_up(member, **form.cleaned_data)
    if written and "csv" in request.GET:
        headers = attachment_headers("baseline-characteristics.csv", "text/csv")
        return HttpResponse(baseline_csv(written.baseline), headers=headers)
    cohorts = Cohort.objects.filter(project=member.project_id).order_by("name")
    return render(request, "validation/write_up.html", {"form": form, "written": written, "cohorts": cohorts})


def _first_condition(member: Member, key: str) -> str:
    """A search for the positive answer of this question, or of the first that has options."""
    form = form_of(member.project_id)
    question = form.question(key) or next((one for one in form.live() if form.offered(one)), None)
    if not question:
        return ""
    keys = [option.key for option in form.offered(question)]
    positive = [one for one in keys if one.casefold() in ("positive", "present", "yes")]
    return format_query(Condition(question.key, tuple((positive or keys)[:1])))
