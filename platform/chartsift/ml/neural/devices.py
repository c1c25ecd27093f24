"""Choice of device and precision, and recovery from running out of memory."""

import gc
import logging
from collections.abc import Callable
from typing import TypeVar

import torch

from chartsift.errors import UserError
from chartsift.ml.neural.network import NeuralNetwork

MIN_TOKEN_BUDGET = 256
Result = TypeVar("Result")
logger = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("There is no GPU that torch can use on this machine. Set the device to auto or cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"


def precision(network: NeuralNetwork) -> torch.dtype:
    """Half precision only where the hardware has it: emulated, it is slower than full."""
    if not network.mixed_precision:
        return torch.float32
    if network.device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def autocast(network: NeuralNetwork) -> torch.autocast:
    kind = precision(network)
    return torch.autocast(network.device.type, None if kind == torch.float32 else kind, enabled=kind != torch.float32)


def retry_on_out_of_memory(network: NeuralNetwork, work: Callable[[], Result]) -> Result:
    """Call `work`, halving the network's token budget each time that memory runs out."""
    while True:
        try:
            return work()
        except (MemoryError, RuntimeError) as error:
            # Only the GPU's allocator has an error of its own.
            if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "allocate memory" not in str(error):
                raise
            where = "GPU" if isinstance(error, torch.OutOfMemoryError) else "machine"
        network.release()
        gc.collect()
        torch.cuda.empty_cache()
        if network.token_budget <= MIN_TOKEN_BUDGET:
            del network.token_budget
            raise UserError(
                f"The {where} ran out of memory, even with the smallest batch. "
                "Stop other programs that use it, or choose a smaller model."
            )
        network.token_budget //= 2
        logger.warning("Out of memory. Trying %d tokens at a time.", network.token_budget)
