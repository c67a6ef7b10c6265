"""One refusal for all the ops that cannot be converted, with where to cut the model to do without them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from tb_onnx_names.program.edit import downstream, readers
from tb_onnx_names.program.program import Op, Program, Tensor, walk
from tb_onnx_names.to_onnx.ir import extensions
from tb_onnx_names.to_onnx.ir.draft import Draft, nodes_of

_NEEDS_EXTENSIONS = "ONNX's standard nodes cannot do this with text"
_NEEDS_EXTENSIONS_OR_OPSET = "ONNX's standard nodes cannot do this with text before opset 20. Use --opset 20 or later"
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
            places[op.type, reasons[op.name]].append(_place(program, op))
    lines = []
    for (op_type, reason), where in places.items():
        lines.append(f"- {op_type} in {', '.join(dict.fromkeys(where))}: {reason}.")
    if {_NEEDS_EXTENSIONS, _NEEDS_EXTENSIONS_OR_OPSET} & set(reasons.values()):
        lines.append(
            "With --extensions (the option extensions), the text is handled by nodes of onnxruntime-extensions. "
            "The file then needs that library wherever it runs."
        )
    lines.append(_advice(program, scopes, set(reasons)))
    return "\n".join(["The model has ops that cannot be converted to ONNX:", *lines])


def _place(program: Program, op: Op) -> str:
    if not op.scope:
        return f"'{op.name}' (in no scope)"
    if op.scope in program.scope_types:
        return f"'{op.scope}' ({program.scope_types[op.scope]})"
    return f"'{op.scope}'"


def _advice(program: Program, scopes: Mapping[str, tuple[Tensor, ...]], refused: set[str]) -> str:
    entering, leaving = _border(program, refused)
    if not entering and not leaving:
        return "No cut with --input or --output leaves anything to export."
    paths = {tensors[0].name: path for path, tensors in scopes.items() if len(tensors) == 1}

    def flags(flag: str, tensors: Iterable[str]) -> str:
        return " ".join(f"{flag} {paths.get(name, name)}" for name in dict.fromkeys(tensors))

    sentences = ["You can compute that part outside the model, and export the rest."]
    if leaving:
        sentences.append(f"To start after it, use {flags('--input', leaving)}.")
    if entering:
        sentences.append(f"To stop before it, use {flags('--output', entering)}.")
    return " ".join(sentences)


def _border(program: Program, refused: set[str]) -> tuple[list[str], list[str]]:
    """The tensors that enter and that leave the part of the model that a cut must leave out.

    That part is the scopes of the refused ops. An op in a condition or a loop takes the whole of that with it.
    """
    holders = {op for op in program.ops if any(each.name in refused for each in walk([op]))}
    homes = {op.scope for op in holders} - {""}
    region = {op for op in program.ops if op.scope in homes or op in holders}
    inputs = {port.tensor.name for port in program.inputs}
    computed = {tensor.name for op in downstream(readers(program.ops), inputs) for tensor in op.outputs}
    made = {tensor.name for op in region for tensor in op.outputs}
    outside = computed - made
    entering = [name for op in _first(program.ops, region) for name in op.inputs if name in outside]
    leaving = [name for op in program.ops if op not in region for name in op.inputs if name in made]
    return entering, leaving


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
