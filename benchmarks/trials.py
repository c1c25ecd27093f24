"""Trainings that run side by side. Each keeps its result in a file, so a run resumes, and machines can share one."""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from chartsift.errors import UserError
from chartsift.ml.metrics import evaluate
from chartsift.ml.neural.settings import DEVICES, TrainingSettings
from chartsift.ml.protocol import Example, Item, Task
from chartsift.ml.registry import make_learner


def add_arguments(parser: argparse.ArgumentParser, seeds: int) -> None:
    parser.add_argument("--model", action="append", help="a name and any switches, such as 'lstm cleaning=medicai'")
    parser.add_argument("--results", type=Path, help="a folder. What it holds already is not trained again")
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--jobs", type=int, default=1, help="trainings at once. With 0, only print the results")
    parser.add_argument("--device", choices=DEVICES, default="auto")


def measure(
    model: str, task: Task, train: Sequence[Example], test: Sequence[Example], pool: Sequence[Item] = (), **settings
) -> dict:
    name, *switches = model.split()
    learner = make_learner(
        name, task, settings=TrainingSettings(switches=dict(s.split("=", 1) for s in switches), **settings)
    )
    started = time.perf_counter()
    learner.fit(train, pool)
    predictions = learner.predict([example.item for example in test], evidence=False)
    seconds = time.perf_counter() - started
    if notices := getattr(learner, "notices", ()):
        raise UserError(notices[0])
    evaluation = evaluate(task, test, predictions)
    result = getattr(getattr(learner, "deep", learner), "result", None)
    return {
        "accuracy": evaluation["accuracy"]["value"],
        "macro_f1": evaluation["levels"][-1]["macro_f1"],
        "calibration_error": evaluation["calibration"]["error"],
        "seconds": seconds,
        "trained_on": len(train),
        "tested_on": len(test),
        "device": result.device if result else "CPU",
        "held_out_losses": [epoch.held_out_loss for epoch in result.epochs] if result else [],
    }


def run(trials: Mapping[tuple, Callable[[], dict]], folder: Path | None, jobs: int) -> dict[tuple, dict]:
    """The results by key, in which everything that a trial depends on must stand. One that fails is left out."""
    files = {}
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        files = {key: folder / (re.sub(r"[^\w+=-]+", "_", " ".join(map(str, key))) + ".json") for key in trials}
    results = {key: json.loads(file.read_text()) for key, file in files.items() if file.exists()}
    if not jobs:
        return results
    if jobs > 1:
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as workers:
        keys = {workers.submit(trial): key for key, trial in trials.items() if key not in results}
        for done in as_completed(keys):
            key = keys[done]
            if error := done.exception():
                print(*key, f"failed: {error!r}", file=sys.stderr)
                continue
            results[key] = done.result()
            print(*key, "done", file=sys.stderr)
            if folder:
                files[key].write_text(json.dumps(results[key]))
    return results


def spread(values: Sequence[float], form: str = ".3f") -> str:
    """The mean, and the standard deviation of several."""
    if len(values) < 2:
        return "".join(f"{value:{form}}" for value in values)
    return f"{statistics.mean(values):{form}} ± {statistics.stdev(values):{form.lstrip('+')}}"


def print_markdown(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
