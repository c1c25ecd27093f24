"""Files of models on the Hugging Face hub. A model is named `owner/model`, or `owner/model@revision`."""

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


def split_name(name: str) -> tuple[str, str]:
    """The repository, and the revision: the one named, or else the pinned one, or else the main branch."""
    repository, _, revision = name.partition("@")
    return repository, revision or PINNED.get(repository, "main")


def cached_file(name: str, file: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    repository, revision = split_name(name)
    found = try_to_load_from_cache(repository, file, revision=revision)
    return Path(found) if isinstance(found, str) else None


def download(name: str, file: str, patience_seconds: float) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import constants

    repository, revision = split_name(name)
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # A download retries for minutes behind a firewall that drops packets. This gives up at once.
    hub.get_hf_file_metadata(hub.hf_hub_url(repository, file, revision=revision), timeout=patience_seconds)
    return Path(hub.hf_hub_download(repository, file, revision=revision))
