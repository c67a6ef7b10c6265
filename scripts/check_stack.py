"""Installs the checkout into an environment that already trains models, and runs the core tests there.

    python scripts/check_stack.py [STACK] [--python PYTHON] [--keep FOLDER] [-- PYTEST_ARGUMENT ...]

The stack `pretrained` has keras-hub and transformers. It runs docs/pretrained.md, which downloads a model, and exports
one keras-hub model of each kind.

It fails if pip changes any of the user's packages. It needs Node.js, as any install from a checkout does, and 3 GB.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]

STACKS = {
    "oldest": "tensorflow==2.18.0 keras==3.8.0 tf-keras==2.18.0 onnxruntime==1.20.0 numpy==1.26.4",
    "middle": "tensorflow==2.20.0 keras==3.12.0 tf-keras==2.20.1 onnxruntime==1.23.2 numpy==2.3.5",
    "pretrained": "tensorflow==2.20.0 tf-keras==2.20.1 keras<3.16 keras-hub==0.32.0 transformers==4.52.4",
}
TEST_TOOLS = ["onnxruntime-extensions", "pytest", "pytest-xdist", "hypothesis", "pillow", "psutil", "scipy"]
CORE_TESTS = ["tests/sources", "tests/program", "tests/checks", "tests/to_onnx/verify", "tests/test_install.py"]
HUB_MODELS = ["bert-classifier", "retinanet-detector", "deeplab-segmenter", "llama-cache", "gemma"]
NOT_ON_OLDER_KERAS = {
    "model.weights.json": "It saves no shards.",
    "test_what_only_training_needs_needs_no_code": "A function cannot be a constraint.",
    "test_a_layer_forced_into_training_mode_is_refused_by_name": "The model's `training` overrides a layer's.",
    "test_a_function_of_the_users_does_not_replace_a_librarys_namesake": "A file does not tell the two apart.",
}
"""Tests of what older releases do not have, or do differently, by a part of their names."""


def pip(python: Path, *arguments: str | Path) -> str:
    command = [python, "-m", "pip", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def installed(python: Path) -> dict[str, str]:
    return {each["name"]: each["version"] for each in json.loads(pip(python, "list", "--format=json"))}


def set_up(stack: str, base: str, folder: Path) -> Path:
    """Makes the environment, installs the checkout last, and returns its Python."""
    subprocess.run([base, "-m", "venv", folder], check=True)
    python = folder / "bin" / "python"
    pip(python, "install", "--no-compile", *STACKS[stack].split(), *TEST_TOOLS)
    before = installed(python)
    pip(python, "install", "--no-compile", CHECKOUT)
    after = installed(python)
    if changed := [f"{name} {old} to {after.get(name)}" for name, old in before.items() if after.get(name) != old]:
        raise SystemExit(f"Installing tb-onnx-names changed {', '.join(changed)}.")
    pip(python, "check")
    added = [f"{name} {version}" for name, version in after.items() if name not in before]
    print("It added", ", ".join(added), flush=True)
    return python


def run_tests(python: Path, tests: list[str]) -> int:
    selection = " and ".join(f"not {name}" for name in NOT_ON_OLDER_KERAS)
    command = [python, "-m", "pytest", "-q", "-n", "2", "--dist", "loadfile", "-k", selection, *tests]
    return subprocess.run(command, cwd=CHECKOUT).returncode


def run_pretrained(python: Path) -> int:
    page = [python, "-m", "tests.support.doc_blocks", CHECKOUT / "docs/pretrained.md"]
    with tempfile.TemporaryDirectory() as folder:
        status = subprocess.run(page, cwd=folder, env=os.environ | {"PYTHONPATH": str(CHECKOUT)}).returncode
    return status or subprocess.run([python, "-m", "scripts.check_hub_models", *HUB_MODELS], cwd=CHECKOUT).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stack", nargs="?", choices=STACKS, default="oldest")
    parser.add_argument("tests", nargs="*", default=CORE_TESTS, help="what to give pytest in place of the core tests")
    parser.add_argument("--python", default=sys.executable, help="the interpreter to make the environment with")
    parser.add_argument("--keep", type=Path, help="make the environment in this new folder, and leave it there")
    given = parser.parse_intermixed_args()
    if given.keep and given.keep.exists():
        parser.error(f"{given.keep} exists")
    with tempfile.TemporaryDirectory() as temporary:
        python = set_up(given.stack, given.python, (given.keep or Path(temporary)).resolve())
        return run_pretrained(python) if given.stack == "pretrained" else run_tests(python, given.tests)


if __name__ == "__main__":
    sys.exit(main())
