"""Seeded inputs for a Program that has no ONNX model to tell which values it takes."""

from collections.abc import Iterator

import numpy as np

from tb_onnx_names.checks.domains import Domain
from tb_onnx_names.checks.inputs import generated
from tb_onnx_names.checks.sample import Input
from tb_onnx_names.program.edit import downstream, producers, readers
from tb_onnx_names.program.execute import HELD_IN_FLOAT32
from tb_onnx_names.program.program import Port, Program, Tensors


def examples(program: Program) -> Iterator[Tensors]:
    """Sets of inputs, small ones first, to offer until the model takes one. None if an input's rank is unknown."""
    if any(port.tensor.shape is None for port in program.inputs):
        return
    known = {port.name: Domain(keys=_vocabulary(program, port)) for port in program.inputs}
    weights = [op.outputs[0].shape or () for op in program.ops if op.type == "Variable"]
    for feeds in generated(inputs_of(program), known, [[size or 0 for size in shape] for shape in weights], trial=0):
        yield {port.tensor.name: feeds[port.name] for port in program.inputs}


def inputs_of(program: Program) -> list[Input]:
    return [Input.of(port.name, _dtype(port), port.dims or port.tensor.shape or ()) for port in program.inputs]


def _dtype(port: Port) -> np.dtype:
    dtype = port.tensor.dtype
    return np.dtype(np.float32 if dtype.name in HELD_IN_FLOAT32 else dtype.as_numpy_dtype)


def _vocabulary(program: Program, port: Port) -> list[bytes]:
    """The words that an input of text is looked up among."""
    if port.tensor.dtype.name != "string":
        return []
    reached, made_by = downstream(readers(program.ops), [port.tensor.name]), producers(program.ops)
    for op in program.ops:
        keys = made_by[op.inputs[1]] if op.type == "Lookup" and op in reached else None
        if keys and keys.type == "Const" and keys.outputs[0].dtype.name == "string":
            return list(keys.attr("value"))
    return []
