"""The pretrained networks that an installation uses."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from chartsift.deid import redactor, tagger, token_classifier
from chartsift.ml.classification import image_features, sentence_encoder


@dataclass(frozen=True)
class PretrainedModel:
    setting: str
    name: str
    """On the hub, or a folder."""
    load: Callable[[str], object]


def models_in_use() -> list[PretrainedModel]:
    usual = [
        PretrainedModel("CHARTSIFT_ENCODER", sentence_encoder.ENGLISH, sentence_encoder.load_encoder),
        PretrainedModel("CHARTSIFT_ENCODER", sentence_encoder.MULTILINGUAL, sentence_encoder.load_encoder),
        PretrainedModel("CHARTSIFT_PAGE_NETWORK", image_features.PAGE_NETWORK, image_features.load_page_network),
        PretrainedModel(redactor.ENCODER_SETTING, redactor.ENCODER, tagger.load_tagger),
        PretrainedModel(redactor.SETTING, redactor.BUILT_IN, token_classifier.load_token_classifier),
    ]
    chosen = (
        PretrainedModel(one.setting, os.environ.get(one.setting, "").strip() or one.name, one.load) for one in usual
    )
    unused = {redactor.ENCODER_SETTING} if os.environ.get(redactor.SETTING, "").strip().lower() == "off" else set()
    used = (one for one in dict.fromkeys(chosen) if one.setting not in unused)
    return [one for one in used if one.name.lower() not in ("off", redactor.BUILT_IN)]
