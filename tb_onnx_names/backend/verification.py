"""Compares an import with ONNX Runtime: every output, and every scope's output."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend import ports
from tb_onnx_names.backend.representation import TensorflowRep
from tb_onnx_names.backend.walking import all_nodes, inputs_of
from tb_onnx_names.errors import ExportError, VerificationError
from tb_onnx_names.mapping.model import Check, Mapping, Verification
from tb_onnx_names.verify import runtime
from tb_onnx_names.verify.compare import TOLERANCES, compare, worse
from tb_onnx_names.verify.inputs import trials
from tb_onnx_names.verify.sample import Feeds

_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}
_SATURATING = {"Sigmoid", "Softplus", "Elu", "Selu"}
_SATURATED_SCALE = 1e-2
_SKIP = "or skip the check with --no-verify"


def verified_mapping(rep: TensorflowRep, sample: Any = None) -> Mapping:
    """The mapping with each check filled in. Raises `VerificationError` if one fails."""
    mapping = copy.deepcopy(rep.mapping)
    scope_outputs = [output for scope in mapping["scopes"] for output in scope["outputs"]]
    verifier = _Verifier(rep, [output["onnx"] for output in scope_outputs if output["onnx"]])
    complaints = [verifier.trial(offers) for offers in trials(rep.converted.model, sample)]
    if all(complaints):
        raise ExportError(
            f"ONNX Runtime cannot run the model on the inputs for verification: {complaints[0]}\n"
            f"Give inputs that it takes with --sample, fix their sizes with --shape, {_SKIP}."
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
    def __init__(self, rep: TensorflowRep, taps: list[str]) -> None:
        self._rep, self._values, self._model = rep, rep.converted.values, rep.converted.model
        for info in inputs_of(self._model.graph):
            if self._values[info.name].contents or self._values[info.name].narrow:
                raise ExportError(f"Verification cannot feed the type of input '{info.name}'. Use --no-verify.")
        self._makers = {name: site for site in rep.converted.sites for name in site.proto.output if name}
        self._taps = [name for name in dict.fromkeys(taps) if name not in rep.outputs and self._comparable(name)]
        self._runtime = self._session(self._taps)
        # That of the narrowest float that the model computes in.
        floats = (value.dtype.name for value in self._values.values() if value.constant is None)
        self._tolerance = max((TOLERANCES.get(name, 0) for name in floats), default=0)
        self.checks: dict[str, Check] = {}
        self._shapes: list[dict[str, list[int]]] = []
        self._note = ""

    def trial(self, offers: Iterator[Feeds]) -> str | None:
        """Compares on the first inputs that ONNX Runtime takes. Returns its first complaint if it takes none."""
        complaint = None
        for feeds in offers:
            try:
                want = runtime.run(self._runtime, feeds)
            except runtime.RUNTIME_ERRORS as error:
                complaint = complaint or str(error).strip()
                continue
            self._compare(feeds, want)
            return None
        return complaint

    def outcome(self) -> Verification:
        verification = Verification(status="passed", inputs=self._shapes)
        for name in [*self._makers, *self._rep.outputs]:
            if name in self.checks and self.checks[name]["status"] == "failed":
                site = self._makers.get(name)
                where = f"Node '{site.name}' ({site.proto.op_type})" if site else f"Output '{name}'"
                message = f"{where} is the first to differ from ONNX Runtime: {self.checks[name]['reason']}."
                verification.update(
                    {"status": "failed", "first_difference": site.scope if site else "", "message": message}
                )
                return verification
        if self._note:
            verification["message"] = self._note
        return verification

    def _compare(self, feeds: Feeds, want: dict[str, Any]) -> None:
        self._shapes.append({name: list(array.shape) for name, array in feeds.items()})
        # The outputs on their own, since tapping keeps TensorFlow from fusing ops as it does for users.
        got = dict(zip(self._rep.outputs, self._rep.run(feeds), strict=True))
        got.update(zip(self._taps, self._rep.fetch(self._taps, feeds), strict=True))
        checks = {name: self._check(name, got[name], want[name]) for name in got}
        if any(check["status"] == "failed" for check in checks.values()):
            checks = {name: check for name, check in checks.items() if not self._comparable(name)} | self._node_by_node(
                feeds
            )
            self._note = (
                "The model draws random numbers or magnifies rounding, so the two runtimes drift apart. "
                "Each node matches when both start it from the same values, and those errors are given."
            )
        for name, check in checks.items():
            self.checks[name] = worse(self.checks.get(name), check)

    def _node_by_node(self, feeds: Feeds) -> dict[str, Check]:
        """Runs the same ops, with each node reading ONNX Runtime's values, so that no difference is passed on."""
        converted = self._rep.converted
        names = [name for name in self._makers if self._comparable(name)]
        want = runtime.run(self._session(names), feeds) | feeds
        held = {name: self._values[name] for name in [*names, *feeds]}
        arrays = {
            value.data.name: want[name].transpose(value.order or range(want[name].ndim)) for name, value in held.items()
        }
        with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
            given = {
                value.data.name: tf.compat.v1.placeholder(value.dtype, name="given.by.ONNX") for value in held.values()
            }
            tf.graph_util.import_graph_def(converted.graph.as_graph_def(), given, name="checked")
            fetches = [graph.get_tensor_by_name(f"checked/{held[name].data.name}") for name in names]
            fetches = [
                given[held[name].data.name] if tensor.op.type == "Placeholder" else tensor
                for name, tensor in zip(names, fetches, strict=True)
            ]
            try:
                fetched = session.run(fetches, {given[name]: array for name, array in arrays.items()})
            except tf.errors.OpError as error:
                raise VerificationError(f"On ONNX Runtime's values: {self._rep.describe_failure(error)}") from error
        draws = (
            name for name in names if any(node.op_type in _RANDOM for node in all_nodes([self._makers[name].proto]))
        )
        random = {held[name].data.name for name in draws}
        checks = {}
        for name, array in zip(names, fetched, strict=True):
            value, got = held[name], ports.from_fetch(array, held[name])
            if value.data.name not in random:
                checks[name] = self._check(
                    name, got.transpose(np.argsort(value.order)) if value.order else got, want[name]
                )
        return checks

    def _comparable(self, name: str) -> bool:
        """Whether it is a computed tensor that ONNX Runtime can hand over."""
        value = self._values[name]
        plain = value.constant is None and not value.contents and not value.narrow
        return plain and name in self._makers and value.dtype != tf.bfloat16

    def _check(self, name: str, got: Any, want: Any) -> Check:
        if not isinstance(got, np.ndarray):
            got, want = ([] if each is None else each if isinstance(each, list) else [each] for each in (got, want))
            check = compare(np.array(len(got)), np.array(len(want)))
            for pair in zip(got, want, strict=False):
                check = worse(check, compare(*pair, self._tolerance))
            return check
        saturates = name in self._makers and self._makers[name].proto.op_type in _SATURATING
        return compare(got, want, self._tolerance, _SATURATED_SCALE if saturates else 0)

    def _session(self, taps: list[str]) -> Any:
        try:
            return runtime.session(self._model, taps)
        except runtime.RUNTIME_ERRORS as error:
            raise ExportError(
                f"ONNX Runtime cannot load the model to verify it: {str(error).strip()}\nCorrect the model, {_SKIP}."
            ) from error
