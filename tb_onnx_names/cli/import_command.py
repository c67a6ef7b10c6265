"""`tb-onnx-names import`: converts an ONNX file, checks it against ONNX Runtime, and saves or logs the result."""

import argparse
from pathlib import Path

from tb_onnx_names.cli import flags, terminal
from tb_onnx_names.mapping.tree import headline, summary


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    about = "Convert an ONNX model to TensorFlow, with its names as scopes, and check it against ONNX Runtime."
    parser = subparsers.add_parser(
        "import", help="bring an ONNX model into TensorFlow", description=about, allow_abbrev=False
    )
    parser.add_argument("model", type=Path, metavar="MODEL.onnx", help="the ONNX file")
    parser.add_argument(
        "-o", dest="saved_model", type=Path, metavar="SAVED_MODEL", help="write a SavedModel to this folder"
    )
    parser.add_argument("--logdir", type=Path, metavar="DIR", help="log the graph and its mapping for TensorBoard")
    about = "fix or free an input's dimensions, as in image=batch,3,224,224 (repeatable)"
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
    lines = summary(mapping)
    lines += [mapping["verification"]["message"]] if "message" in mapping["verification"] else []
    lines += [f"TensorFlow calls the scope '{path}' '{name}'" for path, name in list(renamed.items())[:5]]
    lines += [f"and renames {len(renamed) - 5} more, which --json lists"] if len(renamed) > 5 else []
    lines += [f"Wrote the SavedModel {result.saved_model}"] if result.saved_model else []
    lines += [f"Logged the graph and its mapping in {result.run}"] if result.run else []
    lines += [] if result.saved_model or result.run else ["Nothing was written. Keep the result with -o or --logdir."]
    terminal.show(lines)
    return 0
