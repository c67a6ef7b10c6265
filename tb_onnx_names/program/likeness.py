"""Whether two Programs compute the same, as far as their ops tell."""

import numpy as np

from tb_onnx_names.program.program import Body, Op, Program


def is_alike(one: Program, other: Program, *, but_for_types: bool = False) -> bool:
    """Names of ops, scopes and `Identity` ops do not count. With `but_for_types`, neither do types and casts."""
    numbers: dict[object, int] = {}  # Tensors that are computed in the same way get the same number.

    def results_of(body: Body, program: Program) -> list[int]:
        known = {tensor.name: -1 - position for position, tensor in enumerate(body.inputs)}
        for op in body.ops:
            if op.type == "Identity" or (op.type == "Cast" and but_for_types):
                known[op.outputs[0].name] = known[op.inputs[0]]
                continue
            bodies = [number for inner in op.bodies.values() for number in results_of(inner, program)]
            settings = program.variables[op.name].name if op.type == "Variable" else _settings(op, but_for_types)
            recipe = op.type, settings, tuple(bodies), tuple(known[name] for name in op.inputs)
            for index, tensor in enumerate(op.outputs):
                known[tensor.name] = numbers.setdefault((recipe, index), len(numbers))
        return [known[name] for name in body.outputs]

    return results_of(one.body, one) == results_of(other.body, other)


def _settings(op: Op, but_for_types: bool) -> object:
    if op.type == "Const" and but_for_types and op.outputs[0].dtype.is_numeric:
        return np.asarray(op.attr("value")).astype(np.complex128).tobytes()
    settings = []
    for key, value in sorted(op.attrs.items()):
        is_ignored = key.startswith("_") or value.HasField("func") or (but_for_types and value.HasField("type"))
        if not is_ignored:
            settings.append((key, value.SerializeToString(deterministic=True)))
    return tuple(settings)
