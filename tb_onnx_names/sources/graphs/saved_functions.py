"""The traced functions of a SavedModel that has no signature. One is given the signature that saving would have."""

from collections.abc import Iterator, Mapping, Sequence

from tensorflow.core.framework.types_pb2 import DT_RESOURCE
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.core.protobuf.struct_pb2 import StructuredValue, TensorSpecProto

from tb_onnx_names.errors import ExportError
from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import producers
from tb_onnx_names.program.program import Op, walk
from tb_onnx_names.sources.graphs.binding import restored_from
from tb_onnx_names.sources.graphs.graph import handle_origins, uses_of

REMEDY = "Save it with one: tf.saved_model.save(model, folder, signatures=function.get_concrete_function(...))."


def traces(meta: MetaGraphDef) -> dict[str, str]:
    """The library's name for each trace of the saved object's functions, by `method`, or `method:1` if it has many."""
    objects = meta.object_graph_def.nodes
    found: dict[str, str] = {}
    for child in objects[0].children if objects else ():
        node = objects[child.node_id]
        names = list(node.function.concrete_functions)
        if node.HasField("bare_concrete_function"):
            names.append(node.bare_concrete_function.concrete_function_name)
        if len(names) == 1:
            found[child.local_name] = names[0]
        else:
            found |= {f"{child.local_name}:{index}": name for index, name in enumerate(names)}
    return found


def add_signature(meta: MetaGraphDef, name: str, setup: Sequence[Op], label: str) -> None:
    """Adds placeholders and a call to the main graph. `setup` holds the ops that restore the variables."""
    trace = traces(meta)[name]
    saved = meta.object_graph_def.concrete_functions[trace]
    (function,) = (each for each in meta.graph_def.library.function if each.signature.name == trace)
    arguments, results = function.signature.input_arg, function.signature.output_arg
    inputs, outputs = list(_tensors(saved.canonicalized_input_signature)), list(_tensors(saved.output_signature))
    captured = list(map(_captures(meta, setup).get, saved.bound_inputs))
    problem = None
    if None in captured:
        problem = "uses a table or a file"
    elif len(inputs) + len(captured) != len(arguments) or len(outputs) != len(results) or not outputs:
        problem = "takes or gives something other than dense tensors"
    if problem:
        raise ExportError(f"The SavedModel '{label}' has no signature, and its function '{name}' {problem}. {REMEDY}")

    ops, keys, signature = Names(node.name for node in meta.graph_def.node), Names(), meta.signature_def[name]
    fed = []
    for (key, spec), argument in zip(inputs, arguments, strict=False):
        key = keys.take(key or spec.name or argument.name)
        node = meta.graph_def.node.add(name=ops.take(argument.name), op="Placeholder")
        node.attr["dtype"].type = spec.dtype
        node.attr["shape"].shape.CopyFrom(spec.shape)
        signature.inputs[key].name = node.name
        fed.append(node.name)
    call = meta.graph_def.node.add(name=ops.take("StatefulPartitionedCall"), op="StatefulPartitionedCall")
    call.input.extend([*fed, *captured])
    call.attr["f"].func.name = trace
    call.attr["Tin"].list.type.extend(argument.type for argument in arguments)
    call.attr["Tout"].list.type.extend(result.type for result in results)
    keys = Names()
    for index, (key, _) in enumerate(outputs):
        signature.outputs[keys.take(key or f"output_{index}")].name = f"{call.name}:{index}"


def _tensors(value: StructuredValue, key: str = "") -> Iterator[tuple[str, TensorSpecProto]]:
    """The tensors' specs in the order of `tf.nest.flatten`, each with the nearest key that it lies under."""
    match value.WhichOneof("kind"):
        case "tensor_spec_value":
            if value.tensor_spec_value.dtype != DT_RESOURCE:
                yield key, value.tensor_spec_value
        case "list_value" | "tuple_value" as kind:
            for item in getattr(value, kind).values:
                yield from _tensors(item, key)
        case "dict_value":
            for name in sorted(value.dict_value.fields):
                yield from _tensors(value.dict_value.fields[name], name)
        case "named_tuple_value":
            for pair in value.named_tuple_value.values:
                yield from _tensors(pair.value, pair.key)


def _captures(meta: MetaGraphDef, setup: Sequence[Op]) -> Mapping[int, str]:
    """The main graph's op for each object that is a constant or a variable.

    Names of variables repeat. But each is restored from a key that is its shortest path from the root object.
    """
    made_by = producers(walk(setup))
    restored = {
        slot.key: name
        for name, uses in uses_of(setup, handle_origins(setup)).items()
        for use in uses
        if use.type == "AssignVariableOp" and (slot := restored_from(use.inputs[1], made_by))
    }
    objects = meta.object_graph_def.nodes
    paths, order = {0: ""}, [0]
    for parent in order:
        for child in objects[parent].children:
            if child.node_id not in paths:
                paths[child.node_id] = paths[parent] + child.local_name.replace(".", "..").replace("/", ".S") + "/"
                order.append(child.node_id)
    keys = {index: path + ".ATTRIBUTES/VARIABLE_VALUE" for index, path in paths.items()}
    constants = {index: node.constant.operation for index, node in enumerate(objects) if node.HasField("constant")}
    return constants | {index: restored[key] for index, key in keys.items() if key in restored}
