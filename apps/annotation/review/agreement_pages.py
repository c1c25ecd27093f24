from functools import partial

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.blinding import record_exposure
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import LabellingSettings
from chartsift.apps.annotation.questions.editing import get_question
from chartsift.apps.annotation.review import agreement_charts, lists
from chartsift.apps.annotation.review.agreement import AgreementReport, compute_agreement
from chartsift.apps.annotation.review.suggestion_reliance import reliance_by_person
from chartsift.web.paging import newest_first, parse_int


def requested_agreement(
    request: HttpRequest, member: Member, key: str
) -> tuple[AgreementReport, tuple[int, int] | None]:
    first, _, second = (parse_int(part) for part in request.GET.get("pair", "").partition("-"))
    pair = (first, second) if first and second else None
    depth = parse_int(request.GET.get("depth"))
    return compute_agreement(member, get_question(member, key), depth=depth, pair=pair), pair


@project_page(Right.REVIEW)
def agreement_page(request: HttpRequest, member: Member, key: str = "") -> HttpResponse:
    questions = form_of(member.project_id).asked()
    if not questions and not key:
        return render(request, "review/agreement.html")
    report, pair = requested_agreement(request, member, key or questions[0].key)

    def link(page: str, **changed: str) -> str:
        return reverse(page, args=[member.project.slug, report.question.key], query={**request.GET.dict(), **changed})

    headline = (report.pairs[0].figures if len(report.pairs) == 1 else {}) | report.team.figures
    context = {
        "questions": questions,
        "report": report,
        "settings": LabellingSettings.of(member.project_id),
        "headline": [(agreement_charts.MEASURE_NAMES[measure], figure) for measure, figure in headline.items()],
        "pairs": agreement_charts.table(report.pairs),
        "options": agreement_charts.table(report.options, kappa="κ against the rest"),
        "levels": agreement_charts.table(report.levels),
        "pair_map": agreement_charts.pairwise_heat_map(report, partial(link, "agreement")),
        "trend": agreement_charts.trend_chart(report),
        "confusion": agreement_charts.confusion_heat_map(report, partial(link, "agreement-cell")),
        "pair": [report.raters.get(pk, "nobody") for pk in pair or ()],
        "reliance": reliance_by_person(member, report.question),
    }
    return render(request, "review/agreement.html", context)


@project_page(Right.REVIEW)
def confusion_cell_page(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    report, _ = requested_agreement(request, member, key)
    place = request.GET.get("row", ""), request.GET.get("column", "")
    subject_ids = report.confusion.get(place, [])
    subjects = lists.confusion_cell_subjects(member, subject_ids)
    page = newest_first(request, subjects)
    record_exposure(member.user_id, [subject.pk for subject in page.rows])
    context = {
        "question": report.question,
        "names": [report.categories.get(part, "") for part in place],
        "withheld": len(subject_ids) - subjects.count(),
    }
    return render(request, "review/confusion_cell.html", {**context, "page": page})
