"""Model files, from a local folder or the Hugging Face hub (`owner/model`, or `owner/model@revision`)."""

from collections.abc import Sequence
from pathlib import Path

# A publisher can replace a model's files at any time. These commits keep results the same on every machine.
PINNED = {
    "dslim/bert-base-NER": "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc",
    "emilyalsentzer/Bio_ClinicalBERT": "d5892b39a4adaed74b92212a44081509db72f87b",
    "FacebookAI/xlm-roberta-base": "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}


class MissingWeightsError(Exception):
    """A model cannot be loaded. The message completes "It cannot be used: ..."."""


def split_name(name: str) -> tuple[str, str]:
    """The repository or folder, and the revision: the one named, else the pinned one, else the main branch."""
    if (folder := Path(name).expanduser()).is_dir():
        return str(folder), "main"
    repository, _, revision = name.partition("@")
    return repository, revision or PINNED.get(repository, "main")


def cached_file(name: str, file: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    repository, revision = split_name(name)
    found = try_to_load_from_cache(repository, file, revision=revision)
    return Path(found) if isinstance(found, str) else None


def find_files(name: str, files: Sequence[str]) -> list[Path]:
    """The local paths of a model's files. A file that is in the cache is never downloaded again."""
    from huggingface_hub import constants, hf_hub_download

    source, revision = split_name(name)
    if Path(source).is_dir():
        if missing := [file for file in files if not Path(source, file).is_file()]:
            raise MissingWeightsError(f"the folder has no {missing[0]}")
        return [Path(source, file) for file in files]
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        return [cached_file(name, file) or Path(hf_hub_download(source, file, revision=revision)) for file in files]
    except Exception as error:  # The hub's client raises the errors of whichever HTTP library it uses.
        raise MissingWeightsError("it is not a folder, and could not be downloaded") from error
