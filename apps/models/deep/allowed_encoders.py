"""The encoders that a manager may name. The server loads them, so the administrator controls the list."""

import os
import re

from chartsift.errors import UserError

SETTING = "CHARTSIFT_ALLOWED_ENCODERS"
ANY_ON_HUB = "hub"
KNOWN = (
    "emilyalsentzer/Bio_ClinicalBERT",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)
# With no dot at the start of a part, it cannot be a path out of the training's own folder.
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w.-]*)?", re.ASCII)


def listed() -> list[str]:
    return [name for name in _allowed() if name != ANY_ON_HUB]


def takes_any_name() -> bool:
    return ANY_ON_HUB in _allowed()


def check_encoder(name: str) -> None:
    """An empty name means the default encoder."""
    if name and name not in listed() and not (takes_any_name() and _HUB_NAME.fullmatch(name)):
        raise UserError(
            f"This server may not load that encoder. An administrator can add its name or folder to {SETTING}.",
            field="encoder",
        )


def _allowed() -> list[str]:
    return [name.strip() for name in os.environ.get(SETTING, "").split(",") if name.strip()] or list(KNOWN)
