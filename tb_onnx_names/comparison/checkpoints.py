"""The other weights that a file may hold: the run's other checkpoints, and the moving averages."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from tb_onnx_names import runs, sources
from tb_onnx_names.comparison.causes import Alternative
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.runs import files
from tb_onnx_names.runs.stored import Stored
from tb_onnx_names.sources.memory import Memory

Others = Callable[[], Iterable[tuple[str, Stored]]]
"""Gives a run's checkpoints by label, the likeliest first. It is only called for a file that differs."""


def checkpoints_of(source: object, options: Options) -> Others:
    """Those of a run's folder. A model's own file, or a live model, has no others."""

    def others() -> Iterable[tuple[str, Stored]]:
        if isinstance(source, str | os.PathLike) and files.is_folder(files.normal(source)):
            return runs.describe(source).others(options, None)
        return ()

    return others


def alternatives(
    model: object, chosen: Source, others: Others, options: Options, memory: Memory
) -> Iterator[Alternative]:
    """`model` is what was loaded, and `chosen` says with which weights."""
    name = chosen["checkpoint"] or ""
    if "averaged" in chosen:
        averaged = not chosen["averaged"]
        label = "the moving averages" if averaged else "the weights beside the moving averages"
        load = partial(sources.load, model, replace(options, averaged=averaged), memory=memory)
        yield Alternative(name, label, "--averaged" if averaged else "--no-averaged", load)
    for label, stored in others():
        if label != name:
            load = partial(sources.load, stored, replace(options, untrained=False), memory=memory)
            yield Alternative(label, f"the checkpoint '{label}'", "--weights set to that checkpoint", load)
