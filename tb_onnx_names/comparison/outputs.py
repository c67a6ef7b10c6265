"""Pairs the file's outputs with the model's: by name, by the values that were matched, and by shape."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tb_onnx_names.checks.sensitivity import Arrays
from tb_onnx_names.comparison.difference import Difference
from tb_onnx_names.comparison.inputs import described, has_same_name
from tb_onnx_names.comparison.layouts import Pair, port_perms, transposed
from tb_onnx_names.comparison.matching import Matcher
from tb_onnx_names.comparison.subject import Subject
from tb_onnx_names.errors import ChoiceError, ExportError, listed
from tb_onnx_names.program.program import Port

_NEAR = 0.5
"""An output that is off by more than this share of its norm is no sign of which it is."""


@dataclass(frozen=True)
class OutputLink:
    """An output of the model, and the file's output that it is held against."""

    port: Port
    pair: Pair
    holder: str | None = None
    """Another output of the file, where that one holds the value and the name misleads."""


def link_outputs(matcher: Matcher, subject: Subject, expected: Arrays) -> list[OutputLink]:
    """`expected` has the model's outputs, by tensor. Raises `ChoiceError` where nothing tells them apart."""
    return _Linker(matcher, subject, expected).links()


class _Linker:
    def __init__(self, matcher: Matcher, subject: Subject, expected: Arrays) -> None:
        self._matcher, self._subject, self._expected = matcher, subject, expected
        self._ports = matcher.original.program.outputs
        self._chosen: dict[str, str] = {}
        """The file's output, by the name of the model's."""

    def links(self) -> list[OutputLink]:
        # Each rule settles what it can, which may let an earlier one settle more.
        rules = self._by_name, self._by_value, self._by_shape, self._by_nearness, self._by_place, self._last_one
        while any(self._apply(rule) for rule in rules):
            pass
        if left := [port for port in self._ports if port.name not in self._chosen]:
            raise self._refusal(left)
        links = []
        for port in self._ports:
            name = self._chosen[port.name]
            holders = self._by_value(port, self._subject.outputs) or self._by_nearness(port, self._subject.outputs)
            holder = holders[0] if holders and name not in holders else None
            links.append(OutputLink(port, self._layout(port, name), holder))
        return links

    def _apply(self, rule: Callable[[Port, list[str]], list[str]]) -> bool:
        """Whether the rule settled an output. It does where it names one candidate, which it names for no other."""
        free = [name for name in self._subject.outputs if name not in self._chosen.values()]
        wishes = {port.name: rule(port, free) for port in self._ports if port.name not in self._chosen}
        for name, wish in wishes.items():
            is_contested = any(wish == other for each, other in wishes.items() if each != name)
            # Outputs that hold the very same value cannot be paired wrongly.
            if wish and (rule == self._by_value or (len(wish) == 1 and not is_contested)):
                self._chosen[name] = wish[0]
                return True
        return False

    def _by_name(self, port: Port, free: list[str]) -> list[str]:
        return [name for name in free if has_same_name(port, name)]

    def _by_value(self, port: Port, free: list[str]) -> list[str]:
        matcher, tensor = self._matcher, port.tensor.name
        if tensor not in matcher.pairs or matcher.pairs[tensor].tensor not in matcher.file:
            return []
        family = matcher.file.family(matcher.pairs[tensor].tensor)
        holders = [name for name in free if name in family]
        return self._by_shape(port, holders) or holders

    def _by_shape(self, port: Port, free: list[str]) -> list[str]:
        want, arrays = self._expected[port.tensor.name], self._matcher.values.arrays
        fitting = [name for name in free if self._layouts(port, name)]
        same_kind = [name for name in fitting if (arrays[name].dtype.kind == "f") == (want.dtype.kind == "f")]
        return same_kind or fitting

    def _by_nearness(self, port: Port, free: list[str]) -> list[str]:
        errors = {name: self._error(port, self._layout(port, name)) for name in self._by_shape(port, free)}
        nearest = min(errors.values(), default=0)
        return [name for name, error in errors.items() if nearest < _NEAR and error <= 2 * nearest]

    def _by_place(self, port: Port, free: list[str]) -> list[str]:
        """Those that follow from the file's tensors for what the model's output is computed from."""
        if port.tensor.name not in self._matcher.model:
            return []
        nearby = self._matcher.after_anchors(port.tensor.name, len(self._matcher.model.sources))[1]
        return [name for name in self._by_shape(port, free) if name in nearby]

    def _last_one(self, port: Port, free: list[str]) -> list[str]:
        """Any output that is left. If none of them could be computed, any pairing differs, so they go in order."""
        if any(name in self._matcher.values for name in free):
            return free
        first_waiting = next(each for each in self._ports if each.name not in self._chosen)
        return free[:1] if port is first_waiting else []

    def _layouts(self, port: Port, name: str) -> list[Pair]:
        want, arrays = self._expected[port.tensor.name], self._matcher.values.arrays
        if name not in arrays or (arrays[name].dtype == object) != (want.dtype == object):
            return []
        shape = arrays[name].shape
        return [Pair(name, perm) for perm in port_perms(len(shape)) if transposed(shape, perm) == want.shape]

    def _layout(self, port: Port, name: str) -> Pair:
        """Another layout than the first that fits is taken only if it is clearly better."""
        layouts = self._layouts(port, name) or [Pair(name)]
        matched = self._matcher.pairs.get(port.tensor.name)
        if matched in layouts:
            return matched
        if len(layouts) == 1:
            return layouts[0]
        return min(layouts, key=lambda pair: self._error(port, pair) * (1 if pair == layouts[0] else 2))

    def _error(self, port: Port, pair: Pair) -> float:
        got = output_value(self._matcher.values.arrays, pair)
        return Difference.between(got, self._expected[port.tensor.name]).error()

    def _refusal(self, left: list[Port]) -> ExportError:
        file = self._subject.path.name
        free = [name for name in self._subject.outputs if name not in self._chosen.values()]
        ours = [described(port.name, port.tensor.dtype.name, port.tensor.shape) for port in left]
        if len(free) < len(left):
            lacking = f"some of the model's {listed(ours)}" if free else f"the model's {listed(ours)}"
            return ExportError(
                f"'{file}' has no output for {lacking}. Its outputs are {listed(self._subject.outputs)}. "
                "Name the model's outputs that it has with --output."
            )
        return ChoiceError(
            f"Nothing tells which of the outputs {listed(free)} of '{file}' stand for the model's {listed(ours)}: "
            "neither names, shapes nor values. Give the model's outputs the file's names, as with "
            f"--rename {left[0].name}={free[0]}.",
            "rename",
            free,
        )


def output_value(arrays: Arrays, pair: Pair) -> np.ndarray:
    """As users get it: only transposed, and neither reshaped nor decoded."""
    array = arrays[pair.tensor]
    return array.transpose(pair.perm) if len(pair.perm) == array.ndim > 0 else array
