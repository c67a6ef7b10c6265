"""Runs the benchmarks and prints their tables. Run nothing else on the machine meanwhile."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from benchmarks import comparing, export_speed, features, interfaces, kinds, precision


def _script(module: str) -> Callable[[Path], object]:
    return lambda folder: subprocess.run([sys.executable, "-m", f"benchmarks.{module}"], check=True)


PARTS: dict[str, Callable[[Path], object]] = {
    "main": lambda folder: export_speed.compare(folder, export_speed.MAIN),
    "others": lambda folder: export_speed.compare(folder, export_speed.OTHERS),
    "command": interfaces.command,
    "tab": interfaces.tab,
    "features": features.features,
    "compare": comparing.costs,
    "faults": comparing.seeded_faults,
    "growth": export_speed.growth,
    "large": export_speed.large,
    "kinds": kinds.kinds,
    "scale": _script("tab_scale"),
    "import": _script("import_speed"),
    "text": _script("text"),
    "precision": precision.precision,
}
_BY_DEFAULT = [part for part in PARTS if part != "precision"]
"""That one needs other tools, which its docstring lists."""


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all but the last)"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the models here, for the next run")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"there is no part {', '.join(unknown)}")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("tensorflow", "keras", "tf2onnx", "onnxruntime"))
    print(f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}, {libraries}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for part in arguments.parts or _BY_DEFAULT:
            PARTS[part](folder)


if __name__ == "__main__":
    main()
