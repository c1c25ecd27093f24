"""Training checkpoints, each written atomically to one safetensors file."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

FILE = "checkpoint.safetensors"
Tensors = dict[str, Tensor]


def write_tensors(path: Path, tensors: Mapping[str, Tensor], about: Any = None) -> None:
    # Copied, since safetensors refuses views of one buffer, which tied and recurrent weights are.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    draft = path.with_suffix(".draft")
    save_file(copies, draft, {"about": json.dumps(about)})
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    draft.replace(path)


def write_checkpoint(folder: Path, about: Mapping[str, Any], groups: Mapping[str, Tensors]) -> None:
    flat = {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}
    write_tensors(folder / FILE, flat, about)


def read_checkpoint(folder: Path) -> tuple[dict[str, Any], dict[str, Tensors]] | None:
    """None if there is none, or if it is damaged: the training then starts again."""
    groups: dict[str, Tensors] = {}
    try:
        with safe_open(folder / FILE, "pt") as file:
            for key in file.offset_keys():
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
            return json.loads(file.metadata()["about"]), groups
    except (OSError, SafetensorError):
        return None
