"""Synthetic notes whose answer lies in the order of two distant words, which the default learner cannot see."""

import random

from testing.factories import add_document
from tests.ml.synthetic import FILLER
from tests.models.factories import label

API = "/api/v1/projects/study/models/order/"
PAGE = "/p/study/models/order/deep/"
PAIRS = {"before": ("fever", "surgery"), "after": ("surgery", "fever")}


def note(answer, seed):
    draw, (first, second) = random.Random(f"{answer}{seed}"), PAIRS[answer]
    start, middle, end = (" ".join(draw.choices(FILLER, k=4)) for _ in range(3))
    return f"{start} {first} {middle} {second} {end}"


def add_notes(project, count, seed="", **columns):
    answers = [list(PAIRS)[number % 2] for number in range(count)]
    return {add_document(project, note(a, f"{seed}{columns}{n}"), **columns): a for n, a in enumerate(answers)}


def label_notes(question, count=80, evaluated=50):
    train = add_notes(question.project, count)
    label(question, train | add_notes(question.project, evaluated, is_audit=True))
    return train
