"""The transformer. It encodes a text window by window, and pools all the tokens' logits."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from chartsift.errors import UserError
from chartsift.ml.neural.network import NetworkOutput, NeuralNetwork, TokenSequence, TrainingSchedule
from chartsift.ml.neural.settings import StageCallback, TrainingSettings, ignore_stage
from chartsift.ml.neural.transformer import encoders, windows
from chartsift.ml.neural.transformer.cuda_graphs import CudaGraphCache
from chartsift.ml.neural.transformer.windows import FIRST_LINE_START_STYLE, MASKED, OWN, PADDING, ROLE, STYLE, WORD

# Wider encoders need smaller steps: this over the width is 1e-4 for MiniLM and 5e-5 for BERT.
_RATE_BY_WIDTH = 0.0384
_NEW_LAYER_RATE_FACTOR = 10
# Shorter texts lose fewer words and no lines.
_LONG_ENOUGH_TOKENS, _LONG_ENOUGH_LINES = 200, 10
_CPU_TOKEN_BUDGET = 4096
# cuDNN's kernel is left out: it stops to make a plan for every new shape.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class WindowEncoder(nn.Module):
    """From windows to a state for each of their tokens."""

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder
        self.is_bert = encoder.config.model_type in encoders.BERT_FAMILY
        self._plain = False
        # The word vectors are half of a small encoder or more, and a project's texts use few of them.
        words = encoder.get_input_embeddings().requires_grad_(False)
        self.marks = nn.Parameter(torch.zeros(windows.STYLES + windows.POSITIONS, words.embedding_dim))

    def forward(self, cells: Tensor) -> Tensor:
        ids, styles, positions, roles = cells.unbind(2)
        words = self.encoder.get_input_embeddings()(ids.clamp(min=0)) * (ids != MASKED)[..., None]
        kinds = torch.arange(len(self.marks), device=ids.device)
        marks = ((styles[..., None] == kinds) | (positions[..., None] + windows.STYLES == kinds)).float() @ self.marks
        with sdpa_kernel(_KERNELS):
            return self.encoder(
                inputs_embeds=words + marks, attention_mask=self._mask(roles != PADDING)
            ).last_hidden_state

    def _mask(self, used: Tensor) -> Tensor:
        if not self.is_bert:
            return used.long()
        # On a CPU in half precision, two plain products train twice as fast as the fused kernel.
        plain = self.training and used.is_cpu and torch.is_autocast_enabled("cpu")
        if plain != self._plain:
            self.encoder.set_attn_implementation("eager" if plain else "sdpa")
            self._plain = plain
        return (~used[:, None, None]).to(torch.bfloat16) * -1e9 if plain else used[:, None, None]


class Transformer(NeuralNetwork):
    schedule = TrainingSchedule(epochs=16, batch_size=16, learning_rate=_RATE_BY_WIDTH, patience=5)
    window, margin = 256, 8
    masked_words, dropped_lines = 0.2, 0.25
    """The mean shares of a long text that are dropped in training."""

    def __init__(self, encoder: Any, tokenizer: Tokenizer, outputs: int) -> None:
        super().__init__()
        width = encoder.config.hidden_size
        self.schedule = replace(self.schedule, learning_rate=_RATE_BY_WIDTH / width)
        self.reader, self.head = WindowEncoder(encoder), nn.Linear(width, outputs)
        self.attention = nn.Parameter(torch.zeros(width))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # "[SEP]" in a document is text like any other.
        tokenizer.encode_special_tokens = True
        self.tokenizer, framed = tokenizer, tokenizer.encode("a")
        inside = np.flatnonzero(np.logical_not(framed.special_tokens_mask))
        # RoBERTa's positions start at two.
        window = min(self.window, encoder.config.max_position_embeddings - 2)
        frame = tuple(framed.ids[: inside[0]]), tuple(framed.ids[inside[-1] + 1 :])
        self.splitter = windows.WindowSplitter(window, min(self.margin, window // 8), *frame)
        self._cuda_graphs: CudaGraphCache | None = None

    @classmethod
    def create(
        cls, texts: Sequence[str], outputs: int, settings: TrainingSettings, on_stage: StageCallback = ignore_stage
    ) -> Self:
        if settings.switches or settings.vectors:
            raise UserError("The transformer takes an encoder, but no switches or word vectors.")
        on_stage("Loading the encoder", 0)
        return cls(*encoders.load_pretrained(settings.encoder.strip() or encoders.default_encoder(texts)), outputs)

    def save_config(self, folder: Path) -> None:
        self.reader.encoder.config.save_pretrained(folder)
        self.tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    @classmethod
    def from_config(cls, folder: Path, outputs: int) -> Self:
        return cls(*encoders.load_untrained(folder), outputs)

    def tokenise(self, texts: Sequence[str]) -> list[TokenSequence]:
        return windows.tokenise(self.tokenizer, texts)

    def augment(self, text: TokenSequence, random: np.random.Generator) -> TokenSequence:
        ids, lines = text.ids.copy(), np.cumsum(text.ids[:, STYLE] >= FIRST_LINE_START_STYLE)
        ids[random.random(len(ids)) < self.masked_words * min(1, len(ids) / _LONG_ENOUGH_TOKENS), WORD] = MASKED
        kept = (random.random(lines[-1] + 1) >= random.uniform(0, 2 * self.dropped_lines))[lines]
        if lines[-1] < _LONG_ENOUGH_LINES or not kept.any():
            return TokenSequence(ids, text.spans)
        return TokenSequence(ids[kept], text.spans[kept])

    def padded(self, length: int) -> int:
        return self.splitter.stride(length)

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        pretrained = [weight for weight in self.reader.encoder.parameters() if weight.requires_grad]
        new = [self.reader.marks, self.attention, *self.head.parameters()]
        return [{"params": pretrained, "lr": rate}, {"params": new, "lr": rate * _NEW_LAYER_RATE_FACTOR}]

    def release(self) -> None:
        super().release()
        self._cuda_graphs = None

    def forward(self, texts: Sequence[TokenSequence], explain: bool = False) -> NetworkOutput:
        batch = self.splitter.split(texts)
        cells, text_index = self.send(batch.cells), self.send(batch.text_index)
        sums, totals, peaks, attributions = self._in_slices(cells, explain)
        zeros = sums.new_zeros(len(texts), sums.shape[1])
        mean = zeros.index_add(0, text_index, sums) / zeros[:, :1].index_add(0, text_index, totals)
        # Max pooling is added, since a mean alone would dilute one decisive sentence among many pages.
        peak = zeros.scatter_reduce(0, text_index[:, None].expand_as(peaks), peaks, "amax", include_self=False)
        attribution = self._per_token(attributions, batch).split([len(text) for text in texts]) if explain else None
        return NetworkOutput((mean + peak) / 2, attribution)

    def _pool(self, states: Tensor, cells: Tensor, explain: bool) -> tuple[Tensor, ...]:
        """Each window's weighted sum of logits, total weight and maximum logits, and each token's attribution."""
        logits, own = self.head(states), (cells[..., ROLE] == OWN)[..., None]
        # Bounded scores let the softmax span windows.
        weights = (states @ self.attention[:, None]).clamp(-30, 30).exp() * own
        attributions, peaks = weights * logits, logits.masked_fill(~own, -torch.inf).amax(dim=1)
        return attributions.sum(dim=1), weights.sum(dim=1), peaks, attributions if explain else weights

    def _in_slices(self, cells: Tensor, explain: bool) -> list[Tensor]:
        """A text over the token budget is encoded in slices, with gradient checkpointing."""
        token_budget = self.token_budget if cells.is_cuda else min(self.token_budget, _CPU_TOKEN_BUDGET)
        slices = cells.split(max(1, token_budget // cells.shape[1]))
        if len(slices) == 1:
            return list(self._encode(cells, explain, whole=True))
        parts = [checkpoint(self._encode, one, explain, use_reentrant=False) for one in slices]
        return [torch.cat(column) for column in zip(*parts, strict=True)]

    def _encode(self, cells: Tensor, explain: bool, whole: bool = False) -> tuple[Tensor, ...]:
        first_of_step = self.training and whole and self.reader.marks.grad is None
        # CUDA graphs hold memory of their own, so they are not used after memory has run out once.
        if first_of_step and cells.is_cuda and self.reader.is_bert and self.token_budget == NeuralNetwork.token_budget:
            self._cuda_graphs = self._cuda_graphs or CudaGraphCache()
            states = self._cuda_graphs.run(self.reader, cells, self.splitter.width)
        else:
            states = self.reader(cells)
        with torch.autocast(cells.device.type, enabled=False):
            return self._pool(states.float(), cells, explain)

    def _per_token(self, values: Tensor, batch: windows.Windows) -> Tensor:
        """From a value for each cell of each window to one for each token of the texts."""
        return values.flatten(0, 1)[self.send(np.flatnonzero(batch.cells[..., ROLE] == OWN))]


class TaggingTransformer(Transformer):
    """Gives a row of logits for each token. The first output is "outside", and starts with a high bias."""

    schedule = TrainingSchedule(epochs=10, batch_size=4, learning_rate=_RATE_BY_WIDTH, min_steps=300)
    margin = 24
    masked_words, dropped_lines = 0.1, 0.0

    def __init__(self, encoder: Any, tokenizer: Tokenizer, outputs: int) -> None:
        super().__init__(encoder, tokenizer, outputs)
        self.head.bias.data[0] = 4

    def forward(self, texts: Sequence[TokenSequence], explain: bool = False) -> NetworkOutput:
        batch = self.splitter.split(texts)
        return NetworkOutput(self._per_token(self._in_slices(self.send(batch.cells), explain)[0], batch))

    def _pool(self, states: Tensor, cells: Tensor, explain: bool) -> tuple[Tensor, ...]:
        return (self.head(states),)
