"""Runs the code blocks of one page in the current folder: `python -m tests.support.doc_blocks PAGE`.

Python blocks share one namespace. In shell blocks, a command that would install, serve for ever or run the tests goes
to its stand-in here, which checks as much of it as can be checked and fails where the real one would.
"""

import importlib.util
import os
import re
import shlex
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

from tests.support.tensorboard import TensorBoard, until

CHECKOUT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
_BLOCK = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def blocks(page):
    """Each block's language, first line number and code."""
    text = page.read_text(encoding="utf-8")
    return [(m[2], text.count("\n", 0, m.start(3)) + 1, textwrap.dedent(m[3])) for m in _BLOCK.finditer(text)]


def tensorboard(*flags):
    """Starts it with these flags, on a free port of loopback, and stops it once the tab lists a run."""
    with TensorBoard(*[flag for flag in flags if flag != "--bind_all"], "--host=127.0.0.1", "--port=0") as board:
        until(lambda: board.get("runs")["runs"])


def tb_onnx_names(*arguments):
    if arguments[0] != "demo" or "--no-serve" in arguments:
        os.execv(BIN / "tb-onnx-names", ["tb-onnx-names", *arguments])
    subprocess.run([BIN / "tb-onnx-names", *arguments, "--no-serve"], check=True)
    tensorboard("--logdir", arguments[arguments.index("--logdir") + 1] if "--logdir" in arguments else "demo_logs")


def make(*arguments):
    """The targets must exist. CI runs `test` and `lint` itself."""
    subprocess.run(["make", "--dry-run", "-C", CHECKOUT, *arguments], check=True)


def pip(command, *arguments):
    """It must name this project by a path, with extras that exist. scripts/check_install.py installs for real."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert command == "install"
    for target in (argument for argument in arguments if not argument.startswith("-")):
        path, _, extras = target.rstrip("]").partition("[")
        assert path == "." or re.match(r"(git\+|\./|dist/).*tb[-_]onnx[-_]names", path), f"{path} is not this project"
        assert set(filter(None, extras.split(","))) <= set(project["optional-dependencies"])


def python(*arguments):
    """The project's own long scripts must exist. Anything else runs."""
    match arguments:
        case ["-m", "pip", *rest]:
            pip(*rest)
        case ["-m", module, *_] if module.partition(".")[0] in ("benchmarks", "fuzz", "scripts", "pytest"):
            assert importlib.util.find_spec(module), f"there is no module {module}"
        case [script, *_] if script.startswith(("scripts/", "fuzz/", "benchmarks/")):
            assert (CHECKOUT / script).is_file(), f"there is no {script}"
        case _:
            os.execv(sys.executable, [sys.executable, *arguments])


STAND_INS = {
    "tensorboard": tensorboard,
    "tb-onnx-names": tb_onnx_names,
    "make": make,
    "pip": pip,
    **dict.fromkeys(["python", "python3", ".venv/bin/python"], python),
}


def run_page(page):
    itself = f"{shlex.quote(sys.executable)} -m tests.support.doc_blocks"
    prelude = "".join(f'{name}() {{ {itself} --as {name} "$@"; }}\n' for name in STAND_INS)
    namespace = {"__name__": "__main__"}
    for language, line, code in blocks(page):
        print(f"{page.name}:{line}", file=sys.stderr, flush=True)
        if language in ("python", "sh"):
            assert not re.search(r"\b(gs|s3|hdfs|https?)://", code), "a block that needs the network must be text"
        if language == "python":
            exec(compile("\n" * (line - 1) + code, page, "exec"), namespace)
        elif language == "sh":
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", prelude + code], check=True)


if __name__ == "__main__":
    if sys.argv[1] == "--as":
        STAND_INS[sys.argv[2]](*sys.argv[3:])
    else:
        run_page(Path(sys.argv[1]))
