"""Tells the model in a training graph from its labels, loss, gradients, optimizer, summaries and savers."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from tb_onnx_names.mapping.schema import scopes_down_to
from tb_onnx_names.mapping.scope_rules import stem
from tb_onnx_names.program.edit import downstream, folder_of, inputs_of, outputs_of, readers, upstream
from tb_onnx_names.program.program import Op, walk
from tb_onnx_names.program.resources import is_write
from tb_onnx_names.program.scope_names import is_named_by_user
from tb_onnx_names.program.scopes import SHAPE_OPS
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.v1_flow import FLOW_TYPES

_GRADIENT_SCOPE = re.compile(r"(^|/)(gradients|gradient_tape)(_\d+)?/")
_HOUSEKEEPING = re.compile(r"\w*Summary(V2)?|Save\w*|Restore\w*|Assert|PrintV2|_\w*Retval|(Var)?Is\w*Initialized\w*")
_LOSS_SCOPE = re.compile(r"(^|_)(loss(es)?|cost|xent|accuracy|metrics?|error)($|_)|cross_?entropy", re.IGNORECASE)
_SAMPLED_LOSS_SCOPE = re.compile(r"(^|/)(nce_loss|sampled_softmax_loss)")
_LOSS_TYPES = re.compile(r"\w*CrossEntropyWithLogits|CTCLoss\w*|InTopK\w*")
_REDUCTIONS = frozenset({"Mean", "Sum", "Max", "Min", "Prod", "All", "Any"})
_DECISIONS = frozenset({"ArgMax", "ArgMin", "Round", "Greater", "GreaterEqual", "Less", "Cast", "TopKV2", "Sign"})
_BEFORE_LOG = frozenset({"Add", "AddV2", "Sub", "Maximum", "Minimum", "ClipByValue"})


def gradients_in(ops: Sequence[Op]) -> set[Op]:
    """The gradients, and what is computed from them."""
    named = list(filter(_is_gradient, ops))
    return downstream(readers(ops), outputs_of(named)).union(named)


def is_training(ops: Sequence[Op]) -> bool:
    return any(map(is_write, walk(gradients_in(ops))))


def forward_ops(ops: Sequence[Op]) -> list[Op]:
    """What is left without gradients, writes, summaries and savers."""
    aside = [op for op in ops if is_write(op) or _HOUSEKEEPING.fullmatch(op.type) or _is_gradient(op)]
    dropped = downstream(readers(ops), outputs_of(aside)).union(aside)
    return [op for op in ops if op not in dropped]


class Outputs:
    """The outputs of the model that is computed from the tensors `sources`: what the loss reads, or what follows it.

    A loss begins where the model's result meets labels, which no weight has touched, and it ends in one number.
    """

    def __init__(self, graph: StoredGraph, sources: Iterable[str]) -> None:
        self._graph, self._sources = graph, set(sources)
        self._forward = forward_ops(graph.ops)
        self._gradients = gradients_in(graph.ops)
        self._read_by = readers(self._forward)
        self._data = downstream(self._read_by, self._sources, SHAPE_OPS)
        """What is computed from the values of the sources."""
        self._totals = {op for op in self._forward if self._is_total(op)}
        """Reductions to one number."""
        self._unreduced = readers(op for op in self._forward if op not in self._totals)
        """The readers of each tensor, short of the totals."""
        self._layers = self._find_layers()
        self._modelled = downstream(self._unreduced, outputs_of(self._layers), SHAPE_OPS) | self._layers
        """The layers and what follows them, up to the totals."""
        self._core = upstream(graph.made_by, outputs_of(self._layers))
        """The layers and all that they need: the model up to its last weight."""
        self.found, self.doubt = self._choose()
        """`doubt` says why `found` is only a guess."""

    @cached_property
    def candidates(self) -> list[str]:
        ops = [op for op in reversed(self._forward) if op in self._modelled and op.outputs]
        ops = [op for op in ops if op.outputs[0].name not in self._graph.contexts]
        names = [op.name for op in ops if is_named_by_user(op)] + [op.scope for op in ops if op.scope]
        return list(dict.fromkeys([*names, *(name.removesuffix(":0") for name in self.found)]))

    def _choose(self) -> tuple[list[str], str | None]:
        losses = self._find_losses()
        scoring = downstream(self._read_by, outputs_of(losses)) | losses
        ends = self._ends((self._modelled or self._data) - scoring if losses or self._gradients else self._data)
        if not losses and not self._gradients:
            if declared := self._declared():
                return declared, None
            # Summaries may read the result, or a statistic of it.
            found = self._last(ends or self._ends(self._modelled, self._read_by))
            if found:
                return found, None
            found = self._last(self._heads(self._totals, set()) or self._ends(self._data, self._read_by))
            return found, None if len(found) == 1 else "no result of it stands out"
        heads = self._heads(losses or self._totals, scoring)
        after = downstream(self._read_by, heads)
        ends = [name for name in ends if (op := self._graph.made_by[name]) in after or is_named_by_user(op)]
        found = self._last([*heads, *ends])
        return found, self._doubt(found, bool(losses))

    def _declared(self) -> list[str]:
        """The results of a graph that was built for export, which gives each its name with a `tf.identity`.

        Where there are several of those, what is unread in a scope or has no name was left over, as in a detector's
        postprocessing. A result may be a mere count, such as that of the boxes found.
        """
        read_by = readers(self._graph.ops)
        following = downstream(self._read_by, outputs_of(self._layers))
        unread = {op for op in following if op.outputs and not any(tensor.name in read_by for tensor in op.outputs)}
        named = [op for op in self._forward if op in unread and is_named_by_user(op) and not folder_of(op.name)]
        if sum(op.type == "Identity" for op in named) < 2:
            return []
        return [op.outputs[0].name for op in named]

    def _doubt(self, found: list[str], has_loss: bool) -> str | None:
        if not found or not has_loss:
            return "it is not clear where its loss begins"
        needs = [self._sources_of([name]) for name in found[:50]]
        features = self._sources_of(outputs_of(self._layers))
        for name, sources in zip(found, needs, strict=False):
            if sources - features and not is_named_by_user(self._graph.made_by[name]):
                return f"'{min(sources - features).removesuffix(':0')}' may be an input or a label"
        return "it holds more than one model" if not set.intersection(*needs) else None

    def _find_layers(self) -> set[Op]:
        """The ops in which data meets weights."""
        variables = [op for op in self._graph.variables.values() if op.outputs[0].dtype.is_floating]
        constants = [op for op in self._forward if op.type == "Const" and op.outputs[0].dtype.is_floating]
        weights = variables or [op for op in constants if op.outputs[0].shape]
        derived = downstream(self._unreduced, outputs_of(weights), SHAPE_OPS).union(weights) - self._data
        meeting = {op for name in outputs_of(derived) for op in self._read_by.get(name, ())}
        unreduced = downstream(self._unreduced, self._sources, SHAPE_OPS)
        return {op for op in meeting & unreduced if not _SAMPLED_LOSS_SCOPE.search(op.name)}

    def _find_losses(self) -> set[Op]:
        made_by = self._graph.made_by
        scored = upstream(made_by, [*outputs_of(self._totals), *inputs_of(self._gradients)])
        with_layers = {path for op in self._layers for path in scopes_down_to(folder_of(op.name))}
        tail = [op for op in self._modelled if op not in self._core]

        def is_in_loss_scope(op: Op) -> bool:
            paths = scopes_down_to(folder_of(op.name))
            return any(_LOSS_SCOPE.search(path.rpartition("/")[2]) and path not in with_layers for path in paths)

        losses = {op for op in tail if _LOSS_TYPES.fullmatch(op.type)}
        meetings = {op for op in tail if op in scored and self._meets_labels(op)}
        # In `(net(x) - offset) - label`, only the last difference is the loss.
        meetings -= upstream(made_by, inputs_of(meetings | losses))
        return losses | meetings | {op for op in tail if op in scored and is_in_loss_scope(op)}

    def _meets_labels(self, op: Op) -> bool:
        makers = [self._graph.made_by.get(name) for name in op.inputs]
        results = [maker for maker in makers if maker in self._modelled]
        plain = [n for n, m in zip(op.inputs, makers, strict=True) if n in self._sources or m in self._data]
        if len(results) != 1 or len(plain) != 2 or not results[0]:
            return False
        if op.type == "Sub":
            # The mean of a plain difference is a statistic of a result, and no loss.
            return op.outputs[0].name in self._unreduced
        return op.type in ("SquaredDifference", "Equal") or (op.type == "Mul" and "Log" in results[0].type)

    def _heads(self, losses: Iterable[Op], scoring: set[Op]) -> list[str]:
        """What the losses read, short of the logarithms, roundings and reshapes that only serve them."""
        heads, seen = [], set()
        pending = [(name, False) for op in losses for name in op.inputs]
        while pending:
            name, is_under_log = pending.pop()
            op = self._graph.made_by.get(name)
            if not op or op not in self._modelled or op in scoring or name in seen:
                continue
            seen.add(name)
            serves = op.type in ("Log", "Reshape", "Squeeze") or (is_under_log and op.type in _BEFORE_LOG)
            if op not in self._core and (op.type in _DECISIONS or (serves and not is_named_by_user(op))):
                pending += [(read, is_under_log or op.type == "Log") for read in op.inputs]
            else:
                heads.append(name)
        return heads

    def _ends(self, among: set[Op], read_by: dict[str, list[Op]] | None = None) -> list[str]:
        """The tensors of ops that nothing reads. What a loop, a conditional or an RNN made in passing comes last."""
        read_by = readers(self._graph.ops) if read_by is None else read_by
        unread = [op for op in among if op.outputs and not any(tensor.name in read_by for tensor in op.outputs)]
        unread = [op for op in unread if op.outputs[0].name not in self._graph.contexts and not op.bodies]
        unread = [op for op in unread if op in self._modelled or is_named_by_user(op)] or unread

        def is_by_product(op: Op) -> bool:
            is_inside = stem(folder_of(op.name)) in ("while", "cond", "rnn", "fw", "bw", "TensorArrayStack")
            return op.type in FLOW_TYPES or (is_inside and not is_named_by_user(op))

        return [op.outputs[0].name for op in [op for op in unread if not is_by_product(op)] or unread]

    def _last(self, tensors: Iterable[str]) -> list[str]:
        """Those that lead to none of the others, in the graph's order."""
        made_by, chosen = self._graph.made_by, set(tensors)
        before = upstream(made_by, inputs_of(made_by[name] for name in chosen))
        return [name for name in outputs_of(op for op in self._forward if op not in before) if name in chosen]

    def _sources_of(self, tensors: Iterable[str]) -> set[str]:
        return self._sources & inputs_of(upstream(self._graph.made_by, tensors, self._sources))

    def _is_total(self, op: Op) -> bool:
        """Whether the op reduces over every axis. TensorFlow names axes that the user gave `reduction_indices`."""
        axes = self._graph.made_by.get(op.inputs[1]) if op.type in _REDUCTIONS else None
        return op.type == "L2Loss" or (axes is not None and stem(axes.name) in ("Const", "range"))


def _is_gradient(op: Op) -> bool:
    """Differentiating a `While` gives the forward loop more inputs: empty lists, made in the gradients' scope."""
    return op.type not in ("Const", "EmptyTensorList") and _GRADIENT_SCOPE.search(op.name) is not None
