"""Install one conda-forge package: `python -m chartsift.launcher.conda SPEC FOLDER`."""

import asyncio
import shutil
import sys
from pathlib import Path

import rattler


async def install(spec: str, prefix: Path) -> None:
    downloads = prefix.with_name(f"{prefix.name}.downloads")
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    shutil.rmtree(downloads)


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:
        sys.exit(str(error))
