"""Whether two Programs compute the same, as far as their ops tell."""

from collections.abc import Iterable

import numpy as np

from tb_onnx_names.program.program import Op, Program


def is_alike(one: Program, other: Program, *, but_for_types: bool = False) -> bool:
    """Names of ops, scopes and `Identity` ops do not count. With `but_for_types`, neither do types and casts."""
    numbers: dict[object, int] = {}
    """Tensors that are computed in the same way get the same number."""

    def outputs(program: Program) -> list[int]:
        return numbered(program, [port.tensor.name for port in program.inputs], program.ops, _names(program))

    def numbered(program: Program, inputs: list[str], ops: Iterable[Op], results: Iterable[str]) -> list[int]:
        known = {name: -1 - position for position, name in enumerate(inputs)}
        for op in ops:
            if op.type == "Identity" or (op.type == "Cast" and but_for_types):
                known[op.outputs[0].name] = known[op.inputs[0]]
                continue
            bodies = []
            for body in op.bodies.values():
                bodies += numbered(program, [tensor.name for tensor in body.inputs], body.ops, body.outputs)
            settings = program.variables[op.name].name if op.type == "Variable" else _settings(op, but_for_types)
            recipe = op.type, settings, tuple(bodies), tuple(known[name] for name in op.inputs)
            for index, tensor in enumerate(op.outputs):
                known[tensor.name] = numbers.setdefault((recipe, index), len(numbers))
        return [known[name] for name in results]

    return outputs(one) == outputs(other)


def _names(program: Program) -> list[str]:
    return [port.tensor.name for port in program.outputs]


def _settings(op: Op, but_for_types: bool) -> object:
    if op.type == "Const" and but_for_types and op.outputs[0].dtype.is_numeric:
        return np.asarray(op.attr("value")).astype(np.complex128).tobytes()
    settings = []
    for key, value in sorted(op.attrs.items()):
        is_ignored = key.startswith("_") or value.HasField("func") or (but_for_types and value.HasField("type"))
        if not is_ignored:
            settings.append((key, value.SerializeToString(deterministic=True)))
    return tuple(settings)
