"""A tiny encoder with random weights, and a task that no bag of words can learn."""

import string

import numpy as np

from chartsift.ml.protocol import Example, Item, Task, TaskOption
from tests.ml.synthetic import FILLER, KEYWORDS

ORDER = Task("order", options=(TaskOption("before", "Before"), TaskOption("after", "After")))
WORDS = [
    *FILLER,
    *(word for words in KEYWORDS.values() for word in words),
    "fever",
    "surgery",
    "size",
    "weight",
    "drug",
]


def tiny_encoder(folder, positions=66):
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    letters = [*string.ascii_lowercase, *string.digits]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters), *".,:", *WORDS]
    vocabulary = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=positions,
        hidden_dropout_prob=0.0,
        initializer_range=0.1,
    )
    torch.manual_seed(0)
    model = BertModel(config)
    # As in a trained encoder, a word counts for more than its position.
    model.get_input_embeddings().weight.data *= 5
    model.save_pretrained(folder)
    BertTokenizer(vocabulary).save_pretrained(folder)
    return str(folder)


def ordered(count, seed=0):
    """Each text has a twin with the same words and the other label."""
    random, found = np.random.default_rng(seed), []
    for i in range(count // 2):
        words, place = list(random.choice(FILLER[:12], random.integers(3, 7))), random.integers(4)
        for label, pair in (("before", ["fever", "surgery"]), ("after", ["surgery", "fever"])):
            text = " ".join([*words[:place], *pair, *words[place:]])
            found.append(Example(Item(f"{seed}-{i}-{label}", text, f"{seed}-{i}"), (label,)))
    return found
