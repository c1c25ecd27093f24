"""Keys made from names."""

import itertools
import re
from collections.abc import Container

from django.utils.text import slugify

# Dropping these would give "HER2+" and "HER2-", or "<5" and ">5", keys that only a number tells apart.
SPELLED = {r"\+": " plus ", r"[-−](?!\s*\w)": " minus ", "[<≤]": " under ", "[>≥]": " over ", r"[./-]": " "}


def key_for(name: str, taken: Container[str], longest: int) -> str:
    for sign, word in SPELLED.items():
        name = re.sub(sign, word, name)
    stem = slugify(name, allow_unicode=True).replace("-", "_")[: longest - 5] or "unnamed"
    return next(key for n in itertools.count(1) if (key := stem if n == 1 else f"{stem}_{n}") not in taken)
