"""The tensors of one run of the file, as the numbers that they stand for."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx

from tb_onnx_names.comparison.layouts import Pair, Shape, channels_first, perms_between, transposed

_BLOCKED_DOMAIN = "com.microsoft.nchwc"
"""ONNX Runtime's optimizer stores channels in blocks, as [N, C / block, H, W, block], and fills up the last one."""
_BLOCK_SIZES = (16, 8, 4)
_SCALE_INPUT = {"QuantizeLinear": 1, "QLinearConv": 6, "QLinearMatMul": 6, "QGemm": 7, "QLinearConcat": 0}
"""Which input holds the scale of a node's output. The zero point follows it. Other `QLinear` nodes have them last."""
_KEEPING_THE_SCALE = ("MaxPool", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Pad", "Resize", "Slice")


class FileValues:
    """Undoes two encodings when a tensor is read: integers that stand for floats, and channels in blocks."""

    def __init__(
        self, arrays: Mapping[str, np.ndarray], nodes: Sequence[onnx.NodeProto], scalars: Mapping[str, float]
    ) -> None:
        """`scalars` are the stored constants of one value, among which are scales and zero points."""
        self.arrays = arrays
        """As ONNX Runtime gave them."""
        self._scales = _scales(nodes, scalars)
        self._block = _block_size(nodes, arrays)
        self._blocked = _blocked(nodes, arrays) if self._block else set()
        self._by_size: defaultdict[int, list[str]] = defaultdict(list)
        for name, array in arrays.items():
            if name not in self._blocked:
                self._by_size[array.size].append(name)

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def candidates(self, shape: Shape) -> Iterator[Pair]:
        """Every tensor, in every layout, that could hold values of this shape."""
        for name in (*self._by_size[math.prod(shape)], *sorted(self._blocked)):
            yield from self.layouts(name, shape)

    def layouts(self, name: str, shape: Shape) -> list[Pair]:
        own = self.arrays[name].shape
        if name in self._blocked and len(shape) == 4:
            channels = -(-shape[3] // self._block) * self._block
            return [Pair(name, channels_first(4))] if own == (shape[0], channels, *shape[1:3]) else []
        return [Pair(name, perm) for perm in perms_between(own, shape)]

    def aligned(self, pair: Pair, shape: Shape) -> np.ndarray:
        """The tensor in TensorFlow's layout. It has another shape than `shape` only if it has another size."""
        array = self._decoded(pair.tensor)
        if pair.tensor in self._blocked and len(shape) == 4:
            array = array[:, : shape[3]]
        if pair.perm and len(pair.perm) == array.ndim:
            array = array.transpose(pair.perm)
        return array.reshape(shape) if array.size == math.prod(shape) else array

    def is_plain(self, pair: Pair, shape: Shape) -> bool:
        """Whether transposing alone gives the model's tensor, so that a user can read it from the file."""
        is_encoded = pair.tensor in self._scales or pair.tensor in self._blocked
        return not is_encoded and transposed(self.arrays[pair.tensor].shape, pair.perm) == shape

    def is_decoded(self, name: str) -> bool:
        """Whether it is integers that are read as the floats they stand for."""
        return name in self._scales

    def _decoded(self, name: str) -> np.ndarray:
        array = self.arrays[name]
        if name in self._scales and array.dtype.kind in "iu":
            scale, zero = self._scales[name]
            return (array.astype(np.float32) - np.float32(zero)) * np.float32(scale)
        return _unblocked(array, self._block) if name in self._blocked else array


def _scales(nodes: Sequence[onnx.NodeProto], scalars: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    """The scale and the zero point of each quantized tensor that has one of each."""
    scales: dict[str, tuple[float, float]] = {}
    for node in nodes:
        if node.op_type in _SCALE_INPUT or node.op_type.startswith("QLinear"):
            rest = list(node.input)[_SCALE_INPUT.get(node.op_type, -2) :]
            scale, zero = [*rest, "", ""][:2]
            if scale in scalars:
                scales[node.output[0]] = scalars[scale], scalars.get(zero, 0)
        elif node.op_type in _KEEPING_THE_SCALE and node.input[0] in scales:
            scales[node.output[0]] = scales[node.input[0]]
    return scales


def _block_size(nodes: Sequence[onnx.NodeProto], arrays: Mapping[str, np.ndarray]) -> int:
    """It depends on the CPU. A node that undoes the blocks shows it, unless the images have a single pixel."""
    sizes = list(_BLOCK_SIZES)
    reorders = [node for node in nodes if node.domain == _BLOCKED_DOMAIN and node.op_type == "ReorderOutput"]
    for node in reorders:
        if node.input[0] in arrays and node.output[0] in arrays:
            blocked, plain = arrays[node.input[0]], arrays[node.output[0]]
            sizes = [size for size in sizes if _undoes(size, blocked, plain)]
    for node in nodes:
        if node.domain == _BLOCKED_DOMAIN and node.op_type == "GlobalAveragePool" and node.output[0] in arrays:
            blocked, means = arrays[node.input[0]], arrays[node.output[0]]
            sizes = [size for size in sizes if _has_means(size, blocked, means)]
    return sizes[0] if reorders and sizes else 0


def _undoes(block: int, blocked: np.ndarray, plain: np.ndarray) -> bool:
    if blocked.shape[1] % block:
        return False
    result = _unblocked(blocked, block)
    first, last = result[:, : plain.shape[1]], result[:, : plain.shape[-1]].transpose(channels_first(4))
    return np.array_equal(first, plain, equal_nan=True) or np.array_equal(last, plain, equal_nan=True)


def _has_means(block: int, blocked: np.ndarray, means: np.ndarray) -> bool:
    if blocked.shape[1] % block:
        return False
    ours = _unblocked(blocked, block).mean((2, 3), keepdims=True)
    return bool(np.abs(ours - means).max(initial=0) <= 1e-4 * np.abs(blocked).max(initial=0))


def _blocked(nodes: Sequence[onnx.NodeProto], arrays: Mapping[str, np.ndarray]) -> set[str]:
    """Ordinary nodes, such as a sum, work on blocked tensors too, and then give one."""
    blocked: set[str] = set()
    for node in nodes:
        if node.op_type != "ReorderOutput" and (node.domain == _BLOCKED_DOMAIN or not blocked.isdisjoint(node.input)):
            blocked.update(node.output)
    return {name for name in blocked if name in arrays and arrays[name].ndim == 4 and arrays[name].size}


def _unblocked(array: np.ndarray, block: int) -> np.ndarray:
    batch, channels, height, width = array.shape
    if channels % block:
        return array
    return array.reshape(batch, -1, height, width, block).transpose(0, 1, 4, 2, 3).reshape(array.shape)
