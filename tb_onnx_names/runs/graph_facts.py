"""What can be told of a logged graph without TensorFlow: whose it is, and whether it needs a checkpoint."""

import re
from dataclasses import dataclass

from tensorboard.compat.proto import config_pb2, graph_pb2

from tb_onnx_names.runs import keras_json
from tb_onnx_names.runs.stored import LoggedGraph

VARIABLE_OPS = frozenset({"Variable", "VariableV2", "VarHandleOp"})
ARGUMENT_OPS = frozenset({"_Arg", "_DeviceArg"})
RESULT_OPS = frozenset({"_Retval", "_DeviceRetval"})
_WEIGHT_OPS = VARIABLE_OPS | {"ReadVariableOp", "ResourceGather", "ResourceGatherNd"}
_FRAMEWORKS = {
    "PyTorch": re.compile(r"(aten|prim|onnx|quantized|torchvision)::.*|IO Node"),
    "MXNet": re.compile("null|FullyConnected|Convolution"),
    "Caffe2": re.compile("Blob|FC|SpatialBN"),
    "ONNX": re.compile("Gemm|Unsqueeze|BatchNormalization|GlobalAveragePool"),
}
_TENSORFLOW_OP = re.compile(r"[A-Z_][\w>]*")


@dataclass(frozen=True)
class GraphFacts:
    needs_weights: bool = True
    framework: str | None = None
    """The maker of a graph that is not TensorFlow's."""
    architecture: int | None = None
    """Of a Keras model: see `keras_json.architecture`."""
    damage: str | None = None
    """The refusal, if the graph cannot be read."""


def facts_of(graph: LoggedGraph) -> GraphFacts:
    """Raises ValueError or DecodeError if it is no graph."""
    if graph.kind == "keras_json":
        return GraphFacts(architecture=keras_json.architecture(keras_json.parse(graph.data)))
    graph_defs = graph_defs_of(graph)
    functions = [function for graph_def in graph_defs for function in graph_def.library.function]
    # A frozen graph may keep its step counter, which is a variable and no weight.
    types = {op.op for graph_def in graph_defs for op in graph_def.node if not op.name.startswith("global_step")}
    types |= {op.op for function in functions for op in function.node_def}
    # A call of a function looks like an op whose type is the function's name.
    types -= {function.signature.name for function in functions}
    if not types or "" in types:
        raise ValueError("it holds no ops")
    return GraphFacts(bool(types & _WEIGHT_OPS), _framework(types))


def graph_defs_of(graph: LoggedGraph) -> list[graph_pb2.GraphDef]:
    return traced_functions(graph.data) if graph.kind == "trace" else [graph_pb2.GraphDef.FromString(graph.data)]


def traced_functions(data: bytes) -> list[graph_pb2.GraphDef]:
    """The user's functions in a trace. TensorFlow adds a function of one op for each op that ran eagerly."""
    functions = [entry.pre_optimization_graph for entry in config_pb2.RunMetadata.FromString(data).function_graphs]
    # Ops whose type starts with "_" are TensorFlow's own: arguments, results, and oneDNN's twin of an op.
    return [function for function in functions if sum(not op.op.startswith("_") for op in function.node) > 1]


def _framework(types: set[str]) -> str | None:
    for framework, own_ops in _FRAMEWORKS.items():
        if any(map(own_ops.fullmatch, types)):
            return framework
    return None if all(map(_TENSORFLOW_OP.fullmatch, types)) else "another framework"
