"""Finds the scope to name for what verification has found, and says it."""

from collections.abc import Mapping
from typing import NamedTuple

import onnx

from tb_onnx_names.checks.trials import Failure
from tb_onnx_names.mapping.onnx_file import scope_of
from tb_onnx_names.mapping.schema import Check
from tb_onnx_names.program.edit import producers
from tb_onnx_names.program.program import Program, Tensor


class Place(NamedTuple):
    scope: str
    """Empty for an output that is made outside any scope."""
    words: str
    """Such as "the scope 'block/conv'"."""


def place_of(program: Program, scopes: Mapping[str, tuple[Tensor, ...]], tensor: str) -> Place:
    """That is the scope that made the tensor if it returns it, and else the innermost one that does."""
    returning = [path for path, tensors in scopes.items() if any(each.name == tensor for each in tensors)]
    maker = producers(program.ops).get(tensor)
    scope = maker.scope if maker else ""
    if returning and scope not in returning:
        scope = max(returning, key=len)
    if scope:
        return Place(scope, f"the scope '{scope}'")
    outputs = {port.tensor.name: port.name for port in program.outputs}
    return Place("", f"the output '{outputs.get(tensor, tensor)}'")


def difference(place: Place, check: Check, cause: str) -> Failure:
    """`cause` is a further sentence or two, or empty."""
    subject = place.words[0].upper() + place.words[1:]
    message = f"{subject} is the first to differ from TensorFlow: {check['reason']}. {cause}"
    return Failure(place.scope, message.rstrip())


def crash(model: onnx.ModelProto, complaint: str) -> Failure:
    """ONNX Runtime's complaint quotes the node's name."""
    named = [node for node in model.graph.node if f"'{node.name}'" in complaint]
    scope = scope_of(max(named, key=lambda node: len(node.name))) if named else ""
    where = f" in the scope '{scope}'" if scope else ""
    return Failure(scope, f"ONNX Runtime fails{where} on inputs that TensorFlow takes: {complaint}")


def left_empty(place: Place) -> str:
    return (
        f"The inputs for verification leave {place.words} empty, so none of its values were compared. "
        "Give inputs that fill it with --sample."
    )
