"""The size of a container image: unpacked, and with each layer gzipped, as a registry sends it.

    docker save chartsift > image.tar && python -m benchmarks.image_size image.tar

Prints a line for each layer, for the largest parts, and for the whole.
"""

import argparse
import gzip
import json
import re
import tarfile
import zlib
from collections import Counter
from typing import IO

MIB = 2**20
PART = re.compile(r"opt/chartsift/(?:venv/lib/[^/]+/site-packages/|programs/)?([^/]+)")


def unpacked(layer: IO[bytes]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    with tarfile.open(fileobj=layer) as files:
        for file in files:
            sizes[found[1] if (found := PART.match(file.name)) else "system"] += file.size
    return sizes


def compressed(layer: IO[bytes]) -> int:
    layer.seek(0)
    is_gzip = layer.read(2) == b"\x1f\x8b"  # Some engines save layers so.
    layer.seek(0)
    source, packer = gzip.open(layer) if is_gzip else layer, zlib.compressobj(6)  # noqa: SIM115
    return sum(len(packer.compress(block)) for block in iter(lambda: source.read(MIB), b"")) + len(packer.flush())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image", help="the output of `docker save`")
    parts: Counter[str] = Counter()
    sent = 0
    with tarfile.open(parser.parse_args().image) as image:
        for number, name in enumerate(json.load(image.extractfile("manifest.json"))[0]["Layers"]):
            sizes, packed = unpacked(image.extractfile(name)), compressed(image.extractfile(name))
            print(json.dumps({"layer": number, "mib": round(sizes.total() / MIB), "gzip_mib": round(packed / MIB)}))
            parts += sizes
            sent += packed
    for part, size in parts.most_common(15):
        print(json.dumps({"part": part, "mib": round(size / MIB)}))
    print(json.dumps({"layer": "all", "mib": round(parts.total() / MIB), "gzip_mib": round(sent / MIB)}))


if __name__ == "__main__":
    main()
