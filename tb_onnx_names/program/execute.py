"""Runs a Program in eager TensorFlow, op by op, so that any tensor can be read and none outlives its last use."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tb_onnx_names.checks import stopping
from tb_onnx_names.checks.trials import Endless
from tb_onnx_names.program import cpu_kernels, missing_kernels, tf_private
from tb_onnx_names.program.cpu_kernels import Compute
from tb_onnx_names.program.draws import DRAWS
from tb_onnx_names.program.given_draws import given
from tb_onnx_names.program.program import Body, Op, Program, Weights

Observer = Callable[[str, tf.Tensor], tf.Tensor]
"""Is shown each tensor of the main graph, by name, and returns the tensor to go on with."""

HELD_IN_FLOAT32 = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
MOST_ITERATIONS = 100_000
"""Of one loop."""
_FEW_ITERATIONS = 1000
"""Of all loops together. So many are run however long they take, so that a slow machine gives the same verdict."""
_SMALL_CONSTANT = 1024
"""Values. A larger constant is decoded when it is needed, and let go after that."""


def run(
    program: Program,
    feeds: Mapping[str, np.ndarray],
    weights: Weights,
    tensors: Sequence[str],
    seconds: float | None = None,
) -> list[np.ndarray]:
    """The values of tensors of the main graph."""
    wanted = set(tensors)
    found: dict[str, np.ndarray] = {}

    def keep(name: str, tensor: tf.Tensor) -> tf.Tensor:
        if name in wanted:
            found[name] = as_array(tensor)
        return tensor

    observe(program, feeds, weights, keep, seconds)
    return [found[name] for name in tensors]


def observe(
    program: Program,
    feeds: Mapping[str, np.ndarray],
    weights: Weights,
    observer: Observer,
    seconds: float | None = None,
    inside: Observer | None = None,
) -> None:
    """Raises `Endless` where a loop goes on for longer than `seconds`, and `Rejected` where a window does not fit.

    `inside` is shown the tensors within composites, loops and branches.
    """
    # On the CPU, since a GPU multiplies float32 with fewer bits by default.
    with tf_private.eager_mode(), tf.device("/CPU:0"):
        inputs = [port.tensor for port in program.inputs]
        values = [observer(each.name, as_tensor(feeds[each.name], each.dtype)) for each in inputs]
        _Run(weights, seconds, inside).body(Body(tuple(inputs), program.ops, ()), values, observer)


def compute(op: Op, arrays: Sequence[np.ndarray], dtypes: Sequence[tf.DType]) -> list[np.ndarray]:
    """The outputs of one op that reads no variable."""
    with tf_private.eager_mode(), tf.device("/CPU:0"):
        return [as_array(tensor) for tensor in _Run({}, None).prepare(op)(list(map(as_tensor, arrays, dtypes)))]


def as_tensor(array: np.ndarray, dtype: tf.DType) -> tf.Tensor:
    return tf.constant(np.asarray(array, dtype.as_numpy_dtype), dtype)


def as_array(tensor: tf.Tensor) -> np.ndarray:
    """A view of the tensor. bfloat16 and 8-bit floats become float32, as they do in the ONNX file."""
    array = np.asarray(tf_private.array_view(tensor), object if tensor.dtype == tf.string else None)
    return array.astype(np.float32) if tensor.dtype.name in HELD_IN_FLOAT32 else array


class _Step(NamedTuple):
    op: Op
    compute: Compute
    spent: list[str]
    """The tensors that no later op reads."""


class _Run:
    """One run of a program. A body is decoded once, however often a loop runs it."""

    def __init__(self, weights: Weights, seconds: float | None, inside: Observer | None = None) -> None:
        self._weights, self._inside = weights, inside
        self._deadline = time.monotonic() + (stopping.MOST_SECONDS if seconds is None else seconds)
        self._iterations = 0
        self._steps: dict[Body, list[_Step]] = {}

    def body(self, body: Body, inputs: Sequence[tf.Tensor], observer: Observer | None = None) -> list[tf.Tensor]:
        observer = observer or self._inside
        if body not in self._steps:
            self._steps[body] = self._decode(body)
        values = {tensor.name: value for tensor, value in zip(body.inputs, inputs, strict=True)}
        for op, compute, spent in self._steps[body]:
            results = compute([values[name] for name in op.inputs])
            for name in spent:
                del values[name]
            for tensor, result in zip(op.outputs, results, strict=False):
                values[tensor.name] = observer(tensor.name, result) if observer else result
        return [values[name] for name in body.outputs]

    def prepare(self, op: Op) -> Compute:
        if definition := op.definition:
            return lambda inputs: self.body(definition(), inputs)
        match op.type:
            case "Identity":
                return list
            case "Const" if math.prod(dim.size for dim in op.attrs["value"].tensor.tensor_shape.dim) < _SMALL_CONSTANT:
                constant = _constant(op)
                return lambda inputs: [constant]
            case "Const":
                return lambda inputs: [_constant(op)]
            case "Variable":
                return lambda inputs: [as_tensor(self._weights[op.name], op.outputs[0].dtype)]
            case "If":
                return lambda inputs: self.body(op.bodies["then_branch" if inputs[0] else "else_branch"], inputs[1:])
            case "While":
                return partial(self._loop, op)
            case "Lookup":
                return _look_up
        if op.type in DRAWS:
            return partial(given, op)
        if op.type in missing_kernels.CUDNN:
            return partial(missing_kernels.recur, op.attr("rnn_mode"), op.attr("time_major", True))
        return cpu_kernels.kernel_of(op)

    def _decode(self, body: Body) -> list[_Step]:
        last_reader = {name: op for op in body.ops for name in op.inputs if name not in body.outputs}
        steps = {op: _Step(op, self.prepare(op), []) for op in body.ops}
        for name, op in last_reader.items():
            steps[op].spent.append(name)
        return list(steps.values())

    def _loop(self, op: Op, state: list[tf.Tensor]) -> list[tf.Tensor]:
        turns = 0
        while self.body(op.bodies["cond"], state)[0]:
            if turns == MOST_ITERATIONS or (self._iterations >= _FEW_ITERATIONS and time.monotonic() > self._deadline):
                raise Endless(f"The loop '{op.name}' still runs after {turns:,} iterations.")
            state = self.body(op.bodies["body"], state)
            turns += 1
            self._iterations += 1
        return state


def _look_up(inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """A static table can neither be empty nor hold a row of values for a key, so it only finds each value's place."""
    queries, keys, values, default = inputs
    count = keys.shape[0]
    places = tf.zeros(queries.shape, tf.int64)
    if count:
        initializer = tf.lookup.KeyValueTensorInitializer(keys, tf.range(count, dtype=tf.int64))
        places = tf.lookup.StaticHashTable(initializer, count, experimental_is_anonymous=True).lookup(queries)
    return [tf.gather(tf.concat([values, tf.reshape(default, [1, *values.shape[1:]])], 0), places)]


def _constant(op: Op) -> tf.Tensor:
    return as_tensor(op.attr("value"), op.outputs[0].dtype)
