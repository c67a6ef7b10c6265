"""Stateless random ops whose shape or seed is known only at run time. They keep TensorFlow's very numbers.

TensorFlow makes those with Philox 4x32-10 (Salmon et al., 2011), which turns a key and a counter into four *words* of
32 bits. That is integer arithmetic, done here in int64.
"""

import math

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program import execute
from tb_onnx_names.program.draws import FRACTION_BITS, RANDOM_BITS, STATELESS_FORMS, parameters_of
from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import onnx_array, onnx_type
from tb_onnx_names.to_onnx.lowering.registry import lowers

_T = ir.DataType
_WORD = 1 << 32
_ROUNDS = 10
_MULTIPLIERS = [0xCD9E8D57, 0xD2511F53]
"""Of the third word of the counter, and of the first."""
_KEY_STEPS = [0x9E3779B9, 0xBB67AE85]
_SCRAMBLING_KEY = [0x3EC8F720, 0x02461E29]
"""TensorFlow's key for turning a seed into a key and a counter."""
_PHILOX, _AUTO_SELECT = 1, 3
"""Values of the input `alg`. On a CPU, the second means the first."""


@lowers("StatelessRandomGetAlg")
def algorithm(b: OpBuilder, op: Op) -> Value:
    return b.const(_PHILOX, _T.INT32)


