"""`tb-onnx-names demo`: trains a few small models, and starts TensorBoard on them."""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tb_onnx_names.cli import terminal
from tb_onnx_names.errors import ExportError

_MARKER = ".tb-onnx-names-demo"


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    about = "Train a few small models, and start TensorBoard on them. A second call trains only what is missing."
    parser = subparsers.add_parser("demo", help="try the ONNX tab on a few small models", description=about)
    about = "the folder for the runs, which must be new, empty or the demo's own (default: %(default)s)"
    parser.add_argument("--logdir", default="demo_logs", metavar="DIR", help=about)
    parser.add_argument(
        "--port", type=_port, metavar="N", help="TensorBoard's port (default: 6006, or the next free one)"
    )
    parser.add_argument("--no-serve", dest="serve", action="store_false", help="train, but do not start TensorBoard")
    parser.add_argument("--json", action="store_true", help="report as JSON")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    logdir = Path(os.path.expanduser(args.logdir))
    try:
        _claim(logdir)
        runs = _train_missing(logdir)
    except OSError as error:
        raise ExportError(f"Cannot write to '{logdir}': {error.strerror}. Choose another --logdir.") from error
    if args.json:
        terminal.show_json({"logdir": str(logdir), "runs": runs})
    else:
        terminal.show([f"The demo's runs are in {logdir}: {', '.join(runs)}."])
    if args.serve:
        _serve(logdir, args.port)
    return 0


def _serve(logdir: Path, port: int | None) -> None:
    """Ends the process when TensorBoard ends, with its status."""
    terminal.show(["Open the address below, and choose the ONNX tab."], sys.stderr)
    sys.stdout.flush()
    command = [sys.executable, "-P", "-m", "tensorboard.main", f"--logdir={logdir}"]
    if port is not None:
        command.append(f"--port={port}")
    if sys.platform == "win32":  # There `execv` gives the prompt back at once, and splits arguments at their spaces.
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)


def _claim(logdir: Path) -> None:
    if logdir.exists() and not (logdir / _MARKER).exists() and any(logdir.iterdir()):
        raise ExportError(f"'{logdir}' holds files that are not the demo's. Give a new or empty folder with --logdir.")
    logdir.mkdir(parents=True, exist_ok=True)
    (logdir / _MARKER).touch()


def _train_missing(logdir: Path) -> list[str]:
    runs = list(importlib.import_module("tb_onnx_names.demo").RUNS)
    if missing := [name for name in runs if not os.path.lexists(logdir / name)]:
        with terminal.working() as progress:
            import keras

            for name in missing:
                progress(f"Training {name} ({runs.index(name) + 1} of {len(runs)})")
                keras.backend.clear_session()
                keras.utils.set_random_seed(0)
                # A run appears whole or not at all, so an interrupted demo can go on where it stopped.
                with tempfile.TemporaryDirectory(dir=logdir, prefix=".training-") as scratch:
                    importlib.import_module(f"tb_onnx_names.demo.{name}").train(os.path.join(scratch, name))
                    os.rename(os.path.join(scratch, name), logdir / name)
    return runs


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port. Give a number up to 65535")
    return int(text)
