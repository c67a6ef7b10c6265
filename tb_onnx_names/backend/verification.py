"""Compares an import with ONNX Runtime: every output, and every scope's output."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from tb_onnx_names.backend.conversion import Converted
from tb_onnx_names.backend.limits import MOST_VERIFIED_BYTES
from tb_onnx_names.backend.representation import TensorflowRep
from tb_onnx_names.backend.tapping import Pair, Tapper
from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.compare import compare, worse
from tb_onnx_names.checks.inputs import offers_for
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.tolerances import Tolerances
from tb_onnx_names.checks.trials import (
    Failure,
    Rejected,
    TooLarge,
    Trial,
    first_failed,
    run_trials,
    verdict,
    worst_checks,
)
from tb_onnx_names.errors import ExportError, VerificationError
from tb_onnx_names.mapping.schema import Check, ModelMapping
from tb_onnx_names.onnx_walk import all_nodes, inputs_of, reads_of

_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}


def verified_mapping(rep: TensorflowRep, sample: object = None) -> ModelMapping:
    """The mapping with each check filled in. Raises `VerificationError` if one fails."""
    for name in rep.inputs:
        if not Tapper.can_exchange(rep.converted.values[name]):
            raise ExportError(f"Verification cannot feed the type of input '{name}'. Skip it with --no-verify.")
    mapping = copy.deepcopy(rep.mapping)
    scope_outputs = [output for scope in mapping["scopes"] for output in scope["outputs"]]
    verifier = _Verifier(rep, {output["onnx"] for output in scope_outputs})
    trials = run_trials(offers_for(rep.converted.model, sample), verifier.trial)
    checks = worst_checks(trials)
    for port in mapping["outputs"]:
        if port["name"] in checks:
            port["check"] = checks[port["name"]]
    for output in scope_outputs:
        if output["onnx"] in checks:
            output["check"] = checks[output["onnx"]]
    failure = verifier.first_difference(checks)
    mapping["verification"] = verdict(trials, failure)
    if failure:
        raise VerificationError(failure.message, mapping)
    return mapping


class _Verifier:
    def __init__(self, rep: TensorflowRep, taps: set[str | None]) -> None:
        self._rep, self._values, self._tapper = rep, rep.converted.values, Tapper(rep)
        self._taps = taps - set(rep.outputs)
        self._makers = {name: site for site in rep.converted.sites for name in site.proto.output if name}
        self._tolerances = _tolerances(rep.converted)

    def trial(self, feeds: Feeds) -> Trial:
        try:
            expected, sizes = self._tapper.measure(feeds)
        except runtime.RUNTIME_ERRORS as error:
            raise Rejected(f"ONNX Runtime says: {str(error).strip()}") from error
        if (total := sum(sizes.values())) > MOST_VERIFIED_BYTES:
            raise TooLarge(f"Its tensors would take {total:,} bytes, and the limit is {MOST_VERIFIED_BYTES:,}.")

        # The outputs on their own, since tapping keeps TensorFlow from fusing ops as it does for users.
        results = dict(zip(self._rep.outputs, self._rep.run(feeds), strict=True))
        checks = self._checks((name, got, expected[name]) for name, got in results.items())
        if not first_failed(checks):
            taps = {name: size for name, size in sizes.items() if name in self._taps}
            checks |= self._checks(self._tapper.end_to_end(feeds, taps))
        strayed = first_failed(checks)
        if not strayed:
            return Trial(feeds, expected, checks)

        random = {self._values[name].data.name for name in sizes if self._draws(name)}
        certain = {name: size for name, size in sizes.items() if self._values[name].data.name not in random}
        # Rounding explains a difference in value, but excuses no NaN in an output that should have none.
        lost = {name for name, got in results.items() if name in sizes and _has_nan(got) > _has_nan(expected[name])}
        kept = {name: check for name, check in checks.items() if name not in sizes or name in lost}
        cause = "draws random numbers" if random else "magnifies rounding"
        note = (
            f"The model {cause}: from the inputs, '{strayed}' strays, as {checks[strayed]['reason']}. "
            "Each node matches when both runtimes start it from the same values, and those errors are given."
        )
        return Trial(feeds, expected, self._checks(self._tapper.node_by_node(feeds, certain)) | kept, note)

    def first_difference(self, checks: dict[str, Check]) -> Failure | None:
        name = first_failed(checks, [*self._makers, *self._rep.outputs])
        if name is None:
            return None
        site = self._makers.get(name)
        where = f"Node '{site.name}' ({site.proto.op_type})" if site else f"Output '{name}'"
        message = f"{where} is the first to differ from ONNX Runtime: {checks[name]['reason']}."
        return Failure(site.scope if site else "", message)

    def _draws(self, name: str) -> bool:
        return any(node.op_type in _RANDOM for node in all_nodes([self._makers[name].proto]))

    def _checks(self, pairs: Iterable[Pair]) -> dict[str, Check]:
        return {name: self._check(name, got, want) for name, got, want in pairs}

    def _check(self, name: str, got: Any, want: Any) -> Check:
        """A sequence or an optional is compared by its length, and element by element."""
        if isinstance(got, np.ndarray):
            return self._tolerances.check(name, got, want)
        got, want = _elements(got), _elements(want)
        check = compare(np.array(len(got)), np.array(len(want)))
        for one, other in zip(got, want, strict=False):
            check = worse(check, self._tolerances.check(name, one, other))
        return check


def _tolerances(converted: Converted) -> Tolerances:
    """Constants do not count: a weight that is stored in float16 is the same number in both runtimes."""
    dtypes = {name: value.dtype.name for name, value in converted.values.items() if value.constant is None}
    tolerances = Tolerances()
    for given in inputs_of(converted.model.graph):
        tolerances.add("Input", [], [given.name], [dtypes[given.name]])
    for node in (site.proto for site in converted.sites):
        tolerances.add(node.op_type, reads_of(node), node.output, [dtypes.get(name, "") for name in node.output])
    return tolerances


def _elements(value: list[np.ndarray] | np.ndarray | None) -> list[np.ndarray]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _has_nan(array: np.ndarray) -> bool:
    return array.dtype.kind in "fc" and bool(np.isnan(array).any())
