"""Holds an op that was read from a logged model to the definition of its type."""

from collections.abc import Iterable

from tensorflow.core.framework.op_def_pb2 import OpDef

from tb_onnx_names.program import tf_private
from tb_onnx_names.program.op_definitions import field_of, tensor_count
from tb_onnx_names.program.program import Op

_OWN_OPS = {"Variable": (0, 1), "Lookup": (4, 1), "Identity": (1, 1)}
"""Their numbers of inputs and outputs. An Identity that we made has no attributes."""
_RECURRENT = "units use_bias reset_after activation go_backwards return_sequences masked has_state"
_COMPOSITES = {
    **dict.fromkeys(["KerasLSTM", "KerasGRU", "KerasSimpleRNN"], _RECURRENT),
    "KerasLayerNormalization": "axis epsilon scale center",
    "KerasRMSNormalization": "axis epsilon",
    "KerasGroupNormalization": "axis groups epsilon scale center",
    "KerasAttention": "scale causal zero_masked",
}
"""The attributes that each must have."""


def check_op(op: Op) -> None:
    """Raises ValueError. An op of a type that TensorFlow does not know is refused later, by name."""
    if op.definition:
        _require(op, _COMPOSITES.get(op.type, "").split())
        return
    if op.type in _OWN_OPS:
        counts = _OWN_OPS[op.type]
    elif definition := tf_private.op_definition(op.type):
        _require(op, [each.name for each in definition.attr if not each.HasField("default_value")])
        _check_types(op, definition.attr)
        counts = _count(op, definition.input_arg), _count(op, definition.output_arg)
    else:
        return
    if counts != (len(op.inputs), len(op.outputs)):
        raise ValueError(f"the op '{op.name}' needs {counts[0]} inputs and {counts[1]} outputs")


def _require(op: Op, attributes: list[str]) -> None:
    if missing := [name for name in attributes if name not in op.attrs]:
        raise ValueError(f"the op '{op.name}' lacks its attribute '{missing[0]}'")


def _check_types(op: Op, attributes: Iterable[OpDef.AttrDef]) -> None:
    for each in attributes:
        if each.name in op.attrs and op.attrs[each.name].WhichOneof("value") != field_of(each):
            raise ValueError(f"the attribute '{each.name}' of the op '{op.name}' is no {each.type}")


def _count(op: Op, arguments: Iterable[OpDef.ArgDef]) -> int:
    return sum(tensor_count(argument, op.attrs) for argument in arguments)
