"""Runs a Program and its reference on the same inputs, and finds the first layer in which they differ."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from tb_onnx_names.checks import sensitivity
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.trials import Rejected, first_failed
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import Check, Verification
from tb_onnx_names.program.edit import producers
from tb_onnx_names.program.examples import examples
from tb_onnx_names.program.port_forms import forms_of, own_inputs
from tb_onnx_names.program.program import Loaded, NoReference, Port, Program, Reference, Tensors, walk
from tb_onnx_names.program.refusals import danger_of
from tb_onnx_names.program.scopes import scope_outputs
from tb_onnx_names.to_onnx.verify.blame import place_of
from tb_onnx_names.to_onnx.verify.comparison import Comparison, tolerances_of
from tb_onnx_names.to_onnx.verify.layer_check import LayerCheck, by_port_name, run
from tb_onnx_names.to_onnx.verify.rankings import after_rankings
from tb_onnx_names.to_onnx.verify.verifier import Outcome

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
        self._layers = LayerCheck(reference, self._weights, self._tolerances)

    def difference(self) -> Verification | None:
        """The fields that tell of a failure, on the first inputs that both sides take. None if there is none."""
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
        raise NoReference(complaints[0] if complaints else "No inputs could be made for the uncut model.")

    def _offers(self) -> Iterator[Tensors]:
        if self._reference.recorded_inputs is not None:
            yield self._reference.recorded_inputs
            return
        if _tensors(self._program.inputs) == self._verified_inputs.keys():
            yield self._verified_inputs
        try:
            yield from examples(self._program)
        except ExportError as error:
            raise NoReference("The inputs of the uncut model would be too large.") from error

    def _difference_on(self, feeds: Tensors) -> Verification | None:
        if not all(map(self._layers.is_repeatable, self._program.ops)):
            layers = self._layers.from_the_inputs(feeds)
            return self._described(layers) if self._is_exported(_failed(layers)) else None
        got = self._our_outputs(feeds)
        want = self._their_outputs(feeds)
        checks = self._compared(got, want)
        if not first_failed(checks):
            return None

        if self._is_within_sensitivity(feeds, checks, got, want):
            layers = self._layers.step_by_step(feeds, want)
            if not self._is_exported(_failed(layers)):
                return None
        else:
            layers = self._layers_from_the_inputs(feeds)
        is_cut_away = self._is_exported(layers) and not self._is_exported(_failed(layers | checks))
        if self._matches_their_trace(feeds, got) or is_cut_away:
            return None

        errors = [check["error"] for check in _failed(checks).values()]
        difference = self._described(layers if first_failed(layers) else checks)
        difference["error"] = max(errors, key=lambda error: np.inf if error is None else error)
        return difference

    def _is_within_sensitivity(self, feeds: Tensors, checks: dict[str, Check], got: Tensors, want: Tensors) -> bool:
        """Whether the model's outputs move as far by rounding as they differ."""
        if first_failed(self._compared(self._their_outputs(feeds), want)):
            return False  # A model that gives something else at every call would seem to explain any difference.
        reordered = after_rankings(self._program)
        if reordered and not reordered.issuperset(_failed(self._layers_from_the_inputs(feeds))):
            return False  # A near tie moves the outputs so far that it would too.

        if self._reference.recorded_inputs is None:
            unmoved, rerun = want, sensitivity.on_inputs(self._nudged_outputs, dict(feeds))
        else:  # A record cannot be run again, so our own side shows how far the model moves.
            unmoved, rerun = got, sensitivity.on_inputs(self._our_outputs, dict(feeds))
        checks = sensitivity.explained(checks, unmoved, rerun, self._tolerances)
        if reordered and first_failed(checks):
            # A detector takes bytes, which cannot be nudged. Only on our side can its scores be.
            comparison = Comparison(self._program, self._weights, {})
            checks = comparison.explained(by_port_name(self._program, feeds), checks, got)
        return not first_failed(checks)

    def _layers_from_the_inputs(self, feeds: Tensors) -> dict[str, Check]:
        """Empty where the reference shows no layers."""
        try:
            return self._layers.from_the_inputs(feeds)
        except NoReference:
            return {}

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
        return run(self._program, feeds, self._weights, self._outputs)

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

    def _is_exported(self, tensors: Iterable[str]) -> bool:
        """Whether any of them is. A difference that only a part after the cut has is none of the file's."""
        return not producers(self._exported.ops).keys().isdisjoint(tensors)

    def _described(self, checks: dict[str, Check]) -> Verification:
        tensor = first_failed(checks)
        assert tensor is not None
        place = place_of(self._program, scope_outputs(self._program), tensor)
        message = (
            f"The file does not compute the model. Held against {self._reference.description}, {place.words} is the "
            f"first to differ: {checks[tensor]['reason']}. Either the model gives other results from one call or load "
            "to the next, or tb-onnx-names misread it."
        )
        return Verification(status="failed", first_difference=place.scope, message=message)


def _failed(checks: dict[str, Check]) -> dict[str, Check]:
    return {name: check for name, check in checks.items() if check["status"] == "failed"}


def is_exported_whole(whole: Program, exported: Program) -> bool:
    """Whether the two have the same inputs and outputs, so that nothing was cut away."""
    own = {name: form.own.name for name, form in forms_of(exported).items()}
    inputs = {own.get(name, name) for name in _tensors(exported.inputs)}
    outputs = {own.get(name, name) for name in _tensors(exported.outputs)}
    return _tensors(whole.inputs) == inputs and _tensors(whole.outputs) == outputs


def _tensors(ports: Sequence[Port]) -> set[str]:
    return {port.tensor.name for port in ports}


def by_tensor(program: Program, feeds: Feeds) -> Tensors:
    """The file's inputs as the model itself takes them, by the names of its tensors."""
    return own_inputs(program, {port.tensor.name: feeds[port.name] for port in program.inputs})
