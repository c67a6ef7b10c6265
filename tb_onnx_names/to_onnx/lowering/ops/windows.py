"""What convolutions and pools share: ONNX wants channels first, and says padding in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder


def channels_first(b: OpBuilder, x: Value, rank: int) -> Value:
    x.dims = x.dims or (None,) * rank
    return b.transpose(x, [0, rank - 1, *range(1, rank - 1)])


def channels_last(b: OpBuilder, x: Value, rank: int) -> Value:
    return b.transpose(x, [0, *range(2, rank), 1])


@dataclass
class Window:
    """An op's geometry, with one entry to each spatial axis."""

    channels_first: bool
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[tuple[int, int]] | None
    """None for SAME."""
    added_axis: int | None = None
    """The axis that TensorFlow added to run a 1-D op as a 2-D one."""

    @classmethod
    def of(cls, op: Op, kernel: Sequence[Any] | None = None) -> "Window":
        first = op.attr("data_format").startswith("NC")
        spatial = slice(2, None) if first else slice(1, -1)
        strides = op.attr("strides")[spatial]
        explicit = op.attr("explicit_paddings") or [0] * (2 * len(strides) + 4)
        pads = None if op.attr("padding") == "SAME" else list(zip(explicit[::2], explicit[1::2], strict=True))[spatial]
        dilations = op.attr("dilations", [1] * (len(strides) + 2))[spatial]
        return cls(first, list(op.attr("ksize")[spatial] if kernel is None else kernel), strides, dilations, pads)

    def enter(self, b: OpBuilder, x: Value, transposed: bool = False) -> Value:
        """The input with channels first, and without an axis that was only added for this op."""
        offset = 2 if self.channels_first else 1
        added = x.made_by("Unsqueeze")
        if added and len(self.kernel) == 2 and added.inputs[1].array is not None and added.inputs[1].array.size == 1:
            axis = added.inputs[1].array.item() % 4 - offset
            is_idle = axis in (0, 1) and self.kernel[axis] == 1 and not (self.pads and any(self.pads[axis]))
            if is_idle and (self.strides[axis] == 1 or not transposed):
                x, self.added_axis = added.inputs[0], axis + offset
                for each in (self.kernel, self.strides, self.dilations, self.pads or [(0, 0)] * 2):
                    del each[axis]
        rank = len(self.kernel) + 2
        x.dims = x.dims or (None,) * rank
        return x if self.channels_first else channels_first(b, x, rank)

    def leave(self, b: OpBuilder, y: Value) -> Value:
        if not self.channels_first:
            y = channels_last(b, y, len(self.kernel) + 2)
        return y if self.added_axis is None else b.Unsqueeze(y, [self.added_axis])

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True)]

    def fixed_pads(self, sizes: Sequence[int | None]) -> list[int] | None:
        """ONNX's `pads`, or None where they depend on a size that is free."""
        pads = self.pads
        if pads is None:
            pads = []
            for size, span, stride in zip(sizes, self.spans, self.strides, strict=True):
                if size is None and stride > 1 and span > 1:
                    return None
                total = max(span - (((size or 1) - 1) % stride + 1), 0)
                pads.append((total // 2, total - total // 2))
        return [before for before, _ in pads] + [after for _, after in pads]

    def pad_same(self, b: OpBuilder, x: Value, value: float | None = None, kernel: Value | None = None) -> Value:
        """SAME padding computed from the sizes at run time. ONNX Runtime's `auto_pad` does not take dilations, and
        shifts the window where a stride is longer than the kernel. `kernel` has its sizes, where they are free."""
        sizes = b.Slice(b.Shape(x), [2], [x.rank])
        reach = b.Mul(b.Sub(kernel, 1), self.dilations) if kernel else [span - 1 for span in self.spans]
        total = b.Max(b.Sub(reach, b.Mod(b.Sub(sizes, 1), self.strides)), 0)
        before = b.Div(total, 2)
        padded = b.Pad(x, b.Concat([0, 0], before, [0, 0], b.Sub(total, before), axis=0), value)
        padded.dims = (*x.known_dims[:2], *[None] * len(self.kernel))
        return padded

    @property
    def pads_itself(self) -> bool:
        """Whether `auto_pad` gives TensorFlow's SAME."""
        return max(self.dilations) == 1 and all(k >= s for k, s in zip(self.kernel, self.strides, strict=True))

    def attributes(self, pads: list[int] | None) -> dict[str, Any]:
        return {
            "kernel_shape": self.kernel,
            "strides": self.strides if max(self.strides) > 1 else None,
            "dilations": self.dilations if max(self.dilations) > 1 else None,
            "pads": pads if pads and any(pads) else None,
            "auto_pad": "SAME_UPPER" if pads is None else None,
        }