@lowers("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
def key_and_counter(b: OpBuilder, op: Op, seed: Value) -> list[Value]:
    return [*_scrambled(b, seed), algorithm(b, op)]


@lowers(*STATELESS_FORMS["RandomUniform"])
def uniform(b: OpBuilder, op: Op, shape: Value, *seed: Value) -> Value:
    return _shaped(b, _fractions(b, op, _words(b, op, shape, seed)), shape)


@lowers(*STATELESS_FORMS["RandomStandardNormal"])
def normal(b: OpBuilder, op: Op, shape: Value, *seed: Value) -> Value:
    """Box and Muller's method, which makes two normal numbers of two uniform ones."""
    fractions = _fractions(b, op, _words(b, op, shape, seed), in_own_steps=False)
    first, second = b.split(b.Reshape(fractions, [-1, 2]), 2, axis=1)
    radius = b.Sqrt(b.Mul(b.Log(b.Max(first, 1e-7)), -2))
    angle = b.Mul(second, 2 * math.pi)
    return _shaped(b, b.Mul(b.Concat(b.Sin(angle), b.Cos(angle), axis=1), radius), shape)


@lowers(*STATELESS_FORMS["RandomUniformInt"])
def integers(b: OpBuilder, op: Op, *inputs: Value) -> Value:
    shape, *seed, low, high = inputs
    bits = b.cast(_bits(b, op, shape, tuple(seed)), _T.UINT64)
    count = b.cast(b.Sub(b.cast(high), b.cast(low)), _T.UINT64)
    return b.Add(b.cast(b.Mod(bits, count)), b.cast(low))


@lowers(*RANDOM_BITS)
def random_bits(b: OpBuilder, op: Op, shape: Value, *seed: Value) -> Value:
    return _bits(b, op, shape, seed)


@lowers(*STATELESS_FORMS["TruncatedNormal"], *STATELESS_FORMS["Multinomial"], *STATELESS_FORMS["RandomShuffle"])
def only_as_a_constant(b: OpBuilder, op: Op, *inputs: Value) -> Value:
    arrays = [value.array for value in inputs if value.array is not None]
    if len(arrays) == len(inputs):
        (result,) = execute.compute(op, arrays, [b.tensors[name].dtype for name in op.inputs])
        return b.const(onnx_array(result))
    is_fixed = all(value.constant for value in parameters_of(op.type, inputs))
    remedy = "give it a constant seed" if is_fixed else "make what it draws from constant"
    raise Unsupported(
        f"ONNX cannot give the very numbers that TensorFlow gives for its seed. Draw without a seed, or {remedy}"
    )


def _is_wide(op: Op) -> bool:
    """Whether each value takes two words."""
    return op.outputs[0].dtype.size == 8


def _bits(b: OpBuilder, op: Op, shape: Value, seed: tuple[Value, ...]) -> Value:
    words = _words(b, op, shape, seed)
    return _shaped(b, _joined(b, words) if _is_wide(op) else words, shape)


def _fractions(b: OpBuilder, op: Op, words: Value, *, in_own_steps: bool = True) -> Value:
    """Numbers in [0, 1), from the low bits of the words. Halves have fewer of those, unless they are made of floats."""
    if _is_wide(op):
        bits, words = 52, _joined(b, words, low_first=False)
    else:
        bits = FRACTION_BITS.get(op.outputs[0].dtype.name, 23) if in_own_steps else 23
    elem = onnx_type(op.outputs[0].dtype) if _is_wide(op) else _T.FLOAT
    return b.Mul(b.cast(b.Mod(words, 1 << bits), elem), 2.0**-bits)


def _shaped(b: OpBuilder, values: Value, shape: Value) -> Value:
    """The first of the values, as many as the shape holds."""
    return b.Reshape(b.Slice(b.Reshape(values, [-1]), [0], _count(b, shape)), b.cast(shape))


def _count(b: OpBuilder, shape: Value) -> Value:
    return b.reduce("ReduceProd", b.Concat(b.cast(shape), [1], axis=0), None, keepdims=True)


def _words(b: OpBuilder, op: Op, shape: Value, seed: tuple[Value, ...]) -> Value:
    """At least as many words as the op needs, in rows of four. `seed` is a seed, or a key, a counter and `alg`."""
    if len(seed) == 3 and seed[2].scalar not in (_PHILOX, _AUTO_SELECT):
        raise Unsupported("of TensorFlow's algorithms, only Philox is exported. Pass alg='philox'")
    key, counter = _scrambled(b, seed[0]) if len(seed) == 1 else (b.cast(seed[0]), b.cast(seed[1]))
    rows = b.Add(b.Div(_count(b, shape), 2 if _is_wide(op) else 4), 1)
    steps = b.Mul(b.Unsqueeze(b.range(rows), [1]), [1, 0])
    return _philox(b, b.Add(steps, b.Slice(counter, [0], [2])), b.Concat(*_halves(b, key), axis=0))


def _scrambled(b: OpBuilder, seed: Value) -> tuple[Value, Value]:
    """The key and the counter that TensorFlow makes of a seed, as one number of 64 bits and as two."""
    words = _philox(b, b.Reshape(b.cast(seed), [1, 2]), b.const(_SCRAMBLING_KEY))
    key, upper = b.split(b.Reshape(_joined(b, words), [2]), 2, axis=0)
    return key, b.Concat([0], upper, axis=0)


def _philox(b: OpBuilder, counters: Value, key: Value) -> Value:
    """Four words for each row of `counters`, which holds two numbers of 64 bits. `key` holds two words."""
    even, odd = _halves(b, counters)
    for turn in range(_ROUNDS):
        low, high = _halves(b, b.Mul(b.Gather(even, [1, 0], axis=1), _MULTIPLIERS))
        round_key = b.Mod(b.Add(key, np.array(_KEY_STEPS, np.int64) * turn), _WORD)
        even, odd = b.BitwiseXor(b.BitwiseXor(high, odd), round_key), low
    return b.Gather(b.Concat(even, odd, axis=1), [0, 2, 1, 3], axis=1)


def _halves(b: OpBuilder, x: Value) -> tuple[Value, Value]:
    """The low and the high word of each number."""
    low = b.Mod(x, _WORD)
    return low, b.Mod(b.Div(b.Sub(x, low), _WORD), _WORD)


def _joined(b: OpBuilder, words: Value, *, low_first: bool = True) -> Value:
    """A number of 64 bits for each two words."""
    first, second = b.split(b.Reshape(words, [-1, 2]), 2, axis=1)
    low, high = (first, second) if low_first else (second, first)
    return b.Add(b.Mul(high, _WORD), low)
