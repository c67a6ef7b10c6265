"""Compares an import with ONNX Runtime: every output, and every scope's output."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tb_onnx_names.backend.limits import MOST_VERIFIED_BYTES
from tb_onnx_names.backend.representation import TensorflowRep
from tb_onnx_names.backend.tapping import Pair, Tapper
from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.compare import SATURATED_SCALE, TOLERANCES, compare, worse
from tb_onnx_names.checks.inputs import trials
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.errors import ExportError, VerificationError
from tb_onnx_names.mapping.schema import Check, ModelMapping, Verification
from tb_onnx_names.onnx_walk import all_nodes

_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}
_SATURATING = {"Sigmoid", "Softplus", "Elu", "Selu"}


def verified_mapping(rep: TensorflowRep, sample: Any = None) -> ModelMapping:
    """The mapping with each check filled in. Raises `VerificationError` if one fails."""
    for name in rep.inputs:
        if not Tapper.can_exchange(rep.converted.values[name]):
            raise ExportError(f"Verification cannot feed the type of input '{name}'. Skip it with --no-verify.")
    mapping = copy.deepcopy(rep.mapping)
    scope_outputs = [output for scope in mapping["scopes"] for output in scope["outputs"]]
    verifier = _Verifier(rep, {output["onnx"] for output in scope_outputs})
    complaints = [verifier.trial(offers) for offers in trials(rep.converted.model, sample)]
    if all(complaints):
        raise ExportError(
            f"The model cannot be run on the inputs for verification. {complaints[0]}\n"
            "Give other inputs with --sample, fix their sizes with --shape, or skip the check with --no-verify."
        )
    for port in mapping["outputs"]:
        if port["name"] in verifier.checks:
            port["check"] = verifier.checks[port["name"]]
    for output in scope_outputs:
        if output["onnx"] in verifier.checks:
            output["check"] = verifier.checks[output["onnx"]]
    mapping["verification"] = verification = verifier.outcome()
    if verification["status"] == "failed":
        raise VerificationError(verification["message"], mapping)
    return mapping


class _Verifier:
    def __init__(self, rep: TensorflowRep, taps: set[str | None]) -> None:
        self._rep, self._values, self._tapper = rep, rep.converted.values, Tapper(rep)
        self._taps = taps - set(rep.outputs)
        self._makers = {name: site for site in rep.converted.sites for name in site.proto.output if name}
        # That of the narrowest float that the model computes in.
        floats = (value.dtype.name for value in self._values.values() if value.constant is None)
        self._tolerance = max((TOLERANCES.get(name, 0) for name in floats), default=0)
        self.checks: dict[str, Check] = {}
        self._shapes: list[dict[str, list[int]]] = []
        self._note = ""

    def trial(self, offers: Iterator[Feeds]) -> str | None:
        """Compares on the first inputs that ONNX Runtime takes. Returns what stood in the way if there are none."""
        complaint = None
        for feeds in offers:
            try:
                outputs, sizes = self._tapper.measure(feeds)
            except runtime.RUNTIME_ERRORS as error:
                complaint = complaint or f"ONNX Runtime says: {str(error).strip()}"
                continue
            if (total := sum(sizes.values())) > MOST_VERIFIED_BYTES:
                return f"Its tensors would take {total:,} bytes, and the limit is {MOST_VERIFIED_BYTES:,}."
            self._compare(feeds, outputs, sizes)
            return None
        return complaint

    def outcome(self) -> Verification:
        verification = Verification(status="passed", inputs=self._shapes)
        for name in [*self._makers, *self._rep.outputs]:
            if name in self.checks and self.checks[name]["status"] == "failed":
                site = self._makers.get(name)
                where = f"Node '{site.name}' ({site.proto.op_type})" if site else f"Output '{name}'"
                verification["status"], verification["first_difference"] = "failed", site.scope if site else ""
                verification["message"] = (
                    f"{where} is the first to differ from ONNX Runtime: {self.checks[name]['reason']}."
                )
                return verification
        if self._note:
            verification["message"] = self._note
        return verification

    def _compare(self, feeds: Feeds, outputs: dict[str, Any], sizes: dict[str, int]) -> None:
        self._shapes.append({name: list(array.shape) for name, array in feeds.items()})
        # The outputs on their own, since tapping keeps TensorFlow from fusing ops as it does for users.
        results = dict(zip(self._rep.outputs, self._rep.run(feeds), strict=True))
        checks = self._checks((name, got, outputs[name]) for name, got in results.items())
        if not _failures(checks):
            taps = {name: size for name, size in sizes.items() if name in self._taps}
            checks |= self._checks(self._tapper.end_to_end(feeds, taps))
        if failures := _failures(checks):
            random = {self._values[name].data.name for name in sizes if self._draws(name)}
            certain = {name: size for name, size in sizes.items() if self._values[name].data.name not in random}
            # Rounding explains a difference in value, but excuses no NaN in an output that should have none.
            lost = {name for name, got in results.items() if name in sizes and _has_nan(got) > _has_nan(outputs[name])}
            kept = {name: check for name, check in checks.items() if name not in sizes or name in lost}
            name, reason = failures[0], checks[failures[0]]["reason"]
            checks = self._checks(self._tapper.node_by_node(feeds, certain)) | kept
            cause = "draws random numbers" if random else "magnifies rounding"
            self._note = (
                f"The model {cause}: from the inputs, '{name}' strays, as {reason}. "
                "Each node matches when both runtimes start it from the same values, and those errors are given."
            )
        for name, check in checks.items():
            self.checks[name] = worse(self.checks.get(name), check)

    def _draws(self, name: str) -> bool:
        return any(node.op_type in _RANDOM for node in all_nodes([self._makers[name].proto]))

    def _checks(self, pairs: Iterable[Pair]) -> dict[str, Check]:
        return {name: self._check(name, got, want) for name, got, want in pairs}

    def _check(self, name: str, got: Any, want: Any) -> Check:
        if not isinstance(got, np.ndarray):
            got, want = ([] if each is None else each if isinstance(each, list) else [each] for each in (got, want))
            check = compare(np.array(len(got)), np.array(len(want)))
            for one, other in zip(got, want, strict=False):
                check = worse(check, compare(one, other, self._tolerance))
            return check
        saturates = name in self._makers and self._makers[name].proto.op_type in _SATURATING
        return compare(got, want, self._tolerance, SATURATED_SCALE if saturates else 0)


def _failures(checks: dict[str, Check]) -> list[str]:
    return [name for name, check in checks.items() if check["status"] == "failed"]


def _has_nan(array: np.ndarray) -> bool:
    return array.dtype.kind in "fc" and bool(np.isnan(array).any())
