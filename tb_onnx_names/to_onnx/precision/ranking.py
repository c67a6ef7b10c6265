"""Measures how far the rounding of each tensor and each weight, alone, moves the outputs.

One session serves all of it: the float model, with its weights as inputs, and an input of noise for each tensor.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.error_norm import error_norm
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.options import Progress, Step
from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.precision.choices import Costs, Rounded
from tb_onnx_names.to_onnx.precision.float_model import FLOATS, FloatModel, name_of, opened, reads_of
from tb_onnx_names.to_onnx.precision.probes import Probe
from tb_onnx_names.to_onnx.precision.scheme import Scheme

_FIRST_GROUPS, _MOST_RUNS = 80, 160
"""A large model is measured in groups of neighbours, and the costliest are split, so its time grows only in step."""
_NEGLIGIBLE = 0.002
_HUGE = 1e12
"""The cost of what makes an output infinite, or the model fail."""


def rank(
    model: FloatModel, scheme: Scheme, parts: list[Rounded], feeds: Feeds, budget: float, progress: Progress
) -> Costs:
    tensors = [each for each in parts if isinstance(each, Value)]
    weights = {each: name_of(model.constants[each]) for each in parts if isinstance(each, Constant)}
    probe = Probe(model.model)
    probe.feed_weights(set(weights.values()))
    noise_inputs = probe.add_noise([name_of(tensor) for tensor in tensors if tensor.producer()])
    exact = feeds | {name: model.array(weight) for weight, name in weights.items()}
    exact |= dict.fromkeys(noise_inputs.values(), np.zeros((), np.float32))
    watched = [name_of(tensor) for tensor in _watched(model)]

    with opened(probe.model, model.path, [*watched, *map(name_of, tensors)]) as session:
        want = runtime.run(session, exact)

        def cost_of(group: Sequence[Rounded]) -> float:
            changed = dict(exact)
            for each in group:
                if isinstance(each, Constant):
                    changed[weights[each]] = scheme.rounded_weight(each)
                elif (name := name_of(each)) in noise_inputs:
                    changed[noise_inputs[name]] = _noise(scheme.rounded_tensor(each, want[name]), want[name])
                else:
                    changed[name] = scheme.rounded_tensor(each, want[name])
            try:
                got = runtime.run(session, changed, watched)
            except runtime.RUNTIME_ERRORS:
                return _HUGE
            return min(max(error_norm(got[name], want[name]) for name in watched) / budget, math.sqrt(_HUGE)) ** 2

        return _by_groups(parts, cost_of, progress)


def _by_groups(parts: list[Rounded], cost_of: Callable[[Sequence[Rounded]], float], progress: Progress) -> Costs:
    """Measures groups of neighbours, and halves the costliest while runs are left. A group's parts share its cost."""
    size = math.ceil(len(parts) / _FIRST_GROUPS)
    waiting = [tuple(parts[start : start + size]) for start in range(0, len(parts), size)]
    total = len(parts) if size == 1 else _MOST_RUNS
    measured: dict[tuple[Rounded, ...], float] = {}
    for done in range(total):
        if not waiting:
            group = max((group for group in measured if len(group) > 1), key=measured.__getitem__, default=None)
            if group is None or measured[group] < _NEGLIGIBLE or done + 2 > total:
                break
            del measured[group]
            waiting = [group[: len(group) // 2], group[len(group) // 2 :]]
        progress(Step.of("rank", done, total))
        group = waiting.pop()
        measured[group] = cost_of(group)
    shares = {each: cost / len(group) for group, cost in measured.items() for each in group}
    return {each: shares[each] for each in parts}


def _noise(rounded: np.ndarray, exact: np.ndarray) -> np.ndarray:
    return np.subtract(rounded, exact, out=np.zeros_like(exact), where=np.isfinite(exact))


def _watched(model: FloatModel) -> list[Value]:
    """The outputs. A class seldom changes on a few rows, so the floats that it comes from stand in for it."""
    watched, pending, seen = [], list(model.outputs), set(model.outputs)
    while pending:
        value = pending.pop()
        maker = value.producer()
        if value.elem in FLOATS and maker:
            watched.append(value)
        elif maker and maker.op_type not in ("Shape", "Size"):
            pending += [each for each in reads_of(maker) if each not in seen]
            seen.update(pending)
    return watched or model.outputs
