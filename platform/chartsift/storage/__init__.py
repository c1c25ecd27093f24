"""Where files are kept: the data folder, or the S3 bucket that the environment names."""

import os
from collections.abc import Mapping
from typing import Any

from chartsift.errors import UserError


def storage_settings(environment: Mapping[str, str]) -> dict[str, Any]:
    def setting(name: str) -> str:
        return environment.get(f"CHARTSIFT_S3_{name}", "").strip()

    if not setting("BUCKET"):
        if setting("ENDPOINT"):
            raise UserError("CHARTSIFT_S3_ENDPOINT is set, so set CHARTSIFT_S3_BUCKET too.")
        return {"BACKEND": "chartsift.storage.folder.FolderStorage"}
    # With no endpoint, boto3 would send the records to Amazon.
    if not setting("ENDPOINT").startswith(("https://", "http://")):
        raise UserError("Set CHARTSIFT_S3_ENDPOINT to the S3 server's address, such as https://s3.example.org.")
    # With no keys, it would ask the machine's metadata address for some.
    if not (setting("ACCESS_KEY") and setting("SECRET_KEY")) and setting("CREDENTIALS").lower() != "machine":
        raise UserError(
            "Set CHARTSIFT_S3_ACCESS_KEY and CHARTSIFT_S3_SECRET_KEY,"
            " or CHARTSIFT_S3_CREDENTIALS=machine to use this machine's own role."
        )
    bucket, _, prefix = setting("BUCKET").removeprefix("s3://").partition("/")
    options = {
        "bucket_name": bucket,
        "location": prefix.strip("/"),
        "endpoint_url": setting("ENDPOINT"),
        "region_name": setting("REGION") or "us-east-1",
        "verify": setting("CA") or None,
    }
    if setting("ACCESS_KEY"):
        keys = {"access_key": setting("ACCESS_KEY"), "secret_key": setting("SECRET_KEY")}
        options |= {**keys, "security_token": None, "session_profile": None}
    return {"BACKEND": "chartsift.storage.s3.BucketStorage", "OPTIONS": options}


STORAGES = {
    "default": storage_settings(os.environ),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
