"""Finds a rank for each input and output whose graph leaves it open, since an ONNX file must state one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import tensorflow as tf

from tb_onnx_names.checks.sample import read_sample, shapes_in
from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.errors import ExportError
from tb_onnx_names.program import execute
from tb_onnx_names.program.edit import downstream, producers, readers, upstream, with_ops
from tb_onnx_names.program.examples import examples, inputs_of
from tb_onnx_names.program.program import Op, Port, Program, Shape, Tensors, Weights
from tb_onnx_names.program.shapes import with_shapes

_HIGHEST_RANK = 6
_UNLIKELY_SIZE = 10_007
"""If an axis may have this size, no weight fixes it."""
_NEAR = 200
"""So many ops after an input are asked which shapes they take."""
_MOST_OFFERS = 12


def sample_ranks(program: Program, sample: object, rename: Mapping[str, str]) -> dict[str, int]:
    """The rank that the user's sample has for each input that has none."""
    if sample is None or all(port.tensor.shape is not None for port in program.inputs):
        return {}
    shapes = shapes_in(sample, [rename.get(port.name, port.name) for port in program.inputs])
    pairs = zip(program.inputs, shapes, strict=False)
    return {port.name: len(shape) for port, shape in pairs if port.tensor.shape is None}


def with_input_ranks(program: Program, ranks: Mapping[str, int]) -> Program:
    """An input gets its rank from `ranks`, or else the only one that its ops take. Without either it stays open."""
    inputs = list(program.inputs)
    for index, port in enumerate(inputs):
        if port.tensor.shape is None:
            shape = _Fitting(replace(program, inputs=tuple(inputs)), port).shape(ranks.get(port.name))
            inputs[index] = replace(port, tensor=port.tensor._replace(shape=shape))
    if tuple(inputs) == program.inputs:
        return program
    return with_ops(replace(program, inputs=tuple(inputs)), with_shapes(program.ops, [port.tensor for port in inputs]))


def with_output_ranks(program: Program, weights: Weights, sample: object) -> Program:
    """An output whose rank depends on the data gets the one that it has for the sample, or for seeded inputs.

    Only its port says so. Its tensor keeps no shape, so that nothing is converted on the strength of it.
    """
    open_tensors = [port.tensor.name for port in program.outputs if port.tensor.shape is None]
    if not open_tensors:
        return program
    for feeds in _offers(program, sample):
        try:
            found = dict(zip(open_tensors, execute.run(program, feeds, weights, open_tensors, 0), strict=True))
        except (tf.errors.OpError, Rejected):
            continue
        outputs = []
        for port in program.outputs:
            if port.tensor.name in found:
                port = replace(port, dims=(None,) * np.ndim(found[port.tensor.name]))
            outputs.append(port)
        return replace(program, outputs=tuple(outputs))
    return program


def _offers(program: Program, sample: object) -> Iterable[Tensors]:
    inputs = inputs_of(program)
    if sample is None or not shapes_in(sample, [each.name for each in inputs]):
        return islice(examples(program), _MOST_OFFERS)
    feeds = read_sample(sample, inputs)
    return [{port.tensor.name: feeds[port.name] for port in program.inputs}]


class _Fitting:
    """Asks TensorFlow's shape functions which shapes the ops after one input take."""

    def __init__(self, program: Program, port: Port) -> None:
        self._tensor = port.tensor
        self._others = [other.tensor for other in program.inputs if other is not port]
        following = downstream(readers(program.ops), [port.tensor.name])
        near = [op for op in program.ops if op in following][:_NEAR]
        needed = upstream(producers(program.ops), [tensor.name for op in near for tensor in op.outputs])
        self._ops: Sequence[Op] = [op for op in program.ops if op in needed]

    def shape(self, rank: int | None) -> Shape:
        if rank is None:
            fitting = [each for each in range(_HIGHEST_RANK + 1) if self._fits((None,) * each)]
            if len(fitting) != 1:
                return None
            (rank,) = fitting
        return tuple(self._size(axis, rank) if axis else None for axis in range(rank))

    def _size(self, axis: int, rank: int) -> int | None:
        """The size that a weight fixes an axis at, such as the number of features, or None."""

        def fits(size: int) -> bool:
            return self._fits(tuple(size if each == axis else None for each in range(rank)))

        weights = [op.outputs[0].shape or () for op in self._ops if op.type in ("Variable", "Const")]
        sizes = sorted({size for shape in weights for size in shape if size})
        fitting = [] if fits(_UNLIKELY_SIZE) else list(filter(fits, sizes))
        # An axis that is broadcast takes 1 too, and a convolution takes multiples of its channels as groups.
        return next((size for size in fitting if size > 1), min(fitting, default=None))

    def _fits(self, shape: Shape) -> bool:
        try:
            with_shapes(self._ops, [*self._others, self._tensor._replace(shape=shape)])
        except ExportError:
            return False
        return True
