"""One refusal for all the ops that cannot be converted, with where to cut the model to do without them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from tb_onnx_names.program.edit import downstream, readers
from tb_onnx_names.program.program import Op, Program, Tensor, walk
from tb_onnx_names.to_onnx.ir import extensions
from tb_onnx_names.to_onnx.ir.draft import Draft, nodes_of

_NEEDS_EXTENSIONS = "ONNX's standard nodes cannot do this with text"
_NEEDS_EXTENSIONS_OR_OPSET = "ONNX's standard nodes can do this with text only from --opset 20"
_STANDARD_FROM_OPSET_20 = {"Add", "AddV2", "ReduceJoin", "RegexFullMatch", "StaticRegexFullMatch", "StringJoin"}
_STANDARD_FROM_OPSET_20 |= {"StringNGrams", "StringSplitV2", "UnsortedSegmentJoin"}


def needing_extensions(draft: Draft) -> dict[str, str]:
    """Why each op that became a node of onnxruntime-extensions is refused without that option, by the op's name."""
    reasons = {}
    for node in nodes_of(draft.graph):
        if node.domain == extensions.DOMAIN:
            is_standard_later = node.origin.type in _STANDARD_FROM_OPSET_20
            reasons[node.origin.op] = _NEEDS_EXTENSIONS_OR_OPSET if is_standard_later else _NEEDS_EXTENSIONS
    return reasons


def refusal(program: Program, scopes: Mapping[str, tuple[Tensor, ...]], reasons: Mapping[str, str]) -> str:
    """`reasons` says why, by the op's name."""
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    for op in walk(program.ops):
        if op.name in reasons:
            layer = f" ({program.scope_types[op.scope]})" if op.scope in program.scope_types else ""
            place = f"'{op.scope}'{layer}" if op.scope else f"'{op.name}' (in no scope)"
            if place not in places[op.type, reasons[op.name]]:
                places[op.type, reasons[op.name]].append(place)
    lines = [f"- {op_type} in {', '.join(where)}: {reason}." for (op_type, reason), where in places.items()]
    if {_NEEDS_EXTENSIONS, _NEEDS_EXTENSIONS_OR_OPSET} & set(reasons.values()):
        lines.append(
            "With --extensions (the option extensions), the text is handled by nodes of onnxruntime-extensions. "
            "The file then needs that library wherever it runs."
        )
    return "\n".join(["The model has ops that cannot be converted to ONNX:", *lines, _advice(program, scopes, reasons)])


def _advice(program: Program, scopes: Mapping[str, tuple[Tensor, ...]], reasons: Mapping[str, str]) -> str:
    refused = {op for op in program.ops if any(each.name in reasons for each in walk([op]))}
    homes = {op.scope for op in refused} - {""}
    region = [op for op in program.ops if op.scope in homes or op in refused]
    inputs = {port.tensor.name for port in program.inputs}
    computed = {tensor.name for op in downstream(readers(program.ops), inputs) for tensor in op.outputs}
    names = {tensors[0].name: path for path, tensors in scopes.items() if len(tensors) == 1}
    inside = set(region)
    made = {tensor.name for op in region for tensor in op.outputs}
    outside = computed - made
    leaving = [name for op in program.ops if op not in inside for name in op.inputs if name in made]
    entering = [name for op in _first(program.ops, inside) for name in op.inputs if name in outside]

    def flags(flag: str, tensors: Iterable[str]) -> str:
        return " ".join(f"{flag} {names.get(name, name)}" for name in dict.fromkeys(tensors))

    cuts = [f"start after them with {flags('--input', leaving)}"] if leaving else []
    cuts += [f"stop before them with {flags('--output', entering)}"] if entering else []
    if not cuts:
        return "Compute that outside the model: no cut with --input or --output leaves anything to export."
    return f"Compute that outside the model, and cut it (the options inputs and outputs): {', or '.join(cuts)}."


def _first(ops: Iterable[Op], region: set[Op]) -> list[Op]:
    """The ops of the region whose inputs from outside it depend on none of it."""
    within: set[str] = set()
    after: set[str] = set()
    first = []
    for op in ops:
        outputs = [tensor.name for tensor in op.outputs]
        if not after.isdisjoint(op.inputs) or (op not in region and not within.isdisjoint(op.inputs)):
            after.update(outputs)
        elif op in region:
            within.update(outputs)
            first.append(op)
    return first
