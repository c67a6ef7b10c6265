"""A sparse tensor as a graph holds it, and the steps that its lowerings share.

An entry's *key* is its place in the dense tensor, were that flattened. Sorted keys are TensorFlow's canonical order.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import ascending


class Sparse(NamedTuple):
    indices: Value
    values: Value
    shape: Value

    @property
    def rank(self) -> int:
        rank = self.shape.known_dims[0] or self.indices.known_dims[1]
        if rank is None:
            raise Unsupported("the rank of its sparse tensor is unknown. Give that a shape of a fixed length")
        return rank


def keys_of(b: Builder, x: Sparse, axes: Sequence[int]) -> Value:
    """The keys in a tensor that has only these axes."""
    keys = b.Mul(b.Gather(x.indices, 0, axis=1), 0)
    for axis in axes:
        keys = b.Add(b.Mul(keys, b.Gather(x.shape, axis)), b.Gather(x.indices, axis, axis=1))
    return keys


def count_of(b: Builder, shape: Value, axes: Sequence[int]) -> Value:
    """How many keys these axes have."""
    count = b.const(1)
    for axis in axes:
        count = b.Mul(count, b.Gather(shape, axis))
    return count


def picked(b: Builder, x: Sparse, entries: Value) -> Sparse:
    return Sparse(b.Gather(x.indices, entries), b.Gather(x.values, entries), x.shape)


def in_order(b: Builder, x: Sparse) -> Sparse:
    return picked(b, x, ascending(b, keys_of(b, x, range(x.rank))))


def groups_of(b: Builder, x: Sparse, axes: Sequence[int]) -> tuple[Value, Value]:
    """Entries that agree on these axes make a group. Gives the first of each, in order, and the group of each."""
    _, firsts, groups = b.node("Unique", [keys_of(b, x, axes)], count=3)
    firsts.dims, groups.dims = (None,), x.values.dims
    return firsts, groups


def coordinates_of(b: Builder, keys: Value, shape: Value, rank: int) -> list[Value]:
    """The coordinates that these keys have along each of the first `rank` axes of `shape`."""
    coordinates: list[Value] = []
    for axis in range(rank - 1, 0, -1):
        size = b.Max(b.Gather(shape, axis), 1)  # ONNX Runtime refuses to divide even no numbers by 0.
        coordinates.insert(0, b.Mod(keys, size))
        keys = b.Div(keys, size)
    return [keys, *coordinates]
