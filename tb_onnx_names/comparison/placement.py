"""Gives the nodes between two pairs to the ops between the same two. Within those, kinds and surviving names decide."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import onnx

from tb_onnx_names.comparison.kinds import is_heavy, kind_of
from tb_onnx_names.comparison.matching import Matcher
from tb_onnx_names.comparison.subject import Subject
from tb_onnx_names.mapping.onnx_file import scope_of
from tb_onnx_names.onnx_walk import all_nodes, reads_of
from tb_onnx_names.program.edit import ordered
from tb_onnx_names.program.program import Op, walk

Node = onnx.NodeProto


class Placement:
    """Which node stands for which op. Nodes are known by their names."""

    def __init__(self, matcher: Matcher, subject: Subject) -> None:
        self.op_of: dict[str, Op] = {}
        """The op that each placed node stands for."""
        self.fused: dict[Op, str] = {}
        """The node that absorbed each op which has none of its own."""
        self.removed: set[Op] = set()
        self._matcher, self._model, self._file = matcher, matcher.model, matcher.file
        self._made_by = matcher.original.made_by
        self._nodes = subject.nodes
        self._places = {node.name: place for place, node in enumerate(subject.nodes)}
        self._makers = {name: node for node in subject.nodes for name in node.output if name}
        self._ops_in: defaultdict[str, list[Op]] = defaultdict(list)
        for op in matcher.original.program.ops:
            self._ops_in[op.scope].append(op)
        self._with_a_node: set[Op] = set()
        """Ops for which the file has a node of the same kind, even in a stretch that is too long to place."""
        self._seen_nodes: set[str] = set()
        self._seen_tensors = {*matcher.pairs, *matcher.constants}
        self._seen_ops: set[Op] = set()
        self._place_all()

    def ops_of_step(self, end: str) -> list[Op]:
        """Those that compute on the inputs' values, in order."""
        names = self._model.in_order([end, *self._model.upstream([end], self._matcher.starts).inside])
        return list(dict.fromkeys(self._made_by[name] for name in names if name in self._made_by))

    def blamed(self, end: str) -> Op:
        """The op that a step's error is put down to.

        An op that has a node of its own would have had a pair too, had it been right. So the first such is at fault.
        """
        ops = self.ops_of_step(end)
        heavy = [op for op in ops if is_heavy(op.type)]
        if len(heavy) == 1 and (self._matcher.is_rough or self._matcher.is_sound(self._matcher.steps[end])):
            return heavy[0]
        computing = [op for op in ops if self._computes(op)]
        suspects = [op for op in computing if op in self._with_a_node or op in heavy]
        return (suspects or computing or ops)[0]

    def _place_all(self) -> None:
        pairs = {**self._matcher.pairs, **self._matcher.constants}

        def order(name: str) -> tuple[int, int]:
            maker = self._makers.get(pairs[name].tensor)
            return -1 if maker is None else self._places[maker.name], self._model.position.get(name, -1)

        for name in sorted(pairs.keys() & self._made_by.keys(), key=order):
            self._place_stretch(name, pairs[name].tensor)
        for node in self._nodes:
            if node.name not in self.op_of:
                self._place_left_over(node)
            if node.name in self.op_of:
                self._place_subgraphs(node)

    def _place_stretch(self, end: str, tensor: str) -> None:
        """The ops and the nodes that lead to one pair, and to no earlier one."""
        last = self._made_by[end]
        ops = self._unseen_ops_up_to(last)
        nodes = self._unseen_nodes_before(tensor)
        step = self._matcher.steps.get(end)
        is_sound = step is None or self._matcher.is_sound(step)
        if not nodes:
            if is_sound:
                self._absorb(ops, self._makers.get(tensor))
            return

        working = [op for op in ops if self._is_data(op)] or [last]
        akin = self._aligned(nodes, working)
        self._with_a_node.update(akin.values())
        heavy_scopes = {op.scope for op in working if is_heavy(op.type)}
        if not is_sound and len(heavy_scopes) > 1 and sum(is_heavy(node.op_type) for node in nodes) > 1:
            return  # Several layers, and no value that tells where one ends.
        placed = self._placed_from_before(nodes, akin, working)
        self.op_of |= self._placed_from_after(nodes, placed, working)
        self._fuse_ops_without_nodes(ops, nodes, akin)

    def _fuse_ops_without_nodes(self, ops: Sequence[Op], nodes: Sequence[Node], akin: dict[str, Op]) -> None:
        """Each goes into a node of its own scope, and else into the main node of the stretch."""
        heavy = [node for node in nodes if is_heavy(node.op_type)]
        aligned = [node for node in nodes if node.name in akin]
        main = heavy[0] if heavy else (aligned or nodes)[-1]
        node_of_scope = {self.op_of[node.name].scope: node for node in (*aligned, main)}
        with_nodes = {self.op_of[node.name] for node in nodes}
        for op in ops:
            if op in with_nodes:
                continue
            if op.type in ("Identity", "IdentityN"):
                self.removed.add(op)
            else:
                self.fused[op] = node_of_scope.get(op.scope, main).name

    def _absorb(self, ops: Sequence[Op], node: Node | None) -> None:
        """Ops whose result the file had already, such as an added bias of zeros."""
        is_work = any(self._computes(op) for op in ops)
        for op in ops:
            if is_work and node is not None and node.name in self.op_of:
                self.fused[op] = node.name
            else:
                self.removed.add(op)

    def _unseen_ops_up_to(self, last: Op) -> list[Op]:
        before = ordered(self._made_by, last.inputs, self._seen_tensors)
        ops = [op for op in (*before, last) if op not in self._seen_ops]
        self._seen_ops.update(ops)
        self._seen_tensors.update(each.name for op in ops for each in op.outputs)
        return ops

    def _unseen_nodes_before(self, tensor: str) -> list[Node]:
        nodes, pending = [], [tensor]
        while pending:
            node = self._makers.get(pending.pop())
            if node is not None and node.name not in self._seen_nodes:
                self._seen_nodes.add(node.name)
                nodes.append(node)
                pending += reads_of(node)
        return sorted(nodes, key=lambda node: self._places[node.name])

    def _aligned(self, nodes: Sequence[Node], ops: Sequence[Op]) -> dict[str, Op]:
        """The nodes for which there is an op of their kind. Both come in order, so the first goes to the first."""
        by_kind: defaultdict[str, list[Op]] = defaultdict(list)
        for op in ops:
            by_kind[kind_of(op.type)].append(op)
        akin: dict[str, Op] = {}
        used: set[Op] = set()
        for node in nodes:
            if any(name in self._file for name in node.output):
                of_kind = by_kind[kind_of(node.op_type)]
                of_kind = [op for op in of_kind if op.scope == self._named_scope(node)] or of_kind
                if of_kind:
                    akin[node.name] = next((op for op in of_kind if op not in used), of_kind[-1])
                    used.add(akin[node.name])
        return akin

    def _placed_from_before(self, nodes: Sequence[Node], akin: dict[str, Op], ops: Sequence[Op]) -> dict[str, Op]:
        """A node without an op of its kind goes by its name, and else with the node that feeds it."""
        placed = dict(akin)
        by_scope = {op.scope: op for op in ops}
        for node in nodes:
            if node.name in placed:
                continue
            scope = self._named_scope(node)
            earlier = [placed[name] for name in self._feeding(node.input) if name in placed]
            if scope in by_scope:
                placed[node.name] = by_scope[scope]
            elif scope and not self._does_work(node):
                placed[node.name] = self._op_in(scope, node)
            elif earlier and any(name in self._file for name in node.output):
                placed[node.name] = earlier[0]
        return placed

    def _placed_from_after(self, nodes: Sequence[Node], so_far: dict[str, Op], ops: Sequence[Op]) -> dict[str, Op]:
        """A node that is still left goes with the node that it feeds, and else to the main op of the stretch."""
        placed = dict(so_far)
        heavy = [op for op in ops if is_heavy(op.type)]
        computing = [op for op in ops if self._computes(op)]
        main = heavy[0] if heavy else (computing or ops)[-1]
        read_by: dict[str, Op] = {}
        for node in reversed(nodes):
            later = [read_by[name] for name in node.output if name in read_by]
            op = placed.setdefault(node.name, later[0] if later else main)
            read_by |= dict.fromkeys(reads_of(node), op)
        return placed

    def _feeding(self, tensors: Iterable[str]) -> list[str]:
        """The nodes that make those of these tensors which depend on the inputs' values."""
        return [self._makers[name].name for name in tensors if name in self._makers and name in self._file]

    def _place_left_over(self, node: Node) -> None:
        """A node that leads to no pair, such as a last transposition, or lies in a stretch that was not placed."""
        makers = self._feeding(reads_of(node))
        if scope := self._named_scope(node):
            self.op_of[node.name] = self._op_in(scope, node)
        elif makers and makers[0] in self.op_of and not self._does_work(node):
            self.op_of[node.name] = self.op_of[makers[0]]

    def _place_subgraphs(self, holder: Node) -> None:
        """Their values cannot be read. A node goes with its holder, unless its name or its kind leaves no doubt."""
        own = self.op_of[holder.name]
        inner_nodes = list(all_nodes([holder]))[1:]
        by_kind: defaultdict[str, list[Op]] = defaultdict(list)
        by_scope: dict[str, Op] = {}
        for op in list(walk([own]))[1:] if inner_nodes else ():
            by_kind[kind_of(op.type)].append(op)
            by_scope[op.scope] = op
        for node in inner_nodes:
            ops = by_kind[kind_of(node.op_type)]
            if (scope := scope_of(node)) and scope in by_scope:
                ops = [op for op in ops if op.scope == scope] or [by_scope[scope]]
            self.op_of[node.name] = ops[0] if len({op.scope for op in ops}) == 1 else own

    def _named_scope(self, node: Node) -> str | None:
        """The scope that the node's name or metadata gives, if the model has ops there."""
        scope = scope_of(node)
        return scope if scope and scope in self._ops_in else None

    def _op_in(self, scope: str, node: Node) -> Op:
        ops = [op for op in self._ops_in[scope] if self._is_data(op)] or self._ops_in[scope]
        return next((op for op in ops if kind_of(op.type) == kind_of(node.op_type)), ops[-1])

    def _is_data(self, op: Op) -> bool:
        return any(tensor.name in self._model for tensor in op.outputs)

    def _computes(self, op: Op) -> bool:
        return any(tensor.name in self._model and not self._model.is_copy(tensor.name) for tensor in op.outputs)

    def _does_work(self, node: Node) -> bool:
        """Whether it computes on the inputs' values, beyond copying or rounding them."""
        results = [name for name in node.output[:1] if name in self._file and not self._file.is_copy(name)]
        return bool(results) and node.op_type != "QuantizeLinear"
