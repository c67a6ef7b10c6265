"""The model that the file is held against, and runs of it or of any part of it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container
from dataclasses import replace

import numpy as np
import tensorflow as tf

from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.comparison.flow import flow_of_program
from tb_onnx_names.program import execute
from tb_onnx_names.program.edit import ordered, outputs_of, producers
from tb_onnx_names.program.examples import inputs_of
from tb_onnx_names.program.program import Port, Program, Weights
from tb_onnx_names.program.scopes import scope_outputs
from tb_onnx_names.to_onnx.verify.comparison import Comparison

Look = Callable[[str, np.ndarray], np.ndarray | None]
"""Is shown each tensor as it is computed. It may return another value to go on with."""


class Original:
    def __init__(self, program: Program, weights: Weights) -> None:
        self.program, self.weights = program, weights
        self.flow = flow_of_program(program)
        self.scopes = scope_outputs(program)
        self.made_by = producers(program.ops)
        self.inputs = [port.tensor.name for port in program.inputs]
        self.specs = {spec.name: spec for spec in inputs_of(program)}
        self.outputs = list(dict.fromkeys(port.tensor.name for port in program.outputs))
        self.whole = Comparison(program, weights, {})
        """Runs all of it, and tells whether it takes some inputs."""
        self.tolerances = self.whole.tolerances
        self.returned_by: defaultdict[str, list[str]] = defaultdict(list)
        """The scopes that each tensor is an output of."""
        for path, tensors in self.scopes.items():
            for tensor in tensors:
                if tensor.name in self.made_by or tensor.name in self.inputs:
                    self.returned_by[tensor.name].append(path)
        self._leaving = {*self.returned_by, *self.outputs}
        for op in program.ops:
            self._leaving.update(
                name for name in op.inputs if name in self.made_by and self.made_by[name].scope != op.scope
            )
        self._tensors = {port.tensor.name: port.tensor for port in program.inputs}
        self._tensors |= {tensor.name: tensor for op in program.ops for tensor in op.outputs}
        self._places = {op: place for place, op in enumerate(program.ops)}

    def is_shown(self, name: str) -> bool:
        """Whether it or a copy of it leaves its scope, or is an output of the model."""
        return any(each in self._leaving for each in self.flow.family(name))

    def constant_outputs(self) -> dict[str, int | None]:
        """The scopes' outputs that depend on no input's values, such as learned positions, with any fixed size."""
        sizes = {}
        for name in self.returned_by:
            if name not in self.flow and self.made_by[name].type not in ("Variable", "Const"):
                sizes[name] = tf.TensorShape(self._tensors[name].shape).num_elements()
        return sizes

    def by_tensor(self, feeds: Feeds) -> Feeds:
        """Inputs that are by the names of the ports, by those of their tensors."""
        return {port.tensor.name: feeds[port.name] for port in self.program.inputs}

    def run_part(
        self, targets: Collection[str], starts: Container[str], value_of: Callable[[str], np.ndarray], look: Look
    ) -> None:
        """Computes `targets`, from the values that `value_of` gives for `starts`, which must include the inputs.

        Raises `Rejected` if TensorFlow does not take those values.
        """
        makers = {self.made_by[name] for name in targets if name in self.made_by}
        reads = [name for op in makers for name in op.inputs]
        ops = sorted(makers.union(ordered(self.made_by, reads, starts)), key=self._places.__getitem__)
        made = set(outputs_of(ops))
        given = dict.fromkeys(name for op in ops for name in op.inputs if name not in made)
        part = replace(self.program, inputs=tuple(Port(name, self._tensors[name]) for name in given), ops=tuple(ops))

        def observer(name: str, tensor: tf.Tensor) -> tf.Tensor:
            if name in given or tensor.dtype in (tf.variant, tf.resource):
                return tensor
            instead = look(name, execute.as_array(tensor))
            return tensor if instead is None else execute.as_tensor(instead, tensor.dtype)

        try:
            with np.errstate(all="ignore"):
                execute.observe(part, {name: value_of(name) for name in given}, self.weights, observer)
        except tf.errors.ResourceExhaustedError as error:
            raise MemoryError from error
        except tf.errors.OpError as error:
            raise Rejected(error.message) from error
