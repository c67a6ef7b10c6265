"""`tb-onnx-names import`: converts an ONNX file, checks it against ONNX Runtime, and saves or logs the result."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from tb_onnx_names.cli import flags, terminal
from tb_onnx_names.mapping.summary import headline, summary

_MOST_RENAMED = 5


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    about = "Convert an ONNX model to TensorFlow. Its names become scopes. The result is checked against ONNX Runtime."
    parser = subparsers.add_parser(
        "import", help="bring an ONNX model into TensorFlow", description=about, allow_abbrev=False
    )
    parser.add_argument("model", type=Path, metavar="MODEL.onnx", help="the ONNX file")
    parser.add_argument(
        "-o", dest="saved_model", type=Path, metavar="SAVED_MODEL", help="write a SavedModel to this folder"
    )
    parser.add_argument("--logdir", type=Path, metavar="DIR", help="log the graph and its mapping for TensorBoard")
    about = "set an input's dimensions, as in image=batch,3,224,224 (repeatable)"
    parser.add_argument("--shape", action="append", default=[], type=flags.shape, metavar="NAME=DIMS", help=about)
    flags.add_verify_flags(parser.add_mutually_exclusive_group(), "ONNX Runtime")
    flags.add_report_flags(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    with terminal.working(args.verbose) as progress:
        from tb_onnx_names.backend.importing import import_model

        result = import_model(
            args.model,
            args.saved_model,
            args.logdir,
            shapes=args.shape,
            verify=args.verify,
            sample=args.sample,
            progress=progress,
        )
    mapping = result.mapping
    renamed = {scope["path"]: scope["name_scope"] for scope in mapping["scopes"] if "name_scope" in scope}
    if args.json:
        written = {"saved_model": result.saved_model and str(result.saved_model), "run": result.run and str(result.run)}
        terminal.show_json({**written, **headline(mapping), "renamed": renamed})
        return 0
    terminal.show(summary(mapping))
    if "message" in mapping["verification"]:
        terminal.show([mapping["verification"]["message"]])
    terminal.show(_renamed_lines(renamed))
    terminal.show(_written_lines(result.saved_model, result.run))
    return 0


def _renamed_lines(renamed: dict[str, str]) -> Iterator[str]:
    for path, name in list(renamed.items())[:_MOST_RENAMED]:
        yield f"TensorFlow calls the scope '{path}' '{name}'"
    if len(renamed) > _MOST_RENAMED:
        yield f"and renames {len(renamed) - _MOST_RENAMED} more, which --json lists"


def _written_lines(saved_model: Path | None, run: Path | None) -> Iterator[str]:
    if saved_model:
        yield f"Wrote the SavedModel {saved_model}"
    if run:
        yield f"Logged the graph and its mapping in {run}"
    if not saved_model and not run:
        yield "Nothing was written. Keep the result with -o or --logdir."
