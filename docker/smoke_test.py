"""Load all of ChartSift and use each library that trim.py changes, so that a build fails if it removed too much."""

import io
import json
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import boto3
import django
import numpy as np
import pyarrow as pa
import skops.io
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from PIL import Image, ImageDraw, ImageFont
from pyarrow import compute, parquet
from sklearn.linear_model import LogisticRegression

import chartsift
from chartsift.launcher.environment import use_data_folder
from chartsift.ml.classification.onnx_graph import OnnxGraph
from chartsift.ocr.pages import PROFILES

WORDS = "No pleural effusion"
MAY_BE_ABSENT = ("rattler", "torch", "transformers")
# Imported inside functions, by ChartSift or by a library.
LOADED_LATE = ("openpyxl", "pi_heif", "pydicom", "qrcode.image.svg", "rich.progress", "xlrd")


def load_everything() -> None:
    django.setup()
    assert not settings.USE_I18N, "trim.py removes the translations."
    get_wsgi_application()
    call_command("check")
    package = Path(chartsift.__file__).parent
    for file in sorted(package.rglob("[!_]*.py")):
        try:
            import_module(".".join(file.relative_to(package.parent).with_suffix("").parts))
        except ModuleNotFoundError as error:
            if error.name not in MAY_BE_ABSENT:
                raise
    for name in LOADED_LATE:
        import_module(name)


def read_a_scan(scan: Path) -> None:
    page = Image.new("L", (900, 400), "white")
    ImageDraw.Draw(page).text((80, 150), WORDS, "black", ImageFont.load_default(40))
    page.save(scan)
    for profile in PROFILES:
        command = [sys.executable, "-m", "chartsift", "read", "--jobs=1", f"--profile={profile}", str(scan)]
        found = json.loads(subprocess.check_output(command))
        # Without its weights, a profile gives way to Tesseract.
        assert (found["text"].strip(), found["method"]) == (WORDS, profile), found


def use_libraries() -> None:
    parquet.write_table(pa.table({"size": [1, 2]}), file := io.BytesIO())
    assert compute.sum(parquet.read_table(file)["size"]).as_py() == 3

    model = skops.io.loads(skops.io.dumps(LogisticRegression().fit([[0], [9]], ["no", "yes"])))
    assert model.predict([[8]]) == ["yes"]

    graph = OnnxGraph()
    session = graph.start([1], [graph.add("Neg", graph.INPUT)])
    assert session.run(None, {graph.INPUT: np.ones(1, np.float32)}) == [-1]

    # Signing an address asks nothing of any server.
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    store = boto3.resource("s3", "us-east-1", endpoint_url="http://127.0.0.1", **keys).meta.client
    assert "/records/scan" in store.generate_presigned_url("get_object", {"Bucket": "records", "Key": "scan"})


with tempfile.TemporaryDirectory() as folder:
    use_data_folder(Path(folder, "data"))
    load_everything()
    read_a_scan(Path(folder, "scan.png"))
    use_libraries()
