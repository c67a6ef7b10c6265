"""Runs a Program and its reference on the same inputs, and finds the first layer in which they differ."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import tensorflow as tf

from tb_onnx_names.checks import sensitivity
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.trials import Rejected, first_failed
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import Check
from tb_onnx_names.program import execute
from tb_onnx_names.program.edit import REFUSAL, producers
from tb_onnx_names.program.examples import examples
from tb_onnx_names.program.port_forms import forms_of, own_inputs
from tb_onnx_names.program.program import Loaded, NoReference, Op, Port, Program, Reference, Tensors, excerpt, walk
from tb_onnx_names.program.refusals import danger_of
from tb_onnx_names.program.scopes import scope_outputs
from tb_onnx_names.to_onnx.verify.comparison import Comparison, blame, tolerances_of
from tb_onnx_names.to_onnx.verify.rankings import after_rankings
from tb_onnx_names.to_onnx.verify.verifier import Outcome

Difference = dict[str, object]
"""The fields of a `Verification` that tell of a failure."""

_RANDOM = re.compile(r"(?!Stateless)\w*(Random|TruncatedNormal|Multinomial)")
_MOST_OFFERS = 12


class ReferenceCheck:
    """Here "ours" is the Program of the whole model, before any cut, and "theirs" is what the reference gives."""

    def __init__(self, reference: Reference, loaded: Loaded, outcome: Outcome) -> None:
        self._reference, self._program, self._exported = reference, reference.program, loaded.program
        self._weights = loaded.weights if reference.weights is None else reference.weights
        self._outcome = outcome
        self.description = reference.description
        self._verified_inputs = by_tensor(loaded.program, outcome.feeds)
        self._outputs = [port.tensor.name for port in self._program.outputs]
        self._tolerances = tolerances_of(self._program)

    def difference(self) -> Difference | None:
        """What to say of the first difference, on the first inputs that both sides take."""
        if danger := next(filter(None, map(danger_of, walk(self._program.ops))), None):
            raise NoReference(f"The part of the model that was cut away {danger}, so the whole was not run.")
        complaints = []
        for feeds in islice(self._offers(), _MOST_OFFERS):
            try:
                return self._difference_on(feeds)
            except (NoReference, Rejected) as complaint:
                complaints.append(str(complaint))
                if feeds is self._verified_inputs and is_exported_whole(self._program, self._exported):
                    break  # The model takes these, so others would fare no better.
        raise NoReference(complaints[0] if complaints else "No inputs could be made for the model as it is uncut.")

    def _offers(self) -> Iterator[Tensors]:
        if self._reference.recorded_inputs is not None:
            yield self._reference.recorded_inputs
            return
        if _tensors(self._program.inputs) == self._verified_inputs.keys():
            yield self._verified_inputs
        try:
            yield from examples(self._program)
        except ExportError as error:
            raise NoReference("The inputs of the model as it is uncut would be too large.") from error

    def _difference_on(self, feeds: Tensors) -> Difference | None:
        if not all(map(self._is_repeatable, self._program.ops)):
            inner = self._by_layer(feeds)
            return self._described(inner) if self._is_exported(_failed(inner)) else None
        got = self._our_outputs(feeds)
        want = self._their_outputs(feeds)
        checks = self._compared(got, want)
        if first_failed(checks):
            checks = self._explained(feeds, checks, got, want)
        if not first_failed(checks) or self._matches_their_trace(feeds, got):
            return None
        try:
            inner = self._by_layer(feeds)
        except NoReference:
            inner = {}
        is_cut_away = self._is_exported(inner) and not self._is_exported(_failed(inner | checks))
        if is_cut_away:
            return None
        worst = max((check["error"] for check in _failed(checks).values()), key=lambda error: error or np.inf)
        return self._described(inner if first_failed(inner) else checks) | {"error": worst}

    def _explained(self, feeds: Tensors, checks: dict[str, Check], got: Tensors, want: Tensors) -> dict[str, Check]:
        """`checks`, with those failed ones passed that the model's own sensitivity explains."""
        if first_failed(self._compared(self._their_outputs(feeds), want)):
            return checks  # A model that gives something else at every call would seem to explain any difference.
        reordered = after_rankings(self._program)
        if reordered and self._differs_outside(reordered, feeds):
            return checks  # A near tie moves the outputs so far that it would too.

        # A record cannot be run again, so there our own side shows how far the model moves.
        is_record = self._reference.recorded_inputs is not None
        run, unmoved = (self._our_outputs, got) if is_record else (self._nudged_outputs, want)
        checks = sensitivity.explained(checks, unmoved, sensitivity.on_inputs(run, dict(feeds)), self._tolerances)
        if reordered and first_failed(checks):
            # A detector takes bytes, which cannot be nudged. Only on our side can its scores be.
            by_port = {port.name: feeds[port.tensor.name] for port in self._program.inputs}
            checks = Comparison(self._program, self._weights, {}).explained(by_port, checks, got)
        return checks

    def _differs_outside(self, tensors: set[str], feeds: Tensors) -> bool:
        """Whether the reference shows a layer that differs, other than in these tensors."""
        try:
            return not tensors.issuperset(_failed(self._by_layer(feeds)))
        except NoReference:
            return False

    def _compared(self, got: Tensors, want: Tensors) -> dict[str, Check]:
        return {name: self._tolerances.check(name, got[name], want[name]) for name in self._outputs}

    def _matches_their_trace(self, feeds: Tensors, got: Tensors) -> bool:
        """Keras's `Resizing` of bytes gives bytes eagerly, and floats in `fit` and `predict`. Either is the model."""
        try:
            arrays = self._reference.traced_outputs(feeds) if self._reference.traced_outputs else ()
        except NoReference:
            return False
        if len(arrays) != len(self._outputs):
            return False
        if first_failed(self._compared(got, dict(zip(self._outputs, arrays, strict=True)))):
            return False
        self.description += " inside a tf.function (without one, the model itself gives other results)"
        return True

    def _our_outputs(self, feeds: Tensors) -> Tensors:
        known = {**feeds, **self._outcome.outputs}
        if feeds is self._verified_inputs and self._reference.weights is None and known.keys() >= set(self._outputs):
            return known
        return self._run(self._program, feeds, self._outputs)

    def _their_outputs(self, feeds: Tensors) -> Tensors:
        arrays = self._reference.outputs(feeds)
        # With another number of outputs, they all count as differing in shape.
        if len(arrays) != len(self._outputs):
            arrays = [np.zeros((0, len(arrays)))] * len(self._outputs)
        return dict(zip(self._outputs, arrays, strict=True))

    def _nudged_outputs(self, feeds: Tensors) -> Tensors:
        try:
            return self._their_outputs(feeds)
        except NoReference as reason:
            raise Rejected(str(reason)) from reason

    def _by_layer(self, feeds: Tensors) -> dict[str, Check]:
        """Checks each tensor that the reference shows, in the order of computation.

        Where a layer that was cut away draws random numbers, our side goes on from the reference's result.
        """
        theirs = self._reference.inner(feeds) if self._reference.inner else {}
        is_excerpt = self._reference.recorded_inputs is not None
        inputs, ops, known = list(self._program.inputs), [], set(feeds)
        for op in self._program.ops:
            if self._is_repeatable(op) and known.issuperset(op.inputs):
                ops.append(op)
                known.update(tensor.name for tensor in op.outputs)
            elif not is_excerpt:
                borrowed = [tensor for tensor in op.outputs if tensor.name in theirs]
                inputs += [Port(tensor.name, tensor) for tensor in borrowed]
                known.update(tensor.name for tensor in borrowed)
        names = [name for name in producers(ops) if name in theirs]
        if not names:
            raise NoReference("The model draws random numbers, and shows no layer that could be compared instead.")
        part = replace(self._program, inputs=tuple(inputs), ops=tuple(ops))
        ours = self._run(part, {**theirs, **feeds}, names)
        check = self._tolerances.check
        return {name: check(name, excerpt(ours[name]) if is_excerpt else ours[name], theirs[name]) for name in names}

    def _is_repeatable(self, op: Op) -> bool:
        if op.type == "Variable":
            return op.name in self._weights and REFUSAL not in op.attrs
        return not any(_RANDOM.match(each.type) or REFUSAL in each.attrs for each in walk([op]))

    def _run(self, program: Program, feeds: Tensors, names: Sequence[str]) -> Tensors:
        try:
            return dict(zip(names, execute.run(program, feeds, self._weights, names), strict=True))
        except tf.errors.OpError as error:
            raise Rejected("The model, as it is uncut, takes none of the inputs that were made for it.") from error

    def _is_exported(self, tensors: Iterable[str]) -> bool:
        """Whether any of them is. A difference that only a part after the cut has is none of the file's."""
        return not producers(self._exported.ops).keys().isdisjoint(tensors)

    def _described(self, checks: dict[str, Check]) -> Difference:
        tensor = first_failed(checks)
        assert tensor is not None
        scope, where = blame(self._program, scope_outputs(self._program), tensor)
        message = (
            f"The file does not compute the model. Held against {self._reference.description}, {where} is the first "
            f"to differ: {checks[tensor]['reason']}. Either the model gives other results from one call or load to "
            "the next, or tb-onnx-names misread it."
        )
        return {"status": "failed", "first_difference": scope, "message": message}


def _failed(checks: dict[str, Check]) -> dict[str, Check]:
    return {name: check for name, check in checks.items() if check["status"] == "failed"}


def is_exported_whole(whole: Program, exported: Program) -> bool:
    """Whether the two have the same inputs and outputs, so that nothing was cut away."""
    own = {name: form.own.name for name, form in forms_of(exported).items()}
    inputs, outputs = ({own.get(name, name) for name in _tensors(each)} for each in (exported.inputs, exported.outputs))
    return _tensors(whole.inputs) == inputs and _tensors(whole.outputs) == outputs


def _tensors(ports: Sequence[Port]) -> set[str]:
    return {port.tensor.name for port in ports}


def by_tensor(program: Program, feeds: Feeds) -> Tensors:
    """The file's inputs as the model itself takes them, by the names of its tensors."""
    return own_inputs(program, {port.tensor.name: feeds[port.name] for port in program.inputs})
