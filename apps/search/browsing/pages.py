"""The search page, and what is made from it."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.models import Level, Question
from chartsift.apps.annotation.team.batches import labellers
from chartsift.apps.search.browsing import keeping, refining, results
from chartsift.apps.search.browsing.facets import facets_of
from chartsift.apps.search.browsing.gaps import gaps_of
from chartsift.apps.search.language.columns import COLUMNS
from chartsift.apps.search.language.fields import name_of
from chartsift.apps.search.language.syntax import Condition, Or, QueryError, Range, Words, conjuncts, write
from chartsift.apps.search.matching import Search, time_limit
from chartsift.apps.search.models import SavedSearch
from chartsift.apps.search.shown import Described
from chartsift.errors import UserError
from chartsift.web.forms import errors_on, posted
from chartsift.web.paging import whole_number

View = SavedSearch.View
USUAL_COLUMNS = 5
MOST_CHIPS = 6


class SaveForm(forms.Form):
    name = forms.CharField(max_length=100)
    is_shared = forms.BooleanField(required=False)


class ListForm(forms.Form):
    numbers = forms.CharField(
        label="Record numbers",
        help_text="One on each line, or apart by commas. A column copied from a spreadsheet works.",
        widget=forms.Textarea({"rows": 12, "autofocus": True, "spellcheck": "false"}),
    )


class BatchForm(forms.Form):
    name = forms.CharField(max_length=100)
    q = forms.CharField(required=False)
    of_patients = forms.BooleanField(required=False, label="Take every document of the patients that it finds")
    people = forms.MultipleChoiceField(
        required=False, widget=forms.CheckboxSelectMultiple, help_text="Tick nobody to give it to everyone."
    )


@project_page(Right.BROWSE)
def documents(request: HttpRequest, member: Member) -> HttpResponse:
    query, view = request.GET.get("q", ""), _view(request.GET)
    context: dict[str, Any] = {"q": query, "view": view, "views": View.choices, "saved": _saved(member)}
    try:
        search = Search(member, query)
        if name := request.GET.get("field"):
            low, high = (request.GET.get(end, "").strip() for end in ("low", "high"))
            refined = refining.with_values(search, name, (Range(low, high),) if low or high else ())
            return redirect(_address(member, refined, view, _keys(request.GET)))
        context |= _listing(search, view, whole_number(request.GET.get("before")), _keys(request.GET))
    except QueryError as error:
        start, end = error.at
        context["mistake"] = {"problem": error.problem, "parts": (query[:start], query[start:end], query[end:])}
    except UserError as error:
        context["mistake"] = {"problem": str(error)}
    return render(request, "search/documents.html", context, status=400 if "mistake" in context else 200)


@project_page(Right.BROWSE)
def facets(request: HttpRequest, member: Member) -> HttpResponse:
    query, view = request.GET.get("q", ""), _view(request.GET)
    context: dict[str, Any] = {"q": query, "view": view, "columns": ",".join(_keys(request.GET))}
    try:
        context["facets"] = facets_of(Search(member, query), of_patients=view == View.PATIENTS)
    except UserError as error:
        context["problem"] = str(error)
    return render(request, "search/facets.html", context)


@project_page(Right.BROWSE)
def gaps(request: HttpRequest, member: Member) -> HttpResponse:
    try:
        found = gaps_of(Search(member, request.GET.get("q", "")), of_patients=_view(request.GET) == View.PATIENTS)
    except UserError:
        found = None
    return render(request, "search/gaps.html", {"gaps": found})


@project_page(Right.BROWSE)
@require_POST
def save(request: HttpRequest, member: Member) -> HttpResponse:
    form, query, view, keys = (
        SaveForm(request.POST),
        request.POST.get("q", ""),
        _view(request.POST),
        _keys(request.POST),
    )
    if not form.is_valid():
        raise UserError("Give the search a name of at most 100 characters.")
    keeping.save_search(member, query=query, view=view, columns=keys, **form.cleaned_data)
    messages.success(request, "The search is saved.")
    return redirect(_address(member, query, view, keys))


@project_page(Right.BROWSE)
@require_POST
def delete(request: HttpRequest, member: Member, search_id: int) -> HttpResponse:
    keeping.delete_search(member, search_id)
    messages.success(request, "The saved search is deleted.")
    return redirect("documents", member.project.slug)


@project_page(Right.BROWSE)
def patient_list(request: HttpRequest, member: Member) -> HttpResponse:
    form, context = ListForm(posted(request)), {}
    if form.is_valid():
        with errors_on(form):
            search = Search(member, request.GET.get("q", ""))
            pasted = keeping.paste_list(member, form.cleaned_data["numbers"])
            query = refining.with_values(search, name_of(search.form, COLUMNS["list"]), (str(pasted.list_id),))
            address = _address(member, query, _view(request.GET), _keys(request.GET))
            if not pasted.unknown and not pasted.ambiguous:
                return redirect(address)
            context = {"pasted": pasted, "address": address}
    return render(request, "search/patient_list.html", {"form": form, **context})


@project_page(Right.MANAGE)
def new_batch(request: HttpRequest, member: Member) -> HttpResponse:
    initial = {"q": request.GET.get("q", ""), "of_patients": _view(request.GET) == View.PATIENTS}
    form = BatchForm(posted(request), initial=initial)
    usernames = [colleague.user.username for colleague in labellers(member)]
    form.fields["people"].choices = [(name, name) for name in usernames]  # type: ignore[attr-defined]
    if form.is_valid():
        with errors_on(form):
            keeping.make_batch(member, query=form.cleaned_data.pop("q"), **form.cleaned_data)
            messages.success(request, "The batch is first in the queue.")
            return redirect("progress", member.project.slug)
    return render(request, "search/new_batch.html", {"form": form})


def _listing(search: Search, view: str, before: int | None, keys: Sequence[str]) -> dict[str, Any]:
    find = results.find_patients if view == View.PATIENTS else results.find_documents
    found, live = find(search, before=before), search.form.live()
    usual = list(dict.fromkeys([*search.questions, *(q for q in live if q.level != Level.PAGE)]))
    chosen = [question for key in keys if (question := search.form.question(key))]
    chosen = chosen or usual[: max(USUAL_COLUMNS, len(search.questions))]
    listing = {"page": found, "questions": live, "chosen": chosen, "columns": ",".join(keys)}
    listing["exported"] = ",".join(question.key for question in chosen)
    listing["has_fields"] = search.has_fields
    listing["paired"] = refining.paired(search)
    if view == View.PATIENTS:
        listing["rows"] = [(row, [(hit, _chips(search, hit.facts)) for hit in row.hits]) for row in found.rows]
        with time_limit():
            listing["unfiled"] = results.Tally.of(search.documents().filter(patient=None))
    elif view == View.TABLE:
        listing["rows"] = [(hit, [_cell(question, hit.facts) for question in chosen]) for hit in found.rows]
    else:
        listing["rows"] = [(hit, _chips(search, hit.facts)) for hit in found.rows]
    if search.words and len(search.words) == len(conjuncts(search.tree)):
        listing["elsewhere"] = _elsewhere(search, search.words)
    return listing


def _cell(question: Question, facts: list[Described]) -> list[Described]:
    """The pages of a long document repeat their values."""
    return list({(one.label, one.is_model): one for one in reversed(facts) if one.question == question}.values())[::-1]


def _chips(search: Search, facts: list[Described]) -> list[Described]:
    """The questions of the search, then the document's other values."""
    others = [one for one in facts if one.question not in search.questions and one.question.level == Level.DOCUMENT]
    used = [one for question in search.questions for one in _cell(question, facts)[:MOST_CHIPS]]
    return used + [one for one in others if one.reply.values or one.is_disputed][: max(MOST_CHIPS - len(used), 0)]


def _elsewhere(search: Search, words: list[Words]) -> str:
    typed = (" ".join(word.text for word in words),)
    columns = (COLUMNS[name] for name in ("patient", "name", "title", "source_id"))
    return write(Or(tuple(Condition(name_of(search.form, column), typed) for column in columns)))


def _saved(member: Member) -> list[tuple[SavedSearch, str]]:
    return [
        (saved, _address(member, saved.query, saved.view, saved.columns)) for saved in keeping.saved_searches(member)
    ]


def _view(sent: QueryDict) -> str:
    return view if (view := str(sent.get("view"))) in View.values else View.DOCUMENTS.value


def _keys(sent: QueryDict) -> list[str]:
    keys = (key.strip() for listed in sent.getlist("columns") for key in listed.split(","))
    return [key for key in dict.fromkeys(keys) if key.isprintable() and 0 < len(key) <= 60]


def _address(member: Member, query: str, view: str, keys: Sequence[str]) -> str:
    parts = {"q": query, "view": "" if view == View.DOCUMENTS else view, "columns": ",".join(keys)}
    return f"{reverse('documents', args=[member.project.slug])}?{urlencode({k: v for k, v in parts.items() if v})}"
