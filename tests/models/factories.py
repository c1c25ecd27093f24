"""Synthetic reports that a model can learn, and quick ways to answer many of them."""

import random

from chartsift.apps.annotation.answer_values import Reply, format_reply
from chartsift.apps.annotation.answers import ImportedLabel, import_labels
from chartsift.apps.annotation.form import changing_form, form_of
from chartsift.apps.annotation.models import Source, Suggestion
from chartsift.apps.annotation.subjects import after_form_change
from chartsift.apps.annotation.validation import InputParser
from chartsift.apps.models.models import QuestionModel
from chartsift.jobs.worker import claim, drain, run_job
from testing.factories import add_document, add_question, entries, subject_of

WORDS = {
    "lab": ["glucose", "sodium", "potassium", "creatinine", "haemoglobin", "platelets"],
    "scan": ["contrast", "axial", "opacity", "nodule", "effusion", "radiograph"],
    "letter": ["dear", "sincerely", "referral", "thank", "colleague", "regards"],
}


def noise(draw, words=12):
    """Random words, so that no two texts are near-duplicates."""
    return " ".join("".join(draw.choices("bcdfghjklmnpqrstvwxz", k=6)) for _ in range(words))


def report(kind, seed):
    draw = random.Random(f"{kind}{seed}")
    return f"{' '.join(draw.sample(WORDS[kind], 4))} {noise(draw)}"


def add_reports(project, count, kinds=("lab", "scan"), seed="", **columns):
    """`{document: kind}`, with the kinds in turn."""
    wanted = [kinds[number % len(kinds)] for number in range(count)]
    return {add_document(project, report(k, f"{seed}{columns}{n}"), **columns): k for n, k in enumerate(wanted)}


def label(question, values, rater="registry", page=None):
    """Import `{document: value}` as one rater's independent answers."""
    project_id = question.project_id
    reader, source = InputParser(project_id, form_of(project_id)), Source.named(project_id, Source.Type.RATER, rater)
    labels = [
        ImportedLabel(subject_of(document, page).pk, question, source, reader.reply(question, entries(v=value)["v"]))
        for document, value in values.items()
    ]
    import_labels(project_id, labels)


def add_finding(project, name):
    return add_question(project, name, "positive", "negative", kind="finding", terms=[name])


def step(cluster="learn"):
    job = claim("test", [cluster])
    assert run_job(job) is None
    return job.kind


def run_jobs():
    """Run every job, and fail if a learner did: the product catches and records those errors."""
    drain()
    assert not QuestionModel.objects.exclude(error="", evaluation_error="").values_list("error", "evaluation_error")


def suggestion(document, question, page=None):
    return Suggestion.objects.filter(subject=subject_of(document, page), question=question).first()


def suggested(document, question, page=None):
    """The suggestion in words, in lower case."""
    form, found = form_of(question.project_id), suggestion(document, question, page)
    return found and format_reply(form, question, Reply.of(form, found)).lower()


def pathology(project, size, **columns):
    text = f"Specimen weighs {size + 40} g. {noise(random.Random(size))}.\nTumour size: {size} mm.\nMargin is 3 mm."
    return add_document(project, text, **columns)


def change_options(question, **changes):
    with changing_form(question.project_id):
        for key, columns in changes.items():
            question.options.filter(key=key).update(**columns)
    after_form_change(question.project_id)
