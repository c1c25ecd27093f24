"""Documents a second in training and in prediction, beside a plain transformers Trainer and pipeline.

    PYTHONPATH=platform python benchmarks/deep_speed.py --encoder FOLDER --data TABLE.jsonl.gz

It needs torch, transformers, accelerate, numpy and scipy, and no database, Django or download. It takes a GPU if there
is one. The first 70% of the rows train, and the rest are predicted. The peer cannot read past 512 tokens, so both
sides get the texts cut there, and our training drops no lines. Each side's training loss by epoch shows whether it has
converged.

The peer is the usual recipe: AutoModelForSequenceClassification, a fast tokenizer, padding to the longest of a batch,
fused AdamW, warm-up, and the same batch size, epochs and learning rate as ours. It has mixed precision on a GPU, and
on a CPU with --peer-bf16. It neither evaluates nor saves. Its pipeline is timed at several batch sizes, and the best
counts. Our time includes loading the encoder, splitting, and judging the held-out part after each epoch, and only the
documents that we learn from count. Both sides first warm up on a few documents.
"""

import argparse
import gzip
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, pipeline

from chartsift.ml.neural.devices import choose_device, device_name
from chartsift.ml.neural.settings import TrainingSettings
from chartsift.ml.neural.transformer.network import Transformer
from chartsift.ml.protocol import Example, Item, Task, TaskOption
from chartsift.ml.registry import make_learner

MAX_TOKENS = 512


def timed(work):
    # On one thread, processor time is wall time without what other programs took.
    clock = time.process_time if torch.get_num_threads() == 1 and not torch.cuda.is_available() else time.perf_counter
    started = clock()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result, clock() - started


def accuracy(predicted, test):
    return float(np.mean([label == row["label"] for label, row in zip(predicted, test, strict=True)]))


def ours(options, labels, train, test, epochs, seed):
    settings = TrainingSettings(options.encoder, "", epochs, options.batch_size, options.rate, seed, options.device)
    learner = make_learner(
        "transformer", Task("label", options=tuple(TaskOption(k, k) for k in labels)), settings=settings
    )
    examples = [Example(Item(row["id"], row["text"]), (row["label"],)) for row in train]
    _, training = timed(lambda: learner.fit(examples))
    predicted, predicting = timed(
        lambda: learner.predict([Item(row["id"], row["text"]) for row in test], evidence=False)
    )
    return {
        "training": (len(train) - len(learner.held_out)) * len(learner.result.epochs) / training,
        "prediction": len(test) / predicting,
        "accuracy": accuracy([one.chosen[0].value for one in predicted], test),
        "losses": [epoch.loss for epoch in learner.result.epochs],
    }


def peer(options, labels, train, test, epochs, seed):
    device = choose_device(options.device)
    half = device.type == "cuda" or options.peer_bf16
    transformers.set_seed(seed)
    tokenizer = AutoTokenizer.from_pretrained(options.encoder)
    model = AutoModelForSequenceClassification.from_pretrained(
        options.encoder, id2label=dict(enumerate(labels)), dtype=torch.float32
    )

    def learn():
        ids = tokenizer([row["text"] for row in train], truncation=True, max_length=MAX_TOKENS)["input_ids"]
        rows = [{"input_ids": one, "label": labels.index(row["label"])} for one, row in zip(ids, train, strict=True)]
        with tempfile.TemporaryDirectory() as folder:
            arguments = TrainingArguments(
                folder,
                per_device_train_batch_size=options.batch_size,
                num_train_epochs=epochs,
                learning_rate=options.rate,
                warmup_steps=0.08,
                weight_decay=0.01,
                bf16=half,
                use_cpu=device.type == "cpu",
                seed=seed,
                save_strategy="no",
                logging_strategy="epoch",
                report_to=[],
                disable_tqdm=True,
            )
            trainer = Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
            trainer.remove_callback(transformers.PrinterCallback)
            trainer.train()
            return trainer

    trainer, training = timed(learn)
    model = trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    model = model.to(torch.bfloat16 if half else torch.float32).eval()
    classify, texts = (
        pipeline("text-classification", model, tokenizer=tokenizer, device=device),
        [r["text"] for r in test],
    )
    runs = [
        timed(lambda size=size: classify(texts, batch_size=size, truncation=True, max_length=MAX_TOKENS))
        for size in ((32, 128) if device.type == "cuda" else (1, 8))
    ]
    return {
        "training": len(train) * epochs / training,
        "prediction": len(test) / min(seconds for _, seconds in runs),
        "accuracy": accuracy([one["label"] for one in runs[0][0]], test),
        "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
    }


def read_rows(options):
    with gzip.open(options.data, "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file][: options.rows]
    tokenizer = AutoTokenizer.from_pretrained(options.encoder)
    cut = tokenizer([row["text"] for row in rows], truncation=True, max_length=MAX_TOKENS, return_offsets_mapping=True)
    ends = [max(end for _, end in offsets) for offsets in cut["offset_mapping"]]
    return [row | {"text": row["text"][:end]} for row, end in zip(rows, ends, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--encoder", required=True, help="a folder, or a name in the hub's cache")
    parser.add_argument("--data", type=Path, required=True, help="gzipped JSON lines with id, text and label")
    parser.add_argument("--rows", type=int, help="use only the first so many")
    parser.add_argument("--train", type=int, metavar="ROWS", help="train on so many, in place of 70%%")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--rate", type=float, default=1e-4)
    parser.add_argument("--seeds", type=int, default=1, help="the mean of so many runs")
    parser.add_argument("--warm-up", type=int, default=32, metavar="ROWS")
    parser.add_argument("--device", default="auto", choices=("auto", "cpu", "cuda"))
    parser.add_argument("--peer-bf16", action="store_true", help="mixed precision for the peer on a CPU too")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    Transformer.dropped_lines = 0
    rows = read_rows(options)
    labels, cut = sorted({row["label"] for row in rows}), options.train or int(0.7 * len(rows))
    found = {}
    for side in (ours, peer):
        side(options, labels, rows[: options.warm_up], rows[: options.warm_up], 1, 0)
        runs = [side(options, labels, rows[:cut], rows[cut:], options.epochs, seed) for seed in range(options.seeds)]
        losses = [np.round(run.pop("losses"), 3).tolist() for run in runs]
        means = {key: round(float(np.mean([run[key] for run in runs])), 3) for key in runs[0]}
        found[side.__name__] = means | {"losses": losses}
    times = {key: round(found["ours"][key] / found["peer"][key], 2) for key in ("training", "prediction")}
    about = {"data": options.data.name, "rows": len(rows), "device": device_name(choose_device(options.device))}
    print(json.dumps(about | found | {"times as fast": times}))


if __name__ == "__main__":
    main()
