"""The options of an export as flags of the command."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from typing import Any, get_args

from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import DEFAULT_MAX_ERROR, DEFAULT_OPSET, InputSpec, Options, Precision

_Group = argparse._ActionsContainer
"""A parser, or a group of its flags."""


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    """Those that choose and cut the model. Each flag's `dest` is its option's name, and None stands for the default."""
    group = parser.add_argument_group("which model")
    weights = group.add_mutually_exclusive_group()
    weights.add_argument("--weights", metavar="CHECKPOINT", help="the checkpoint to use (default: the run's newest)")
    about = "use seeded initial weights, and mark the result as untrained"
    weights.add_argument("--untrained", action="store_true", help=about)
    group.add_argument(
        "--averaged",
        action=argparse.BooleanOptionalAction,
        help="use the moving averages that a checkpoint holds, or use its plain weights",
    )
    about = "the signature, logged graph, logged model, sub-model or method to use"
    group.add_argument("--signature", metavar="NAME", help=about)
    _repeatable(group, "--import", "imports", "MODULE", "load your own layers from this module, package or .py file")
    group.add_argument("--trust-code", action="store_true", help="let the model run Python code that it holds or names")

    group = parser.add_argument_group("inputs and outputs")
    about = "set an input's dimensions or type, as in image=batch,224,224,3 or image:uint8"
    _repeatable(group, "--shape", "input_signature", "NAME=DIMS", about, shape)
    _repeatable(group, "--input", "inputs", "SCOPE", "start the graph at a scope's output or a tensor")
    _repeatable(group, "--output", "outputs", "SCOPE", "end the graph at a scope's output or a tensor", _output)
    _repeatable(group, "--rename", "rename", "OLD=NEW", "give an input or output another name", _renaming)
    about = "move the channels of this input or output first, as from NHWC to NCHW"
    _repeatable(group, "--channels-first", "channels_first", "NAME", about)


def add_export_flags(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    group = parser.add_argument_group("precision")
    group.add_argument("--precision", choices=get_args(Precision), help="convert to this type, for a smaller file")
    defaults = ", ".join(f"{error} for {precision}" for precision, error in DEFAULT_MAX_ERROR.items())
    about = f"the relative error that --precision may cause in each output (default: {defaults})"
    group.add_argument("--max-error", type=float, metavar="E", help=about)
    _repeatable(group, "--keep-float", "keep_float", "SCOPE", "leave this scope out of --precision")

    group = parser.add_argument_group("conversion")
    group.add_argument("--opset", type=int, metavar="N", help=f"the ONNX opset (default: {DEFAULT_OPSET})")
    about = "do not fuse nodes across scopes, so that every scope keeps its output"
    group.add_argument("--no-optimize", dest="optimize", action="store_false", help=about)
    group.add_argument("--extensions", action="store_true", help="allow the text nodes of onnxruntime-extensions")
    _repeatable(group, "--metadata", "metadata", "KEY=VALUE", "add an entry to the file's metadata", _entry)
    add_verify_flags(group, "TensorFlow")
    group.add_argument("--profile", action="store_true", help="time each scope in ONNX Runtime")
    add_report_flags(parser)
    parser.set_defaults(usage_error=parser.error)


def add_verify_flags(group: _Group, reference: str) -> None:
    group.add_argument("--no-verify", dest="verify", action="store_false", help=f"do not compare with {reference}")
    add_sample_flag(group)


def add_sample_flag(group: _Group) -> None:
    about = "a file of real inputs to run on, with an array named for each input (default: generated inputs)"
    group.add_argument("--sample", metavar="X.npz", help=about)


def add_report_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="report as JSON")
    parser.add_argument("--verbose", action="store_true", help="show what TensorFlow and your modules print")


def add_mapping_flags(parser: argparse.ArgumentParser) -> None:
    """For a command that prints a mapping."""
    parser.add_argument("--ops", action="store_true", help="list each TensorFlow op, with the nodes that it became")
    parser.add_argument("--csv", action="store_true", help="report as CSV")


def check_one_format(args: argparse.Namespace) -> None:
    if args.csv and args.json:
        args.usage_error("--csv and --json exclude each other")


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that differ from their defaults, checked before TensorFlow's slow import."""
    given = {option.name: getattr(args, option.name, None) for option in fields(Options)}
    _refuse_two_values("--rename", given["rename"] or [], "names")
    _refuse_two_values("--metadata", given["metadata"] or [], "values")
    if given["sample"] and given["verify"] is False and not given["precision"] and not given["profile"]:
        args.usage_error("--sample is not allowed with --no-verify, unless --precision or --profile reads it")
    defaults = vars(Options())
    return {name: value for name, value in vars(Options.of(**given)).items() if value != defaults[name]}


def _refuse_two_values(flag: str, pairs: list[tuple[str, str]], what: str) -> None:
    last = dict(pairs)
    for key, value in pairs:
        if value != last[key]:
            raise ExportError(f"{flag} gives '{key}' two {what}, '{value}' and '{last[key]}'. Keep one of them.")


def _repeatable(
    group: _Group, flag: str, option: str, metavar: str, about: str, parse: Callable[[str], object] = str
) -> None:
    group.add_argument(flag, dest=option, action="append", type=parse, metavar=metavar, help=f"{about} (repeatable)")


def shape(text: str) -> InputSpec:
    try:
        return InputSpec.parse(text)
    except ExportError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _output(text: str) -> str:
    if text.endswith(".onnx"):
        raise argparse.ArgumentTypeError(f"it takes a scope or tensor to cut at. For the file, write -o {text}")
    return text


def _renaming(text: str) -> tuple[str, str]:
    old, _, new = text.rpartition("=")
    if not old or not new:
        raise argparse.ArgumentTypeError(f"{text!r} is not OLD=NEW")
    return old, new


def _entry(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value
