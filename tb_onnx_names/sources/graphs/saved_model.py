"""A SavedModel of TensorFlow 1 or 2, read as a graph. None of its code is loaded, and its own restore is not run."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from google.protobuf import empty_pb2, text_format
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef, MetaGraphDef, SignatureDef, TensorInfo
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tb_onnx_names.errors import ChoiceError, ExportError, listed
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.draws import has_draws
from tb_onnx_names.program.edit import op_of
from tb_onnx_names.program.functions import Function
from tb_onnx_names.program.inline import CALLS
from tb_onnx_names.program.program import Loaded, Port, Reference, Tensor
from tb_onnx_names.program.scope_names import with_named_scopes
from tb_onnx_names.runs import files
from tb_onnx_names.runs.events import LARGEST_GRAPH
from tb_onnx_names.runs.graph_candidates import LARGEST_TEXT_GRAPH
from tb_onnx_names.runs.stored import Stamp, Stored
from tb_onnx_names.sources.graphs.graph import Original, StoredGraph, inlined
from tb_onnx_names.sources.graphs.graph_defs import GraphReader, tensor_name
from tb_onnx_names.sources.graphs.loading import load_graph
from tb_onnx_names.sources.graphs.reference import loader
from tb_onnx_names.sources.graphs.saved_functions import REMEDY, add_signature, traces
from tb_onnx_names.sources.graphs.state import with_state_ports
from tb_onnx_names.sources.graphs.variables import without_call_numbers
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.tf_checkpoint import KERAS_ATTRIBUTES, CheckpointFile

_DEFAULT = "serving_default"
_SETUP = "__saved_model_init_op"


class _Saved(NamedTuple):
    graph: StoredGraph
    signature: str | None
    signatures: Sequence[str]
    """All that could have been chosen."""
    run: loader.Run | None
    """Runs it through `tf.saved_model.load`, if the file may be loaded whole."""


def load(stored: Stored, options: Options, weights: bool, memory: Memory) -> Loaded:
    assert stored.checkpoint
    folder, label = stored.checkpoint.path, stored.checkpoint.label
    file = files.stamp(os.path.join(folder, "saved_model.pb")) or files.stamp(os.path.join(folder, "saved_model.pbtxt"))
    if file is None:
        raise ExportError(f"The SavedModel '{label}' is gone. Save it again, or choose another with --weights.")
    saved = memory.model((file, label, options.signature), lambda: _read(file, label, options.signature))
    prefix = os.path.join(folder, "variables", "variables")
    checkpoint = CheckpointFile(prefix, label) if os.path.exists(prefix + ".index") else None
    source = Source(kind="SavedModel", checkpoint=None if options.untrained else label, untrained=options.untrained)
    if saved.signature:
        source["signature"] = saved.signature
    if len(saved.signatures) > 1:
        source["signatures"] = list(saved.signatures)
    stored = replace(stored, roots=(files.real(folder), *stored.roots))
    loaded = load_graph(saved.graph, checkpoint, stored, options, source, weights, memory)
    # The loader can only call what was saved: with all of its inputs, in their shapes, and with the saved weights.
    changes = options.inputs, options.outputs, options.input_signature, options.untrained, options.averaged
    is_as_saved = not any(changes) and len(loaded.program.inputs) == len(saved.graph.inputs or ())
    # Nor can it be given a state or random numbers.
    is_plain = not saved.graph.states and not has_draws(loaded.program.ops)
    if saved.run and is_as_saved and is_plain and isinstance(loaded.reference, Reference):
        return replace(loaded, reference=replace(loaded.reference, description=loader.DESCRIPTION, outputs=saved.run))
    return loaded


def _read(file: Stamp, label: str, wanted: str | None) -> _Saved:
    meta = _meta_graph(file, label)
    signatures = sorted(name for name in meta.signature_def if not name.startswith("__saved_model"))
    name = _signature(meta, signatures, label, wanted)
    folder = os.path.dirname(file.path)
    graph = _graph(meta, name, folder, label)
    run = loader.loader_of(meta, folder, graph, name, is_signature=bool(signatures)) if name else None
    return _Saved(graph, name, signatures or sorted(traces(meta)), run)


def _graph(meta: MetaGraphDef, name: str | None, folder: str, label: str) -> StoredGraph:
    reader = GraphReader(meta.graph_def, label)
    objects = meta.object_graph_def.nodes
    setup_roots = _setup_roots(meta) if objects else []
    setup = inlined(reader.main(setup_roots))[0].ops if objects else None
    is_served = bool(objects and name and name in meta.signature_def)
    if name and name not in meta.signature_def:
        try:
            add_signature(meta, name, setup or (), label)
        except (LookupError, ValueError) as error:
            raise ExportError(f"The SavedModel '{label}' is damaged. Save it again.") from error
    signature = meta.signature_def[name] if name else SignatureDef()
    ends = [_tensor_of(info, key, label) for key, info in (*signature.inputs.items(), *signature.outputs.items())]
    # TensorFlow 2 keeps each signature in a function. In a 1.x graph, ops outside the signature are the user's too.
    main = reader.main(sorted(map(op_of, ends))) if objects else reader.main()
    body, controls, names = inlined(main._replace(outputs=ends))
    ops = with_named_scopes(body.ops)
    made = {tensor.name: tensor for op in ops for tensor in op.outputs}
    tensors = {end: made[name] for end, name in zip(ends, body.outputs, strict=True)}
    input_order, output_order = _keras_order(folder)
    outputs = _ports(signature.outputs, tensors, output_order, [t.name for node in main.nodes for t in node.outputs])
    by_port = {key.removesuffix(":0"): tensor_name(info.name) for key, info in signature.outputs.items()}
    original = Original(meta.graph_def, names, setup_roots, [by_port[port.name] for port in outputs])
    graph = StoredGraph(
        label,
        ops,
        controls,
        setup=ops if setup is None else setup,
        original=original,
        inputs=_ports(signature.inputs, tensors, input_order, _argument_order(main)) if name else None,
        outputs=outputs or None,
        is_function=bool(objects),
        is_served=is_served,
        is_keras=any(child.local_name in KERAS_ATTRIBUTES for node in objects for child in node.children),
        assets={tensor_name(a.tensor_info.name): os.path.join(folder, "assets", a.filename) for a in _assets(meta)},
    )
    # Saving numbers the ops of variables that share a name.
    given = {node.variable.name for node in objects if node.HasField("variable")}
    numbered = {op: op.rpartition("_")[0] for op in graph.variables if op not in given}
    graph = replace(graph, variable_names={op: name for op, name in numbered.items() if name in given})
    return with_state_ports(without_call_numbers(graph)) if graph.is_keras else graph


def _meta_graph(file: Stamp, label: str) -> MetaGraphDef:
    try:
        if file.path.endswith(".pb"):
            model = SavedModel.FromString(files.read(file, LARGEST_GRAPH))
        else:
            model = text_format.Parse(files.read(file, LARGEST_TEXT_GRAPH).decode("utf-8-sig"), SavedModel())
    except (OSError, ValueError, RecursionError, DecodeError, text_format.Error) as error:
        raise ExportError(f"The SavedModel '{label}' is damaged or too large to read. Save it again.") from error
    serving = [meta for meta in model.meta_graphs if "serve" in meta.meta_info_def.tags] or model.meta_graphs
    if not serving:
        raise ExportError(f"The SavedModel '{label}' holds no graph. Save it again.")
    # Further tags mark a graph for a GPU or a TPU.
    return min(serving, key=lambda meta: len(meta.meta_info_def.tags))


def _signature(meta: MetaGraphDef, signatures: Sequence[str], label: str, wanted: str | None) -> str | None:
    """None for a 1.x graph that was saved without any. In TensorFlow 2, traced functions then stand in for them."""
    names = signatures or sorted(traces(meta))
    if wanted in names or (wanted is None and _DEFAULT in names):
        return wanted or _DEFAULT
    remedy = f"Choose from {listed(names)} with --signature."
    if names and wanted:
        raise ExportError(f"The SavedModel '{label}' has no signature '{wanted}'. {remedy}")
    if len(names) > 1:
        several = f"several signatures, and no '{_DEFAULT}'" if signatures else "several traced functions"
        raise ChoiceError(f"The SavedModel '{label}' has {several}. {remedy}", "signature", names)
    if names:
        return names[0]
    if wanted or meta.object_graph_def.nodes:
        raise ExportError(f"The SavedModel '{label}' has no signature. {REMEDY}")
    return None


def _tensor_of(info: TensorInfo, key: str, label: str) -> str:
    if not info.name:
        raise ExportError(
            f"'{key}' in the signature of '{label}' is sparse or ragged, which ONNX inputs and outputs cannot be. "
            "Save a signature of dense tensors."
        )
    return tensor_name(info.name)


def _ports(
    infos: Mapping[str, TensorInfo], tensors: Mapping[str, Tensor], keys: Sequence[str], order: Sequence[str]
) -> list[Port]:
    """A signature is a map, with no order. That comes from `keys`, else from the order of the tensors."""
    position = {name: index for index, name in reversed(list(enumerate([*keys, *order])))}

    def rank(key: str) -> tuple[int, int, str]:
        number = re.fullmatch(r"output_(\d+)", key)
        place = position.get(key, position.get(tensor_name(infos[key].name), len(position)))
        return int(number[1]) if number else -1, place, key

    return [Port(key.removesuffix(":0"), tensors[tensor_name(infos[key].name)]) for key in sorted(infos, key=rank)]


def _argument_order(main: Function) -> list[str]:
    """A signature takes its arguments by name, sorted, and hands them to the user's function in that one's order."""
    calls = [node for node in main.nodes if node.type in CALLS]
    wrapper = main.callee(calls[0].attrs["f"].func.name) if len(calls) == 1 else None
    if not wrapper or "signature_wrapper" not in calls[0].attrs["f"].func.name:
        return [tensor.name for node in main.nodes for tensor in node.outputs]
    outer = dict(zip((tensor.name for tensor in wrapper.inputs), calls[0].inputs, strict=True))
    return [outer[name] for node in wrapper.nodes for name in node.inputs if name in outer]


def _keras_order(folder: str) -> tuple[list[str], list[str]]:
    """The names of a Keras 2 model's input and output layers. Its protocol buffer is not known without tf_keras."""
    file = files.stamp(os.path.join(folder, "keras_metadata.pb"))
    try:
        # The first field is the model's node, and its field 5 holds the model's JSON.
        nodes = _fields(files.read(file, LARGEST_TEXT_GRAPH) if file else b"")
        fields = {field.field_number: field.data for field in _fields(nodes[0].data)}
        config = json.loads(fields[5])["config"]
        inputs, outputs = ([str(layer[0]) for layer in config[key]] for key in ("input_layers", "output_layers"))
    except (OSError, ValueError, LookupError, TypeError, RecursionError, DecodeError):
        return [], []
    return inputs, outputs


def _fields(message: bytes) -> UnknownFieldSet:
    return UnknownFieldSet(empty_pb2.Empty.FromString(message))


def _setup_roots(meta: MetaGraphDef) -> list[str]:
    """The ops that restore variables and fill tables, and those that give variables their assets' paths."""
    infos = meta.signature_def[_SETUP].outputs.values() if _SETUP in meta.signature_def else ()
    roots = [meta.saver_def.restore_op_name, *(info.name for info in infos)]
    roots += [node.name for node in meta.graph_def.node if node.op == "AssignVariableOp"]
    return [root.partition(":")[0] for root in roots if root]


def _assets(meta: MetaGraphDef) -> Iterable[AssetFileDef]:
    packed = meta.collection_def["saved_model_assets"].any_list.value
    return [*meta.asset_file_def, *(AssetFileDef.FromString(item.value) for item in packed)]
