"""One set of inputs through TensorFlow. Each tensor is compared with ONNX Runtime's as it appears, and then let go."""

import functools
from collections.abc import Collection, Mapping

import numpy as np
import tensorflow as tf

from tb_onnx_names.checks.compare import is_all_nan
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.sensitivity import Arrays, Nudge, explained
from tb_onnx_names.checks.stopping import PATIENT_SECONDS
from tb_onnx_names.checks.tolerances import Tolerances
from tb_onnx_names.checks.trials import AllNaN, Failure, Rejected, WrongValues
from tb_onnx_names.mapping.schema import Check
from tb_onnx_names.program import execute
from tb_onnx_names.program.edit import producers
from tb_onnx_names.program.program import Program, Weights, walk
from tb_onnx_names.program.quantizers import left_to_the_runtime
from tb_onnx_names.sources.lazy_weights import LazyWeights
from tb_onnx_names.to_onnx.ir.draft import Held
from tb_onnx_names.to_onnx.verify.rankings import ranked_tensors

_ORDERING = {"Max", "Min", "ArgMax", "ArgMin", "TopKV2", "NthElement"}
"""The two runtimes rank NaN differently, so inputs that bring one to these ops say nothing of the conversion."""


class Comparison:
    """Holds ONNX Runtime's values against TensorFlow's. Feeds are by the names of the file's inputs, `got` is by those
    of its tensors, and all else by the names of TensorFlow's."""

    def __init__(self, program: Program, weights: Weights, holders: Mapping[str, Held]) -> None:
        self._program, self._holders = program, holders
        self._weights = LazyWeights({name: functools.partial(_sound, program, weights, name) for name in weights})
        self._makers = producers(program.ops)
        self._ordered = {op.inputs[0] for op in program.ops if op.type in _ORDERING}
        self._outputs = {port.tensor.name: port.name for port in program.outputs}
        self.tolerances = tolerances_of(program)

    def end_to_end(self, feeds: Feeds, got: Feeds, tensors: Collection[str]) -> tuple[dict[str, Check], Feeds]:
        """Both run from the inputs. Returns the checks of `tensors`, and TensorFlow's values of the outputs and of
        those that failed. With nothing in `got`, it only finds whether TensorFlow takes the inputs.

        It empties `got`, so that the memory of each tensor is free once that has been compared.
        """
        values = {name: self._value(name, got) for name in tensors} if got else {}
        got.clear()
        checks, expected = {}, {}
        all_nan: list[str] = []
        # A NaN after an empty tensor may be the mean of no values, so larger inputs are worth a try.
        empty: list[str] = []

        def observer(name: str, tensor: tf.Tensor) -> tf.Tensor:
            if not tensor.dtype.is_floating and name not in tensors:
                return tensor
            want, op = execute.as_array(tensor), self._makers.get(name)
            if not want.size and op and op.inputs and name == op.outputs[0].name:
                empty.append(name)
            if name in self._ordered and tensor.dtype.is_floating and np.isnan(want).any():
                complaint = Rejected if empty else WrongValues
                raise complaint(f"They bring a NaN to '{name}', which cannot be ranked.")
            if name in values:
                checks[name] = self.tolerances.check(name, values.pop(name), want)
            if name in self._outputs or (name in checks and checks[name]["status"] == "failed"):
                expected[name] = want
            if name in tensors and is_all_nan(want):
                all_nan.append(name)
            return tensor

        self.observe(feeds, observer)
        if name := next((name for name in self._outputs if name in all_nan), ""):
            if empty:
                raise Rejected(f"They leave '{empty[0]}' empty, and the output '{self._outputs[name]}' all NaN.")
            first = self._makers.get(all_nan[0])
            raise AllNaN(self._outputs[name], first.scope if first else "")
        return checks, expected

    def step_by_step(self, feeds: Feeds, got: Arrays, tensors: Collection[str]) -> dict[str, Check]:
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

        self.observe(feeds, observer)
        return checks

    def explained(
        self, feeds: Feeds, checks: Mapping[str, Check], expected: Arrays, starts: Arrays | None = None
    ) -> dict[str, Check]:
        """`checks`, with those failed ones passed that the model's sensitivity explains.

        Weights and constants are nudged too, since a model of tokens has no input that could be. So are the scores
        that a ranking reads: two that share their weights would else move together. Where the checks are of single
        steps, `starts` has the values that later steps go on from.
        """
        ranked = ranked_tensors(self._program)
        given = starts or {}

        def rerun(nudge: Nudge, names: Collection[str]) -> Arrays:
            moved = {}

            def observer(name: str, tensor: tf.Tensor) -> tf.Tensor:
                if name in names:
                    moved[name] = execute.as_array(tensor)
                if name in given:
                    tensor = execute.as_tensor(given[name], tensor.dtype)
                is_source = name not in self._makers or not self._makers[name].inputs
                if not tensor.dtype.is_floating or not (is_source or name in ranked or name in given):
                    return tensor
                move = nudge.across_ties if name in ranked and not is_source else nudge
                return execute.as_tensor(move(execute.as_array(tensor)), tensor.dtype)

            self.observe(feeds, observer, PATIENT_SECONDS)
            return moved

        return explained(checks, expected, rerun, self.tolerances)

    def largest_size(self, feeds: Feeds) -> int:
        """How many values the largest tensor has that is computed on these inputs, also inside a composite."""
        sizes = [0]

        def measure(name: str, tensor: tf.Tensor) -> tf.Tensor:
            if name not in self._makers or self._makers[name].inputs:
                sizes.append(tensor.shape.num_elements())
            return tensor

        self.observe(feeds, measure, inside=measure)
        return max(sizes)

    def observe(
        self,
        feeds: Feeds,
        observer: execute.Observer,
        seconds: float | None = None,
        inside: execute.Observer | None = None,
    ) -> None:
        """Runs the program. What TensorFlow raises is its verdict on the inputs."""
        by_tensor = {port.tensor.name: feeds[port.name] for port in self._program.inputs}
        try:
            execute.observe(self._program, by_tensor, self._weights, observer, seconds, inside)
        except tf.errors.ResourceExhaustedError as error:
            raise MemoryError from error
        except tf.errors.OpError as error:
            raise Rejected(f"TensorFlow itself says: {error.message.split('}} ')[-1]}") from error

    def _value(self, name: str, got: Arrays) -> np.ndarray:
        holder, perm = self._holders[name]
        return got[holder].transpose(perm) if perm and got[holder].ndim == len(perm) else got[holder]

    def _agrees_everywhere(self, name: str, value: np.ndarray, want: np.ndarray) -> bool:
        """A mask's -1e9 makes a scale on which any other value would pass, so small values are held to their own."""
        finite = np.isfinite(want)
        value, want = value[finite].astype(np.float64), want[finite].astype(np.float64)
        sizes = np.abs(want[want != 0])
        scale = max(1e3 * np.quantile(sizes, 0.1) if sizes.size else 0, self.tolerances.least_scale[name], 1e-30)
        return bool((np.abs(value - want) <= self.tolerances.of[name] * np.maximum(np.abs(want), scale)).all())


def tolerances_of(program: Program) -> Tolerances:
    tolerances, quantized = Tolerances(), left_to_the_runtime(program.ops)
    for port in program.inputs:
        tolerances.add("Input", [], [port.tensor.name], [port.tensor.dtype.name])
    for op in program.ops:
        dtypes = [tensor.dtype.real_dtype.name for inner in walk([op]) for tensor in inner.outputs]
        if any(tensor.name in quantized for tensor in op.outputs):
            dtypes.append("8 bits")
        tolerances.add(op.type, op.inputs, [tensor.name for tensor in op.outputs], dtypes)
    return tolerances


def _sound(program: Program, weights: Weights, name: str) -> np.ndarray:
    """A weight's value. Both runtimes would agree on what follows from NaN, and a ReLU or an argmax may hide it."""
    array = np.asarray(weights[name])
    if name in program.variables and is_all_nan(array):
        variable = program.variables[name]
        where = f" of '{variable.scope}'" if variable.scope else ""
        raise Failure(
            variable.scope,
            f"The weight '{variable.name}'{where} is all NaN, as after a training that diverged. "
            "Choose an earlier checkpoint with --weights.",
        )
    return array
