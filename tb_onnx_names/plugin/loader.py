"""TensorBoard's entry point. An import error here would stop TensorBoard, so the rest is imported in `load`."""

import argparse

from tensorboard.plugins import base_plugin


class Loader(base_plugin.TBLoader):
    def define_flags(self, parser: argparse.ArgumentParser) -> None:
        group = parser.add_argument_group("ONNX tab (tb-onnx-names)")
        group.add_argument(
            "--onnx_names_model_dir",
            metavar="DIR",
            action="append",
            default=[],
            help="Where else weights may lie: DIR/x belongs to the run x. Repeatable.",
        )
        group.add_argument(
            "--onnx_names_import",
            metavar="MODULE",
            action="append",
            default=[],
            help="A module or .py file with your own layers and activations. Repeatable.",
        )
        group.add_argument(
            "--onnx_names_trust_code",
            action="store_true",
            help="Let stored models run Python code that they hold or name. Whoever can write to the log folder "
            "can then run code as you.",
        )
        group.add_argument(
            "--onnx_names_allow_host",
            metavar="NAME",
            action="append",
            default=[],
            help="A name under which the tab answers over plain http, beside localhost, addresses and this machine's "
            "own name. Repeatable.",
        )
        group.add_argument(
            "--onnx_names_cache_gb",
            metavar="GB",
            type=_positive,
            default=10.0,
            help="The size of the cache of exports. (default: %(default)s)",
        )
        group.add_argument(
            "--onnx_names_timeout",
            metavar="SECONDS",
            type=_positive,
            default=600.0,
            help="How long one stage of an export may take before it counts as hung. (default: %(default)s)",
        )

    def load(self, context: base_plugin.TBContext) -> base_plugin.TBPlugin:
        from tb_onnx_names.plugin.routes import Plugin

        return Plugin(context)


def _positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)
