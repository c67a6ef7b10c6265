"""Turns TensorFlow 1.x control flow, a web of `Switch`, `Merge`, `Enter` and `Exit`, into `If` and `While`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program import edit
from tb_onnx_names.program.edit import folder_of, ordered, producers
from tb_onnx_names.program.inline import DEEPEST_NESTING
from tb_onnx_names.program.program import Body, Op, Tensor

FLOW_TYPES = frozenset({"Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"})
_SIDES = {"then_branch": 1, "else_branch": 0}


class Context(NamedTuple):
    """A loop, by the name of its frame, or one side of a conditional, by its predicate."""

    name: str
    side: int | None = None


def contexts_of(ops: Sequence[Op], controls: Mapping[str, Sequence[str]]) -> dict[str, tuple[Context, ...]]:
    """The loops and branches around each tensor, outermost first.

    A constant in a branch or loop is tied to it only by a control input.
    """
    made_by = producers(ops)
    found: dict[str, tuple[Context, ...]] = {}
    for op in ops:
        waits = [f"{name}:0" for name in controls.get(op.name, ())]
        around = max([found.get(name, ()) for name in (*op.inputs, *waits)], key=len, default=())
        if op.type == "Enter":
            around += (Context(op.attr("frame_name")),)
        elif op.type == "Exit" or (op.type == "Merge" and not _is_loop_merge(op, made_by)):
            around = around[:-1]
        if len(around) > DEEPEST_NESTING:
            raise ExportError(
                f"'{op.name}' lies more than {DEEPEST_NESTING} branches and loops deep. Nest them less deeply."
            )
        if op.type == "Switch" and not _is_made_by(made_by, op.inputs[1], "LoopCond"):
            predicate = edit.through_identities(made_by, op.inputs[1])
            found |= {t.name: (*around, Context(predicate, side)) for side, t in enumerate(op.outputs)}
        elif around:
            found |= dict.fromkeys([tensor.name for tensor in op.outputs] or [op.name + ":0"], around)
    return found


def pivots(ops: Sequence[Op], controls: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Of the control inputs, those that tie an op to its branch or loop, as the names of tensors."""
    made_by = producers(ops)

    def is_pivot(name: str) -> bool:
        op = made_by.get(name)
        if op and op.type == "Identity":
            return _is_made_by(made_by, op.inputs[0], "Switch")
        return op is not None and op.type == "Merge" and _is_loop_merge(op, made_by)

    # Lowering a function into such ops puts a NoOp between its constants and the pivot.
    found: dict[str, list[str]] = {}
    relays: dict[str, list[str]] = {}
    for op in ops:
        waits = [name for wait in controls.get(op.name, ()) for name in relays.get(wait, [wait + ":0"])]
        table = relays if op.type == "NoOp" else found
        table[op.name] = list(dict.fromkeys(filter(is_pivot, waits)))
    return {name: waits for name, waits in found.items() if waits}


def structured(ops: Sequence[Op], outputs: Iterable[str], contexts: Mapping[str, tuple[Context, ...]]) -> list[Op]:
    """Each `Exit`, and each `Merge` of a conditional, becomes an `Identity` of a result, and so keeps its name."""
    builder = _Builder(ops, contexts)
    # The ops at the edge of each loop or conditional, by its depth (deepest first), its name and its folder.
    groups: dict[tuple[int, str, str], list[Op]] = {}
    for op in ops:
        if op.type in ("Enter", "Exit") or (op.type == "Merge" and not _is_loop_merge(op, builder.made_by)):
            inside = contexts.get(op.outputs[0].name if op.type == "Enter" else op.inputs[0])
            if not inside:
                raise _tangled(op)
            folder = folder_of(op.name) if op.type == "Merge" else ""
            groups.setdefault((-len(inside), inside[-1].name, folder), []).append(op)
    for key in sorted(groups, key=lambda key: key[0]):
        members = groups[key]
        add = builder.add_if if members[0].type == "Merge" else builder.add_while
        add(members)
    result = ordered(builder.made_by, outputs)
    to_come = set(producers(result))
    for op in result:
        if op.type in FLOW_TYPES or not to_come.isdisjoint(op.inputs):
            raise _tangled(op)
        to_come.difference_update(tensor.name for tensor in op.outputs)
    return result


