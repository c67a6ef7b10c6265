"""A SavedModel of TensorFlow 1 or 2, read as a graph. None of its code is loaded, and its own restore is not run."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef, MetaGraphDef, SignatureDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tb_onnx_names.errors import ChoiceError, ExportError, listed
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.draws import has_draws
from tb_onnx_names.program.edit import op_of, producers
from tb_onnx_names.program.program import Loaded, Op, Port, Reference, walk
from tb_onnx_names.program.resources import is_write
from tb_onnx_names.program.scope_names import with_named_scopes
from tb_onnx_names.runs import files
from tb_onnx_names.runs.events import LARGEST_GRAPH
from tb_onnx_names.runs.graph_candidates import LARGEST_TEXT_GRAPH
from tb_onnx_names.runs.stored import Stamp, Stored
from tb_onnx_names.sources.graphs.binding import restored_from
from tb_onnx_names.sources.graphs.call_numbers import without_call_numbers
from tb_onnx_names.sources.graphs.effects import with_refusals
from tb_onnx_names.sources.graphs.graph import Original, StoredGraph, handle_origins, inlined, uses_of
from tb_onnx_names.sources.graphs.graph_defs import GraphReader, tensor_name
from tb_onnx_names.sources.graphs.loading import load_graph
from tb_onnx_names.sources.graphs.reference import loader
from tb_onnx_names.sources.graphs.saved_functions import REMEDY, add_signature, traces
from tb_onnx_names.sources.graphs.signatures import Ends, ends_of, in_order
from tb_onnx_names.sources.graphs.state import with_state_ports
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.tf_checkpoint import KERAS_ATTRIBUTES, CheckpointFile

_DEFAULT = "serving_default"
_SETUP = "__saved_model_init_op"
_SETUP_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
_DEVICE_TAGS = frozenset({"gpu", "tpu"})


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
    """Only a SavedModel of TensorFlow 2 has `objects`."""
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

    inputs, outputs = ends_of(meta.signature_def[name] if name else SignatureDef(), label)
    ends = [*inputs.values(), *outputs.values()]
    # TensorFlow 2 keeps each signature in a function. In a 1.x graph, ops outside the signature are the user's too.
    main = reader.main(sorted(map(op_of, ends))) if objects else reader.main()
    body, controls, names = inlined(main._replace(outputs=ends))
    ops = with_named_scopes(body.ops)
    inputs, outputs = in_order(inputs, outputs, main, folder)
    made = {tensor.name: tensor for op in ops for tensor in op.outputs}
    inlined_as = dict(zip(ends, body.outputs, strict=True))

    def ports(tensors: Ends) -> list[Port]:
        return [Port(key.removesuffix(":0"), made[inlined_as[tensor]]) for key, tensor in tensors.items()]

    graph = StoredGraph(
        label,
        ops,
        controls,
        setup=ops if setup is None else setup,
        original=Original(meta.graph_def, names, setup_roots, list(outputs.values())),
        inputs=ports(inputs) if name else None,
        outputs=ports(outputs) or None,
        is_function=bool(objects),
        is_served=is_served,
        is_keras=any(child.local_name in KERAS_ATTRIBUTES for node in objects for child in node.children),
        assets=_assets(meta, folder),
    )
    if not objects:
        return _with_overwritten_refused(graph, inlined(reader.main(_main_ops(meta)))[0].ops)
    graph = replace(graph, variable_names=_given_names(meta, graph))
    return with_state_ports(without_call_numbers(graph)) if graph.is_keras else graph


def _given_names(meta: MetaGraphDef, graph: StoredGraph) -> dict[str, str]:
    """Saving numbers the ops of variables that share a name."""
    given = {node.variable.name for node in meta.object_graph_def.nodes if node.HasField("variable")}
    unnumbered = {op: op.rpartition("_")[0] for op in graph.variables if op not in given}
    return {op: name for op, name in unnumbered.items() if name in given}


def _with_overwritten_refused(graph: StoredGraph, at_load: Sequence[Op]) -> StoredGraph:
    """`at_load` run after the restore. What they write loses its stored value, unless they restore it."""
    made_by = producers(walk(at_load))
    reasons: dict[str, str] = {}
    for name, uses in uses_of(at_load, handle_origins(at_load)).items():
        writes = list(filter(is_write, uses))
        if writes and not any(restored_from(tensor, made_by) for op in writes for tensor in op.inputs[1:]):
            kind = "variable" if name in graph.variables else "table"
            reason = (
                f"The main op of '{graph.label}' writes to the {kind} '{name}' when the model is loaded. So the "
                "model does not compute with the stored value. Save the value that it should have in the checkpoint, "
                "and take that write out of the main op."
            )
            reasons |= dict.fromkeys(graph.standing_for(name), reason)
    return graph.with_ops(with_refusals(graph.ops, reasons))


def _meta_graph(file: Stamp, label: str) -> MetaGraphDef:
    try:
        if file.path.endswith(".pb"):
            model = SavedModel.FromString(files.read(file, LARGEST_GRAPH))
        else:
            model = text_format.Parse(files.read(file, LARGEST_TEXT_GRAPH).decode("utf-8-sig"), SavedModel())
    except (OSError, ValueError, RecursionError, DecodeError, text_format.Error) as error:
        raise ExportError(f"The SavedModel '{label}' is damaged or too large to read. Save it again.") from error
    return _for_serving(model.meta_graphs, label)


def _for_serving(graphs: Sequence[MetaGraphDef], label: str) -> MetaGraphDef:
    """The plainest graph that is tagged `serve`, or the plainest of all. Further tags mark a variant of a graph."""
    if not graphs:
        raise ExportError(f"The SavedModel '{label}' holds no graph. Save it again.")
    by_tags = {frozenset(meta.meta_info_def.tags): meta for meta in graphs}
    candidates = [tags for tags in by_tags if "serve" in tags] or list(by_tags)
    plainest = min(candidates, key=lambda tags: ("tpu" in tags, len(tags)))
    if not all(plainest - _DEVICE_TAGS <= tags for tags in candidates):
        raise ExportError(
            f"The SavedModel '{label}' holds graphs with the tags {listed(','.join(sorted(t)) for t in candidates)}. "
            "Nothing tells which of them to export. Save that one again with the single tag 'serve'."
        )
    return by_tags[plainest]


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


def _setup_roots(meta: MetaGraphDef) -> list[str]:
    """The ops that restore variables and fill tables, and those that give variables their assets' paths."""
    restore = meta.saver_def.restore_op_name.partition(":")[0]
    assignments = [node.name for node in meta.graph_def.node if node.op == "AssignVariableOp"]
    return [root for root in (restore, *_main_ops(meta), *assignments) if root]


def _main_ops(meta: MetaGraphDef) -> list[str]:
    """What a loader runs after the restore. Older files name it in a collection."""
    if _SETUP in meta.signature_def:
        names = [info.name for info in meta.signature_def[_SETUP].outputs.values()]
    else:
        names = [name for key in _SETUP_COLLECTIONS for name in meta.collection_def[key].node_list.value]
    return [name.partition(":")[0] for name in names if name]


def _assets(meta: MetaGraphDef, folder: str) -> dict[str, str]:
    """The file that each tensor stands for. Older files list them in a collection."""
    packed = meta.collection_def["saved_model_assets"].any_list.value
    assets = [*meta.asset_file_def, *(AssetFileDef.FromString(item.value) for item in packed)]
    return {tensor_name(asset.tensor_info.name): os.path.join(folder, "assets", asset.filename) for asset in assets}
