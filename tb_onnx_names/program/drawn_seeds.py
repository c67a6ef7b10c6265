"""A stateless op whose seed is drawn for it alone, as by a generator, gives new numbers at every call.

So the op and its seed together are a draw, and become one here.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tb_onnx_names.program import execute
from tb_onnx_names.program.draws import DRAW_OF, RANDOM_BITS, attributes_as, parameters_of
from tb_onnx_names.program.edit import REFUSAL, ordered, producers, readers, through_identities
from tb_onnx_names.program.program import Op

_MANY_SEEDS = 1 << 20
"""A seed that has fewer possible values picks among a few fixed results, which is no draw."""
_CARRYING = frozenset({
    "Const", "Identity", "Bitcast", "Reshape", "Squeeze", "Transpose", "Pack", "Unpack", "ConcatV2",
    "StridedSlice", "Add", "AddV2", "StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg",
    "StatelessRandomGetAlg", *RANDOM_BITS,
})  # fmt: skip
"""Ops that keep a seed random on its way."""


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
    parameters = parameters_of(op.type, op.inputs)
    seeds = [name for name in op.inputs if name not in parameters]
    way = _way_to(seeds, made_by)
    if way is None or _is_shared(op, way, read_by, results):
        return False
    # A seed may hold nothing of what was drawn on the way to it, as in `generator.make_seeds(2)[1]`, which is all 0.
    first, second = (_values_on(way, made_by, np.random.default_rng(turn)) for turn in range(2))
    return any(not np.array_equal(first[name], second[name]) for name in seeds)


def _way_to(seeds: Sequence[str], made_by: Mapping[str, Op]) -> list[Op] | None:
    """The ops that make the seeds, in order. None unless they only carry constants and draws of many integers."""
    found: set[Op] = set()
    pending = list(seeds)
    while pending:
        maker = made_by.get(pending.pop())
        if maker is None:
            return None
        if maker in found:
            continue
        found.add(maker)
        if _carries_a_seed(maker, made_by):
            pending += maker.inputs
        elif not _draws_many(maker, made_by):
            return None
    return [op for op in ordered(made_by, seeds) if op in found]


def _is_shared(op: Op, way: Sequence[Op], read_by: Mapping[str, Sequence[Op]], results: Collection[str]) -> bool:
    """Whether anything but `op` gets what is drawn on the way to its seed.

    Ops that share a seed give related numbers, as when an image and its mask are flipped alike.
    """
    pending = [each for each in way if each.type == "RandomUniformInt"]
    while pending:
        for tensor in pending.pop().outputs:
            others = [reader for reader in read_by.get(tensor.name, ()) if reader is not op]
            if tensor.name in results or any(reader not in way for reader in others):
                return True
            pending += others
    return False


def _values_on(way: Sequence[Op], made_by: Mapping[str, Op], random: np.random.Generator) -> dict[str, np.ndarray]:
    """The value of each tensor on the way to a seed, with `random` in the place of the draws."""
    values: dict[str, np.ndarray] = {}
    dtypes = {tensor.name: tensor.dtype for op in way for tensor in op.outputs}
    for op in way:
        if op.type == "RandomUniformInt":
            low, high = (_number(name, made_by) or 0 for name in op.inputs[1:])
            arrays = [random.integers(low, high, [size or 0 for size in op.outputs[0].shape or ()])]
        else:
            arrays = execute.compute(op, [values[name] for name in op.inputs], [dtypes[name] for name in op.inputs])
        values.update(zip((tensor.name for tensor in op.outputs), arrays, strict=True))
    return values


def _draws_many(op: Op, made_by: Mapping[str, Op]) -> bool:
    """Whether it draws a known number of integers, each from a wide range."""
    if op.type != "RandomUniformInt" or op.outputs[0].shape is None or None in op.outputs[0].shape:
        return False
    low, high = (_number(name, made_by) for name in op.inputs[1:])
    return low is not None and high is not None and high - low >= _MANY_SEEDS


def _carries_a_seed(op: Op, made_by: Mapping[str, Op]) -> bool:
    """Keras copies a seed by multiplying it by 1, and takes a remainder to fit it into 32 bits."""
    if op.type == "Mul":
        return _number(op.inputs[1], made_by) == 1
    if op.type == "FloorMod":
        return (_number(op.inputs[1], made_by) or 0) >= _MANY_SEEDS
    if op.type == "Cast":
        return bool(op.outputs[0].dtype.size >= 4)  # A narrower type leaves few seeds.
    return op.type in _CARRYING


def _number(name: str, made_by: Mapping[str, Op]) -> int | None:
    op = made_by.get(through_identities(made_by, name))
    return int(op.attr("value")) if op and op.type == "Const" and op.outputs[0].shape == () else None
