"""An encoder's forward and backward passes, recorded once for each shape as CUDA graphs.

A GPU runs a small encoder's kernels faster than Python can launch them. A replay launches them all at once.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

_WIDTH_STEP = 64


class _CapturedGraph:
    def __init__(self, module: nn.Module, cells: Tensor, stream: torch.cuda.Stream, pool: Any) -> None:
        self.cells = cells
        learned = {name: weight for name, weight in module.named_parameters() if weight.requires_grad}
        self.weights = list(learned.values())
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        # The aliases share the weights' memory, but not their association with the default stream.
        aliases = {name: weight.detach().requires_grad_() for name, weight in learned.items()}
        leaves = list(aliases.values())
        # Casts that autocast had cached would be left out of the recording.
        casting = torch.autocast("cuda", torch.get_autocast_dtype("cuda"), cache_enabled=False)
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream), casting:
            torch.autograd.grad(functional_call(module, aliases, cells).sum(), leaves)
        with torch.cuda.graph(self.forward, pool, stream), casting:
            states = functional_call(module, aliases, cells)
        self.states, self.output_gradients = states.detach(), torch.zeros_like(states)
        with torch.cuda.graph(self.backward, pool, stream), torch.autocast("cuda", enabled=False):
            self.gradients = [one.contiguous() for one in torch.autograd.grad(states, leaves, self.output_gradients)]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, captured: _CapturedGraph, _: Tensor) -> Tensor:
        context.captured = captured
        captured.forward.replay()
        return captured.states.detach()

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[None, None]:
        captured = context.captured
        captured.output_gradients.copy_(output_gradients[0])
        captured.backward.replay()
        for weight, gradient in zip(captured.weights, captured.gradients, strict=True):
            weight.grad = gradient
        return None, None


class CudaGraphCache:
    """The graphs share their memory, so a replay overwrites the last one's gradients. Run at most one in each step."""

    def __init__(self) -> None:
        self._graphs: dict[tuple[int, int], _CapturedGraph] = {}
        self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def run(self, module: nn.Module, cells: Tensor, widest: int) -> Tensor:
        rows, width, _ = cells.shape
        step = 1 << max(2, rows.bit_length() - 2)
        shape = rows + -rows % step, min(widest, width + -width % _WIDTH_STEP)
        # Spare rows are copies of the first, since a row of padding alone has nothing to attend to.
        cells = nn.functional.pad(cells, (0, 0, 0, shape[1] - width))
        cells = torch.cat([cells, cells[:1].expand(shape[0] - rows, -1, -1)])
        if shape not in self._graphs:
            self._graphs[shape] = _CapturedGraph(module, cells, self._stream, self._pool)
        captured = self._graphs[shape]
        captured.cells.copy_(cells)
        return _Replay.apply(captured, captured.weights[0])[:rows, :width]
