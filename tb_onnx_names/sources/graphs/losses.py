"""Finds the layers and the loss in a graph that does not say where its model ends.

A loss begins where the model's result meets labels, which no weight has touched, and it ends in one number.
"""

import re
from collections.abc import Iterable

import numpy as np

from tb_onnx_names.mapping.schema import scopes_down_to
from tb_onnx_names.mapping.scope_rules import stem
from tb_onnx_names.program.edit import downstream, folder_of, inputs_of, outputs_of, readers, upstream
from tb_onnx_names.program.program import Op
from tb_onnx_names.program.scopes import SHAPE_OPS
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.training import forward_ops, gradients_in

_LOSS_SCOPE = re.compile(r"(^|_)(loss(es)?|cost|xent|accuracy|metrics?|error)($|_)|cross_?entropy", re.IGNORECASE)
_SAMPLED_LOSS_SCOPE = re.compile(r"(^|/)(nce_loss|sampled_softmax_loss)")
_LOSS_TYPES = re.compile(r"\w*CrossEntropyWithLogits|CTCLoss\w*|InTopK\w*")
_REDUCTIONS = frozenset({"Mean", "Sum", "Max", "Min", "Prod", "All", "Any"})


class Anatomy:
    """The parts of a graph whose data comes from the tensors `sources`."""

    def __init__(self, graph: StoredGraph, sources: Iterable[str]) -> None:
        self._graph, self._sources = graph, set(sources)
        self.forward = forward_ops(graph.ops)
        self.gradients = gradients_in(graph.ops)
        self.read_by = readers(self.forward)
        self.data = downstream(self.read_by, self._sources, SHAPE_OPS)
        """What is computed from the values of the sources."""
        self.totals = {op for op in self.forward if self._is_total(op)}
        """Reductions to one number."""
        self._unreduced = readers(op for op in self.forward if op not in self.totals)
        """The readers of each tensor, short of the totals."""
        self.layers = self._find_layers()
        """The ops in which data meets weights."""
        self.modelled = downstream(self._unreduced, outputs_of(self.layers), SHAPE_OPS) | self.layers
        """The layers and what follows them, up to the totals."""
        self.core = upstream(graph.made_by, outputs_of(self.layers))
        """The layers and all that they need: the model up to its last weight."""
        self.features = self.sources_of(outputs_of(self.layers))
        """The sources that the layers read. The others may be labels."""
        self.losses = self._find_losses()
        """The ops with which a loss or a metric begins."""

    def sources_of(self, tensors: Iterable[str]) -> set[str]:
        return self._sources & inputs_of(upstream(self._graph.made_by, tensors, self._sources))

    def _is_total(self, op: Op) -> bool:
        """Whether the op reduces over every axis. TensorFlow then lists the axes itself, in a `Const` or a `range`."""
        if op.type == "L2Loss":
            return True
        axes = self._graph.made_by.get(op.inputs[1]) if op.type in _REDUCTIONS else None
        if axes is None or stem(axes.name) not in ("Const", "range"):
            return False
        if axes.type != "Const":
            return True
        # The user's own `tf.constant` of axes has that name too.
        values = np.ravel(axes.attr("value"))
        return np.array_equal(values, np.arange(values.size))

    def _find_layers(self) -> set[Op]:
        variables = [op for op in self._graph.variables.values() if op.outputs[0].dtype.is_floating]
        constants = [op for op in self.forward if op.type == "Const" and op.outputs[0].dtype.is_floating]
        weights = variables or [op for op in constants if op.outputs[0].shape]
        of_weights_alone = downstream(self._unreduced, outputs_of(weights), SHAPE_OPS).union(weights) - self.data
        reading_weights = {op for name in outputs_of(of_weights_alone) for op in self.read_by.get(name, ())}
        reading_data = downstream(self._unreduced, self._sources, SHAPE_OPS)
        return {op for op in reading_weights & reading_data if not _SAMPLED_LOSS_SCOPE.search(op.name)}

    def _find_losses(self) -> set[Op]:
        made_by = self._graph.made_by
        tail = self.modelled - self.core
        scored = tail & upstream(made_by, [*outputs_of(self.totals), *inputs_of(self.gradients)])
        with_layers = {path for op in self.layers for path in scopes_down_to(folder_of(op.name))}

        def is_in_loss_scope(op: Op) -> bool:
            paths = scopes_down_to(folder_of(op.name))
            return any(_LOSS_SCOPE.search(path.rpartition("/")[2]) and path not in with_layers for path in paths)

        by_type = {op for op in tail if _LOSS_TYPES.fullmatch(op.type)}
        comparisons = set(filter(self._compares_with_labels, scored))
        # In `(net(x) - offset) - label`, only the last difference is the loss.
        comparisons -= upstream(made_by, inputs_of(comparisons | by_type))
        losses = by_type | comparisons | set(filter(is_in_loss_scope, scored))

        # Freezing keeps only what was asked for. A total that needs no labels is then a result, as an anomaly score is.
        is_frozen = not self._graph.variables and not self.gradients
        if losses and is_frozen and self.sources_of(outputs_of(self.data)) <= self.features:
            return set()
        return losses

    def _compares_with_labels(self, op: Op) -> bool:
        """Whether the op reads one result of the model, and one other tensor of data."""
        made_by = self._graph.made_by
        results = [made_by[name] for name in op.inputs if made_by.get(name) in self.modelled]
        data = [name for name in op.inputs if name in self._sources or made_by.get(name) in self.data]
        if len(results) != 1 or len(data) != 2:
            return False
        if op.type == "Sub":
            # The mean of a plain difference is a statistic of a result, and no loss.
            return op.outputs[0].name in self._unreduced
        return op.type in ("SquaredDifference", "Equal") or (op.type == "Mul" and "Log" in results[0].type)
