"""Step 2: trains the tagger's adapter on generated text.

    python -m training.deid.train WORD_LISTS.json.xz

The encoder stays frozen. Training changes a low-rank update of each linear layer (LoRA), the biases and layer norms,
the embeddings of the extra features, and the classifier.
"""

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from transformers import BertModel

from chartsift.deid.features import FEATURE_VALUES, FEATURES, LABELS, WINDOW, FeatureEncoder
from chartsift.deid.model_files import MODEL_FOLDER
from chartsift.ml.hub import find_files
from chartsift.text.lexicon import Listed
from training.deid.generator import Generator, read_word_lists

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PADDING = -100
_DOCUMENTS_TO_SORT = 3000
_HIDDEN_WORDS = 0.02
_UNLISTED_WORDS = 0.12


class Batches(IterableDataset):
    """Endless batches of windows of like length. A row for a piece holds its id, its features and its label."""

    def __init__(self, word_lists: Path, tokenizer: Path, pieces: int, seed: int) -> None:
        self.generator = Generator(read_word_lists(word_lists))
        self.tokenizer, self.pieces, self.seed = tokenizer, pieces, seed

    def __iter__(self) -> Iterator[torch.Tensor]:
        worker = get_worker_info()
        random, encoder = Random(f"{self.seed} {worker.id if worker else 0}"), FeatureEncoder(self.tokenizer)
        while True:
            windows = sorted((self._window(encoder, random) for _ in range(_DOCUMENTS_TO_SORT)), key=len)
            batches = []
            while windows:
                length = len(windows[-1])
                rows = [windows.pop() for _ in range(min(len(windows), self.pieces // max(length, 24)))]
                batch = np.zeros((len(rows), length, rows[0].shape[1]), np.int32)
                batch[..., -1] = PADDING
                for padded, row in zip(batch, rows, strict=True):
                    padded[: len(row)] = row
                batches.append(torch.from_numpy(batch))
            random.shuffle(batches)
            yield from batches

    def _window(self, encoder: FeatureEncoder, random: Random) -> np.ndarray:
        segments = self.generator.document(random)
        encoded = encoder.encode("".join(text for text, _ in segments))
        by_character = np.repeat([LABELS.index(label) for _, label in segments], [len(text) for text, _ in segments])
        # A token that is partly an identifier, as when OCR loses a space, is an identifier.
        spans = np.array(encoded.spans, int).reshape(-1, 2)
        labels = np.maximum(by_character[spans[:, 0]], by_character[spans[:, 1] - 1])
        token_of_piece = np.repeat(np.arange(len(spans)), np.diff([*encoded.first_pieces, len(encoded.pieces)]))
        rows = np.column_stack([encoded.pieces, labels[token_of_piece]])

        # Real text has names and terms that no list holds, so the lists must not be trusted.
        draws = np.random.default_rng(random.getrandbits(32)).random(len(spans))[token_of_piece]
        rows[draws < _UNLISTED_WORDS, 1 + FEATURES.index("lists")] &= Listed.ENGLISH.value
        rows[draws > 1 - _HIDDEN_WORDS, 0] = encoder.unknown
        start = random.randint(0, max(0, len(rows) - WINDOW))
        return np.vstack([[encoder.opening, 0, 0, 0, 0], rows[start : start + WINDOW], [encoder.closing, 0, 0, 0, 0]])


def add_low_rank_update(layer: nn.Linear, rank: int) -> None:
    layer.down = nn.Parameter(torch.randn(rank, layer.in_features) / layer.in_features**0.5)
    layer.up = nn.Parameter(torch.zeros(layer.out_features, rank))
    layer.register_forward_hook(lambda _, inputs, output: output + inputs[0] @ layer.down.T @ layer.up.T)


class Network(nn.Module):
    def __init__(self, folder: Path, rank: int) -> None:
        super().__init__()
        # On a CPU, the fused attention takes three times as long in bfloat16.
        settings = {"attn_implementation": "eager", "add_pooling_layer": False, "dtype": torch.float32}
        self.bert = BertModel.from_pretrained(folder, **settings)
        for name, parameter in self.bert.named_parameters():
            parameter.requires_grad = "LayerNorm" in name or name.endswith("bias")
        for layer in [module for module in self.bert.modules() if isinstance(module, nn.Linear)]:
            add_low_rank_update(layer, rank)
        width = self.bert.config.hidden_size
        self.features = nn.Parameter(torch.zeros(len(FEATURES), FEATURE_VALUES, width))
        self.classifier = nn.Linear(width, len(LABELS))

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        one_hot = nn.functional.one_hot(batch[..., 1:-1], FEATURE_VALUES).flatten(2).float()
        inputs = self.bert.embeddings.word_embeddings(batch[..., 0]) + one_hot @ self.features.flatten(0, 1)
        states = self.bert(inputs_embeds=inputs, attention_mask=batch[..., -1] != PADDING).last_hidden_state
        return self.classifier(states)

    def adapter(self) -> dict[str, torch.Tensor]:
        return {
            name.removeprefix("bert."): parameter.detach().half().cpu()
            for name, parameter in self.named_parameters()
            if parameter.requires_grad
        }


def train(options: argparse.Namespace) -> None:
    torch.manual_seed(options.seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer, *_ = find_files(options.encoder, ["tokenizer.json", "config.json", "model.safetensors"])
    examples = Batches(options.word_lists, tokenizer, options.batch, options.seed)
    batches = iter(
        DataLoader(examples, None, num_workers=options.workers, prefetch_factor=24 if options.workers else None)
    )
    network = Network(tokenizer.parent, options.rank).to(device).train(device == "cuda")  # Dropout is slow on a CPU.
    if options.start:
        saved = load_file(options.start)
        network.load_state_dict(saved | {f"bert.{name}": values for name, values in saved.items()}, strict=False)
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(trained, options.rate, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, options.rate, options.steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    losses, started = [], time.monotonic()
    for step in range(1, options.steps + 1):
        batch = next(batches).to(device).long()
        with torch.autocast(device, torch.bfloat16):
            logits = network(batch).flatten(0, 1).float()
        # Divided by a constant, so that a piece in a small batch counts as much as one in a full batch.
        loss = nn.functional.cross_entropy(logits, batch[..., -1].flatten(), reduction="sum") / options.batch
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.detach())
        if step % 100 == 0:
            save_file(network.adapter(), options.output)
            print(f"step {step}: loss {torch.stack(losses[-100:]).mean():.4f}, {time.monotonic() - started:.0f} s")
    save_file(network.adapter(), options.output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("word_lists", type=Path)
    parser.add_argument("--output", type=Path, default=MODEL_FOLDER / "adapter.safetensors")
    parser.add_argument("--start", type=Path, help="an adapter to go on training")
    parser.add_argument("--encoder", default=ENCODER, help="or a folder with a copy of it")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--batch", type=int, default=16_000, help="word pieces in a batch")
    parser.add_argument("--rank", type=int, default=32)
    parser.add_argument("--rate", type=float, default=1.5e-3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=max(1, (os.cpu_count() or 1) - 2))
    train(parser.parse_args())


if __name__ == "__main__":
    main()
