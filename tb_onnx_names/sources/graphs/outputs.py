"""Infers the outputs of a graph that does not declare them: what the loss reads, or what nothing reads."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from tb_onnx_names.mapping.scope_rules import stem
from tb_onnx_names.program.edit import downstream, folder_of, inputs_of, op_of, outputs_of, readers, upstream
from tb_onnx_names.program.program import Op
from tb_onnx_names.program.scope_names import is_named_by_user
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.losses import Anatomy
from tb_onnx_names.sources.graphs.v1_flow import FLOW_TYPES

_RETURN = re.compile(r"Identity(?:_(\d+))?")
_DECISIONS = frozenset({"ArgMax", "ArgMin", "Round", "Greater", "GreaterEqual", "Less", "Cast", "TopKV2", "Sign"})
_BEFORE_LOG = frozenset({"Add", "AddV2", "Sub", "Maximum", "Minimum", "ClipByValue"})
_WITH_ONE_RESULT = re.compile(r"FusedBatchNorm\w*|\w*CrossEntropyWithLogits|CTCLoss\w*|CudnnRNN\w*|Switch|Merge")
"""The outputs of these after the first serve only a gradient, or control flow."""
_FLOW_SCOPES = ("while", "cond", "rnn", "fw", "bw", "TensorArrayStack")
_MOST_COMPARED = 50
"""Outputs, whose inputs are compared."""


def returned_by(ops: Sequence[Op]) -> list[str]:
    """The results of a traced function, in their order. Tracing ends with the ops `Identity` to `Identity_<n>`."""
    read = inputs_of(ops)
    numbers = {}
    for op in ops:
        if op.type == "Identity" and (match := _RETURN.fullmatch(op.name)) and op.outputs[0].name not in read:
            numbers[op.outputs[0].name] = int(match[1] or 0)
    return sorted(numbers, key=numbers.__getitem__)


class Outputs:
    """The outputs of the model that is computed from the tensors `sources`."""

    def __init__(self, graph: StoredGraph, sources: Iterable[str]) -> None:
        self._graph = graph
        self._anatomy = Anatomy(graph, sources)
        self._read_by = readers(graph.ops)
        self.found, self.doubt = self._choose()
        """`doubt` says why `found` is only a guess."""

    @cached_property
    def candidates(self) -> list[str]:
        """Names for the user to choose from: named ops and then scopes, each from the end of the model."""
        ops = [op for op in reversed(self._anatomy.forward) if op in self._anatomy.modelled and op.outputs]
        ops = [op for op in ops if op.outputs[0].name not in self._graph.contexts]
        names = [op.name for op in ops if is_named_by_user(op)] + [op.scope for op in ops if op.scope]
        return list(dict.fromkeys([*names, *(name.removesuffix(":0") for name in self.found)]))

    def _choose(self) -> tuple[list[str], str | None]:
        if returned := self._of_a_frozen_function():
            return returned, None
        if self._anatomy.losses or self._anatomy.gradients:
            found = self._before_the_loss()
            return found, self._doubt(found)
        if found := self._declared() or self._unread_results():
            return found, None
        found = self._last(self._heads(self._anatomy.totals) or self._ends(self._anatomy.data, self._anatomy.read_by))
        return found, None if len(found) == 1 else "no result of it stands out"

    def _of_a_frozen_function(self) -> list[str]:
        """Its results, if the graph is one. Freezing leaves only what those read or wait for."""
        graph = self._graph
        returned = [] if graph.variables else returned_by(graph.ops)
        needed = set(map(op_of, returned)).union(*graph.controls.values())
        for op in graph.ops:
            if op.inputs and op.name not in needed and _is_unread(op, self._read_by):
                return []
        return returned

    def _before_the_loss(self) -> list[str]:
        """What the loss reads, or else an unread op that follows it. Unread ops that the user named count too."""
        anatomy = self._anatomy
        scoring = downstream(anatomy.read_by, outputs_of(anatomy.losses)) | anatomy.losses
        heads = self._heads(anatomy.losses or anatomy.totals, scoring)
        after_heads = downstream(anatomy.read_by, heads)
        ends = []
        for name in self._ends((anatomy.modelled or anatomy.data) - scoring, self._read_by):
            op = self._graph.made_by[name]
            if op in after_heads or is_named_by_user(op):
                ends.append(name)
        return self._last([*heads, *ends])

    def _doubt(self, found: list[str]) -> str | None:
        if not found or not self._anatomy.losses:
            return "it is not clear where its loss begins"
        needs = {name: self._anatomy.sources_of([name]) for name in found[:_MOST_COMPARED]}
        for name, sources in needs.items():
            labels = sources - self._anatomy.features
            if labels and not is_named_by_user(self._graph.made_by[name]):
                return f"'{min(labels).removesuffix(':0')}' may be an input or a label"
        if not set.intersection(*needs.values()):
            return "it holds more than one model"
        if missed := self._trained_beside(found):
            return f"it also trains '{missed.scope or missed.name}', and it is not clear where the loss of that begins"
        return None

    def _trained_beside(self, found: list[str]) -> Op | None:
        """The last layer that gradients depend on and no output needs, as the policy of an actor and critic may be."""
        anatomy, made_by = self._anatomy, self._graph.made_by
        missed = (anatomy.layers & upstream(made_by, inputs_of(anatomy.gradients))) - upstream(made_by, found)
        return next((op for op in reversed(anatomy.forward) if op in missed), None)

    def _declared(self) -> list[str]:
        """The results of a graph that was built for export, which gives each its name with a `tf.identity`.

        Where there are several of those, what is unread in a scope or has no name was left over, as in a detector's
        postprocessing. A result may be a mere count, such as that of the boxes found.
        """
        anatomy = self._anatomy
        following = downstream(anatomy.read_by, outputs_of(anatomy.layers))
        unread = [op for op in anatomy.forward if op in following and _is_unread(op, self._read_by)]
        named = [op for op in unread if is_named_by_user(op) and not folder_of(op.name)]
        if sum(op.type == "Identity" for op in named) < 2:
            return []
        return _results_of(named)

    def _unread_results(self) -> list[str]:
        """What nothing reads. Else what only summaries read, or a statistic for them."""
        anatomy = self._anatomy
        return self._last(self._ends(anatomy.data, self._read_by) or self._ends(anatomy.modelled, anatomy.read_by))

    def _heads(self, losses: Iterable[Op], scoring: Iterable[Op] = ()) -> list[str]:
        """What the losses read, short of the logarithms, roundings and reshapes that only serve them."""
        own = self._anatomy.modelled.difference(scoring)
        heads, seen = [], set()
        pending = [(name, False) for op in losses for name in op.inputs]
        while pending:
            name, is_under_log = pending.pop()
            op = self._graph.made_by.get(name)
            if not op or op not in own or name in seen:
                continue
            seen.add(name)
            prepares = op.type in ("Log", "Reshape", "Squeeze") or (is_under_log and op.type in _BEFORE_LOG)
            serves_the_loss = op.type in _DECISIONS or (prepares and not is_named_by_user(op))
            if serves_the_loss and op not in self._anatomy.core:
                pending += [(read, is_under_log or op.type == "Log") for read in op.inputs]
            else:
                heads.append(name)
        return heads

    def _ends(self, among: Iterable[Op], read_by: Mapping[str, Sequence[Op]]) -> list[str]:
        """The results of the ops that nothing reads. Less likely ones count only if there are no others."""
        unread = [op for op in among if _is_unread(op, read_by)]
        unread = [op for op in unread if op.outputs[0].name not in self._graph.contexts and not op.bodies]
        unread = [op for op in unread if op in self._anatomy.modelled or is_named_by_user(op)] or unread
        unread = [op for op in unread if not _is_by_product(op)] or unread
        return _results_of(unread)

    def _last(self, tensors: Iterable[str]) -> list[str]:
        """Those that lead to none of the others, in the graph's order."""
        made_by, chosen = self._graph.made_by, set(tensors)
        before = upstream(made_by, inputs_of(made_by[name] for name in chosen))
        return [name for name in outputs_of(op for op in self._anatomy.forward if op not in before) if name in chosen]


def _is_unread(op: Op, read_by: Mapping[str, Sequence[Op]]) -> bool:
    return bool(op.outputs) and not any(tensor.name in read_by for tensor in op.outputs)


def _is_by_product(op: Op) -> bool:
    """Whether a loop, a conditional or an RNN made it in passing."""
    return op.type in FLOW_TYPES or (stem(folder_of(op.name)) in _FLOW_SCOPES and not is_named_by_user(op))


def _results_of(ops: Iterable[Op]) -> list[str]:
    names = []
    for op in ops:
        tensors = op.outputs[:1] if _WITH_ONE_RESULT.fullmatch(op.type) else op.outputs
        names += [tensor.name for tensor in tensors]
    return names
