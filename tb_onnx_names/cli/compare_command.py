"""`tb-onnx-names compare`: holds an ONNX file that was made elsewhere against a run or a model."""

import argparse
import sys
from pathlib import Path

from tb_onnx_names.cli import flags, terminal
from tb_onnx_names.cli.export_command import select, wrote
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping import files
from tb_onnx_names.mapping.summary import summary
from tb_onnx_names.mapping.table import to_csv
from tb_onnx_names.mapping.tree import tree
from tb_onnx_names.options import DEFAULT_MAX_ERROR, Options


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    about = (
        "Compare any ONNX file with a run or a model. Shows which nodes belong to each scope, and the first scope "
        "at which the file computes something else."
    )
    parser = subparsers.add_parser(
        "compare",
        help="compare an ONNX file with a run or model",
        description=about,
        epilog="The exit status is 0 if the file matches, 1 if it differs or is refused, and 2 for wrong usage.",
        allow_abbrev=False,
    )
    parser.add_argument("source", metavar="SOURCE", help="a run's folder, or a model's file or folder")
    parser.add_argument("file", metavar="FILE.onnx", help="the ONNX file, which is only read")
    about = "write a copy of the file that has the model's names, with its mapping beside it"
    parser.add_argument("-o", dest="named", metavar="FILE", help=about)
    flags.add_model_flags(parser)

    group = parser.add_argument_group("comparison")
    flags.add_sample_flag(group)
    about = (
        f"the relative error allowed in each output (default: {DEFAULT_MAX_ERROR['float16']} for a float16 file, "
        f"{DEFAULT_MAX_ERROR['int8']} for an int8 file, and only rounding for any other)"
    )
    group.add_argument("--max-error", type=float, metavar="E", help=about)
    group.add_argument("--profile", action="store_true", help="time each scope in ONNX Runtime")
    flags.add_mapping_flags(parser)
    flags.add_report_flags(parser)
    parser.set_defaults(run=run, usage_error=parser.error)


def run(args: argparse.Namespace) -> int:
    flags.check_one_format(args)
    if args.source.lower().endswith(".onnx") and not Path(args.source).is_dir():
        args.usage_error("the run or model comes first, and the ONNX file second")
    options = flags.given_options(args)
    if "://" not in args.file and not Path(args.file).expanduser().is_file():  # Before TensorFlow's slow import.
        raise ExportError(f"'{args.file}' is not a file. Give the path of an ONNX model.")
    with terminal.working(args.verbose) as show_stage:
        stored = select(args.source, options)
        from tb_onnx_names import comparison

        def progress(stage: str) -> None:
            show_stage("Comparing" if stage == "verify" else stage)

        others = comparison.checkpoints_of(args.source, Options.of(**options))
        result = comparison.compare(stored, args.file, args.named, progress=progress, others=others, **options)

    if args.json:
        terminal.show_json(result.mapping)
    elif args.csv:
        sys.stdout.buffer.write(to_csv(result.mapping))
    else:
        # The verdict comes last, where it stays on the screen after a long tree.
        terminal.show([*tree(result.mapping, args.ops), "", *summary(result.mapping)])
        if result.path:
            terminal.show(wrote([result.path, files.mapping_path(result.path)]))
    return 1 if result.differs else 0
