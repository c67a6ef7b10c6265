"""Turns TensorFlow 1.x's TensorArrays into TensorLists.

An array is a handle, and a scalar, its flow, that orders the ops on it. The flow becomes the list itself.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from tb_onnx_names.mapping.scope_rules import stem
from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import attributes, constant, folder_of, names_beside, refused
from tb_onnx_names.program.program import Op, Tensor
from tb_onnx_names.program.resources import origins

_CARRYING = frozenset({"Identity", "Enter", "Exit", "Merge", "Switch", "NextIteration"})


def as_lists(ops: Sequence[Op]) -> list[Op]:
    """The ops are still those of 1.x control flow, with no bodies around the arrays."""
    arrays = {op.outputs[0].name: op for op in ops if op.type == "TensorArrayV3"}
    origin, names = origins(ops, arrays), names_beside(ops)
    lists: set[str] = set()
    result: list[Op] = []
    for op in ops:
        array = op if op.type == "TensorArrayV3" else arrays.get(origin.get(op.inputs[0], "") if op.inputs else "")
        if op.type in _CARRYING and op.inputs[0] in lists:
            attrs = {**op.attrs, **attributes(T=tf.variant)}
            op = replace(op, outputs=tuple(map(_as_list, op.outputs)), attrs=attrs)
        elif array and op.type.startswith("TensorArray"):
            *added, op = _convert(op, array, names)
            result += added
        lists.update(tensor.name for tensor in op.outputs if tensor.dtype == tf.variant)
        result.append(op)
    return result


def _convert(op: Op, array: Op, names: Names) -> list[Op]:
    dims = array.attr("element_shape")
    sizes = -1 if dims is None else [-1 if size is None else size for size in dims]
    element = constant(names.take(op.name + "/element_shape"), op.scope, sizes, tf.int32)
    shape, (*given, flow) = element.outputs[0].name, op.inputs
    as_list = (_as_list(op.outputs[-1]),)

    def as_type(kind: str, inputs: Sequence[str], outputs: tuple[Tensor, ...], **attrs: tf.DType | int) -> list[Op]:
        encoded = attributes(element_dtype=array.attr("dtype"), **attrs)
        return [element, replace(op, type=kind, inputs=tuple(inputs), outputs=outputs, attrs=encoded)]

    # `stack` and `unstack` are written as a gather and a scatter over every index, in scopes of their own.
    folders = stem(folder_of(op.name)), stem(folder_of(folder_of(op.name)))
    match op.type:
        case "TensorArrayV3":
            # The handle is pruned, unless an op that has no counterpart for lists still reads it.
            handle = replace(op, name=names.take(op.name + "/handle"), outputs=op.outputs[:1])
            reason = (
                f"The TensorArray '{op.name}' is used in another way than by read, write, stack, unstack, gather, "
                "scatter, concat and split. Use those, or cut the graph around it with --input and --output."
            )
            return [refused(handle, reason), *as_type("TensorListReserve", [shape, flow], as_list, shape_type=tf.int32)]
        case "TensorArrayWriteV3":
            grows = array.attr("dynamic_size")
            return as_type("TensorListSetItem", [flow, *given[1:]], as_list, resize_if_index_out_of_bounds=grows)
        case "TensorArrayReadV3":
            return as_type("TensorListGetItem", [flow, given[1], shape], op.outputs)
        case "TensorArrayScatterV3" if "TensorArrayUnstack" in folders:
            return as_type("TensorListFromTensor", [given[2], shape], as_list, shape_type=tf.int32)
        case "TensorArrayScatterV3":
            return as_type("TensorListScatterIntoExistingList", [flow, given[2], given[1]], as_list)
        case "TensorArrayGatherV3" if "TensorArrayStack" in folders:
            return as_type("TensorListStack", [flow, shape], op.outputs, num_elements=-1)
        case "TensorArrayGatherV3":
            return as_type("TensorListGather", [flow, given[1], shape], op.outputs)
        case "TensorArraySplitV3":
            return as_type("TensorListSplit", [given[1], shape, given[2]], as_list, shape_type=tf.int32)
        case "TensorArrayConcatV3":
            no_sizes = constant(names.take(op.name + "/leading_dims"), op.scope, np.zeros(0, np.int64))
            inputs = [flow, shape, no_sizes.outputs[0].name]
            return [no_sizes, *as_type("TensorListConcatV2", inputs, op.outputs, shape_type=tf.int32)]
        case "TensorArraySizeV3":
            return [replace(op, type="TensorListLength", inputs=(flow,), attrs={})]
    return [op]


def _as_list(tensor: Tensor) -> Tensor:
    return tensor._replace(dtype=tf.variant, shape=()) if tensor.dtype == tf.float32 else tensor