class _Builder:
    """Works from the innermost loop or conditional out, so whatever `Switch` or `Enter` a body meets is its own."""

    def __init__(self, ops: Sequence[Op], contexts: Mapping[str, tuple[Context, ...]]) -> None:
        self.made_by = producers(ops)
        self._contexts = contexts
        self._names = edit.names_beside(ops)
        self._edges = {tensor.name for op in ops if op.type in ("Switch", "Enter") for tensor in op.outputs}
        self._merges = {op.inputs[0]: op for op in ops if op.type == "Merge" and _is_loop_merge(op, self.made_by)}
        self._edges |= {merge.outputs[0].name for merge in self._merges.values()}
        switches = [op for op in ops if op.type == "Switch"]
        self._switches = {op.inputs[0]: op for op in switches if _is_made_by(self.made_by, op.inputs[1], "LoopCond")}
        self._placed: set[str] = set()

    def add_if(self, merges: list[Op]) -> None:
        """Each `Merge` gives one result, and reads it from either side. A side's arguments come through `Switch`."""
        sides: list[list[str]] = [[], []]
        for merge in merges:
            around = [self._contexts.get(name, (Context(""),))[-1] for name in merge.inputs]
            if {context.side for context in around} != {0, 1} or len(around) != 2:
                raise _tangled(merge)
            for name, context in zip(merge.inputs, around, strict=True):
                sides[context.side or 0].append(name)
        results = [*sides[0], *sides[1]]
        read = [*results, *(name for op in ordered(self.made_by, results, self._edges) for name in op.inputs)]
        arguments: dict[str, list[Tensor]] = {}
        for switch in dict.fromkeys(self.made_by[name] for name in read if name in self._edges):
            arguments.setdefault(switch.inputs[0], []).extend(switch.outputs)
        aliases = list(arguments.values())
        bodies = {key: self._body(aliases, sides[side], merges[0]) for key, side in _SIDES.items()}
        predicate = self._contexts[results[0]][-1].name
        outputs = [merge.outputs[0] for merge in merges]
        self._add("If", (predicate, *arguments), outputs, bodies, dict(enumerate(merges)))

    def add_while(self, members: list[Op]) -> None:
        """A loop variable passes `Enter`, `Merge` and `Switch`. From there it goes to the body, or out by `Exit`.

        A tensor that the loop only reads has an `Enter` alone.
        """
        enters = [op for op in members if op.type == "Enter"]
        aliases, results, exits, condition = [], [], {}, None
        exit_of = {op.inputs[0]: op for op in members if op.type == "Exit"}
        for index, enter in enumerate(enters):
            merge = self._merges.get(enter.outputs[0].name)
            if merge is None:
                aliases.append([enter.outputs[0]])
                results.append(enter.outputs[0].name)
                continue
            aliases.append([merge.outputs[0]])
            next_iteration = self.made_by[merge.inputs[1]]
            results.append(next_iteration.inputs[0])
            if switch := self._switches.get(merge.outputs[0].name):
                aliases[-1].append(switch.outputs[1])
                condition = self.made_by[switch.inputs[1]].inputs[0]
                if switch.outputs[0].name in exit_of:
                    exits[index] = exit_of[switch.outputs[0].name]
        if condition is None or not exits:
            raise _tangled(members[0])
        bodies = {"cond": self._body(aliases, [condition], enters[0]), "body": self._body(aliases, results, enters[0])}
        self._add("While", tuple(op.inputs[0] for op in enters), [names[0] for names in aliases], bodies, exits)

    def _body(self, aliases: Sequence[Sequence[Tensor]], results: Sequence[str], owner: Op) -> Body:
        """Each entry of `aliases` becomes one input, which stands for all of those tensors."""
        inputs = tuple(edit.tensor_like(same[0], self._names, edit.op_of(same[0].name)) for same in aliases)
        instead = {tensor.name: new.name for same, new in zip(aliases, inputs, strict=True) for tensor in same}
        ops = ordered(self.made_by, results, self._edges)
        own = {*instead, *producers(ops)}
        if not own.issuperset(results):
            raise _tangled(owner)
        for index, op in enumerate(ops):
            is_inside = op.bodies or op.type == "Const" or op.outputs[0].name in self._contexts
            if not is_inside or not own.issuperset(op.inputs) or op.type in FLOW_TYPES:
                raise _tangled(op)
            # A loop's condition and its body may share ops, and a name occurs once in a program.
            if op.name in self._placed:
                name = self._names.take(op.name)
                outputs = edit.as_outputs_of(name, op.outputs)
                instead |= {old.name: new.name for old, new in zip(op.outputs, outputs, strict=True)}
                ops[index] = replace(op, name=name, outputs=outputs)
            self._placed.add(op.name)
        return Body(inputs, tuple(edit.rewired(ops, instead)), tuple(instead.get(name, name) for name in results))

    def _add(
        self, kind: str, inputs: tuple[str, ...], like: list[Tensor], bodies: dict[str, Body], ends: Mapping[int, Op]
    ) -> None:
        """Adds the `If` or `While`, with outputs `like` those. `ends` are the ops that gave each, by its index."""
        first = next(iter(ends.values()))
        name = self._names.take(folder_of(first.name) or kind)
        outputs = edit.as_outputs_of(name, like)
        added = [Op(name, kind, first.scope, inputs, outputs, {}, bodies)]
        added += [edit.identity(op.name, op.scope, outputs[index].name, op.outputs[0]) for index, op in ends.items()]
        self.made_by |= producers(added)


def _is_made_by(made_by: Mapping[str, Op], name: str, kind: str) -> bool:
    return name in made_by and made_by[name].type == kind


def _is_loop_merge(op: Op, made_by: Mapping[str, Op]) -> bool:
    return _is_made_by(made_by, op.inputs[-1], "NextIteration")


def _tangled(op: Op) -> ExportError:
    return ExportError(
        f"The op '{op.name}' ({op.type}) is part of control flow that neither tf.cond nor tf.while_loop would build. "
        "Cut the graph around it with --input and --output."
    )
