"""The sliding windows of convolutions and pools, over the spatial axes of a channels-last tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tb_onnx_names.backend.handlers.common import count_to, larger, pad_or_crop, smaller
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.values import Size, is_static, sizes_of
from tb_onnx_names.errors import ExportError

Pads = list[tuple[Size, Size]]


@dataclass(frozen=True)
class Window:
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    explicit: Pads
    auto_pad: str

    @classmethod
    def of(cls, node: HandlerNode, kernel: Sequence[Any]) -> "Window":
        if None in kernel:
            raise ExportError("the size of its kernel is not known before the model runs")
        count = len(kernel)
        modes = ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        auto_pad = node.choice("auto_pad", {mode: mode for mode in modes}, "")
        pads = (auto_pad in ("", "NOTSET") and node.attrs.get("pads")) or [0] * 2 * count
        strides, dilations = (node.attrs.get(name) or [1] * count for name in ("strides", "dilations"))
        if not len(strides) == len(dilations) == len(pads) / 2 == count or min([*kernel, *strides, *dilations]) < 1:
            raise ExportError("its kernel, strides, dilations and pads do not fit each other")
        return cls(list(kernel), strides, dilations, list(zip(pads[:count], pads[count:], strict=True)), auto_pad)

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True)]

    @property
    def is_dilated(self) -> bool:
        return self.spans != self.kernel

    def pads(self, x: tf.Tensor) -> Pads:
        if not self.auto_pad.startswith("SAME"):
            return self.explicit
        return [self.halves(total) for total in self._same_totals(sizes_of(x)[1:-1])]

    def halves(self, total: Size) -> tuple[Size, Size]:
        less, more = total // 2, total - total // 2
        return (less, more) if self.auto_pad == "SAME_UPPER" else (more, less)

    def padding_name(self, x: tf.Tensor) -> str | None:
        """TensorFlow's name for this padding of `x`, if it has one."""
        if self.auto_pad.startswith("SAME"):
            return "SAME" if self.auto_pad == "SAME_UPPER" else None
        if not any(before or after for before, after in self.explicit):
            return "VALID"
        # With a stride of 1, the size makes no difference.
        sizes = [1 if stride == 1 else size for size, stride in zip(x.shape[1:-1], self.strides, strict=True)]
        if None in sizes:
            return None
        same = [(total // 2, total - total // 2) for total in self._same_totals(sizes)]
        return "SAME" if self.explicit == same else None

    def overhang(self, x: tf.Tensor) -> Pads:
        """What `ceil_mode` adds past the pads. A window may not begin past the end of the input."""
        extra: Pads = []
        settings = zip(sizes_of(x)[1:-1], self.pads(x), self.spans, self.strides, strict=True)
        for size, (before, after), span, stride in settings:
            steps = smaller((size + before + after - span + stride - 1) // stride, (size + before - 1) // stride)
            extra.append((0, steps * stride + span - (size + before + after)))
        return extra

    def positions(self, sizes: Sequence[Size]) -> list[tf.Tensor]:
        """For each axis of a padded tensor, the index of each element of each window: [windows, kernel]."""
        positions = []
        for axis, size in enumerate(sizes):
            starts = count_to(larger((size - self.spans[axis]) // self.strides[axis] + 1, 0)) * self.strides[axis]
            positions.append(starts[:, None] + count_to(self.kernel[axis]) * self.dilations[axis])
        return positions

    def _same_totals(self, sizes: Sequence[Size]) -> list[Size]:
        return [
            span - 1 if stride == 1 else larger((size - 1) // stride * stride + span - size, 0)
            for size, span, stride in zip(sizes, self.spans, self.strides, strict=True)
        ]


def padded(x: tf.Tensor, pads: Pads, fill: Any = None) -> tf.Tensor:
    """Pads or crops the spatial axes."""
    result = pad_or_crop(x, [(0, 0), *pads, (0, 0)], fill)
    result.set_shape([x.shape[0], *[None] * len(pads), x.shape[-1]])
    return result


def as_explicit(pads: Pads) -> list[list[int]] | None:
    """The pads as TensorFlow's two-dimensional ops take them, if they can."""
    sizes = [size for pair in pads for size in pair]
    return [[0, 0], *map(list, pads), [0, 0]] if len(pads) == 2 and is_static(*sizes) and min(sizes) >= 0 else None
