"""TensorFlow's random ops, and which of them draw anew at every call.

A *draw* is an op that does, such as `RandomUniform`. A stateless op is a plain function of its seed. But where that
seed is itself drawn for it alone, as by a generator, the two together are a draw, and become one here.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import REFUSAL, attributes, constant, producers, readers, through_identities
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

_MANY_SEEDS = 1 << 20
"""A seed that has fewer possible values picks among a few fixed results, which is no draw."""
_CARRYING = frozenset({
    "Const", "Identity", "Cast", "Bitcast", "Reshape", "Squeeze", "Transpose", "Pack", "Unpack", "ConcatV2",
    "StridedSlice", "Add", "AddV2", "StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg",
    "StatelessRandomGetAlg", *RANDOM_BITS,
})  # fmt: skip
"""Ops that keep a seed random on its way."""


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


def without_drawn_seeds(ops: Sequence[Op], results: Collection[str]) -> tuple[Op, ...]:
    """Makes a draw of each stateless op whose seed is drawn for it alone. The seed is left for pruning.

    The seed must be drawn in the same body. One from outside a loop gives the same numbers in every turn.
    """
    made_by, read_by = producers(ops), readers(ops)
    result = []
    for op in ops:
        if op.bodies:
            bodies = {
                key: replace(body, ops=without_drawn_seeds(body.ops, body.outputs)) for key, body in op.bodies.items()
            }
            result.append(replace(op, bodies=bodies))
        elif op.type in DRAW_OF and _has_own_drawn_seed(op, made_by, read_by, results):
            draw = DRAW_OF[op.type]
            inputs, attrs = parameters_of(op.type, op.inputs), attributes_as(draw, op.type, op.attrs)
            if REFUSAL in op.attrs:
                attrs[REFUSAL] = op.attrs[REFUSAL]
            result.append(replace(op, type=draw, inputs=tuple(inputs), attrs=attrs))
        else:
            result.append(op)
    return tuple(result)


def _has_own_drawn_seed(
    op: Op, made_by: Mapping[str, Op], read_by: Mapping[str, Sequence[Op]], results: Collection[str]
) -> bool:
    """Ops that share a seed give related numbers, as when an image and its mask are flipped alike."""
    parameters = parameters_of(op.type, op.inputs)
    pending = [name for name in op.inputs if name not in parameters]
    on_the_way, draws = {op}, []
    while pending:
        maker = made_by.get(pending.pop())
        if maker is None:
            return False
        if maker in on_the_way:
            continue
        on_the_way.add(maker)
        if maker.type == "RandomUniformInt" and _draws_many(maker, made_by):
            draws.append(maker)
        elif _carries_a_seed(maker, made_by):
            pending += maker.inputs
        else:
            return False

    # Nothing else may read what was drawn.
    following = list(draws)
    while following:
        for tensor in following.pop().outputs:
            others = [reader for reader in read_by.get(tensor.name, ()) if reader is not op]
            if tensor.name in results or not on_the_way.issuperset(others):
                return False
            following += others
    return bool(draws)


def _draws_many(draw: Op, made_by: Mapping[str, Op]) -> bool:
    low, high = (_number(name, made_by) for name in draw.inputs[1:])
    return low is not None and high is not None and high - low >= _MANY_SEEDS


def _carries_a_seed(op: Op, made_by: Mapping[str, Op]) -> bool:
    """Keras copies a seed by multiplying it by 1, and takes a remainder to fit it into 32 bits."""
    if op.type == "Mul":
        return _number(op.inputs[1], made_by) == 1
    if op.type == "FloorMod":
        return (_number(op.inputs[1], made_by) or 0) >= _MANY_SEEDS
    return op.type in _CARRYING


def _number(name: str, made_by: Mapping[str, Op]) -> int | None:
    op = made_by.get(through_identities(made_by, name))
    return int(op.attr("value")) if op and op.type == "Const" and op.outputs[0].shape == () else None
