"""`tb-onnx-names map`: the mapping as a tree, and the review of its names."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any, cast

from tb_onnx_names.cli import flags, terminal
from tb_onnx_names.cli.export_command import select
from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping import files
from tb_onnx_names.mapping.review import Finding, review
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.mapping.summary import summary
from tb_onnx_names.mapping.table import to_csv
from tb_onnx_names.mapping.tree import tree


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    about = "Show each scope beside the ONNX nodes that it becomes. Then list the names that you did not choose."
    parser = subparsers.add_parser(
        "map", help="show which nodes each scope becomes", description=about, allow_abbrev=False
    )
    parser.add_argument("source", metavar="SOURCE_OR_ONNX", help="a run, a model, an .onnx file or a .mapping.json")
    about = "show only the scopes, which needs no weights and converts nothing"
    parser.add_argument("--preview", action="store_true", help=about)
    parser.add_argument("--check", action="store_true", help="exit with 1 if any name is not one that you chose")
    flags.add_mapping_flags(parser)
    flags.add_export_flags(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    flags.check_one_format(args)
    try:
        mapping = _mapping(args, flags.given_options(args))
    except ExportError as error:
        if error.mapping and not (args.json or args.csv):
            terminal.show([*tree(cast(ModelMapping, error.mapping), args.ops), ""])
        raise
    findings = review(mapping)
    if args.json:
        terminal.show_json({**mapping, "findings": findings})
    elif args.csv:
        sys.stdout.buffer.write(to_csv(mapping))
    else:
        terminal.show([*summary(mapping), "", *tree(mapping, args.ops), *_review_lines(findings)])
    if args.check and findings:
        terminal.show([f"error: {_count(findings)}."], sys.stderr)
        return 1
    return 0


def _mapping(args: argparse.Namespace, options: dict[str, Any]) -> ModelMapping:
    name = args.source.lower()
    if name.endswith((".onnx", ".mapping.json")) and not Path(args.source).is_dir():
        if options:
            args.usage_error(
                f"'{args.source}' is already exported, so {listed(options)} cannot change it. Give its run instead"
            )
        return files.read(args.source) if name.endswith(".json") else _mapping_of_file(Path(args.source))
    with terminal.working(args.verbose) as progress, tempfile.TemporaryDirectory() as scratch:
        stored = select(args.source, options, need_weights=not args.preview)
        from tb_onnx_names import pipeline

        if args.preview:
            return pipeline.preview(stored, **options)
        return pipeline.export(stored, Path(scratch, "model.onnx"), progress=progress, **options).mapping


def _mapping_of_file(path: Path) -> ModelMapping:
    from tb_onnx_names.mapping import onnx_file

    own, beside = onnx_file.describe(path), files.mapping_path(path)
    if not beside.exists():
        return own
    mapping = files.read(beside)
    if onnx_file.same_graph(mapping, own):
        return mapping
    terminal.show([f"'{beside}' describes another model. This is what '{path}' itself holds."], sys.stderr)
    return own


def _review_lines(findings: list[Finding]) -> list[str]:
    lines = [line for finding in findings for line in (f"  {finding['message']}", f"      {finding['code']}")]
    return ["", f"{_count(findings)}:", *lines] if findings else []


def _count(findings: list[Finding]) -> str:
    return "1 name to review" if len(findings) == 1 else f"{len(findings)} names to review"
