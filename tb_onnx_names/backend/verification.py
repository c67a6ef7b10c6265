"""Compares an import with ONNX Runtime: every output, and every scope's output."""

import copy
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx

from tb_onnx_names.backend.conversion import Converted
from tb_onnx_names.backend.limits import MOST_VERIFIED_BYTES
from tb_onnx_names.backend.representation import TensorflowRep
from tb_onnx_names.backend.tapping import Pair, Tapper, portions
from tb_onnx_names.checks import stopping, trials
from tb_onnx_names.checks.compare import compare, differs_in_value_or_shape, is_all_nan, worse
from tb_onnx_names.checks.inputs import offers_for
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.sensitivity import explained
from tb_onnx_names.checks.tolerances import Tolerances
from tb_onnx_names.checks.trials import AllNaN, Failure, TooLarge, Trial, first_failed
from tb_onnx_names.errors import ExportError, VerificationError
from tb_onnx_names.mapping.schema import Check, ModelMapping
from tb_onnx_names.onnx_walk import all_nodes, inputs_of, reads_of

_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}
_RANDOM_NOTE = (
    "The model draws random numbers, so '{name}' differs when it is run from the inputs. "
    "Each other node matches when both runtimes start it from the same values."
)


def verified_mapping(rep: TensorflowRep, sample: object = None) -> ModelMapping:
    """The mapping with each check filled in. Raises `VerificationError` if one fails."""
    for name in rep.inputs:
        if not Tapper.can_exchange(rep.converted.values[name]):
            raise ExportError(f"Verification cannot feed the type of input '{name}'. Skip it with --no-verify.")
    mapping = copy.deepcopy(rep.mapping)
    scope_outputs = [output for scope in mapping["scopes"] for output in scope["outputs"]]
    verifier = _Verifier(rep, {output["onnx"] for output in scope_outputs})
    try:
        verifier.check_weights()
        patiently = functools.partial(verifier.trial, patient=True)
        done = trials.run_trials(offers_for(rep.converted.model, sample), verifier.trial, patiently)
        failure = verifier.first_difference(trials.worst_checks(done))
    except Failure as error:
        done, failure = [], error
    checks = trials.worst_checks(done)
    for port in mapping["outputs"]:
        if port["name"] in checks:
            port["check"] = checks[port["name"]]
    for output in scope_outputs:
        if output["onnx"] in checks:
            output["check"] = checks[output["onnx"]]
    mapping["verification"] = trials.verdict(done, failure)
    if failure:
        raise VerificationError(str(failure), mapping)
    return mapping


class _Verifier:
    def __init__(self, rep: TensorflowRep, taps: set[str | None]) -> None:
        self._rep, self._values, self._tapper = rep, rep.converted.values, Tapper(rep)
        self._taps = taps - set(rep.outputs)
        self._makers = {name: site for site in rep.converted.sites for name in site.proto.output if name}
        self._tolerances = _tolerances(rep.converted)
        self._random = _after_random_nodes(rep.converted)

    def trial(self, feeds: Feeds, patient: bool = False) -> Trial:
        seconds = stopping.PATIENT_SECONDS if patient else stopping.BRIEF_SECONDS
        expected, sizes = self._tapper.measure(feeds, seconds)
        if (total := sum(sizes.values())) > MOST_VERIFIED_BYTES:
            raise TooLarge(f"Its tensors would take {total:,} bytes, and the limit is {MOST_VERIFIED_BYTES:,}.")
        for name, value in expected.items():
            if isinstance(value, np.ndarray) and is_all_nan(value):
                if 0 in sizes.values():
                    raise trials.Rejected(f"They leave a tensor empty, and the output '{name}' all NaN.")
                raise AllNaN(name, "")

        trial = Trial(feeds, expected, {}, [])
        # The outputs on their own, since tapping keeps TensorFlow from fusing ops as it does for users.
        results = self._tapper.fetch(self._rep.outputs, feeds)
        self._add(trial, zip(self._rep.outputs, results, expected.values(), strict=True))
        trial.errors = [check["error"] for check in trial.checks.values()]
        for names in portions({name: size for name, size in sizes.items() if name in self._taps}):
            self._add(trial, self._tapper.end_to_end(feeds, names))
        if trial.note:
            self._add_steps(trial, sizes)
        return trial

    def check_weights(self) -> None:
        for variable in self._rep.mapping["variables"]:
            weight = self._values[variable["name"]].data
            if weight.size > 1 and is_all_nan(weight):  # A single NaN is a constant to fill with.
                where = f" of '{variable['scope']}'" if variable["scope"] else ""
                message = f"The weight '{variable['name']}'{where} is all NaN, as after a training that diverged."
                raise Failure(variable["scope"], f"{message} Import a model of an earlier checkpoint.")

    def _add(self, trial: Trial, pairs: Iterable[Pair]) -> None:
        """Adds the checks of tensors that both runtimes computed from the inputs. If any strays, there is a note."""
        checks, strayed = {}, {}
        for name, got, want in pairs:
            checks[name] = self._check(name, got, want)
            if checks[name]["status"] == "failed" and name in self._random:
                trial.note = _RANDOM_NOTE.format(name=name)
            elif checks[name]["status"] == "failed" and isinstance(want, np.ndarray):
                trial.note = trial.note or trials.magnified(f"'{name}'", checks[name])
                strayed[name] = want
        rerun = functools.partial(self._tapper.nudged, trial.feeds, stopping.PATIENT_SECONDS)
        trial.checks |= explained(checks, strayed, rerun, self._tolerances)

    def _add_steps(self, trial: Trial, sizes: dict[str, int]) -> None:
        """Runs each node from ONNX Runtime's values. What follows from random numbers has no other check."""
        drawn = {self._values[name].data.name for name in sizes if _draws(self._makers[name].proto)}
        certain = {name: size for name, size in sizes.items() if self._values[name].data.name not in drawn}
        steps = {
            name: self._check(name, got, want) for name, got, want in self._tapper.node_by_node(trial.feeds, certain)
        }
        for name in self._random & sizes.keys() & trial.checks.keys():
            # Chance explains another value, but no NaN or infinity.
            if differs_in_value_or_shape(trial.checks[name]):
                del trial.checks[name]
        trial.checks = trials.with_steps(trial.checks, steps)

    def first_difference(self, checks: dict[str, Check]) -> Failure | None:
        name = first_failed(checks, [*self._makers, *self._rep.outputs])
        if name is None:
            return None
        site = self._makers.get(name)
        where = f"Node '{site.name}' ({site.proto.op_type})" if site else f"Output '{name}'"
        message = f"{where} is the first to differ from ONNX Runtime: {checks[name]['reason']}."
        return Failure(site.scope if site else "", message)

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


def _draws(node: onnx.NodeProto) -> bool:
    return any(inner.op_type in _RANDOM for inner in all_nodes([node]))


def _after_random_nodes(converted: Converted) -> set[str]:
    """The tensors that depend on random numbers."""
    names: set[str] = set()
    for node in (site.proto for site in converted.sites):
        if _draws(node) or not names.isdisjoint(reads_of(node)):
            names.update(node.output)
    return names


def _elements(value: list[np.ndarray] | np.ndarray | None) -> list[np.ndarray]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
