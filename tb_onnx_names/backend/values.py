"""What is known of one ONNX tensor while the graph is built.

A value is a constant until an op needs it, and stays in the layout that made it until an op needs another. So a
convolutional network stays channels-last from end to end, and a `Transpose` that undoes another costs nothing.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend import dtypes
from tb_onnx_names.errors import ExportError

Size = Any
"""An `int` where it is known while the graph is built, else a scalar int64 tensor."""
Order = tuple[int, ...]


@dataclass(frozen=True)
class Elements:
    """What a sequence or an optional holds. Either is a vector of serialized tensors: an optional has one or none."""

    dtype: tf.DType
    shape: tf.TensorShape | None
    """What the shapes of the elements have in common. None while there cannot be any element."""
    sequence: bool = True
    optional: bool = False

    def joined(self, other: "Elements") -> "Elements":
        if self.shape is None or other.shape is None:
            return replace(self, shape=other.shape if self.shape is None else self.shape)
        return replace(self, shape=self.shape.most_specific_compatible_shape(other.shape))


@dataclass(eq=False)
class ImportedValue:
    data: Any
    """A NumPy array for a constant, else a TensorFlow tensor."""
    order: Order | None = None
    """`data` is ONNX's tensor transposed by this. None for ONNX's own layout, which constants always have."""
    narrow: int | None = None
    contents: Elements | None = None
    partial: np.ma.MaskedArray | None = None
    """The elements that are known of a small tensor that is no constant, such as a shape with a free dimension."""
    name: str | None = None
    """For the op that holds a constant."""
    home: Callable[[], AbstractContextManager[Any]] | None = None
    """Enters the graph and the scope of the node that made it."""
    _made: dict[tuple[Any, Order | None], tf.Tensor] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if isinstance(self.data, np.generic):
            self.data = np.asarray(self.data)
        self.order = _unless_plain(self.order)
        if self.order and self.data.shape.rank is None:
            self.data.set_shape([None] * len(self.order))

    @property
    def constant(self) -> np.ndarray | None:
        return self.data if isinstance(self.data, np.ndarray) else None

    @property
    def known(self) -> np.ma.MaskedArray | None:
        return self.partial if self.constant is None else np.ma.masked_array(self.data)

    @property
    def dtype(self) -> tf.DType:
        return tf.as_dtype(self.data.dtype)

    @property
    def element_type(self) -> int:
        """ONNX's code for the type."""
        return self.narrow or dtypes.to_onnx(self.dtype)

    @property
    def shape(self) -> tf.TensorShape:
        """In ONNX's layout."""
        shape = tf.TensorShape(self.data.shape)
        return tf.TensorShape([shape[self.axis(axis)] for axis in range(len(self.order))]) if self.order else shape

    @property
    def rank(self) -> int:
        return rank_of(self.data)

    @property
    def axes(self) -> Order:
        """The ONNX axis that each axis of `data` stands for."""
        return self.order or tuple(range(self.rank))

    def axis(self, axis: int) -> int:
        """Where an ONNX axis, which may count from the end, lies in `data`."""
        if not self.order and tf.TensorShape(self.data.shape).rank is None:
            return axis
        return self.axes.index(positive_axis(axis, self.rank))

    def held(self) -> tf.Tensor:
        """The tensor in whichever layout it has."""
        return self.tensor(self.order)

    def tensor(self, order: Sequence[int] | None = None) -> tf.Tensor:
        """The tensor in ONNX's layout, or transposed from that by `order`."""
        wanted = _unless_plain(order)
        if self.constant is None and wanted == self.order:
            return self.data
        # ONNX's own layout is what the maker of a tensor owes, so that Transpose lies in the maker's scope.
        with self.home() if self.home and self.order and not wanted else nullcontext():
            key = (tf.compat.v1.get_default_graph(), wanted)
            if key not in self._made:
                self._made[key] = self._make(wanted)
            return self._made[key]

    def _make(self, order: Order | None) -> tf.Tensor:
        if self.constant is not None:
            array = self.data.transpose(order) if order else self.data
            return tf.constant(array, self.dtype, name=self.name or "Const")
        return tf.transpose(self.data, [self.axis(axis) for axis in order or range(self.rank)])

    def elements(self) -> tf.Tensor:
        """A tensor of any shape that has the elements in ONNX's order."""
        if self.order:
            long = [axis for axis, size in zip(self.order, self.data.shape, strict=True) if size != 1]
            if long == sorted(long):
                return self.data
        return self.tensor()

    def like(self, data: Any) -> "ImportedValue":
        """Another value in this one's layout."""
        return ImportedValue(data, self.order)

    def transposed(self, perm: Sequence[int]) -> "ImportedValue":
        if self.constant is not None:
            return replace(self, data=self.data.transpose(perm), home=None)
        return ImportedValue(self.data, tuple(list(perm).index(axis) for axis in self.order or range(len(perm))))

    def cast(self, dtype: tf.DType) -> "ImportedValue":
        if self.dtype == dtype:
            return self
        if self.constant is not None:
            return ImportedValue(self.data.astype(dtype.as_numpy_dtype), name=self.name)
        return self.like(tf.cast(self.data, dtype))

    def sizes(self) -> list[Size]:
        """In ONNX's layout."""
        sizes = sizes_of(self.data)
        return [sizes[self.axis(axis)] for axis in range(len(sizes))]

    def size(self, axis: int) -> Size:
        return size_of(self.data, self.axis(axis))

    def items(self) -> list[Any]:
        """The elements of a short vector or a scalar: numbers where they are known, else scalar tensors."""
        if self.constant is not None:
            return self.data.ravel().tolist()
        count = self.shape.num_elements()
        if count is None:
            raise ExportError("the length of one of its lists of axes or sizes is not known before the model runs")
        tensor = tf.cast(self.data, tf.int64) if self.dtype.is_integer else self.data
        parts = [tensor] if self.rank == 0 else tf.unstack(tensor if self.rank == 1 else tf.reshape(tensor, [-1]))
        known = [None] * count if self.partial is None else self.partial.ravel().tolist()
        return [part if number is None else number for part, number in zip(parts, known, strict=True)]

    def item(self) -> Any:
        """The only element."""
        if self.constant is None and not self.shape.is_fully_defined():
            return ImportedValue(tf.reshape(self.data, [])).item()
        (item,) = self.items()
        return item


def rank_of(data: Any) -> int:
    rank = tf.TensorShape(data.shape).rank
    if rank is None:
        raise ExportError("the rank of its input is not known before the model runs. Give the model's inputs shapes")
    return rank


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ExportError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def size_of(data: Any, axis: int) -> Size:
    size = tf.TensorShape(data.shape)[axis]
    return tf.shape(data, tf.int64)[axis] if size is None else size


def sizes_of(data: Any) -> list[Size]:
    static = [data.shape[axis] for axis in range(rank_of(data))]
    if None not in static:
        return static
    dynamic = tf.unstack(tf.shape(data, tf.int64))
    return [free if size is None else size for size, free in zip(static, dynamic, strict=True)]


def is_static(*sizes: Size) -> bool:
    return not any(tf.is_tensor(size) for size in sizes)


def product(sizes: Sequence[Size]) -> Size:
    return math.prod(sizes[1:], start=sizes[0]) if sizes else 1


def _unless_plain(order: Sequence[int] | None) -> Order | None:
    return None if order is None or list(order) == list(range(len(order))) else tuple(order)
