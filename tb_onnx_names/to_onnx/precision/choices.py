"""What could be lowered, what each part gains and costs, and the best plan for a given price of error.

Neighbours depend on each other, since a tensor that passes between two precisions must be converted. So the best plan
is a minimum cut, with all that is lowered on the source's side.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Node, Value
from tb_onnx_names.to_onnx.precision.min_cut import SINK, SOURCE, Network

Rounded = Value | Constant
"""A tensor or a weight. Rounding these is all that makes an error."""
Costs = Mapping[Rounded, float]
"""The square of the error that each one alone causes in the outputs, in units of the budget. They roughly add up."""


@dataclass(frozen=True, eq=False)
class Unit:
    """Nodes of the main graph that compute in the lower precision together or not at all."""

    nodes: tuple[Node, ...]
    gain: float
    """The share of the model's time that it saves. It is negative for a unit that gets slower."""
    reads: tuple[Value, ...]
    makes: tuple[Value, ...]
    """The tensors that it then gives in the lower precision, as `reads` are those that it takes so."""
    weights: tuple[Constant, ...]


@dataclass(frozen=True)
class Plan:
    """What one file lowers. The empty plan is the float file."""

    units: frozenset[Unit] = frozenset()
    weights: frozenset[Constant] = frozenset()
    """Those that are stored in the lower precision. A node that is in no unit restores them to float."""


@dataclass(frozen=True)
class Choices:
    """All that a plan may lower, and what each part gains."""

    units: list[Unit]
    weights: Mapping[Constant, float]
    """The share of the weights' bytes that each one saves."""
    conversions: Mapping[Value, float]
    """For each tensor of a unit, the share of the model's time that it takes to convert it."""
    bound: Collection[Constant] = ()
    """The weights that are lowered only together with their units."""

    def best(self, costs: Costs, price: float) -> Plan:
        """The plan that gains most, when a cost of 1 weighs as much as a gain of `price`."""
        network = Network()
        for unit in self.units:
            _add_gain(network, unit, unit.gain)
            for weight in unit.weights:
                network.connect(unit, weight)
                if weight in self.bound:
                    network.connect(weight, unit)
        for weight, gain in self.weights.items():
            _add_gain(network, weight, gain - price * costs.get(weight, 0))
        for tensor, units in self.units_by_tensor.items():
            # The conversion is paid once if any unit is lowered, and paid back if every user of the tensor is.
            network.connect((tensor, "any"), SINK, self.conversions[tensor] + price * costs.get(tensor, 0))
            for unit in units:
                network.connect(unit, (tensor, "any"))
            if tensor in self._among_units:
                network.connect(SOURCE, (tensor, "all"), self.conversions[tensor])
                for unit in units:
                    network.connect((tensor, "all"), unit)
        lowered = network.source_side()
        return Plan(
            frozenset(unit for unit in self.units if unit in lowered),
            frozenset(weight for weight in self.weights if weight in lowered),
        )

    def boldest(self) -> Plan:
        """The plan that gains most, whatever its error."""
        return self.best({}, 0)

    def gain(self, plan: Plan) -> float:
        gain = sum(unit.gain for unit in self.units if unit in plan.units)
        gain += sum(saved for weight, saved in self.weights.items() if weight in plan.weights)
        for tensor, units in self.units_by_tensor.items():
            stays_lowered = tensor in self._among_units and plan.units.issuperset(units)
            if not plan.units.isdisjoint(units) and not stays_lowered:
                gain -= self.conversions[tensor]
        return gain

    def rounded(self, plan: Plan) -> list[Rounded]:
        """The plan's weights and then its tensors, each in the order of computation."""
        tensors = [tensor for tensor, units in self.units_by_tensor.items() if not plan.units.isdisjoint(units)]
        return [*(weight for weight in self.weights if weight in plan.weights), *tensors]

    def without(self, banned: Collection[Rounded]) -> "Choices":
        """The choices that round none of these."""
        banned = set(banned)
        for unit in self.units:
            if not banned.isdisjoint((*unit.reads, *unit.makes, *unit.weights)):
                banned.update(weight for weight in unit.weights if weight in self.bound)
        units = [unit for unit in self.units if banned.isdisjoint((*unit.reads, *unit.makes, *unit.weights))]
        weights = {weight: gain for weight, gain in self.weights.items() if weight not in banned}
        return replace(self, units=units, weights=weights)

    def only(self, allowed: Collection[Rounded]) -> "Choices":
        """The choices that round nothing else."""
        every: list[Rounded] = [*self.weights, *self.units_by_tensor]
        return self.without([each for each in every if each not in allowed])

    @cached_property
    def units_by_tensor(self) -> dict[Value, list[Unit]]:
        found = defaultdict(list)
        for unit in self.units:
            for tensor in dict.fromkeys((*unit.reads, *unit.makes)):
                found[tensor].append(unit)
        return dict(found)

    @cached_property
    def _among_units(self) -> set[Value]:
        """The tensors that a unit makes and only units read. Any other is needed in float too."""
        found = set()
        for tensor, units in self.units_by_tensor.items():
            readers = {node for unit in units if tensor in unit.reads for node in unit.nodes}
            is_made = any(tensor in unit.makes for unit in units)
            if is_made and not tensor.is_graph_output() and readers.issuperset(tensor.consumers()):
                found.add(tensor)
        return found


def _add_gain(network: Network, vertex: Unit | Constant, gain: float) -> None:
    if gain > 0:
        network.connect(SOURCE, vertex, gain)
    else:
        network.connect(vertex, SINK, -gain)
