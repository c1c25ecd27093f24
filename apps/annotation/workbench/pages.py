from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.labelling.assignments import own_assignments
from chartsift.apps.annotation.workbench import assignment_tabs
from chartsift.web.paging import newest_first


@project_page(Right.LABEL)
def label(request: HttpRequest, member: Member, assignment_id: int | None = None) -> HttpResponse:
    """An empty workbench, which its script fills through the API."""
    if request.headers.get("HX-Request"):
        return render(request, "workbench/label.html#attention", assignment_tabs.attention_counts(member))
    if assignment_id is not None:
        get_object_or_404(own_assignments(member), pk=assignment_id)
    context = {"done_today": assignment_tabs.done_today(member), **assignment_tabs.attention_counts(member)}
    return render(request, "workbench/label.html", context)


@project_page(Right.LABEL)
def my_answers(request: HttpRequest, member: Member) -> HttpResponse:
    sizes = assignment_tabs.tab_counts(member)
    shown, unread = request.GET.get("show", ""), assignment_tabs.attention_counts(member)["unread"]
    if shown not in assignment_tabs.TABS:
        shown = "returned" if sizes["returned"] else "comments" if unread else "done"
    page = newest_first(request, assignment_tabs.assignments_in_tab(member, shown))
    values = assignment_tabs.own_values(member, page.rows)
    questions = {question.key: question for question in form_of(member.project_id).questions.values()}
    context = {
        "tabs": [(key, tab.name, sizes[key]) for key, tab in assignment_tabs.TABS.items()],
        "shown": shown,
        "unread": unread,
        "tab": assignment_tabs.TABS[shown],
        "page": page,
        "rows": [
            (item, [(questions[key], labels) for key, labels in values[item.subject_id].items()]) for item in page.rows
        ],
    }
    return render(request, "workbench/my_answers.html", context)
