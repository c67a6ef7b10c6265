"""Holds our reading of a model against its reference: the model as its own framework loads and runs it.

The file is checked against the Program. That cannot show a fault in making the Program, such as a weight that was
bound to the wrong layer. This check can.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import onnx
import tensorflow as tf

from tb_onnx_names.checks import sensitivity
from tb_onnx_names.checks.inputs import offers_for
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.trials import Rejected, first_failed
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import Check, Verification
from tb_onnx_names.program import execute, same_draws
from tb_onnx_names.program.draws import has_draws
from tb_onnx_names.program.edit import REFUSAL, producers
from tb_onnx_names.program.examples import examples
from tb_onnx_names.program.port_forms import forms_of, own_inputs
from tb_onnx_names.program.program import Loaded, NoReference, Op, Port, Program, Reference, Tensors, excerpt, walk
from tb_onnx_names.program.refusals import danger_of
from tb_onnx_names.program.scopes import scope_outputs
from tb_onnx_names.to_onnx.verify.comparison import Comparison, blame, ranked_tensors, tolerances_of
from tb_onnx_names.to_onnx.verify.verifier import Outcome

_RANDOM = re.compile(r"(?!Stateless)\w*(Random|TruncatedNormal|Multinomial)")
_MOST_OFFERS = 12


def begin(loaded: Loaded, model: onnx.ModelProto, sample: object) -> None:
    """Lets the reference work while the file is verified. It gets the inputs that verification tries first."""
    reference = loaded.reference
    if isinstance(reference, str) or not reference.begin or not _is_exported_whole(reference.program, loaded.program):
        return
    if has_draws(loaded.program.ops):  # It will be asked for the outputs under other draws.
        return
    # Nothing could stop a loop that these inputs send on forever.
    if not any(op.type == "While" or danger_of(op) for op in walk(reference.program.ops)):
        with suppress(tf.errors.OpError):  # The file takes values that the model's own type cannot hold.
            reference.begin(_by_tensor(loaded.program, next(offers_for(model, sample)[0])))


def held_against_reference(loaded: Loaded, outcome: Outcome) -> Verification:
    """The outcome's verification, with what the reference adds to it."""
    verification, reference = outcome.verification, loaded.reference
    try:
        if verification["status"] == "skipped":
            raise NoReference("Verification was skipped.")
        if verification["status"] == "failed":
            raise NoReference("The file already differs from our own reading of the model.")
        if loaded.source["untrained"]:
            raise NoReference("The weights are made up, so there is no trained model to compare with.")
        if isinstance(reference, str):
            raise NoReference(reference)
        description, difference = _compared(reference, loaded, outcome)
    except NoReference as reason:
        return verification | {"reference": None, "no_reference": str(reason)}
    return verification | {"reference": description} | (difference or {})  # type: ignore[return-value]


def _compared(reference: Reference, loaded: Loaded, outcome: Outcome) -> tuple[str, dict[str, object] | None]:
    """What the model was held against, and what to say of the first difference."""
    check = _Check(reference, loaded, outcome)
    if not has_draws(loaded.program.ops):
        difference = check.difference()
        return check.description, difference

    try:
        # The file was verified under other draws, so those outputs are of no use here.
        alike = _Check(_with_same_draws(reference), loaded, replace(outcome, outputs={}))
        difference = alike.difference()
    except NoReference:
        difference = check.difference()
        return f"{check.description}, apart from what is random", difference
    if difference:
        with suppress(NoReference):
            difference = check.difference() or difference  # Layer by layer, it may find where that begins.
    return alike.description, difference


def _with_same_draws(reference: Reference) -> Reference:
    if not reference.with_same_draws:
        raise NoReference("The model cannot be given its random numbers.")
    return replace(
        reference,
        description=f"{reference.description}, with the same draws",
        program=same_draws.in_program(reference.program),
        outputs=reference.with_same_draws,
        inner=None,
        traced_outputs=None,
    )


class _Check:
    def __init__(self, reference: Reference, loaded: Loaded, outcome: Outcome) -> None:
        self._reference, self._program, self._exported = reference, reference.program, loaded.program
        self._weights = loaded.weights if reference.weights is None else reference.weights
        self._outcome = outcome
        self.description = reference.description
        self._verified_inputs = _by_tensor(loaded.program, outcome.feeds)
        self._outputs = [port.tensor.name for port in self._program.outputs]
        self._tolerances = tolerances_of(self._program)

    def difference(self) -> dict[str, object] | None:
        """What to say of the first difference, on the first inputs that both sides take."""
        if danger := next(filter(None, map(danger_of, walk(self._program.ops))), None):
            raise NoReference(f"The part of the model that was cut away {danger}, so the whole was not run.")
        complaints = []
        for feeds in islice(self._offers(), _MOST_OFFERS):
            try:
                return self._difference_on(feeds)
            except (NoReference, Rejected) as complaint:
                complaints.append(str(complaint))
                if feeds is self._verified_inputs and _is_exported_whole(self._program, self._exported):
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

    def _difference_on(self, feeds: Tensors) -> dict[str, object] | None:
        if not all(map(self._is_repeatable, self._program.ops)):
            inner = self._by_layer(feeds)
            return self._described(inner) if self._is_exported(_failed(inner)) else None
        got = self._our_outputs(feeds)
        want = self._their_outputs(feeds)
        checks = self._compared(got, want)
        # A model that gives something else at every call would seem to explain any difference.
        if first_failed(checks) and not first_failed(self._compared(self._their_outputs(feeds), want)):
            # A record cannot be run again, so there our own side shows how far the model moves.
            is_record = self._reference.recorded_inputs is not None
            run, unmoved = (self._our_outputs, got) if is_record else (self._nudged_outputs, want)
            checks = sensitivity.explained(checks, unmoved, sensitivity.on_inputs(run, dict(feeds)), self._tolerances)
            if first_failed(checks) and ranked_tensors(self._program):
                # A detector takes bytes, which cannot be nudged. Only on our side can its scores be.
                by_port = {port.name: feeds[port.tensor.name] for port in self._program.inputs}
                checks = Comparison(self._program, self._weights, {}).explained(by_port, checks, got)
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

    def _described(self, checks: dict[str, Check]) -> dict[str, object]:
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


def _is_exported_whole(whole: Program, exported: Program) -> bool:
    own = {name: form.own.name for name, form in forms_of(exported).items()}
    inputs, outputs = ({own.get(name, name) for name in _tensors(each)} for each in (exported.inputs, exported.outputs))
    return _tensors(whole.inputs) == inputs and _tensors(whole.outputs) == outputs


def _tensors(ports: Sequence[Port]) -> set[str]:
    return {port.tensor.name for port in ports}


def _by_tensor(program: Program, feeds: Feeds) -> Tensors:
    return own_inputs(program, {port.tensor.name: feeds[port.name] for port in program.inputs})
