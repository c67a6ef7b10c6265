"""Axes that are computed while the model runs. Most of ONNX's nodes take their axis only as an attribute."""

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.ops.pieces import END, reshaped, shape_of


class AroundAxis:
    """Sees a tensor as three axes: all before the chosen one, that one, and all after it. Nodes work on axis 1."""

    def __init__(self, b: Builder, x: Value, axis: Value) -> None:
        self._b, self._rank = b, x.rank
        self._axis = b.Mod(b.Reshape(b.cast(axis), [1]), x.rank)
        self._before = b.Slice(shape_of(b, x), [0], self._axis)
        self._after = b.Slice(shape_of(b, x), b.Add(self._axis, 1), [END])

    def enter(self, x: Value) -> Value:
        """`x` may differ from the first tensor in the size of the chosen axis."""
        b = self._b
        # The leading 1 is for a list of sizes that is empty.
        before, after = (
            b.reduce("ReduceProd", b.Concat([1], sizes, axis=0), [0], keepdims=True)
            for sizes in (self._before, self._after)
        )
        y = reshaped(b, x, b.Concat(before, b.Gather(shape_of(b, x), self._axis), after, axis=0))
        y.dims = (None, None, None)
        return y

    def leave(self, y: Value) -> Value:
        """The node may have put any number of axes in the place of axis 1."""
        b, rank = self._b, self._rank + y.rank - 3
        shape = b.Concat(self._before, b.Slice(b.Shape(y), [1], [-1]), self._after, axis=0)
        shape.dims = (rank,)
        result = reshaped(b, y, shape)
        result.dims = (None,) * rank
        return result


def each_of(b: Builder, numbers: Value) -> list[Value]:
    """The elements of a scalar or a vector, as int64 scalars."""
    if numbers.dims == ():
        return [b.cast(numbers)]
    count = numbers.known_dims[0]
    if count is None:
        raise Unsupported("the number of its axes is only known while the model runs. Fix it with --shape")
    return [b.Gather(b.cast(numbers), index) for index in range(count)]


def permuted(b: Builder, x: Value, perm: Value) -> Value:
    """A transpose, as a Gather of each element's position."""
    shape = shape_of(b, x)
    strides = [b.const([1])]
    for axis in range(x.rank - 1, 0, -1):
        strides.insert(0, b.Mul(strides[0], b.size(x, axis)))
    places = b.const(0)
    for source in each_of(b, perm):
        steps = b.Mul(b.range(b.Gather(shape, source)), b.Gather(b.Concat(*strides, axis=0), source))
        places = b.Add(b.Unsqueeze(places, [-1]), steps)
    return b.Gather(b.Reshape(x, [-1]), places)
