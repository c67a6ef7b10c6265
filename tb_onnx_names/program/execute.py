"""Runs a Program in eager TensorFlow, op by op, so that any tensor can be read and none outlives its last use."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.program import missing_kernels, tf_private
from tb_onnx_names.program.program import Body, Op, Program, Weights

Observer = Callable[[str, tf.Tensor], tf.Tensor]
"""Is shown each tensor of the main graph, by name, and returns the tensor to go on with."""

HELD_IN_FLOAT32 = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
MOST_ITERATIONS = 100_000
_OPS_IN_A_LOOP = 512
"""How many ops to keep decoded, so that a loop does not decode its body at each iteration."""


def run(
    program: Program, feeds: Mapping[str, np.ndarray], weights: Weights, tensors: Sequence[str]
) -> list[np.ndarray]:
    """The values of tensors of the main graph."""
    wanted = set(tensors)
    found: dict[str, np.ndarray] = {}

    def keep(name: str, tensor: tf.Tensor) -> tf.Tensor:
        if name in wanted:
            found[name] = as_array(tensor)
        return tensor

    observe(program, feeds, weights, keep)
    return [found[name] for name in tensors]


def observe(program: Program, feeds: Mapping[str, np.ndarray], weights: Weights, observer: Observer) -> None:
    # On the CPU, since a GPU multiplies float32 with fewer bits by default.
    with tf_private.eager_mode(), tf.device("/CPU:0"):
        inputs = [port.tensor for port in program.inputs]
        values = [observer(each.name, as_tensor(feeds[each.name], each.dtype)) for each in inputs]
        _run_body(Body(tuple(inputs), program.ops, ()), values, weights, observer)


def compute(op: Op, arrays: Sequence[np.ndarray], dtypes: Sequence[tf.DType]) -> list[np.ndarray]:
    """The outputs of one op that reads no variable."""
    with tf_private.eager_mode(), tf.device("/CPU:0"):
        return [as_array(tensor) for tensor in _run_op(op, list(map(as_tensor, arrays, dtypes)), {})]


def as_tensor(array: np.ndarray, dtype: tf.DType) -> tf.Tensor:
    return tf.constant(np.asarray(array, dtype.as_numpy_dtype), dtype)


def as_array(tensor: tf.Tensor) -> np.ndarray:
    """A view of the tensor. bfloat16 and 8-bit floats become float32, as they do in the ONNX file."""
    array = np.asarray(tf_private.array_view(tensor), object if tensor.dtype == tf.string else None)
    return array.astype(np.float32) if tensor.dtype.name in HELD_IN_FLOAT32 else array


def _run_body(
    body: Body, inputs: Sequence[tf.Tensor], weights: Weights, observer: Observer | None = None
) -> list[tf.Tensor]:
    values = {tensor.name: value for tensor, value in zip(body.inputs, inputs, strict=True)}
    readers = Counter([*body.outputs, *(name for op in body.ops for name in op.inputs)])
    for op in body.ops:
        results = _run_op(op, [values[name] for name in op.inputs], weights)
        for name in op.inputs:
            readers[name] -= 1
            if not readers[name]:
                del values[name]
        for tensor, result in zip(op.outputs, results, strict=False):
            values[tensor.name] = observer(tensor.name, result) if observer else result
    return [values[name] for name in body.outputs]


def _run_op(op: Op, inputs: list[tf.Tensor], weights: Weights) -> Sequence[tf.Tensor]:
    if op.definition:
        return _run_body(op.definition(), inputs, weights)
    match op.type:
        case "Identity":
            return inputs
        case "Const":
            small = math.prod(dim.size for dim in op.attrs["value"].tensor.tensor_shape.dim) < 1024
            return [_small_constant(op) if small else _constant(op)]
        case "Variable":
            return [as_tensor(weights[op.name], op.outputs[0].dtype)]
        case "If":
            return _run_body(op.bodies["then_branch" if inputs[0] else "else_branch"], inputs[1:], weights)
        case "While":
            for _ in range(MOST_ITERATIONS):
                if not _run_body(op.bodies["cond"], inputs, weights)[0]:
                    return inputs
                inputs = _run_body(op.bodies["body"], inputs, weights)
            raise tf.errors.OutOfRangeError(None, None, f"'{op.name}' still runs after {MOST_ITERATIONS} iterations")
        case "Cholesky":  # Where it fails, TensorFlow leaves the upper triangle as the memory was.
            return [tf.linalg.band_part(_run_kernel(op, inputs, {})[0], -1, 0)]
        case "Lookup":
            queries, keys, values, default = inputs
            initializer = tf.lookup.KeyValueTensorInitializer(keys, values)
            return [tf.lookup.StaticHashTable(initializer, default, experimental_is_anonymous=True).lookup(queries)]
    if op.type in missing_kernels.CUDNN:
        return missing_kernels.recur(op.attr("rnn_mode"), op.attr("time_major", True), inputs)
    if op.type in _CHANNELS_LAST_ONLY and op.attr("data_format", "").startswith("NC"):
        return _run_channels_last(op, inputs)
    return _run_on_cpu(op, inputs, {})


def _run_on_cpu(op: Op, inputs: list[tf.Tensor], changed: Mapping[str, Any]) -> Sequence[tf.Tensor]:
    if op.type not in missing_kernels.CONVOLUTIONS:
        return _run_kernel(op, inputs, changed)
    dilations = changed.get("dilations", op.attr("dilations"))
    return missing_kernels.convolve(
        op.type, lambda xs, more: _run_kernel(op, xs, {**changed, **more}), inputs, dilations
    )


def _run_kernel(op: Op, inputs: list[tf.Tensor], changed: Mapping[str, object]) -> Sequence[tf.Tensor]:
    attrs = tuple(itertools.chain.from_iterable((name, changed.get(name, value)) for name, value in _attrs(op)))
    return tf_private.run_kernel(op.type, len(op.outputs), inputs, attrs)


def _constant(op: Op) -> tf.Tensor:
    return as_tensor(op.attr("value"), op.outputs[0].dtype)


_small_constant = lru_cache(_OPS_IN_A_LOOP)(_constant)


_CHANNELS_LAST_ONLY = {
    "Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv3DBackpropInputV2",
    "MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D", "DepthToSpace", "SpaceToDepth",
}  # fmt: skip
"""Graphs from GPU machines hold these with channels first, for which TensorFlow has no CPU kernel."""


def _run_channels_last(op: Op, inputs: list[tf.Tensor]) -> Sequence[tf.Tensor]:
    layout = op.attr("data_format")
    last = [0, *range(2, len(layout)), 1]
    changed: dict[str, object] = {"data_format": "".join(layout[axis] for axis in last)}
    for name in ("strides", "dilations", "ksize", "explicit_paddings"):
        if values := op.attr(name):
            changed[name] = np.reshape(values, (len(last), -1))[last].ravel().tolist()
    if "Backprop" in op.type:
        inputs = [tf.gather(inputs[0], last), inputs[1], tf.transpose(inputs[2], last)]
    else:
        inputs = [tf.transpose(inputs[0], last), *inputs[1:]]
    return [tf.transpose(_run_on_cpu(op, inputs, changed)[0], np.argsort(last))]


@lru_cache(_OPS_IN_A_LOOP)
def _attrs(op: Op) -> list[tuple[str, object]]:
    declared = tf_private.op_definition(op.type).attr
    return [(each.name, _attr(op, each.name)) for each in declared if each.name in op.attrs]


def _attr(op: Op, name: str) -> object:
    attr = op.attrs[name]
    match attr.WhichOneof("value"):
        case "s":
            return attr.s
        case "type":
            return attr.type
    return op.attr(name)
