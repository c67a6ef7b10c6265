"""Runs the stored graph itself in a Session, as TensorFlow 1.x and TensorFlow Serving do."""

import math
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

_FEWEST_FED = 1 << 12
"""Values. A smaller constant stays in the graph."""


def in_a_session(graph: StoredGraph, part: Part, state: State) -> Reference:
    """Nothing is imported or restored until the reference is run."""
    program, outputs = part.program, _stored_outputs(graph, part)

    def run(inputs: Tensors, fetches: Sequence[str] = outputs, *, with_same_draws: bool = False) -> list[np.ndarray]:
        feeds = {tensor: np.asarray(value) for tensor, value in part.settings.items()}
        feeds |= {tensor: inputs[port.tensor.name] for tensor, port in zip(part.inputs, program.inputs, strict=True)}
        try:
            return _run(graph, part, state, feeds, fetches, with_same_draws=with_same_draws)
        except tf.errors.OpError as error:
            raise NoReference(f"TensorFlow cannot run the stored graph here: {_cause_of(error)}.") from error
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


def _stored_outputs(graph: StoredGraph, part: Part) -> list[str]:
    """A whole signature is run as it is stored. A cut may lie inside its functions, which are opened for that."""
    original = graph.original
    has_own_outputs = part.outputs == tuple(port.tensor for port in graph.outputs or ())
    is_fed_inside = any(op_of(tensor.name) in original.names for tensor in part.inputs)
    if original.outputs and has_own_outputs and not is_fed_inside:
        return [*original.outputs, *(f"{variable}:0" for variable in graph.states.values())]
    return [_stored_name(graph, tensor.name) for tensor in part.outputs]


def _cause_of(error: tf.errors.OpError) -> str:
    """The first line of TensorFlow's message, without the nodes that it names in `{{...}}`."""
    # The Session raises the error again with a Python traceback, which holds paths.
    original = error.__context__ if isinstance(error.__context__, tf.errors.OpError) else error
    line = original.message.strip().partition("\n")[0]
    return line.partition(" used by {{")[0].rpartition("}} ")[2].rstrip(".")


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
    computed = [name for name in fetches if name not in states]
    stored = {tensor: graph.original.tensor(tensor.name) for tensor in feeds}
    for name in (*computed, *stored.values()):
        nodes.open_calls_around(name)
    fed = {nodes.feed(stored[tensor], tensor.dtype, value.shape): value for tensor, value in feeds.items()}

    needed = nodes.needed_by(computed)
    fed |= _further_feeds(graph, nodes, [node for node in needed if node.name + ":0" not in fed])
    # A Session wants a value for each variable, even for one that only training reads.
    for node in needed:
        if node.name in graph.variables and node.name not in part.program.variables:
            given[node.name] = _zeros(graph.variables[node.name].outputs[0])
    restorer = Restorer(nodes, needed, state, given)
    imported = nodes.imported([*computed, *fed, *restorer.ops], with_same_draws=with_same_draws)

    with imported.as_default():
        # An op that is fetched itself would keep its layout.
        wanted = {name: tf.identity(imported.get_tensor_by_name(nodes.resolved(name))) for name in computed}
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


def _further_feeds(graph: StoredGraph, nodes: StoredNodes, needed: Sequence[NodeDef]) -> dict[str, np.ndarray]:
    """Zeros for the placeholders that only training reads, and the weights of a frozen graph.

    A Session would make several copies of each weight that stayed a constant.
    """
    fed = {}
    for node in needed:
        name = node.name + ":0"
        if node.op == "Placeholder" or node.op in ARGUMENT_OPS:
            value = _zeros(graph.tensor(name))
            fed[nodes.feed(name, graph.tensor(name).dtype, value.shape)] = value
        elif _is_frozen_weight(node):
            value = tf.make_ndarray(node.attr["value"].tensor)
            fed[nodes.feed(name, tf.as_dtype(node.attr["dtype"].type), value.shape)] = value
    return fed


def _is_frozen_weight(node: NodeDef) -> bool:
    """A constant with a control input may belong to a branch or a loop, where nothing can be fed."""
    if node.op != "Const" or node.input:
        return False
    sizes = [dim.size for dim in node.attr["value"].tensor.tensor_shape.dim]
    return len(sizes) > 1 and math.prod(sizes) >= _FEWEST_FED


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
