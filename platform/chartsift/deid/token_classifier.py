"""An operator's own token-classification model, from the hub or a folder, run through transformers."""

import hashlib
import re
from functools import cache
from threading import Lock

from chartsift.deid.replacements import MIN_SCORE, OLD_AGE, Span
from chartsift.ml.hub import MissingWeightsError, split_name

# By the first pattern that a label matches. Any other label counts as an id, so that an unknown one is removed.
_KINDS = {
    "": r"^(O|LABEL_0|MISC|NORP|PRODUCT|EVENT|WORK_OF_ART|LAW|LANGUAGE|PERCENT|MONEY|QUANTITY|ORDINAL|CARDINAL|TIME)$",
    "email": r"MAIL",
    "url": r"URL",
    "phone": r"PHONE|FAX|^TEL",
    "date": r"DATE|DOB|BIRTH",
    OLD_AGE: r"^AGE",
    "place": r"LOC|GPE|ORG|^FAC|HOSP|COMPANY|VENDOR|STREET|CITY|ZIP|POST|^ADDR",
    "name": r"^PER|NAME|PATIENT|STAFF|DOCTOR|HCW",
}
_MAX_WINDOW = 512


class TokenClassifier:
    def __init__(self, name: str) -> None:
        try:
            from transformers import AutoModelForTokenClassification, AutoTokenizer
        except ImportError as error:
            raise MissingWeightsError("it needs the extra chartsift[deep]") from error
        source, revision = split_name(name)
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(source, revision=revision)
            self._model, loaded = AutoModelForTokenClassification.from_pretrained(
                source, revision=revision, output_loading_info=True
            )
        except Exception as error:  # transformers raises the errors of whichever library reads or fetches a file.
            raise MissingWeightsError("its files could not be downloaded or read") from error
        if loaded["missing_keys"] or len(self._tokenizer) <= len(self._tokenizer.all_special_ids):
            raise MissingWeightsError("it is not a trained token-classification model with a tokenizer")
        self._tokenizer_lock = Lock()  # Each call sets the truncation, which two threads may not do at once.
        self._kinds = [_kind_of(label) for _, label in sorted(self._model.config.id2label.items())]
        positions = getattr(self._model.config, "max_position_embeddings", _MAX_WINDOW) - 2
        self._window = min(self._tokenizer.model_max_length, positions, _MAX_WINDOW)
        last_weights = b"".join(one.detach().float().numpy().tobytes() for one in list(self._model.parameters())[-2:])
        self.fingerprint = hashlib.sha256(last_weights).hexdigest()

    def tag(self, text: str) -> list[Span]:
        """Whole words that score at least `MIN_SCORE`."""
        import torch

        with self._tokenizer_lock:
            windows = self._tokenizer(
                text.encode(errors="replace").decode(),  # The tokenizer refuses a lone surrogate.
                max_length=self._window,
                stride=self._window // 8,
                truncation=True,
                return_overflowing_tokens=True,
                return_offsets_mapping=True,
            )
        is_identifier = torch.tensor([bool(kind) for kind in self._kinds])
        spans = []
        for ids, offsets in zip(windows["input_ids"], windows["offset_mapping"], strict=True):
            with torch.inference_mode():
                probabilities = self._model(torch.tensor([ids])).logits[0].softmax(-1) * is_identifier
            scores, labels = probabilities.sum(-1).tolist(), probabilities.argmax(-1).tolist()
            for (start, end), score, label in zip(offsets, scores, labels, strict=True):
                if score >= MIN_SCORE and text[start:end].strip():
                    spans.append(_whole_word(text, Span(start, end, self._kinds[label], round(min(score, 1), 4))))
        return [span for span in spans if not _is_young_age(text, span)]


def _kind_of(label: str) -> str:
    entity = re.sub(r"^[BIELSU]-", "", label.upper())
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, entity)), "id")


def _whole_word(text: str, span: Span) -> Span:
    start, end = span.end - len(text[span.start : span.end].lstrip()), span.end
    if text[start:end].isalnum():
        before, after = re.search(r"\w*\Z", text[max(0, start - 40) : start]), re.match(r"\w*", text[end : end + 40])
        start, end = start - len(before[0] if before else ""), end + len(after[0] if after else "")
    return span._replace(start=start, end=end)


def _is_young_age(text: str, span: Span) -> bool:
    return span.kind == OLD_AGE and bool(re.fullmatch(r"[0-8]?[0-9](?:[A-Za-z]*)", text[span.start : span.end]))


@cache
def load_token_classifier(name: str) -> TokenClassifier:
    return TokenClassifier(name)
