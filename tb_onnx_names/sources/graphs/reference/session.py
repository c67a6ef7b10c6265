"""Runs the stored graph itself in a Session, as TensorFlow 1.x and TensorFlow Serving do."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.node_def_pb2 import NodeDef

from tb_onnx_names.checks.stopping import Job, Overrun
from tb_onnx_names.program.edit import attributes, op_of, outputs_of
from tb_onnx_names.program.program import NoReference, Reference, Tensor, Tensors
from tb_onnx_names.program.scopes import scope_outputs
from tb_onnx_names.runs.graph_facts import ARGUMENT_OPS
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.inference import Part
from tb_onnx_names.sources.graphs.reference.nodes import StoredNodes
from tb_onnx_names.sources.graphs.reference.restoring import Restorer, State


def in_a_session(graph: StoredGraph, part: Part, state: State) -> Reference:
    """Nothing is imported or restored until the reference is run."""
    original, program = graph.original, part.program
    # A whole signature is run as it is stored. A cut may lie inside its functions, which are opened for that.
    has_own_outputs = part.outputs == tuple(port.tensor for port in graph.outputs or ())
    is_fed_inside = any(op_of(tensor.name) in original.names for tensor in part.inputs)
    outputs = [_stored_name(graph, tensor.name) for tensor in part.outputs]
    if has_own_outputs and not is_fed_inside:
        outputs = [*original.outputs, *(f"{variable}:0" for variable in graph.states.values())] or outputs

    def run(inputs: Tensors, fetches: Sequence[str] = outputs, *, with_same_draws: bool = False) -> list[np.ndarray]:
        feeds = {tensor: np.asarray(value) for tensor, value in part.settings.items()}
        feeds |= {tensor: inputs[port.tensor.name] for tensor, port in zip(part.inputs, program.inputs, strict=True)}
        try:
            return _run(graph, part, state, feeds, fetches, with_same_draws=with_same_draws)
        except tf.errors.OpError as error:
            # The Session raises the error again with a Python traceback, which holds paths.
            first = error.__context__ if isinstance(error.__context__, tf.errors.OpError) else error
            cause = first.message.strip().partition("\n")[0].partition(" used by {{")[0].rpartition("}} ")[2]
            raise NoReference(f"TensorFlow cannot run the stored graph here: {cause.rstrip('.')}.") from error
        except Overrun as error:
            raise NoReference(f"TensorFlow was stopped on the stored graph: {error}.") from error
        except (ValueError, TypeError, LookupError) as error:
            cause = str(error).partition("\n")[0][:300]
            raise NoReference(f"This TensorFlow cannot import the stored graph: {cause.rstrip('.')}.") from error

    def inner(inputs: Tensors) -> Tensors:
        results = {tensor.name for tensors in scope_outputs(program).values() for tensor in tensors}
        found = [name for name in outputs_of(program.ops) if name in results and _is_stored(graph, name)]
        return dict(zip(found, run(inputs, [_stored_name(graph, name) for name in found]), strict=True))

    return Reference(
        _description(graph, state), program, run, inner, with_same_draws=partial(run, with_same_draws=True)
    )


def _stored_name(graph: StoredGraph, tensor: str) -> str:
    """The op that writes a state has no output in the stored graph, so there it is the value that is written."""
    return graph.original.tensor(graph.made_by[tensor].inputs[0] if tensor in graph.states else tensor)


def _description(graph: StoredGraph, state: State) -> str:
    if state.values:
        return "the stored graph in a TensorFlow Session, given the exported weights"
    if graph.has_nameless_variables:
        return "the logged function in a TensorFlow Session, restored from the matched tensors"
    return "the stored graph, restored and run in a TensorFlow Session"


def _is_stored(graph: StoredGraph, name: str) -> bool:
    """Whether a tensor of the Program is one of the stored graph too, and one that a Session can give."""
    op = graph.made_by.get(name)
    if op is None or name in graph.contexts or name in graph.origin or op.type.startswith("TensorArray"):
        return False
    return graph.tensor(name).dtype not in (tf.resource, tf.variant)


def _run(
    graph: StoredGraph,
    part: Part,
    state: State,
    feeds: Mapping[Tensor, np.ndarray],
    fetches: Sequence[str],
    *,
    with_same_draws: bool,
) -> list[np.ndarray]:
    nodes = StoredNodes(graph.original.graph_def)
    if graph.has_nameless_variables:
        for name, op in graph.variables.items():
            nodes.add(_variable(name, op.outputs[0].dtype))
    nodes.open_calls_needed_by(graph.original.setup_roots)
    # A layer's state is put into its variable before the run, and read from there after a whole signature's.
    states = {f"{name}:0": graph.tensor(f"{name}:0") for name in graph.states.values()}
    given = {op_of(name): feeds.get(tensor, _zeros(tensor)) for name, tensor in states.items()}
    feeds = {tensor: value for tensor, value in feeds.items() if tensor.name not in states}
    first = [name for name in fetches if name not in states]
    stored = {tensor: graph.original.tensor(tensor.name) for tensor in feeds}
    for name in (*first, *stored.values()):
        nodes.open_calls_around(name)
    fed = {nodes.feed(stored[tensor], tensor.dtype, value.shape): value for tensor, value in feeds.items()}

    # A Session wants a value for each placeholder and variable, even for one that only training reads.
    needed = nodes.needed_by(first)
    for node in needed:
        if node.name + ":0" in fed:
            continue
        if node.op == "Placeholder" or node.op in ARGUMENT_OPS:
            tensor = graph.tensor(node.name + ":0")
            value = _zeros(tensor)
            fed[nodes.feed(tensor.name, tensor.dtype, value.shape)] = value
        elif node.name in graph.variables and node.name not in part.program.variables:
            given[node.name] = _zeros(graph.variables[node.name].outputs[0])
    restorer = Restorer(nodes, needed, state, given)
    imported = nodes.imported([*first, *fed, *restorer.ops], with_same_draws=with_same_draws)

    with imported.as_default():
        # An op that is fetched itself would keep its layout.
        wanted = {name: tf.identity(imported.get_tensor_by_name(nodes.resolved(name))) for name in first}
        afterwards = {
            name: tf.raw_ops.ReadVariableOp(resource=imported.get_tensor_by_name(name), dtype=states[name].dtype)
            for name in fetches
            if name in states
        }
    session = tf.compat.v1.Session(graph=imported, config=_config(needed))

    def work() -> list[np.ndarray]:
        restorer.restore(session)
        values = session.run(wanted, fed)
        values |= session.run(afterwards)
        return [values[name] for name in fetches]

    with closing(session), Job(work, session.close) as job:
        results = job.result()
    return [np.asarray(result, object if isinstance(result, bytes) else None) for result in results]


def _config(nodes: Sequence[NodeDef]) -> tf.compat.v1.ConfigProto:
    """The graph runs on the CPU, and is not optimized. Only ops with channels first are rewritten, to have kernels."""
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    rewrites = config.graph_options.rewrite_options
    if any("data_format" in node.attr and node.attr["data_format"].s.startswith(b"NC") for node in nodes):
        rewrites.optimizers.append("layout")
        rewrites.cpu_layout_conversion, rewrites.min_graph_nodes = rewrites.NCHW_TO_NHWC, -1
    else:
        rewrites.disable_meta_optimizer = True
    return config


def _zeros(tensor: Tensor) -> np.ndarray:
    shape = [1 if size is None else size for size in tensor.shape or ()]
    return np.full(shape, b"", object) if tensor.dtype == tf.string else np.zeros(shape, tensor.dtype.as_numpy_dtype)


def _variable(name: str, dtype: tf.DType) -> NodeDef:
    """Takes the place of the argument by which a traced function got a variable."""
    attrs = {**attributes(dtype=dtype, shared_name=name), "shape": AttrValue(shape={"unknown_rank": True})}
    return NodeDef(name=name, op="VarHandleOp", attr=attrs)
