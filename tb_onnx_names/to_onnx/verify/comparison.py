"""One set of inputs through both runtimes. Each of TensorFlow's tensors is compared as it appears, and then let go."""

from collections.abc import Collection, Mapping

import numpy as np
import tensorflow as tf

from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.tolerances import Tolerances
from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.mapping.schema import Check
from tb_onnx_names.program import execute
from tb_onnx_names.program.edit import producers
from tb_onnx_names.program.program import Program, Weights, walk
from tb_onnx_names.to_onnx.ir.draft import Held

_ORDERING = {"Max", "Min", "ArgMax", "ArgMin", "TopKV2", "NthElement"}
"""The two runtimes rank NaN differently, so inputs that bring one to these ops say nothing of the conversion."""


class Comparison:
    """Holds ONNX Runtime's values against TensorFlow's."""

    def __init__(self, program: Program, weights: Weights, holders: Mapping[str, Held]) -> None:
        self._program, self._weights, self._holders = program, weights, holders
        self._makers = producers(program.ops)
        self.tolerances = _tolerances(program)
        self._ordered = {op.inputs[0] for op in program.ops if op.type in _ORDERING}

    def end_to_end(
        self, feeds: Feeds, got: Mapping[str, np.ndarray], tensors: Collection[str], keep: Collection[str]
    ) -> tuple[dict[str, Check], dict[str, np.ndarray]]:
        """Both run from the inputs. Returns the checks of those `tensors` that `got` has, and TensorFlow's `keep`."""
        checks, kept = {}, {}

        def judge(name: str, want: np.ndarray) -> None:
            if name in keep:
                kept[name] = want
            if got:
                checks[name] = self.tolerances.check(name, self._value(name, got), want)

        def observer(name: str, tensor: tf.Tensor) -> tf.Tensor:
            if self._is_shrunk_to_nothing(name, tensor):
                raise Rejected(f"They are too small for '{name}'.")
            if name in self._ordered and tensor.dtype.is_floating and np.isnan(execute.as_array(tensor)).any():
                raise Rejected(f"They bring a NaN to '{name}', which cannot be ranked.")
            if name in tensors:
                judge(name, execute.as_array(tensor))
            return tensor

        if self._program.reference:
            for name, want in zip(tensors, self._program.reference(feeds, self._weights, list(tensors)), strict=True):
                judge(name, want)
        else:
            execute.observe(self._program, feeds, self._weights, observer)
        return checks, kept

    def step_by_step(self, feeds: Feeds, got: Mapping[str, np.ndarray], tensors: Collection[str]) -> dict[str, Check]:
        """TensorFlow goes on from ONNX Runtime's value wherever the two agree, so that rounding cannot add up, tip a
        comparison or an argmax, or be magnified by a softmax. After a real difference, each goes its own way."""
        checks = {}
        astray: set[str] = set()

        def observer(name: str, tensor: tf.Tensor) -> tf.Tensor:
            op = self._makers.get(name)
            if op and not astray.isdisjoint(op.inputs):
                astray.add(name)
            if name not in self._holders or self._holders[name].tensor not in got:
                return tensor
            value, want = self._value(name, got), execute.as_array(tensor)
            check = self.tolerances.check(name, value, want)
            if name in tensors:
                checks[name] = check
            if check["status"] == "failed":
                astray.add(name)
            elif name not in astray and tensor.dtype.is_floating and self._agrees_everywhere(name, value, want):
                return execute.as_tensor(value, tensor.dtype)
            return tensor

        execute.observe(self._program, feeds, self._weights, observer)
        return checks

    def ops_give(self, feeds: Feeds, outputs: Mapping[str, np.ndarray]) -> bool:
        """Going step by step runs the program's ops. Where a source rewrote them, they must give its own results."""
        if not self._program.reference:
            return True
        values = zip(outputs, execute.run(self._program, feeds, self._weights, list(outputs)), strict=True)
        return all(self.tolerances.check(name, value, outputs[name])["status"] == "passed" for name, value in values)

    def _is_shrunk_to_nothing(self, name: str, tensor: tf.Tensor) -> bool:
        """TensorFlow lets a window be one larger than its input. ONNX Runtime does not, and nothing would be tested."""
        op = self._makers.get(name)
        return op is not None and ("Conv" in op.type or "Pool" in op.type) and 0 in tensor.shape[1:]

    def _value(self, name: str, got: Mapping[str, np.ndarray]) -> np.ndarray:
        holder, perm = self._holders[name]
        return got[holder].transpose(perm) if perm and got[holder].ndim == len(perm) else got[holder]

    def _agrees_everywhere(self, name: str, value: np.ndarray, want: np.ndarray) -> bool:
        """A mask's -1e9 makes a scale on which any other value would pass, so small values are held to their own."""
        finite = np.isfinite(want)
        value, want = value[finite].astype(np.float64), want[finite].astype(np.float64)
        sizes = np.abs(want[want != 0])
        scale = max(1e3 * np.quantile(sizes, 0.1) if sizes.size else 0, self.tolerances.least_scale[name], 1e-30)
        return bool((np.abs(value - want) <= self.tolerances.of[name] * np.maximum(np.abs(want), scale)).all())


def _tolerances(program: Program) -> Tolerances:
    tolerances = Tolerances()
    for port in program.inputs:
        tolerances.add("Input", [], [port.tensor.name], [port.tensor.dtype.name])
    for op in program.ops:
        dtypes = [tensor.dtype.real_dtype.name for inner in walk([op]) for tensor in inner.outputs]
        tolerances.add(op.type, op.inputs, [tensor.name for tensor in op.outputs], dtypes)
    return tolerances
