"""Finds batch normalization that takes its mean and variance from the batch, as it does in training."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from tb_onnx_names.mapping.scope_rules import stem
from tb_onnx_names.program.edit import arguments_of, folder_of, producers, through_identities
from tb_onnx_names.program.program import Op, walk
from tb_onnx_names.sources.graphs.training import is_gradient

_AVERAGING = frozenset({
    "Add", "AddV2", "Sub", "Mul", "RealDiv", "Cast", "Identity", "Squeeze", "Reshape", "StopGradient", "Switch",
    "Merge", "Enter", "Select", "SelectV2", "Maximum", "Sqrt",
})  # fmt: skip
"""What may lie between a statistic and the write to its moving average."""

_LAYER_NAME = re.compile(r"batch_?norm|(^|[/_])bn([/_\d]|$)", re.IGNORECASE)


class BatchStatistics:
    def __init__(self, ops: Sequence[Op]) -> None:
        self._ops = list(walk(ops))
        self._made_by = producers(self._ops)
        self._passed_in = {
            tensor.name: name
            for op in self._ops
            for body in op.bodies.values()
            for tensor, name in zip(body.inputs, arguments_of(op), strict=True)
        }

    def averaged_by(self, write: Op) -> list[Op]:
        """The means and variances of which a write to a variable keeps a moving average."""
        found, seen = [], set()
        pending = [write.inputs[1]]
        while pending:
            name = pending.pop()
            if name in seen:
                continue
            seen.add(name)
            op = self._made_by.get(name)
            if name in self._passed_in:
                pending.append(self._passed_in[name])
            elif op is None or is_gradient(op):
                continue
            elif self._is_statistic(op, name):
                found.append(op)
            else:
                pending += _sources(op, name)
        return found

    def in_layers(self) -> list[Op]:
        """Those that show without a moving average, which freezing leaves out.

        A mean over the first axis counts only in a scope named for batch normalization: that axis may be time.
        """
        means = [op for op in self._ops if op.type == "Mean" and stem(folder_of(op.name)) == "moments"]
        means = [op for op in means if _LAYER_NAME.search(op.scope) and self._is_over_the_batch(op)]
        return means + [op for op in self._ops if _is_fused_training(op) and not self._is_layer_normalization(op)]

    def _is_statistic(self, op: Op, tensor: str) -> bool:
        if op.type == "Mean":
            return "moments/" in op.name or self._is_over_the_batch(op)
        return _is_fused_training(op) and tensor != op.outputs[0].name

    def _is_over_the_batch(self, mean: Op) -> bool:
        """Whether the user's axes include the first. Without axes, TensorFlow makes a `Const` or a `range` of all."""
        axes = self._made_by.get(through_identities(self._made_by, mean.inputs[1]))
        if axes is None or axes.type != "Const" or stem(axes.name) in ("Const", "range"):
            return False
        return 0 in np.ravel(axes.attr("value"))

    def _is_layer_normalization(self, fused: Op) -> bool:
        """Keras 2 reshapes each row to a channel of one image, and has the fused op normalize those."""
        source = self._made_by.get(fused.inputs[0])
        return fused.attr("data_format") == "NCHW" and source is not None and source.type == "Reshape"


def _is_fused_training(op: Op) -> bool:
    return op.type.startswith("FusedBatchNorm") and "Grad" not in op.type and op.attr("is_training")


def _sources(op: Op, tensor: str) -> Iterable[str]:
    """The tensors whose values may go into a moving average by way of this output of the op."""
    if op.type == "If":
        index = [output.name for output in op.outputs].index(tensor)
        return [body.outputs[index] for body in op.bodies.values()]
    if op.type in ("Switch", "Reshape"):
        return op.inputs[:1]
    return op.inputs if op.type in _AVERAGING else ()
