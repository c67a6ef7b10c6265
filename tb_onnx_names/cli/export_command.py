"""`tb-onnx-names export`: writes the ONNX file and its mapping, and says what went into them."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tb_onnx_names.cli import flags, terminal
from tb_onnx_names.mapping.summary import headline, summary
from tb_onnx_names.options import Options

if TYPE_CHECKING:
    from tb_onnx_names.runs import Stored


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    about = "Export a run or a stored model to ONNX, keeping your names. The file is checked against TensorFlow."
    parser = subparsers.add_parser(
        "export", help="export a run or model to ONNX", description=about, allow_abbrev=False
    )
    parser.add_argument("source", metavar="SOURCE", help="a run's folder, or a model's file or folder")
    about = "the ONNX file to write, which gets its mapping beside it (default: %(default)s)"
    parser.add_argument("-o", dest="path", default="model.onnx", metavar="FILE", help=about)
    flags.add_export_flags(parser)
    parser.set_defaults(run=run)


def select(source: str, options: dict[str, Any], need_weights: bool = True) -> "Stored":
    """Comes before TensorFlow's import, so that a mistyped path or a run without weights is refused at once."""
    from tb_onnx_names import runs

    return runs.select(source, Options.of(**options), need_weights=need_weights)


def wrote(files: Iterable[Path]) -> list[str]:
    return [f"Wrote {file} ({file.stat().st_size:,} bytes)" for file in files]


def run(args: argparse.Namespace) -> int:
    options = flags.given_options(args)
    with terminal.working(args.verbose) as progress:
        stored = select(args.source, options)
        from tb_onnx_names import pipeline

        result = pipeline.export(stored, args.path, progress=progress, **options)
    if args.json:
        terminal.show_json({"path": str(result.path), "files": [*map(str, result.files)], **headline(result.mapping)})
    else:
        terminal.show([*summary(result.mapping), *wrote(result.files)])
    return 0
