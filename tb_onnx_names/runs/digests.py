"""Tells whether two trainings logged the same graph.

A digest leaves out what differs between two builds of one model: the numbers that Keras and TensorFlow append to
names, seeds, and how the weights begin and are trained. Anything else counts as a difference.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence

from tensorboard.compat.proto import attr_value_pb2, graph_pb2, node_def_pb2

from tb_onnx_names.runs import graph_facts, keras_json
from tb_onnx_names.runs.stored import LoggedGraph

_NUMBER = re.compile(r"_\d+(?![^_/])")
_FOR_TRAINING = re.compile(r"(.*_)?(initializer|regularizer|constraint)|trainable|seed|compile_config")
_OF_THE_BUILD = {"build_config", "build_input_shape", "shared_object_id"}
_OF_THE_PROCESS = {"seed", "seed2", "token", "shared_name", "debug_name", "config_proto"}
_INITIAL_VALUE = re.compile(r"/initial_value$|/Initializer/")


def unnumbered(name: str) -> str:
    """`block/dense` for `block_1/dense_12`."""
    return _NUMBER.sub("", name)


def of_graph(graph: LoggedGraph) -> str:
    if graph.kind == "keras_json":
        return of_keras(graph.data)
    return _digest(sorted({_of_graph_def(each) for each in graph_facts.graph_defs_of(graph)}))


def of_keras(text: bytes | str) -> str:
    model = keras_json.parse(text)
    # The other keys at the top tell how the JSON was written.
    essence = _essence({"class_name": model["class_name"], "config": model["config"]}, {})
    return _digest([json.dumps(essence, sort_keys=True)])


def _essence(value: object, names: dict[str, str]) -> object:
    """A part of a model's JSON. Each name is numbered anew, in order of appearance, so connections still count."""
    if isinstance(value, list):
        # A connection is a list that starts with the name of a layer.
        return [names.get(item, item) if isinstance(item, str) else _essence(item, names) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: item for key, item in value.items() if key not in _OF_THE_BUILD and not _FOR_TRAINING.fullmatch(key)}
    match kept:
        case {"name": str(name)}:
            kept["name"] = names.setdefault(name, f"{unnumbered(name)} {len(names)}")
        case {"class_name": "Sequential", "config": {"layers": [{"class_name": "InputLayer"}, *layers]} as config}:
            kept["config"] = config | {"layers": layers}  # It has an input layer only once it is built.
    return {key: _essence(item, names) for key, item in kept.items()}


def _of_graph_def(graph_def: graph_pb2.GraphDef) -> str:
    functions = set()
    for function in graph_def.library.function:
        arguments = [argument.name for argument in function.signature.input_arg]
        functions.add(_digest([unnumbered(function.signature.name), *_ops(function.node_def, arguments)]))
    return _digest([*_ops(graph_def.node, []), *sorted(functions)])


def _ops(ops: Sequence[node_def_pb2.NodeDef], arguments: list[str]) -> Iterator[str]:
    """A line for each op, which refers to its inputs by their places in the list."""
    places = {name: place for place, name in enumerate([*arguments, *(op.name for op in ops)])}
    for op in ops:
        inputs = [tensor.partition(":") for tensor in op.input if not tensor.startswith("^")]
        keys = [key for key in sorted(op.attr) if key not in _OF_THE_PROCESS and not key.startswith("_")]
        attrs = [] if _INITIAL_VALUE.search(op.name) else [(key, _attribute(op.attr[key])) for key in keys]
        yield repr([unnumbered(op.name), unnumbered(op.op), [(places.get(a), b) for a, _, b in inputs], attrs])


def _attribute(value: attr_value_pb2.AttrValue) -> object:
    if functions := [value.func] if value.HasField("func") else value.list.func:
        return [unnumbered(function.name) for function in functions]
    return hashlib.sha256(value.SerializeToString(deterministic=True)).hexdigest()


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()
