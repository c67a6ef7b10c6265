"""The command `tb-onnx-names`. Each subcommand is a module that imports TensorFlow only once it runs."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence

from tb_onnx_names.cli import compare_command, demo_command, export_command, import_command, map_command, terminal
from tb_onnx_names.errors import ExportError

_COMMANDS = (export_command, map_command, compare_command, import_command, demo_command)


def start() -> int:
    """Runs the command in a process of its own.

    The garbage collector would spend over a second on TensorFlow's objects, as they are imported and at the exit.
    """
    gc.set_threshold(200_000)
    try:
        return main()
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 when done, 1 when refused or failed, and 128 plus the signal when stopped. Wrong usage exits with 2."""
    args = build_parser().parse_args(argv)
    # The user's keras.json may name another backend. Their saved models load on this one all the same.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    try:
        with terminal.stoppable():
            status = _run(args)
            sys.stdout.flush()
            return status
    except terminal.Stopped as stop:
        terminal.show(["Stopped."], sys.stderr)
        return 128 + stop.signal
    except BrokenPipeError:
        # The reader (`head`) has seen enough. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + getattr(signal, "SIGPIPE", 0)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tb-onnx-names",
        description="Export TensorBoard runs to ONNX with your own names, and bring ONNX back into TensorFlow.",
        epilog="The exit status is 0 when done, 1 when refused or failed, and 2 for wrong usage.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(subparsers)
    return parser


def _run(args: argparse.Namespace) -> int:
    try:
        return args.run(args)
    except ExportError as error:
        if getattr(args, "json", False):
            terminal.show_json({"error": str(error), "mapping": error.mapping})
        terminal.show(f"error: {error}".split("\n"), sys.stderr)
        return 1


class _Version(argparse.Action):
    """Looks the version up only when asked: `importlib.metadata` takes longer than the rest of `--help`."""

    def __call__(self, parser: argparse.ArgumentParser, *args: object, **kwargs: object) -> None:
        from importlib.metadata import version

        print(parser.prog, version("tb-onnx-names"))
        parser.exit()
