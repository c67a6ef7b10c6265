"""Holds a Program against the results that its reference shows for each layer."""

import re
from collections.abc import Sequence
from dataclasses import replace

import tensorflow as tf

from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.tolerances import Tolerances
from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.mapping.schema import Check
from tb_onnx_names.program import execute
from tb_onnx_names.program.edit import REFUSAL, producers
from tb_onnx_names.program.program import NoReference, Op, Port, Program, Reference, Tensors, Weights, excerpt, walk
from tb_onnx_names.to_onnx.verify.comparison import Comparison

_RANDOM = re.compile(r"(?!Stateless)\w*(Random|TruncatedNormal|Multinomial)")


class LayerCheck:
    """Its checks are of the tensors that the reference shows, in the order of computation."""

    def __init__(self, reference: Reference, weights: Weights, tolerances: Tolerances) -> None:
        self._reference, self._program = reference, reference.program
        self._weights, self._tolerances = weights, tolerances
        self._is_record = reference.recorded_inputs is not None

    def from_the_inputs(self, feeds: Tensors) -> dict[str, Check]:
        """Where a layer that was cut away draws random numbers, our side goes on from the reference's result."""
        theirs = self._reference.inner(feeds) if self._reference.inner else {}
        inputs, ops, known = list(self._program.inputs), [], set(feeds)
        for op in self._program.ops:
            if self.is_repeatable(op) and known.issuperset(op.inputs):
                ops.append(op)
                known.update(tensor.name for tensor in op.outputs)
            elif not self._is_record:
                borrowed = [tensor for tensor in op.outputs if tensor.name in theirs]
                inputs += [Port(tensor.name, tensor) for tensor in borrowed]
                known.update(tensor.name for tensor in borrowed)
        names = [name for name in producers(ops) if name in theirs]
        if not names:
            raise NoReference("The model draws random numbers, and shows no layer that could be compared instead.")
        part = replace(self._program, inputs=tuple(inputs), ops=tuple(ops))
        ours = run(part, {**theirs, **feeds}, self._weights, names)
        if self._is_record:
            ours = {name: excerpt(array) for name, array in ours.items()}
        return {name: self._tolerances.check(name, ours[name], theirs[name]) for name in names}

    def step_by_step(self, feeds: Tensors, outputs: Tensors) -> dict[str, Check]:
        """Each of our layers starts from the reference's results, so a near tie in one cannot excuse a later one.

        `outputs` are the reference's. A record holds only excerpts of its layers, so it gives no checks.
        """
        if self._is_record or not self._reference.inner:
            return {}
        try:
            theirs = {**self._reference.inner(feeds), **outputs}
        except NoReference:
            return {}
        ours = {}

        def observer(name: str, tensor: tf.Tensor) -> tf.Tensor:
            if name not in theirs:
                return tensor
            ours[name] = execute.as_array(tensor)
            return execute.as_tensor(theirs[name], tensor.dtype)

        comparison = Comparison(self._program, self._weights, {})
        by_port = by_port_name(self._program, feeds)
        try:
            comparison.observe(by_port, observer)
        except Rejected:  # A tensor that is not shown has kept our size, which a tipped threshold has changed.
            return {}
        checks = {name: self._tolerances.check(name, array, theirs[name]) for name, array in ours.items()}
        return comparison.explained(by_port, checks, ours, starts=theirs)

    def is_repeatable(self, op: Op) -> bool:
        """Whether we can run it, and get what the reference got."""
        if op.type == "Variable":
            return op.name in self._weights and REFUSAL not in op.attrs
        return not any(_RANDOM.match(each.type) or REFUSAL in each.attrs for each in walk([op]))


def run(program: Program, feeds: Tensors, weights: Weights, names: Sequence[str]) -> Tensors:
    try:
        return dict(zip(names, execute.run(program, feeds, weights, names), strict=True))
    except tf.errors.OpError as error:
        raise Rejected("The uncut model takes none of the inputs that were made for it.") from error


def by_port_name(program: Program, feeds: Tensors) -> Feeds:
    return {port.name: feeds[port.tensor.name] for port in program.inputs}
