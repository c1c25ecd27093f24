"""Clears every worker's in-memory caches of patients' text, within seconds of an erasure."""

import gc
import logging
import sys
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from django.conf import settings

from chartsift.apps.documents.ocr_jobs import ocr_client
from chartsift.apps.erasure.models import Erasure
from chartsift.apps.models.erasure import purge_worker_caches
from chartsift.launcher.scratch import sweep_scratch

logger = logging.getLogger(__name__)

CHECK_SECONDS = 1
_CACHE = type(lru_cache(print))
_erasures_seen = 0
_checked_at = 0.0


def clear_after_erasure(**_: Any) -> None:
    """Runs whenever a worker wakes, every few seconds. A job would reach only one worker."""
    global _erasures_seen, _checked_at
    if time.monotonic() < _checked_at + CHECK_SECONDS:
        return
    _checked_at = time.monotonic()
    try:
        purge_worker_caches()
        if (erasures := Erasure.objects.exclude(removed_at=None).count()) != _erasures_seen:
            _clear()
            _erasures_seen = erasures
    except Exception:
        logger.exception("A worker could not clear its caches of erased patients. It will try again.")


def _clear() -> None:
    for cache in _caches():
        # The bounded caches hold words. The others hold pretrained networks.
        if str(getattr(cache, "__module__", "")).startswith("chartsift.") and cache.cache_parameters()["maxsize"]:
            cache.cache_clear()
    ocr_client().close()  # Its process keeps the last file open.
    sweep_scratch(settings.DATA)


def _caches() -> Iterator[Any]:
    """`gc` finds the caches on objects, but not the module-level ones that were frozen before the worker forked."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("chartsift.")]
    named = [one for module in modules for one in list(vars(module).values())]
    return (one for one in (*named, *gc.get_objects()) if type(one) is _CACHE)
