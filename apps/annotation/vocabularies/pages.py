from django import forms
from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.questions.forms import LinesField
from chartsift.apps.annotation.vocabularies import editing
from chartsift.apps.annotation.vocabularies.lookup import completions
from chartsift.apps.annotation.vocabularies.storage import MAX_CODE_LENGTH
from chartsift.jobs.models import Job
from chartsift.parsers.vocabularies import LONGEST_NAME
from chartsift.web.concurrency import EditForm, one_save_at_a_time
from chartsift.web.forms import errors_on, posted
from chartsift.web.paging import PAGE_SIZE, Listing, newest_first

FILE_HELP = (
    "A list with a name on each line, a table (code, name, synonyms, parents), OBO, OncoTree JSON,"
    " LOINC's Loinc.csv or RxNorm's RXNCONSO.RRF."
)


class VocabularyForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="A coded question names its vocabulary by this.")
    file = forms.FileField(required=False, help_text=FILE_HELP)


class TermForm(EditForm):
    name = forms.CharField(max_length=LONGEST_NAME)
    code = forms.CharField(required=False, max_length=MAX_CODE_LENGTH)
    synonyms = LinesField(help_text="One on each line.")
    parents = LinesField(help_text="Their codes, one on each line.")
    is_blocked = forms.BooleanField(label="Never offer it", required=False)


@project_page(Right.MANAGE)
def vocabulary_list(request: HttpRequest, member: Member) -> HttpResponse:
    form = VocabularyForm(posted(request), request.FILES or None)
    if form.is_valid():
        with errors_on(form):
            vocabulary = editing.import_vocabulary(member, **form.cleaned_data)
            return redirect("vocabulary", member.project.slug, vocabulary.pk)
    counts = {"size": Count("terms"), "learned": Count("terms", filter=Q(terms__is_learned=True))}
    vocabularies = editing.vocabularies(member).annotate(**counts).prefetch_related("questions")
    return render(request, "vocabularies/list.html", {"vocabularies": vocabularies, "form": form})


@project_page(Right.MANAGE)
def vocabulary_detail(request: HttpRequest, member: Member, vocabulary_id: int) -> HttpResponse:
    vocabulary = editing.vocabulary_of(member, vocabulary_id)
    if "delete" in request.POST:
        editing.delete_vocabulary(member, vocabulary)
        return redirect("vocabularies", member.project.slug)
    if file := request.FILES.get("file"):
        editing.import_vocabulary(member, name=vocabulary.name, file=file)
        return redirect(request.path)
    typed = request.GET.get("q", "").strip()
    found = completions(vocabulary.pk, typed[:200], limit=PAGE_SIZE + 1, withheld=True) if typed else []
    page = Listing(found[:PAGE_SIZE], None) if typed else newest_first(request, vocabulary.terms.all())
    job = Job.objects.filter(project=member.project_id, group=f"vocabulary:{vocabulary.pk}").order_by("pk").last()
    context = {"vocabulary": vocabulary, "page": page, "job": job, "has_more": len(found) > PAGE_SIZE}
    return render(request, "vocabularies/vocabulary.html", {**context, "file_help": FILE_HELP})


@project_page(Right.MANAGE)
@one_save_at_a_time
def term_detail(request: HttpRequest, member: Member, vocabulary_id: int, term_id: int | None = None) -> HttpResponse:
    vocabulary = editing.vocabulary_of(member, vocabulary_id)
    term = get_object_or_404(vocabulary.terms, pk=term_id) if term_id else None
    back = redirect("vocabulary", member.project.slug, vocabulary.pk)
    if term and "remove" in request.POST:
        editing.remove_term(member, vocabulary, term.pk)
        messages.success(request, "It is no longer offered. Answers that use it stay as they are.")
        return back
    form = TermForm(posted(request), initial={**vars(term), "code": term.real_code} if term else {})
    if form.is_valid():
        with errors_on(form):
            editing.save_term(member, vocabulary, term_id, **form.cleaned_data)
            return back
    return render(request, "vocabularies/term.html", {"vocabulary": vocabulary, "term": term, "form": form})
