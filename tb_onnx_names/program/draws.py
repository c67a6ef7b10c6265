"""TensorFlow's random ops, and which of them draw anew at every call.

A *draw* is an op that does, such as `RandomUniform`. A stateless op is a plain function of its seed.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import attributes, constant
from tb_onnx_names.program.program import Op, walk
from tb_onnx_names.program.tf_private import op_definition

T = TypeVar("T")

STATELESS_FORMS = {
    "RandomUniform": ("StatelessRandomUniform", "StatelessRandomUniformV2"),
    "RandomStandardNormal": ("StatelessRandomNormal", "StatelessRandomNormalV2"),
    "TruncatedNormal": ("StatelessTruncatedNormal", "StatelessTruncatedNormalV2"),
    "RandomUniformInt": ("StatelessRandomUniformInt", "StatelessRandomUniformIntV2"),
    "Multinomial": ("StatelessMultinomial",),
    "RandomShuffle": ("StatelessShuffle",),
}
"""For each type of draw that is exported, the ops that give the same distribution from a seed."""
DRAWS = frozenset(STATELESS_FORMS)
DRAW_OF = {form: draw for draw, forms in STATELESS_FORMS.items() for form in forms}
RANDOM_BITS = ("StatelessRandomUniformFullInt", "StatelessRandomUniformFullIntV2")
"""Stateless ops that no draw is like. They mostly make seeds for others."""

SEED_ARGUMENTS = ("seed", "key", "counter", "alg")
"""What TensorFlow calls the inputs that only a stateless form has."""

FRACTION_BITS = {"float16": 10, "bfloat16": 7}
"""A uniform draw of these types is a multiple of so small a step. Rounding a finer one could give 1."""
TRUNCATED_SHARE = math.erf(math.sqrt(2))
"""The share of a normal distribution that lies within two standard deviations."""


def has_draws(ops: Iterable[Op]) -> bool:
    return any(op.type in DRAWS for op in walk(ops))


def parameters_of(op_type: str, inputs: Sequence[T]) -> list[T]:
    """The inputs of a random op that say what to draw. They are the same for each of its forms."""
    pairs = zip(op_definition(op_type).input_arg, inputs, strict=False)
    return [each for argument, each in pairs if argument.name not in SEED_ARGUMENTS]


def attributes_as(new_type: str, old_type: str, attrs: Mapping[str, AttrValue]) -> dict[str, AttrValue]:
    """The attributes that a random op has in another of its forms. Each form has its own names for the types."""
    old, new = op_definition(old_type), op_definition(new_type)
    known = {each.name: each.default_value for each in old.attr} | dict(attrs)
    result = {each.name: each.default_value for each in new.attr}
    old_arguments = [*parameters_of(old_type, old.input_arg), *old.output_arg]
    new_arguments = [*parameters_of(new_type, new.input_arg), *new.output_arg]
    for before, after in zip(old_arguments, new_arguments, strict=True):
        if after.type_attr:
            result[after.type_attr] = known[before.type_attr]
    return result


def drawn_seed(read: Op, shape: Sequence[int], names: Names) -> list[Op]:
    """The ops that stand for a read of a generator's state, which is new at every call: a draw of integers."""
    dtype = read.outputs[0].dtype
    wide = tf.int64 if dtype.size == 8 else tf.int32
    parts = [
        constant(names.take(f"{read.name}/shape"), read.scope, np.array(shape), tf.int32),
        constant(names.take(f"{read.name}/min"), read.scope, 0, wide),
        constant(names.take(f"{read.name}/max"), read.scope, wide.max, wide),
    ]
    name = names.take(f"{read.name}/seed")
    seed = read.outputs[0]._replace(name=f"{name}:0", dtype=wide, shape=tuple(shape))
    inputs = tuple(part.outputs[0].name for part in parts)
    draw = Op(name, "RandomUniformInt", read.scope, inputs, (seed,), attributes(Tout=wide, T=tf.int32, seed=0, seed2=0))
    cast = replace(read, type="Cast", inputs=(seed.name,), attrs=attributes(SrcT=wide, DstT=dtype, Truncate=False))
    return [*parts, draw, cast]
