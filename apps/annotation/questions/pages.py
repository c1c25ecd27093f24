from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.timezone import localtime
from django.views.decorators.http import require_POST

from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.comments import MAX_COMMENT_LENGTH
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Kind, Option
from chartsift.apps.annotation.questions import editing, files, finding_terms, options, relabelling
from chartsift.apps.annotation.questions.definitions import definition_of, option_definition
from chartsift.apps.annotation.questions.forms import (
    KINDS,
    NewOptionsForm,
    OptionForm,
    SendBackForm,
    editor_for,
    option_choices,
)
from chartsift.apps.annotation.questions.removals import describe_removals
from chartsift.parsers.questions import MAX_FILE_BYTES, parse_definition, read_question_file
from chartsift.web.concurrency import one_save_at_a_time
from chartsift.web.filters import when
from chartsift.web.forms import MOVE_STEPS, errors_on, posted, set_choices


@project_page(Right.MANAGE)
def question_list(request: HttpRequest, member: Member) -> HttpResponse:
    if "template" in request.POST:
        count = files.add_template(member, request.POST["template"])
        messages.success(request, f"Added {count} of the template's questions. Change them as you like.")
    elif file := request.FILES.get("file"):
        before = form_of(member.project_id)
        count = files.load_file(member, read_question_file(file.read(MAX_FILE_BYTES + 1)))
        messages.success(request, f"Loaded {count} from the file.")
        for removal in describe_removals(before, form_of(member.project_id)):
            messages.warning(request, removal)
    if request.method == "POST":
        return redirect(request.path)
    form = form_of(member.project_id)
    rows = [
        {
            "question": question,
            "options": form.offered(question),
            "parent": form.questions.get(question.depends_on_id or 0),
        }
        for question in sorted(form.questions.values(), key=lambda question: question.is_retired)
    ]
    return render(request, "questions/list.html", {"rows": rows, "templates": files.templates()})


@project_page(Right.MANAGE)
def new_question(request: HttpRequest, member: Member) -> HttpResponse:
    kind = request.GET["kind"] if request.GET.get("kind") in KINDS else Kind.CHOICE.value
    form = editor_for(posted(request), form_of(member.project_id), kind)
    if form.is_valid():
        with errors_on(form):
            question = editing.create_question(member, form.definition())
            messages.success(request, f"{question.name} was added.")
            return redirect("question", member.project.slug, question.key)
    return render(request, "questions/new.html", {"form": form, "kinds": KINDS, "kind": kind, "about": KINDS[kind]})


@project_page(Right.MANAGE)
@one_save_at_a_time
def question_detail(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    question, questions = editing.get_question(member, key), form_of(member.project_id)
    is_adding = "options" in request.POST
    form = editor_for(None if is_adding else posted(request), questions, question.kind, question)
    adding = NewOptionsForm(request.POST if is_adding else None)
    if form.is_valid():
        with errors_on(form):
            changed = editing.change_question(member, key, form.definition())
            is_affected = changed.help != question.help and relabelling.affected_subjects(member, changed)
            advice = " If the new guideline changes earlier answers, send them back." if is_affected else ""
            messages.success(request, f"Saved.{advice}")
            return redirect(request.path)
    if adding.is_valid():
        with errors_on(adding):
            options.add_options(member, key, adding.definitions())
            return redirect(request.path)
    uses = options.usage_counts(member, question)
    context = {
        "tree": [
            {"option": o, "depth": len(questions.lineage(o.pk)) - 1, "uses": uses.get(o.pk, 0)}
            for o in questions.tree(question)
        ],
        "merged": question.options.exclude(merged_into=None).select_related("merged_into"),
        "revisions": question.revisions.select_related("created_by").order_by("-number")[:50],
    }
    return render(request, "questions/question.html", {**context, "question": question, "form": form, "adding": adding})


@project_page(Right.MANAGE)
def terms_page(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    question = finding_terms.get_finding(member, key)
    if request.method == "POST":
        finding_terms.add_terms(member, key, request.POST.getlist("terms"))
        messages.success(request, "Added. Its model now looks for these terms too.")
        return redirect(request.path)
    context = {"question": question, "review": finding_terms.review_terms(member, key)}
    return render(request, "questions/terms.html", context)


@project_page(Right.MANAGE)
@require_POST
@one_save_at_a_time
def move_or_retire(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    question = editing.get_question(member, key)
    if steps := MOVE_STEPS.get(request.POST.get("move", "")):
        editing.move_question(member, key, steps)
    else:
        definition = definition_of(form_of(member.project_id), question)
        editing.change_question(member, key, parse_definition({**definition, "retired": "retire" in request.POST}))
    return redirect("questions", member.project.slug)


@project_page(Right.MANAGE)
@one_save_at_a_time
def option_detail(request: HttpRequest, member: Member, key: str, option_id: int) -> HttpResponse:
    question, questions = editing.get_question(member, key), form_of(member.project_id)
    option: Option = get_object_or_404(question.options, pk=option_id)
    back = redirect("question", member.project.slug, question.key)
    if steps := MOVE_STEPS.get(request.POST.get("move", "")):
        options.move_option(member, key, option.key, steps)
        return back
    if "into" in request.POST:
        options.merge_option(member, key, option.key, into=request.POST["into"] or None)
        messages.success(request, "Done. No answer was changed.")
        return back
    family = questions.with_descendants(option.pk)
    others = option_choices(questions, (o for o in questions.tree(question) if o not in family and not o.is_retired))
    is_splitting = "options" in request.POST
    initial = {**option_definition(option), "parent": option.parent and option.parent.key}
    form = OptionForm(None if is_splitting else posted(request), initial=initial)
    set_choices(form, "parent", [("", "None"), *others])
    splitting = NewOptionsForm(request.POST if is_splitting else None)
    if form.is_valid():
        with errors_on(form):
            options.change_option(member, key, option.key, form.definition(), parent=form.cleaned_data["parent"])
            return back
    if splitting.is_valid():
        with errors_on(splitting):
            options.add_options(member, key, splitting.definitions(), under=option.key)
            messages.success(request, f"Split. Earlier answers stay with {option.name}, unless you send them back.")
            return redirect(reverse("send-back", args=[member.project.slug, key], query={"options": option.key}))
    context = {"question": question, "option": option, "form": form, "splitting": splitting, "others": others}
    return render(request, "questions/option.html", context)


@project_page(Right.MANAGE)
def send_back(request: HttpRequest, member: Member, key: str) -> HttpResponse:
    question, questions = editing.get_question(member, key), form_of(member.project_id)
    form = SendBackForm(request.GET)
    set_choices(form, "options", option_choices(questions, questions.tree(question)))
    later = question.revisions.filter(number__gt=1).order_by("-number")
    earlier = [(str(r.number), f"Before revision {r.number} ({when(localtime(r.created_at))})") for r in later]
    set_choices(form, "before_revision", [("", "At any time"), *earlier])
    if not question.has_options:
        del form.fields["options"]
    subject_ids = relabelling.affected_subjects(member, question, **form.cleaned_data) if form.is_valid() else []
    note, is_outdated = request.POST.get("note", ""), request.POST.get("count") not in (None, str(len(subject_ids)))
    if request.method == "POST" and not is_outdated:
        count = relabelling.send_back(member, question, subject_ids, note=note[:MAX_COMMENT_LENGTH])
        messages.success(request, f"Sent {count:,} back to the queue. The old answers stay as history.")
        return redirect("question", member.project.slug, question.key)
    context = {"question": question, "form": form, "count": len(subject_ids), "note": note, "is_outdated": is_outdated}
    return render(request, "questions/send_back.html", context)
